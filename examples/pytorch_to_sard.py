"""Runs ResNet-18 on Sard in two ways, and times both beside PyTorch.

python examples/pytorch_to_sard.py --batches 1 8 32

torch.compile takes one line. An export with a dynamic batch takes more, and gives a file that runs
without PyTorch. The weights are random, which changes no timing.
Needs torch, torchvision and onnxscript.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torchvision

import sard as ort


def export(module: torch.nn.Module, path: Path) -> None:
    torch.onnx.export(
        module,
        (torch.randn(2, 3, 224, 224),),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_shapes=({0: "batch"},),
        verbose=False,
    )


def milliseconds(work: Callable[[], object], device: torch.device, runs: int) -> float:
    """The median after warming up. A GPU returns before it is done, so each run waits for it."""
    time.sleep(0.1)  # The other runtime's threads may still be spinning.
    times = []
    for _ in range(3 + runs):
        start = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times[3:])


def compare(
    module: torch.nn.Module,
    compiled: Callable[[torch.Tensor], torch.Tensor],
    session: ort.InferenceSession,
    device: torch.device,
    batch: int,
    runs: int,
) -> str:
    host_images, host_logits = torch.randn(batch, 3, 224, 224), torch.empty(batch, 1000)
    images, logits = host_images.to(device, copy=True), torch.empty(batch, 1000, device=device)
    binding = session.io_binding()
    binding.bind_input("image", device, 0, np.float32, images.shape, images.data_ptr())
    binding.bind_output("logits", device, 0, np.float32, logits.shape, logits.data_ptr())

    theirs = milliseconds(lambda: module(images), device, runs)
    ours = milliseconds(lambda: session.run_with_iobinding(binding), device, runs)
    ours_compiled = milliseconds(lambda: compiled(images), device, runs)
    copies = milliseconds(
        lambda: (images.copy_(host_images), host_logits.copy_(logits)), device, runs
    )
    for result in (logits, compiled(images)):
        torch.testing.assert_close(result, module(images), rtol=1e-2, atol=1e-2)
    return (
        f"{batch:5}{ours:10.2f}{1000 * batch / ours:10.1f}{ours_compiled:13.2f}"
        f"{theirs:12.2f}{1000 * batch / theirs:10.1f}{copies:11.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--runs", type=int, default=20)
    arguments = parser.parse_args()

    # Both runtimes use the same device and the same number of threads.
    on_gpu = torch.cuda.is_available() and "CUDAExecutionProvider" in ort.get_available_providers()
    device = torch.device("cuda" if on_gpu else "cpu")
    options = ort.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()

    module = torchvision.models.resnet18().eval()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "resnet18.onnx")
        export(module, path)
        session = ort.InferenceSession(path, options, [f"{device.type.upper()}ExecutionProvider"])

    compiled = torch.compile(module.to(device), backend="sard")

    print(f"ResNet-18 on {device}. Copies in and out are timed apart, and cost both the same.")
    print("batch export ms  images/s  compiled ms  PyTorch ms  images/s  copies ms")
    with torch.inference_mode():
        for batch in arguments.batches:
            print(compare(module, compiled, session, device, batch, arguments.runs))


if __name__ == "__main__":
    main()
