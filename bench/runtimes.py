"""The runtimes compared, each in the model's precision. A new one's loader goes in RUNTIMES."""

import functools
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.catalogue import Arrays

# Runs the model once, and returns its outputs in the model's order.
Call = Callable[[], list[Any]]


@dataclass(frozen=True)
class Runtime:
    module: str
    # Takes the imported module, the model's path, its inputs and a thread count. Its time is the
    # load time.
    load: Callable[[Any, Path, Arrays, int], Call]
    environment: str = "dev"
    # An offline step: from the ONNX file and the inputs, it makes the file at the second path.
    convert: Callable[[Path, Arrays, Path], None] | None = None


def open_session(
    module: Any, path: Path, threads: int, entries: Sequence[str] = (), **settings: object
) -> Any:
    """`entries` names the session entries to turn on."""
    options = module.SessionOptions()
    for entry in entries:
        options.add_session_config_entry(entry, "1")
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    for name, value in settings.items():
        setattr(options, name, value)
    return module.InferenceSession(str(path), options, ["CPUExecutionProvider"])


def load_session(module: Any, path: Path, inputs: Arrays, threads: int) -> Call:
    return functools.partial(open_session(module, path, threads).run, None, inputs)


def load_mapped(module: Any, path: Path, inputs: Arrays, threads: int) -> Call:
    return functools.partial(
        open_session(module, path, threads, ["sard.map_weights"]).run, None, inputs
    )


def load_exact(module: Any, path: Path, inputs: Arrays, threads: int) -> Call:
    """Without VNNI, onnxruntime's default int8 kernel saturates. This slower mode does not."""
    session = open_session(module, path, threads, ["session.x64quantprecision"])
    return functools.partial(session.run, None, inputs)


def fuse_transformer(source: Path, inputs: Arrays, result: Path) -> None:
    """onnxruntime's offline optimiser, which fuses attention where it recognises it."""
    from onnxruntime.transformers import optimizer

    if "attention_mask" not in inputs:
        raise ValueError("not a text encoder")
    optimizer.optimize_model(str(source), "bert").save_model_to_file(str(result))


def load_openvino(openvino: Any, path: Path, inputs: Arrays, threads: int) -> Call:
    """Compiles with static shapes, which is fastest for OpenVINO."""
    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: list(request.infer(inputs, share_inputs=True).to_tuple())


def convert_to_ncnn(source: Path, inputs: Arrays, result: Path) -> None:
    import onnx

    if len(inputs) != 1 or any(array.shape[0] != 1 for array in inputs.values()):
        raise ValueError("only a single float input of batch 1 is converted")
    (array,) = inputs.values()
    onnx.save(onnx.load(source), result.with_name("whole.onnx"))
    pnnx = shutil.which("pnnx", path=Path(sys.executable).parent) or "pnnx"
    command = [pnnx, "whole.onnx", f"inputshape={list(array.shape)}".replace(" ", ""), "fp16=0"]
    names = [f"ncnnparam={result.name}", f"ncnnbin={result.stem}.bin"]
    subprocess.run(command + names, cwd=result.parent, check=True, capture_output=True)
    for leftover in result.parent.glob("whole*"):
        leftover.unlink()


def load_ncnn(ncnn: Any, path: Path, inputs: Arrays, threads: int) -> Call:
    network = ncnn.Net()
    network.opt.num_threads = threads
    for lower in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(network.opt, f"use_{lower}", False)
    if network.load_param(str(path)) or network.load_model(str(path.with_suffix(".bin"))):
        raise ValueError("the converted model does not load")
    (array,) = inputs.values()

    def call() -> list[Any]:
        # ncnn has no batch axis, and may work in place on its input.
        with network.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(array[0]).clone())
            return [np.array(extractor.extract(name)[1])[None] for name in network.output_names()]

    return call


RUNTIMES = {
    "sard": Runtime("sard", load_session),
    "sard-mapped": Runtime("sard", load_mapped),
    "onnxruntime": Runtime("onnxruntime", load_session),
    "ort-exact": Runtime("onnxruntime", load_exact),
    "ort-fused": Runtime("onnxruntime", load_session, "peers", fuse_transformer),
    "openvino": Runtime("openvino", load_openvino, "peers"),
    "ncnn": Runtime("ncnn", load_ncnn, "peers", convert_to_ncnn),
}

# Every other runtime's outputs are checked against this one's, or for int8 against the second's.
JUDGE = "onnxruntime"
EXACT_JUDGE = "ort-exact"
