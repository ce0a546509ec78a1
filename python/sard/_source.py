"""Where a session's model came from, so that the same model can be loaded again."""

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import _core
from ._errors import Fail
from ._feeds import feed_to_tensor
from ._ports import Port

_ADVICE = "create a new session, or give the model as bytes so that the session keeps it"

# Container images and archives may give all their files the same modification time, so files up to
# this size also get a checksum.
_CHECKSUM_LIMIT = 1 << 20

# The size, modification time and checksum that a pickle stores for each of a model's files. Unlike
# the library's own record, these also match a copy of the file on another machine.
Fingerprints = dict[str, tuple[int, int, int] | None]

# The library's options, in the order in which they are set.
Settings = Mapping[str, str | _core.Tensor]


def _fingerprint(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
        small = path.is_file() and status.st_size <= _CHECKSUM_LIMIT
        return (status.st_size, status.st_mtime_ns, zlib.crc32(path.read_bytes()) if small else 0)
    except OSError:
        return None


def check_unchanged(model: _core.Model) -> None:
    if change := model.find_change():
        raise Fail(f"{change}; {_ADVICE}")


def take_fingerprints(model: _core.Model) -> Fingerprints:
    fingerprints = {path: _fingerprint(Path(path)) for path in model.files()}
    check_unchanged(model)
    return fingerprints


def check_fingerprints(fingerprints: Fingerprints) -> None:
    for path, expected in fingerprints.items():
        if _fingerprint(Path(path)) != expected:
            raise Fail(f"{path} has changed or gone since the session was pickled; {_ADVICE}")


class Source:
    """The caller's bytes, or a path."""

    def __init__(self, path_or_bytes: str | bytes | os.PathLike[str]) -> None:
        self.path: str | None = None
        self.data: bytes | None = None
        if isinstance(path_or_bytes, bytes):
            self.data = path_or_bytes
        elif isinstance(path_or_bytes, str | os.PathLike):
            self.path = os.fsdecode(path_or_bytes)
        else:
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        self._absolute = str(Path(self.path).absolute()) if self.path else ""

    def _arguments(
        self, options: Settings
    ) -> tuple[bytes, bool, dict[bytes, bytes | _core.Tensor]]:
        encoded = {
            name.encode(errors="surrogateescape"): os.fsencode(given)
            if isinstance(given, str)
            else given
            for name, given in options.items()
        }
        source = os.fsencode(self._absolute) if self.data is None else self.data
        return source, self.data is None, encoded

    def load(self, options: Settings) -> _core.Model:
        return _core.Model(*self._arguments(options), Port, feed_to_tensor)

    def inspect(self, options: Settings) -> dict[str, Any]:
        return dict(json.loads(_core.inspect(*self._arguments(options))))

    def build(
        self,
        options: Settings,
        target: str | os.PathLike[str],
        samples: tuple[tuple[_core.Tensor | None, ...], ...] = (),
    ) -> None:
        _core.build(*self._arguments(options), os.fsencode(target), samples)
