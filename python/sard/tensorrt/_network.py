"""A network, which only the ONNX parser can fill. Its layers are the ONNX nodes."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from .. import _errors
from .._source import Source
from ._basics import Dims, ILogger, Scoped, Shape, bytes_of, require_logger, shape_of
from ._enums import DataType, ErrorCode, LayerType, NetworkDefinitionCreationFlag, Severity
from ._interface import Binding, Interface

OUT_OF_SCOPE = (
    "building a network layer by layer is out of Sard's scope. Export the model to ONNX, and read "
    "it with OnnxParser"
)

_OPERATORS = {
    LayerType.ACTIVATION: "Relu Sigmoid Tanh LeakyRelu Elu Selu Softsign Softplus Clip HardSigmoid "
    "HardSwish Gelu Mish ThresholdedRelu",
    LayerType.CAST: "Cast CastLike",
    LayerType.CONCATENATION: "Concat",
    LayerType.CONSTANT: "Constant",
    LayerType.CONVOLUTION: "Conv",
    LayerType.CUMULATIVE: "CumSum",
    LayerType.DECONVOLUTION: "ConvTranspose",
    LayerType.DEQUANTIZE: "DequantizeLinear",
    LayerType.EINSUM: "Einsum",
    LayerType.ELEMENTWISE: "Add Sub Mul Div Pow Mod Max Min Sum And Or Xor Equal Greater Less "
    "GreaterOrEqual LessOrEqual",
    LayerType.FILL: "Range ConstantOfShape RandomNormal RandomUniform",
    LayerType.GATHER: "Gather GatherElements GatherND",
    LayerType.GRID_SAMPLE: "GridSample",
    LayerType.IDENTITY: "Identity Dropout",
    LayerType.LRN: "LRN",
    LayerType.MATRIX_MULTIPLY: "MatMul Gemm",
    LayerType.NMS: "NonMaxSuppression",
    LayerType.NON_ZERO: "NonZero",
    LayerType.NORMALIZATION: "LayerNormalization GroupNormalization InstanceNormalization",
    LayerType.ONE_HOT: "OneHot",
    LayerType.PARAMETRIC_RELU: "PRelu",
    LayerType.POOLING: "MaxPool AveragePool LpPool",
    LayerType.QUANTIZE: "QuantizeLinear",
    LayerType.REDUCE: "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 "
    "GlobalAveragePool GlobalMaxPool",
    LayerType.RESIZE: "Resize Upsample",
    LayerType.SCALE: "BatchNormalization",
    LayerType.SCATTER: "ScatterElements ScatterND",
    LayerType.SELECT: "Where",
    LayerType.SHAPE: "Shape",
    LayerType.SHUFFLE: "Reshape Transpose Flatten DepthToSpace SpaceToDepth",
    LayerType.SLICE: "Slice Split Pad Expand Tile",
    LayerType.SOFTMAX: "Softmax LogSoftmax",
    LayerType.SQUEEZE: "Squeeze",
    LayerType.TOPK: "TopK ArgMax ArgMin",
    LayerType.UNARY: "Exp Log Sqrt Reciprocal Abs Neg Sin Cos Erf Floor Ceil Round Sign Not",
    LayerType.UNSQUEEZE: "Unsqueeze",
}
_LAYER_TYPES = {name: kind for kind, names in _OPERATORS.items() for name in names.split()}


class InnerTensor:
    """A value between two layers, of which only the name is known."""

    is_network_input = is_network_output = False

    def __init__(self, name: str) -> None:
        self.name = name


class ITensor:
    """An input or output. The script may rename it, choose another width for its type, and fix an
    input's dynamic sizes."""

    def __init__(self, binding: Binding, is_input: bool, shape: Shape, is_shape: bool) -> None:
        self.name, self.dtype = binding.name, binding.dtype
        self.is_network_input, self.is_network_output = is_input, not is_input
        self.is_shape_tensor, self.is_execution_tensor = is_shape, not is_shape
        self.allowed_formats = 1
        self._shape = shape

    @property
    def shape(self) -> Dims:
        return Dims(self._shape)

    @shape.setter
    def shape(self, sizes: Iterable[int]) -> None:
        if not self.is_network_input:
            raise AttributeError(f"'{self.name}' is an output, whose shape follows from the inputs")
        self._shape = shape_of(sizes)

    def _binding(self) -> Binding:
        if not self.allowed_formats & 1:
            raise _errors.InvalidArgument(f"Sard can store '{self.name}' only in the format LINEAR")
        return Binding(
            self.name, DataType(self.dtype), self._shape if self.is_network_input else ()
        )


