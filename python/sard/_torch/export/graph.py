"""An ONNX graph under construction, and the table of translations that add to it."""

import functools
import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import onnx
import sympy
import torch
from onnx import TensorProto, helper, numpy_helper

from ..._element_types import Array, dtype_of

OPSET, IR_VERSION = 23, 11

ELEMENT_TYPES = {
    torch.bool: TensorProto.BOOL,
    torch.uint8: TensorProto.UINT8,
    torch.int8: TensorProto.INT8,
    torch.int16: TensorProto.INT16,
    torch.int32: TensorProto.INT32,
    torch.int64: TensorProto.INT64,
    torch.float16: TensorProto.FLOAT16,
    torch.bfloat16: TensorProto.BFLOAT16,
    torch.float32: TensorProto.FLOAT,
    torch.float64: TensorProto.DOUBLE,
}

# The type and strides of a node's result already say all that these keywords do.
_KEYWORDS_OF_THE_RESULT = {
    "device",
    "dtype",
    "layout",
    "memory_format",
    "non_blocking",
    "pin_memory",
}

# A size, or an expression over the symbols that stand for the sizes that vary. Expressions are
# compared as they are written, so that no translation adds a guard.
Size: TypeAlias = int | sympy.Expr
Shape = tuple[Size, ...]


class UnsupportedError(Exception):
    """Says why a node cannot be translated."""


@dataclass(eq=False)
class Value:
    name: str
    dtype: torch.dtype
    shape: Shape
    base: "Value | None" = None  # what this is a reshaped form of

    @property
    def rank(self) -> int:
        return len(self.shape)


Operand: TypeAlias = Value | Size | float  # a tensor or a number
Result = Value | str  # a name stands for a value of the node's own type and shape


class Node(NamedTuple):
    op_type: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


Translation = TypeVar("Translation", bound=Callable[..., Result | Sequence[Result]])
_TRANSLATIONS: dict[str, Callable[..., Result | Sequence[Result]]] = {}


def translates(*names: str) -> Callable[[Translation], Translation]:
    """Registers a function for all the overloads of these ATen operators. It takes the graph and
    the operator's arguments, and may leave out results from the end. A node with an argument that
    the function lacks is declined."""

    def register(function: Translation) -> Translation:
        _TRANSLATIONS.update(
            {name if "::" in name else f"aten::{name}": function for name in names}
        )
        return function

    return register


def translates_each(function: Callable[..., Any], op_types: Mapping[str, str]) -> None:
    """Registers a function that takes an ONNX operator first, for the ATen operators that map to
    one."""
    for name, op_type in op_types.items():
        translates(name)(functools.partial(function, op_type))


def size_of(number: Any) -> Any:
    """The expression of one of PyTorch's symbolic numbers, or a plain number."""
    if not isinstance(number, torch.SymInt | torch.SymFloat):
        return number
    expression = number.node.expr
    if not expression.is_number:
        return expression
    return int(expression) if isinstance(number, torch.SymInt) else float(expression)


def hint_of(size: Any) -> int:
    """The size in the call that is being compiled."""
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


def memory_order(example: torch.Tensor) -> list[int]:
    """The axes from the largest stride to the smallest. Those of size 1 keep their places."""
    moving = [axis for axis, size in enumerate(example.shape) if size_of(size) != 1]
    ordered = iter(sorted(moving, key=lambda axis: -hint_of(example.stride(axis))))
    return [next(ordered) if axis in moving else axis for axis in range(example.dim())]


def _value_like(name: str, example: torch.Tensor) -> Value:
    if example.dtype not in ELEMENT_TYPES:
        raise UnsupportedError(f"it has a tensor of {example.dtype}")
    if example.layout != torch.strided or example.is_neg():
        raise UnsupportedError("it has a sparse tensor, or a negated view")
    return Value(name, example.dtype, tuple(map(size_of, example.shape)))


def _port(name: str, dtype: torch.dtype, shape: Shape) -> onnx.ValueInfoProto:
    axes = [size if isinstance(size, int) else str(size) for size in shape]
    return helper.make_tensor_value_info(name, ELEMENT_TYPES[dtype], axes)


