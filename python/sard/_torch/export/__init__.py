"""Translates ATen operators to ONNX, one node at a time.

PyTorch's own exporter traces a graph again, succeeds or fails as a whole, and drops some arguments
without a word, such as avg_pool2d's divisor_override. A translation here keeps the operator's
meaning, or it declines.

To add an operator, write a function with `@translates` in its family's file, or name it in
decompositions.py if PyTorch can express it by others. Then add a case to
tests/models/test_torch_operators.py.
"""

from . import elementwise, layers, movement, reduction  # noqa: F401 (they fill the table)
from .decompositions import decompositions
from .graph import ELEMENT_TYPES, Graph, Size, UnsupportedError, hint_of, memory_order, size_of

__all__ = [
    "ELEMENT_TYPES",
    "Graph",
    "Size",
    "UnsupportedError",
    "decompositions",
    "hint_of",
    "memory_order",
    "size_of",
]
