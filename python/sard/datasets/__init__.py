"""Tiny models with the names, inputs and outputs of ONNX Runtime's examples.

scripts/example_models.py writes them. The weights of the iris classifier are Sard's own."""

from pathlib import Path


def get_example(name: str) -> str:
    """The path of mul_1.onnx, sigmoid.onnx or logreg_iris.onnx."""
    path = Path(__file__).parent / name
    if path.suffix != ".onnx" or not path.is_file():
        raise FileNotFoundError(f"Unable to find example '{name}'")
    return str(path)
