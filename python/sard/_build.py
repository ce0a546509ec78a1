"""Builds an engine, or an optimised ONNX file."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from . import _core
from ._command import PROGRAM
from ._errors import Fail, InvalidArgument
from ._feeds import feed_to_tensor
from ._source import Source


def _samples(
    source: Source, settings: dict[str, str], feeds: Iterable[Mapping[str, object]]
) -> tuple[tuple[_core.Tensor | None, ...], ...]:
    ports = source.load(settings | {"provider": "cpu", "device": "0", "optimize": "none"}).inputs
    names = [port.name for port in ports]
    samples = []
    for number, feed in enumerate(feeds, 1):
        if not isinstance(feed, Mapping) or not set(feed) <= set(names):
            raise InvalidArgument(f"calibration sample {number} must be a dict with keys {names}")
        # An iterator may fill the same array again.
        kept = {name: x.copy() if isinstance(x, np.ndarray) else x for name, x in feed.items()}
        samples.append(tuple(feed_to_tensor(kept.get(port.name), port) for port in ports))
    if not samples:
        raise InvalidArgument("there are no calibration samples")
    return tuple(samples)


def _build_with_folder(source: Source, settings: dict[str, str], path: str, folder: str) -> None:
    """The command has the picture decoders, so it reads folders."""
    if not PROGRAM.is_file():
        raise Fail("a calibration folder needs the sard command; give a list of feeds instead")
    flags = ["--output", path, "--calibrate", folder]
    for name, text in settings.items():
        if name.startswith("shape:"):
            flags += ["--shape", f"{name.removeprefix('shape:')}={text}"]
        else:
            flags += [f"--precision={text}" if name == "precision" else f"--option={name}={text}"]
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(source.path or f"{scratch}/model").absolute()
        if source.data is not None:
            model.write_bytes(source.data)
        command = [str(PROGRAM), "build", str(model), *flags]
        done = subprocess.run(
            command, capture_output=True, encoding="utf-8", errors="replace", check=False
        )
    if done.returncode != 0:
        raise InvalidArgument(done.stderr.strip().removeprefix("sard build: "))


def build(
    model: str | bytes | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    calibrate: str | os.PathLike[str] | Iterable[Mapping[str, object]] | None = None,
    **options: str | int | os.PathLike[str],
) -> None:
    """Writes `model`, which may be an engine, to `path`: as standard ONNX if that ends in `.onnx`,
    and otherwise as an engine. An earlier file is replaced only by a whole new one.

    `shapes` are the expected shapes of inputs; others still run. The other keywords are the
    library's options, such as `provider="cpu"` or `precision="int8"`. `calibrate` fixes the ranges
    of int8: it is a folder, as for `sard build --calibrate`, or feeds, as for `run`.
    """
    settings = {name: str(setting) for name, setting in options.items()}
    for name, shape in (shapes or {}).items():
        settings[f"shape:{name}"] = "x".join(map(str, shape))
    source = Source(model)
    if calibrate is None:
        source.build(settings, path)
    elif "precision" not in settings:
        raise InvalidArgument('calibrate needs a precision, such as precision="int8"')
    elif isinstance(calibrate, str | os.PathLike):
        _build_with_folder(source, settings, os.fspath(path), os.fspath(calibrate))
    else:
        source.build(settings, path, _samples(source, settings, calibrate))
