"""The runtimes that are timed. None may use TF32, so that float32 means the same for all."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import torch

import sard
from bench.catalogue import Arrays
from bench.gpu.networks import Network, write_once
from bench.gpu.report import SkippedError
from bench.runtimes import Call
from support import make_session

TORCH_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@dataclass(frozen=True)
class Calls:
    """The calls to time. Each returns only when the GPU has finished its work."""

    with_copies: Call  # from a numpy array to a numpy array
    on_device: Callable[[], object]


Loader = Callable[[Network, Arrays], Calls]


def shape_hint(inputs: Arrays) -> dict[str, str]:
    """The option that makes Sard choose its tactics for these inputs."""
    return {"shape:x": "x".join(map(str, inputs["x"].shape))}


def _session_calls(module: Any, session: Any, device: str, inputs: Arrays) -> Calls:
    (answer,) = session.run(None, inputs)
    binding = session.io_binding()
    x, y = (module.OrtValue.ortvalue_from_numpy(a, device, 0) for a in (inputs["x"], answer))
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    return Calls(lambda: session.run(None, inputs), lambda: session.run_with_iobinding(binding))


def sard_loader(provider: str, tactics: str = "all") -> Loader:
    def load(network: Network, inputs: Arrays) -> Calls:
        options = {"provider": provider, "tactics": tactics} | shape_hint(inputs)
        return _session_calls(sard, make_session(network.path, **options), provider, inputs)

    return load


def symmetric_int8(single: Network) -> Network:
    """The int8 form that onnxruntime advises for NVIDIA's cards. TensorRT takes no other."""
    from onnxruntime import quantization

    samples = iter(single.samples())
    path = write_once(
        single.path.parent.with_name(f"{single.name}-symmetric"),
        lambda model: quantization.quantize_static(
            single.path,
            model.path,
            SimpleNamespace(get_next=lambda: next(samples, None)),
            op_types_to_quantize=["Conv", "MatMul", "Gemm"],
            per_channel=True,
            extra_options={"ActivationSymmetric": True, "QuantizeBias": False},
        ),
    )
    return replace(single, precision="int8", path=path)


def load_onnxruntime(network: Network, inputs: Arrays) -> Calls:
    import onnxruntime

    providers = [("CUDAExecutionProvider", {"use_tf32": "0"})]
    session = onnxruntime.InferenceSession(str(network.path), providers=providers)
    if session.get_providers()[0] != providers[0][0]:
        raise RuntimeError("it fell back to the CPU")
    return _session_calls(onnxruntime, session, "cuda", inputs)


def _torch_calls(inputs: Arrays, x: torch.Tensor, launch: Callable[[], torch.Tensor]) -> Calls:
    """`launch` queues the work, which reads `x`."""

    def with_copies() -> list[Any]:
        x.copy_(torch.from_numpy(inputs["x"]))
        return [launch().cpu().numpy()]

    def on_device() -> None:
        launch()
        if x.is_cuda:
            torch.cuda.synchronize()

    return Calls(with_copies, on_device)


def _on_torch_device(network: Network, inputs: Arrays) -> tuple[torch.nn.Module, torch.Tensor]:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    x = torch.from_numpy(inputs["x"]).to(TORCH_DEVICE, copy=True)
    module = network.module.to(TORCH_DEVICE)
    if x.dim() == 4 and x.dtype == torch.float16:  # the layout for tensor cores
        module, x = (t.to(memory_format=torch.channels_last) for t in (module, x))
    return module, x


def load_eager(network: Network, inputs: Arrays) -> Calls:
    module, x = _on_torch_device(network, inputs)
    return _torch_calls(inputs, x, lambda: module(x))


def load_graphs(network: Network, inputs: Arrays) -> Calls:
    module, x = _on_torch_device(network, inputs)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            module(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = module(x)

    def launch() -> torch.Tensor:
        graph.replay()
        return y

    return _torch_calls(inputs, x, launch)


def load_compiled(network: Network, inputs: Arrays) -> Calls:
    """This mode also replays CUDA graphs."""
    module, x = _on_torch_device(network, inputs)
    compiled = torch.compile(module, mode="reduce-overhead", dynamic=False)
    for _ in range(3):
        compiled(x)
    return _torch_calls(inputs, x, lambda: compiled(x))


def load_tensorrt(network: Network, inputs: Arrays) -> Calls:
    import tensorrt

    logger = tensorrt.Logger(tensorrt.Logger.ERROR)
    builder = tensorrt.Builder(logger)
    graph = builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = tensorrt.OnnxParser(graph, logger)
    if not parser.parse_from_file(str(network.path)):
        raise RuntimeError(str(parser.get_error(0)))
    settings, profile = builder.create_builder_config(), builder.create_optimization_profile()
    settings.clear_flag(tensorrt.BuilderFlag.TF32)
    shape = inputs["x"].shape
    profile.set_shape("x", shape, shape, shape)
    settings.add_optimization_profile(profile)
    runtime = tensorrt.Runtime(logger)
    engine = runtime.deserialize_cuda_engine(builder.build_serialized_network(graph, settings))
    context = engine.create_execution_context()
    context.set_input_shape("x", shape)
    x = torch.from_numpy(inputs["x"]).cuda()
    y = x.new_empty(tuple(context.get_tensor_shape("y")), dtype=getattr(torch, network.interface))
    context.set_tensor_address("x", x.data_ptr())
    context.set_tensor_address("y", y.data_ptr())
    stream = torch.cuda.Stream()

    def launch(_kept_alive: object = (runtime, engine)) -> torch.Tensor:
        stream.wait_stream(torch.cuda.current_stream())
        context.execute_async_v3(stream.cuda_stream)
        stream.synchronize()
        return y

    return _torch_calls(inputs, x, launch)


# Maps the PEER of a part named NETWORK:PEER to that peer's title and loader.
PEERS: dict[str, tuple[str, Loader]] = {
    "eager": (f"PyTorch eager on {TORCH_DEVICE}", load_eager),
    "graphs": ("PyTorch's CUDA graphs", load_graphs),
    "compile": ("torch.compile", load_compiled),
    "onnxruntime": ("onnxruntime-gpu", load_onnxruntime),
    "tensorrt": ("TensorRT", load_tensorrt),
}
READ_ONNX = ("onnxruntime", "tensorrt")


def require(peer: str) -> None:
    """Raises SkippedError if the peer cannot run here."""
    if peer != "eager" and TORCH_DEVICE != "cuda":
        raise SkippedError("PyTorch finds no CUDA device")
    if peer in READ_ONNX and not importlib.util.find_spec(peer):
        raise SkippedError(f"{peer} is not installed")
    if peer == "onnxruntime":
        import onnxruntime

        if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
            raise SkippedError("this onnxruntime has no CUDA provider")
