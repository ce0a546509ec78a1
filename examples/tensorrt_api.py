"""Builds, saves, loads and runs an image classifier with a dynamic batch, through TensorRT's API.

python -m sard.alias examples/tensorrt_api.py resnet50.onnx [--spelling 8] [--memory torch]

Nothing here is particular to Sard. Without a GPU, keep the default of `--memory host`.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import tensorrt as trt
from device_memory import MEMORIES, Array, Memory

LOGGER = trt.Logger(trt.Logger.WARNING)


def build(arguments: argparse.Namespace) -> None:
    builder = trt.Builder(LOGGER)
    config = builder.create_builder_config()
    if arguments.spelling == 8:
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
        config.max_workspace_size = 1 << 30
    else:
        typed = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        network = builder.create_network(typed if arguments.spelling == 11 else 0)
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 1 << 30)
    if arguments.fp16:
        config.set_flag(trt.BuilderFlag.FP16)

    parser = trt.OnnxParser(network, LOGGER)
    if not parser.parse_from_file(str(arguments.model)):
        raise SystemExit("\n".join(str(parser.get_error(i)) for i in range(parser.num_errors)))
    image = network.get_input(0)
    picture = tuple(arguments.side if size == -1 else size for size in image.shape[1:])
    most = max(arguments.batches)
    profile = builder.create_optimization_profile()
    profile.set_shape(image.name, (1, *picture), (most, *picture), (most, *picture))
    config.add_optimization_profile(profile)

    if arguments.spelling == 8:
        engine = builder.build_engine(network, config)
        serialized = engine and engine.serialize()
    else:
        serialized = builder.build_serialized_network(network, config)
    if serialized is None:
        raise SystemExit("the build failed")
    arguments.engine.write_bytes(serialized)


def prepare_by_binding(engine: Any, context: Any, memory: Memory, pictures: Array) -> Any:
    """Version 8 numbers the tensors, and takes all their addresses with each run."""
    assert engine.binding_is_input(0) and engine.num_bindings == 2
    context.set_binding_shape(0, pictures.shape)
    scores = np.empty(context.get_binding_shape(1), trt.nptype(engine.get_binding_dtype(1)))
    bindings = [memory.upload(pictures), memory.upload(scores)]
    return lambda: context.execute_async_v2(bindings, memory.stream), bindings[1], scores


def prepare_by_name(engine: Any, context: Any, memory: Memory, pictures: Array) -> Any:
    """Versions 10 and 11 name the tensors, and the context keeps their addresses."""
    image, result = (engine.get_tensor_name(i) for i in range(engine.num_io_tensors))
    assert engine.get_tensor_mode(image) == trt.TensorIOMode.INPUT
    context.set_input_shape(image, pictures.shape)
    scores = np.empty(context.get_tensor_shape(result), trt.nptype(engine.get_tensor_dtype(result)))
    context.set_tensor_address(image, memory.upload(pictures))
    context.set_tensor_address(result, memory.upload(scores))
    address = context.get_tensor_address(result)
    return lambda: context.execute_async_v3(memory.stream), address, scores


def classify(arguments: argparse.Namespace) -> dict[str, Array]:
    memory = MEMORIES[arguments.memory]()
    with trt.Runtime(LOGGER) as runtime:
        engine = runtime.deserialize_cuda_engine(arguments.engine.read_bytes())
    if engine is None:
        raise SystemExit("the engine did not load")
    context = engine.create_execution_context()
    if arguments.spelling == 8:
        prepare, shape = prepare_by_binding, engine.get_binding_shape(0)
    else:
        prepare, shape = prepare_by_name, engine.get_tensor_shape(engine.get_tensor_name(0))

    arrays: dict[str, Array] = {}
    for batch in arguments.batches:
        pictures = np.random.default_rng(batch).standard_normal((batch, *shape[1:]), np.float32)
        enqueue, address, scores = prepare(engine, context, memory, pictures)
        has_run = enqueue()
        if arguments.graph:
            memory.fill(address, np.zeros_like(scores))
            has_run = has_run and memory.capture_and_replay(enqueue)
        if not has_run:
            raise SystemExit("the run failed")
        memory.download(address, scores)
        print(f"batch {batch}: classes {scores.argmax(axis=1).tolist()}")
        arrays |= {f"pictures{batch}": pictures, f"scores{batch}": scores}
    return arrays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX file with one input and one output")
    parser.add_argument("--engine", type=Path, default=Path("classifier.engine"))
    parser.add_argument("--spelling", type=int, choices=(8, 10, 11), default=10)
    parser.add_argument("--memory", choices=MEMORIES, default="host", help="who allocates it")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--side", type=int, default=224, help="if the model leaves it open")
    parser.add_argument("--fp16", action="store_true", help="version 11 has no such flag")
    parser.add_argument("--graph", action="store_true", help="also capture a run, and replay it")
    parser.add_argument("--save", type=Path, help="write the pictures and scores to this .npz")
    arguments = parser.parse_args()
    build(arguments)
    arrays: dict[str, Any] = classify(arguments)
    if arguments.save:
        np.savez(arguments.save, **arrays)


if __name__ == "__main__":
    main()
