"""Builds an engine, or an optimised ONNX file."""

import os
import subprocess
import tempfile
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from . import _core
from ._command import PROGRAM
from ._errors import Fail, InvalidArgument
from ._feeds import feed_to_tensor
from ._ports import Port
from ._process import logger
from ._source import Source

Setting = str | int | float | os.PathLike[str]
Sample = Mapping[str, object] | str | os.PathLike[str]


def _text(setting: Setting) -> str:
    return str(int(setting) if isinstance(setting, bool) else setting)


def _read_sample(path: str | os.PathLike[str]) -> dict[str, object]:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return dict(archive)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise InvalidArgument(f"cannot read '{path}' as a .npz sample: {error}") from error


def _samples(
    ports: Sequence[Port], feeds: Iterable[Sample]
) -> tuple[tuple[_core.Tensor | None, ...], ...]:
    names = [port.name for port in ports]
    samples = []
    for number, given in enumerate(feeds, 1):
        feed = _read_sample(given) if isinstance(given, str | os.PathLike) else given
        if not isinstance(feed, Mapping) or not set(feed) <= set(names):
            raise InvalidArgument(f"calibration sample {number} must be a dict with keys {names}")
        # An iterator may fill the same array again.
        kept = {name: x.copy() if isinstance(x, np.ndarray) else x for name, x in feed.items()}
        # The library adds the inputs that follow from the others.
        samples.append(
            tuple(feed_to_tensor(kept[p.name], p) if p.name in kept else None for p in ports)
        )
    if not samples:
        raise InvalidArgument("there are no calibration samples")
    return tuple(samples)


def _build_with_folder(source: Source, settings: dict[str, str], path: str, folder: str) -> None:
    """Calibrates from a folder by calling the `sard` command, which has the picture decoders."""
    if not PROGRAM.is_file():
        raise Fail("a calibration folder needs the sard command; give a list of feeds instead")
    flags = [f"--output={path}", f"--calibrate={folder}"]
    for name, text in settings.items():
        if name.startswith("shape:"):
            flags += ["--shape", f"{name.removeprefix('shape:')}={text}"]
        elif name == "precision":
            flags += ["--precision", text]
        else:
            flags += [f"--option={name}={item}" for item in text.split("\0")]
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(source.path or f"{scratch}/model").absolute()
        if source.data is not None:
            model.write_bytes(source.data)
        command = [str(PROGRAM), "build", str(model), *flags]
        done = subprocess.run(
            command, capture_output=True, encoding="utf-8", errors="replace", check=False
        )
    if done.returncode != 0:
        cause = done.stderr.rpartition("sard build: ")[2].strip()
        raise InvalidArgument(cause or f"the sard command ended with status {done.returncode}")
    for line in done.stderr.splitlines():
        logger.warning("%s", line.removeprefix("warning: "))


def build(
    model: str | bytes | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    calibrate: str | os.PathLike[str] | Iterable[Sample] | None = None,
    **options: Setting | list[Setting] | None,
) -> None:
    """Writes `model`, which may be an engine, to `path`: as ONNX if that ends in `.onnx`,
    and otherwise as an engine. An earlier file is replaced only by a whole new one.

    `shapes` are the expected shapes of inputs; others still run. The other keywords are the
    library's options, such as `provider="cpu"` or `precision="int8"`; `plugin` may be a list.
    `calibrate` gives int8 and int4 typical inputs. It is a path, as for `sard build --calibrate`,
    or samples. Each of those is a feed, as for `run`, or a `.npz` file, and may leave out empty
    caches and other inputs that follow from the rest.
    """
    settings = {
        name: "\0".join(map(_text, setting if isinstance(setting, list) else [setting]))
        for name, setting in options.items()
        if setting is not None and setting != []
    }
    for name, shape in (shapes or {}).items():
        settings[f"shape:{name}"] = "x".join(map(str, shape))
    source = Source(model)
    if calibrate is None:
        source.build(settings, path)
        return
    if "precision" not in settings:
        raise InvalidArgument('calibrate needs a precision, such as precision="int8"')
    # This load also raises the usual errors for a bad model or option.
    ports = source.load(settings | {"provider": "cpu", "device": "0", "optimize": "none"}).inputs
    if isinstance(calibrate, str | os.PathLike):
        _build_with_folder(source, settings, os.fspath(path), os.fspath(calibrate))
    else:
        source.build(settings, path, _samples(ports, calibrate))
