"""TensorRT's quick start on Sard: PyTorch to ONNX, ONNX to an engine, and the engine in use.

python examples/tensorrt_workflow.py [--batch 32] [--folder DIR]

This builds with trtexec. tensorrt_api.py takes the resnet50.onnx that it writes, and builds and
runs that through the module tensorrt.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
import torchvision

from sard import ONNXClassifierWrapper


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, help="export with this fixed batch; default: dynamic")
    parser.add_argument("--folder", type=Path, default=Path(), help="where the files go")
    parser.add_argument("--sard", help="the sard command; default: the Python package's own")
    arguments = parser.parse_args()
    model, engine = arguments.folder / "resnet50.onnx", arguments.folder / "resnet.engine"

    # With weights="DEFAULT", torchvision downloads trained weights.
    network = torchvision.models.resnet50(weights=None).eval()
    torch.onnx.export(
        network,
        (torch.zeros(arguments.batch or 1, 3, 224, 224),),
        model,
        input_names=["input"],
        output_names=["output"],
        dynamic_axes=None if arguments.batch else {"input": {0: "batch"}, "output": {0: "batch"}},
        opset_version=12,
        dynamo=False,
    )

    sard = [arguments.sard] if arguments.sard else [sys.executable, "-m", "sard"]
    flags = [f"--onnx={model}", f"--saveEngine={engine}", "--duration=1", "--iterations=1"]
    subprocess.run([*sard, "trtexec", *flags], check=True)

    classifier = ONNXClassifierWrapper(engine, target_dtype=np.float32)
    picture = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    scores = classifier.predict(picture)
    with torch.no_grad():
        expected = network(torch.from_numpy(picture)).numpy()
    difference = np.abs(scores - expected).max() / np.abs(expected).max()
    print(f"Scores of shape {scores.shape}, within {difference:.1e} of PyTorch's")


if __name__ == "__main__":
    main()
