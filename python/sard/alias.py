"""Runs an unchanged program with Sard in place of onnxruntime, tensorrt, onnx_helper and gpux.

usage: python -m sard.alias SCRIPT [ARGUMENT...]
       python -m sard.alias COMMAND [ARGUMENT...]
       python -m sard.alias -m MODULE [ARGUMENT...]
"""

import os
import runpy
import shutil
import sys
import sysconfig

from . import _alias, _system
from ._alias.finder import OTHER_MODULES, REPLACED_MODULES


def _run_command(name: str, arguments: list[str]) -> int:
    """This environment's console scripts come first, even if it is not activated."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    command = shutil.which(name, path=folders)
    if not command:
        print(f"sard.alias: there is no script '{name}', and no such command", file=sys.stderr)
        return 2
    _system.become(command, [command, *arguments])


def _main(arguments: list[str]) -> int:
    _alias.install(*OTHER_MODULES, *REPLACED_MODULES)
    match arguments:
        case ["-h" | "--help"]:
            print(__doc__)
        case ["-m", module, *rest]:
            sys.argv = [module, *rest]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *rest] if not script.startswith("-"):
            if not (os.path.isfile(script) or os.path.isfile(os.path.join(script, "__main__.py"))):
                return _run_command(script, rest)
            sys.argv = arguments
            if not sys.flags.safe_path:  # As Python does, let the script import its neighbours.
                sys.path[0] = os.path.dirname(os.path.realpath(script))
            runpy.run_path(script, run_name="__main__")
        case _:
            print(__doc__, file=sys.stderr)
            return 2
    return 0


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1:]))
