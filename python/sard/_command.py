"""Starts the `sard` program that the package carries. Only `sard pull` is written in Python."""

import sys
from pathlib import Path

from . import _system

PROGRAM = Path(__file__).with_name("bin") / f"sard{_system.PROGRAM_SUFFIX}"

_MISSING = """\
sard: the command was not built, because its libraries were missing when Sard was installed.
Install jansson, libjpeg-turbo, libpng, libtiff, libwebp, libevent and nghttp2 with their headers:
  Debian, Ubuntu:  sudo apt install pkg-config libjansson-dev libjpeg-dev libpng-dev \\
                     libtiff-dev libwebp-dev libevent-dev libnghttp2-dev
  Fedora, RHEL:    sudo dnf install jansson-devel libjpeg-turbo-devel libpng-devel \\
                     libtiff-devel libwebp-devel libevent-devel libnghttp2-devel
Then install Sard again, with pip's --force-reinstall --no-cache-dir.
The Python package works without them."""


def main() -> None:
    words = ["pull", "--help"] if sys.argv[1:] == ["help", "pull"] else sys.argv[1:]
    if words[:1] == ["pull"]:
        from ._hub import command

        command.main(words[1:])
        return
    if not PROGRAM.is_file():
        sys.exit(_MISSING)
    # The program reads the name that it was called by: through a link, that may be `trtexec`.
    name = "sard" if sys.argv[0].endswith(".py") else sys.argv[0]
    _system.become(str(PROGRAM), [name, *sys.argv[1:]])