class ILayer:
    """A precision is recorded and not obeyed, of which the build warns."""

    def __init__(self, node: Mapping[str, Any], tensors: Mapping[str, ITensor]) -> None:
        self.name: str = node["name"]
        self.type = _LAYER_TYPES.get(node["operator"], LayerType.PLUGIN_V3)
        self._inputs, self._outputs = (
            [tensors.get(name) or InnerTensor(name) for name in node[key] if name]
            for key in ("inputs", "outputs")
        )
        self.num_inputs, self.num_outputs = len(self._inputs), len(self._outputs)
        self._precision: DataType | None = None
        self._output_types: dict[int, DataType] = {}

    @property
    def precision(self) -> DataType:
        return self._precision or DataType.FLOAT

    @precision.setter
    def precision(self, dtype: DataType) -> None:
        self._precision = dtype

    @property
    def precision_is_set(self) -> bool:
        return self._precision is not None

    def reset_precision(self) -> None:
        self._precision = None

    def get_input(self, index: int) -> ITensor | InnerTensor | None:
        return self._inputs[index] if 0 <= index < self.num_inputs else None

    def get_output(self, index: int) -> ITensor | InnerTensor | None:
        return self._outputs[index] if 0 <= index < self.num_outputs else None

    def set_input(self, index: int, tensor: object) -> NoReturn:
        raise NotImplementedError(f"ILayer.set_input: {OUT_OF_SCOPE}")

    def set_output_type(self, index: int, dtype: DataType) -> None:
        self._output_types[index] = dtype

    def get_output_type(self, index: int) -> DataType:
        return self._output_types.get(index, DataType.FLOAT)

    def output_type_is_set(self, index: int) -> bool:
        return index in self._output_types


class Parsed(NamedTuple):
    source: Source
    options: dict[str, str]
    interface: Interface


class INetworkDefinition(Scoped):
    has_implicit_batch_dimension = False

    def __init__(self, builder: object, flags: int) -> None:
        self.builder, self.flags = builder, flags
        self.name = Interface.name
        self._parsed: Parsed | None = None
        self._inputs: list[ITensor] = []
        self._outputs: list[ITensor] = []
        self._layers: list[ILayer] = []

    def __getattr__(self, name: str) -> Any:
        if not name.startswith(("add_", "remove_", "unmark_", "mark_")):
            raise AttributeError(f"Sard's INetworkDefinition has no '{name}'")

        def refuse(*arguments: object, **keywords: object) -> NoReturn:
            raise NotImplementedError(f"INetworkDefinition.{name}: {OUT_OF_SCOPE}")

        return refuse

    def mark_output(self, tensor: ITensor | InnerTensor) -> None:
        """Scripts often mark the last layer's result, which is an output already."""
        if tensor not in self._outputs:
            raise NotImplementedError(f"INetworkDefinition.mark_output: {OUT_OF_SCOPE}")

    def get_flag(self, flag: NetworkDefinitionCreationFlag) -> bool:
        return bool(self.flags >> flag & 1)

    @property
    def num_inputs(self) -> int:
        return len(self._inputs)

    @property
    def num_outputs(self) -> int:
        return len(self._outputs)

    @property
    def num_layers(self) -> int:
        return len(self._layers)

    def get_input(self, index: int) -> ITensor | None:
        return self._inputs[index] if 0 <= index < self.num_inputs else None

    def get_output(self, index: int) -> ITensor | None:
        return self._outputs[index] if 0 <= index < self.num_outputs else None

    def get_layer(self, index: int) -> ILayer | None:
        return self._layers[index] if 0 <= index < self.num_layers else None

    def __len__(self) -> int:
        return self.num_layers

    def __getitem__(self, index: int) -> ILayer:
        return self._layers[index]

    def __bool__(self) -> bool:
        return True

    def _fill(self, source: Source, options: dict[str, str], nodes: list[Any]) -> None:
        if self._parsed:
            raise _errors.InvalidArgument("the network already holds a model")
        model = source.load(options | {"provider": "cpu", "optimize": "none"})
        own = Interface.of_model(model)
        shapes = model.output_shapes(tuple(binding.shape for binding in own.inputs))
        self._inputs = [
            ITensor(binding, True, binding.shape, is_shape)
            for binding, is_shape in zip(own.inputs, model.shape_inputs(), strict=False)
        ]
        self._outputs = [
            ITensor(binding, False, (-1,) if shape is None else shape, False)
            for binding, shape in zip(own.outputs, shapes, strict=True)
        ]
        tensors = {tensor.name: tensor for tensor in self._inputs + self._outputs}
        self._layers = [ILayer(node, tensors) for node in nodes]
        self._parsed = Parsed(source, options, own)