class Graph:
    """While a translation runs, `source` is its node, and `dtype` and `shape` are those of that
    node's first result."""

    source: torch.fx.Node
    dtype: torch.dtype
    shape: Shape

    def __init__(self, symbols: Collection[sympy.Symbol]) -> None:
        self.inputs: dict[torch.fx.Node, Value] = {}
        self.numbers: dict[sympy.Expr, Value] = {}  # further inputs, which the caller evaluates
        self.outputs: dict[torch.fx.Node, Value] = {}
        self._symbols = set(symbols)
        self._values: dict[torch.fx.Node, Any] = {}
        self._nodes: list[Node] = []
        self._constants: dict[str, Array] = {}

    # Translating

    def add(self, node: torch.fx.Node) -> None:
        """Translates a node. The tensors that it reads become inputs, unless they were added."""
        if node.target is operator.getitem:
            self._values[node] = self._values[node.args[0]][node.args[1]]
            return
        schema = getattr(node.target, "_schema", None)
        translation = _TRANSLATIONS.get(schema.name) if schema else None
        if not translation or node.kwargs.get("pin_memory"):
            raise UnsupportedError("it has no translation")
        example = node.meta["val"]
        is_list = isinstance(example, list | tuple)
        first = _value_like("", example[0] if is_list else example)
        self._check_known(first.shape)
        self.source, self.dtype, self.shape = node, first.dtype, first.shape
        keywords = {k: v for k, v in node.kwargs.items() if k not in _KEYWORDS_OF_THE_RESULT}
        arguments, keywords = torch.fx.map_arg((node.args, keywords), self._argument)
        results: Any = translation(self, *arguments, **keywords)
        values = [
            _value_like(result, like) if isinstance(result, str) else result
            for result, like in zip(
                results if isinstance(results, list | tuple) else [results],
                example if is_list else [example],
                strict=False,
            )
        ]
        if is_list and any(reader.args[1] >= len(values) for reader in node.users):
            raise UnsupportedError("one of its further results is used")
        self._values[node] = values if is_list else values[0]

    def has(self, node: torch.fx.Node) -> bool:
        return node in self._values

    def add_output(self, node: torch.fx.Node) -> None:
        """Its axes are in their order in memory, since a GPU writes only dense outputs in place."""
        value, order = self._values[node], memory_order(node.meta["val"])
        if order == sorted(order):
            name = self.op("Identity", value)
        else:
            name = self.op("Transpose", value, perm=order)
        self.outputs[node] = Value(name, value.dtype, tuple(value.shape[axis] for axis in order))

    def _argument(self, node: torch.fx.Node) -> Any:
        example = node.meta["val"]
        if not isinstance(example, torch.Tensor):
            return size_of(example)
        if node not in self._values:
            self._values[node] = self.inputs[node] = _value_like(node.name, example)
            self._check_known(self.inputs[node].shape)
        return self._values[node]

    def _check_known(self, sizes: Iterable[Size]) -> None:
        if any(not isinstance(s, int) and not s.free_symbols <= self._symbols for s in sizes):
            raise UnsupportedError("a size or number depends on the data")

    # For translations

    def ops(self, op_type: str, count: int, *inputs: Result | None, **attributes: Any) -> list[str]:
        """Adds a node with `count` outputs."""
        for given in attributes.values():
            items = given if isinstance(given, list) else [given]
            if any(isinstance(item, sympy.Expr) for item in items):
                raise UnsupportedError("one of its parameters varies")
            is_rounded = isinstance(given, float) and float(np.float32(given)) != given
            if is_rounded and self.dtype == torch.float64:
                raise UnsupportedError("ONNX would round a parameter to float32")
        names = [item.name if isinstance(item, Value) else item or "" for item in inputs]
        outputs = [f"{self.source.name}.{len(self._nodes)}.{index}" for index in range(count)]
        self._nodes.append(Node(op_type, names, outputs, attributes))
        return outputs

    def op(self, op_type: str, *inputs: Result | None, **attributes: Any) -> str:
        return self.ops(op_type, 1, *inputs, **attributes)[0]

    def cast(self, x: Result, source: torch.dtype, target: torch.dtype | None = None) -> Result:
        """Converts to `target`, or else to the result's type."""
        target = target or self.dtype
        return x if source == target else self.op("Cast", x, to=ELEMENT_TYPES[target])

    def tensor(self, x: Operand, dtype: torch.dtype | None = None) -> Result:
        """A tensor or number as a tensor of `dtype`, or else of the result's type."""
        if isinstance(x, Value):
            return self.cast(x, x.dtype, dtype)
        if isinstance(x, sympy.Expr):
            return self.tensor(self._number(x), dtype)
        return self._constant(x, dtype or self.dtype)

    def integers(self, *sizes: Size) -> str:
        """A vector of int64."""
        if all(isinstance(size, int) for size in sizes):
            return self._constant(sizes, torch.int64)
        items = [
            self.integers(size)
            if isinstance(size, int)
            else self.op("Unsqueeze", self._number(size), self.integers(0))
            for size in sizes
        ]
        return self.op("Concat", *items, axis=0)

    def reshape(self, x: Value, shape: Sequence[Size]) -> Value:
        base, shape = x.base or x, tuple(shape)
        for candidate in (base, x):
            if candidate.shape == shape:
                return candidate
        name = self.op("Reshape", base, self.integers(*shape), allowzero=1)
        return Value(name, x.dtype, shape, base)

    def expand(self, x: Operand, shape: Sequence[Size], dtype: torch.dtype | None = None) -> Result:
        converted = self.tensor(x, dtype)
        if isinstance(x, Value) and x.shape == tuple(shape):
            return converted
        return self.op("Expand", converted, self.integers(*shape))

    def _constant(self, contents: Any, dtype: torch.dtype) -> str:
        name = f"constant.{len(self._constants)}"
        with np.errstate(over="ignore"):
            self._constants[name] = np.array(contents, dtype_of(ELEMENT_TYPES[dtype]))
        return name

    def _number(self, expression: sympy.Expr) -> Value:
        """A size comes from an input's shape if it can, which tells Sard what it is equal to."""
        for value in self.inputs.values():
            if expression in value.shape:
                axis = self.tensor(value.shape.index(expression), torch.int64)
                return Value(self.op("Gather", self.op("Shape", value), axis), torch.int64, ())
        if expression not in self.numbers:
            self._check_known([expression])
            dtype = torch.int64 if expression.is_integer else torch.float64
            self.numbers[expression] = Value(f"number.{len(self.numbers)}", dtype, ())
        return self.numbers[expression]

    # Writing

    def finish(self) -> None:
        """Drops what no output depends on."""
        needed = {value.name for value in self.outputs.values()}
        kept = []
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.outputs):
                kept.append(node)
                needed.update(node.inputs)
        self._nodes = kept[::-1]
        self._constants = {k: array for k, array in self._constants.items() if k in needed}
        self.inputs = {k: value for k, value in self.inputs.items() if value.name in needed}
        self.numbers = {k: value for k, value in self.numbers.items() if value.name in needed}

    def computed_on(self) -> set[str]:
        """The names of the values that are more than tables to pick from."""
        picking = ("Gather", "Slice", "Shape")
        return {name for node in self._nodes if node.op_type not in picking for name in node.inputs}

    def model(self, weights: Collection[str]) -> onnx.ModelProto:
        """The inputs that `weights` names become initializers, whose contents are left out."""
        inputs, initializers = [], []
        for value in [*self.inputs.values(), *self.numbers.values()]:
            if value.name in weights:
                initializers.append(
                    TensorProto(
                        name=value.name,
                        data_type=ELEMENT_TYPES[value.dtype],
                        dims=value.shape,
                        data_location=TensorProto.EXTERNAL,
                        external_data=[{"key": "location", "value": value.name}],
                    )
                )
            else:
                inputs.append(_port(value.name, value.dtype, value.shape))
        initializers += [numpy_helper.from_array(v, name) for name, v in self._constants.items()]
        nodes = [
            helper.make_node(op_type, reads, writes, writes[0].partition(".")[0], **attributes)
            for op_type, reads, writes, attributes in self._nodes
        ]
        outputs = [_port(value.name, value.dtype, value.shape) for value in self.outputs.values()]
        return helper.make_model(
            helper.make_graph(nodes, "torch.compile", inputs, outputs, initializers),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
        )
