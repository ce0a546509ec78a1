"""A case of the sweep is one node, with a description of each input. Arrays are made on demand."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.agreement import TOLERANCE

DOMAINS = {"": "", "ml": "ai.onnx.ml", "ms": "com.microsoft"}
OPSETS = {"": 23, "ai.onnx.ml": 4, "com.microsoft": 1}
WORDS = ["red", "green", "blue", "the", "of", "Sard", "runtime", "vector", "kernel", "a"]


@dataclass(frozen=True)
class Array:
    """Seeded random numbers, evenly spread from `low` up to `high`, or sentences of that many
    words."""

    dtype: Any
    shape: tuple[int, ...]
    low: float
    high: float
    is_constant: bool = False

    def within(self, low: float, high: float) -> "Array":
        return dataclasses.replace(self, low=low, high=high)

    @property
    def constant(self) -> "Array":
        return dataclasses.replace(self, is_constant=True)

    def make(self, seed: int) -> Any:
        generator = np.random.default_rng(seed)
        if np.dtype(self.dtype).kind == "f":
            return np.asarray(generator.uniform(self.low, self.high, self.shape), self.dtype)
        numbers = np.asarray(generator.integers(int(self.low), int(self.high), self.shape))
        if self.dtype is not object:
            return numbers.astype(self.dtype)
        sentences = [" ".join(generator.choice(WORDS, count)) for count in numbers.flat]
        return np.array(sentences, object).reshape(self.shape)


def arrays_of(dtype: Any, low: float, high: float) -> Callable[..., Array]:
    return lambda *shape: Array(dtype, shape, low, high)


f16, f32, f64 = (arrays_of(dtype, -3, 3) for dtype in (np.float16, np.float32, np.float64))
i32, i64 = (arrays_of(dtype, -1000, 1000) for dtype in (np.int32, np.int64))
u8, i8 = arrays_of(np.uint8, 0, 256), arrays_of(np.int8, -64, 64)
u32, bools, texts = arrays_of(np.uint32, 0, 32), arrays_of(bool, 0, 2), arrays_of(object, 1, 9)


def weights(*shape: int) -> Array:
    return f32(*shape).within(-0.1, 0.1).constant


class Case:
    """`name` is the operator, after "ml." or "ms." for those domains, and then any words that tell
    its cases apart. An input is an Array, None, or a constant as numpy would take it.
    `version` is the opset of the default domain.

    `tolerance` is a relative L2 error, which integers may have too if it is given. It is None for
    random outputs, of which only the types and shapes are checked.
    """

    def __init__(
        self,
        name: str,
        *inputs: Any,
        outputs: int = 1,
        version: int = OPSETS[""],
        tolerance: float | None = TOLERANCE,
        **attributes: Any,
    ) -> None:
        self.name = name.replace(" ", "-")
        prefix, _, self.operator = name.split()[0].rpartition(".")
        self.domain = DOMAINS[prefix]
        self.inputs, self.outputs, self.attributes = inputs, outputs, attributes
        self.version, self.tolerance = version, tolerance

    def build(self) -> tuple[bytes, dict[str, Any]]:
        """The model, and its inputs."""
        names = ["" if given is None else f"x{i}" for i, given in enumerate(self.inputs)]
        feeds, constants = {}, []
        for seed, (name, given) in enumerate(zip(names, self.inputs, strict=True)):
            array = given.make(seed) if isinstance(given, Array) else np.asarray(given)
            if isinstance(given, Array) and not given.is_constant:
                feeds[name] = array
            elif name:
                constants.append(numpy_helper.from_array(array, name))
        attributes = {
            name: given.make(len(name)).tolist() if isinstance(given, Array) else given
            for name, given in self.attributes.items()
        }
        results = [f"y{i}" for i in range(self.outputs)]
        graph = helper.make_graph(
            [helper.make_node(self.operator, names, results, domain=self.domain, **attributes)],
            self.name,
            [describe(name, array) for name, array in feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in results],
            constants,
        )
        opsets = [helper.make_opsetid(*pair) for pair in (OPSETS | {"": self.version}).items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=11)
        return model.SerializeToString(), feeds


def describe(name: str, array: Any) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, array.shape)