class ParserError:
    def __init__(
        self, code: ErrorCode, description: str, node: Any = None, place: int = -1
    ) -> None:
        self._code, self._description, self._place = code, description, place
        self._node = node or {"name": "", "operator": ""}

    def code(self) -> ErrorCode:
        return self._code

    def desc(self) -> str:
        return self._description

    def node(self) -> int:
        return self._place

    def node_name(self) -> str:
        return str(self._node["name"])

    def node_operator(self) -> str:
        return str(self._node["operator"])

    def file(self) -> str:
        return __file__

    def line(self) -> int:
        return 0

    def func(self) -> str:
        return "parse"

    def __repr__(self) -> str:
        node = f"{self.node_operator()} '{self.node_name()}': " if self.node_operator() else ""
        return f"{self._code.name}: {node}{self._description}"


_ERROR_CODES = {
    _errors.InvalidProtobuf: ErrorCode.MODEL_DESERIALIZE_FAILED,
    _errors.NotImplemented: ErrorCode.UNSUPPORTED_GRAPH,
    _errors.MemoryExceeded: ErrorCode.MEM_ALLOC_FAILED,
}


class OnnxParser(Scoped):
    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        self._network, self._logger = network, require_logger(logger)
        self._errors: list[ParserError] = []
        self.flags = 0

    def _fail(self, errors: list[ParserError]) -> bool:
        self._errors += errors
        for error in errors:
            self._logger.log(Severity.ERROR, f"OnnxParser: {error}")
        return False

    def parse(self, model: Any, path: str | os.PathLike[str] | None = None) -> bool:
        """External data is found beside `path`, or else in the working directory."""
        source = Source(bytes_of(model))
        options = {"data_folder": str(Path(path).absolute().parent if path else Path.cwd())}
        try:
            facts = source.inspect(options)
            places = {node["name"]: place for place, node in enumerate(facts["nodes"])}
            if unsupported := [
                ParserError(ErrorCode.UNSUPPORTED_NODE, n["reason"], n, places.get(n["name"], -1))
                for n in facts["unsupported"]
            ]:
                return self._fail(unsupported)
            self._network._fill(source, options, facts["nodes"])
        except RuntimeError as failure:
            code = _ERROR_CODES.get(type(failure), ErrorCode.INVALID_GRAPH)
            return self._fail([ParserError(code, f"{path}: {failure}" if path else str(failure))])
        return True

    def parse_from_file(self, model: str | os.PathLike[str]) -> bool:
        """The file is read now, since a script may delete it before the build."""
        try:
            contents = Path(model).read_bytes()
        except OSError as failure:
            return self._fail([ParserError(ErrorCode.MODEL_DESERIALIZE_FAILED, str(failure))])
        return self.parse(contents, model)

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> ParserError:
        return self._errors[index]

    def clear_errors(self) -> None:
        self._errors.clear()

    def set_flag(self, flag: int) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: int) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: int) -> bool:
        return bool(self.flags >> flag & 1)
