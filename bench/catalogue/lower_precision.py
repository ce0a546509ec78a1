"""Other models of the catalogue in lower precision, converted as onnxruntime's users do."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization

from bench import catalogue
from bench.catalogue import Arrays, Model

BLOCK_SIZE = 32


def start_from(model: Model, source: str) -> Model:
    """Copies the source's samples, without the answers that it gives."""
    original = catalogue.fetch(source)
    for file in original.folder.glob("*.inputs.npz"):
        shutil.copy(file, model.folder)
    logging.disable(logging.WARNING)
    return original


def load(original: Model) -> onnx.ModelProto:
    """Loads a model without its value_info, which a conversion would make wrong."""
    proto = onnx.load(original.path)
    del proto.graph.value_info[:]
    return proto


class Photos:
    def __init__(self, original: Model) -> None:
        images = original.inputs("many")["image"][-8:]
        self.feeds: Iterator[Arrays] = ({"image": image[None]} for image in images)

    def get_next(self) -> Arrays | None:
        return next(self.feeds, None)


def static(model: Model, source: str, form: str, activations: str) -> None:
    original = start_from(model, source)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(load(original), whole := Path(folder, "model.onnx"))
        quantization.quantize_static(
            whole,
            model.path,
            Photos(original),
            quantization.QuantFormat[form],
            per_channel=True,
            activation_type=quantization.QuantType[activations],
        )


def dynamic(model: Model, source: str) -> None:
    quantization.quantize_dynamic(start_from(model, source).path, model.path, per_channel=True)


def half(model: Model, source: str) -> None:
    """Every node is float16, and the inputs and outputs stay float32."""
    from onnxruntime.transformers.float16 import convert_float_to_float16

    proto = convert_float_to_float16(load(start_from(model, source)), keep_io_types=True)
    onnx.save(proto, model.path)


def half_weights(model: Model, source: str) -> None:
    """Only the matrices are float16, so a key-value cache stays float32."""
    proto = load(start_from(model, source))
    for weight in proto.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT and len(weight.dims) == 2:
            name = weight.name
            narrow = numpy_helper.to_array(weight).astype(np.float16)
            weight.CopyFrom(numpy_helper.from_array(narrow, f"{name}_half"))
            proto.graph.node.insert(0, helper.make_node("Cast", [weight.name], [name], to=1))
    onnx.save(proto, model.path)


def pack_nibbles(name: str, matrix: np.ndarray) -> list[onnx.TensorProto]:
    """MatMulNBits' weights and scales. The largest magnitude in a block becomes -8."""
    blocks = matrix.T.reshape(matrix.shape[1], -1, BLOCK_SIZE)
    peaks = np.take_along_axis(blocks, np.abs(blocks).argmax(2)[..., None], 2)
    scales = np.where(peaks == 0, 1, peaks / -8)
    codes = np.clip(np.rint(blocks / scales) + 8, 0, 15).astype(np.uint8)
    return [
        numpy_helper.from_array(codes[..., ::2] | codes[..., 1::2] << 4, f"{name}_codes"),
        numpy_helper.from_array(scales[..., 0], f"{name}_scales"),
    ]


def four_bits(model: Model, source: str, accuracy_level: int) -> None:
    """Turns every MatMul or Gemm with a constant matrix into MatMulNBits. onnxruntime's own
    quantiser would skip Gemm, and a matrix that is tied to the embedding."""
    proto = load(start_from(model, source))
    graph = proto.graph
    matrices = {t.name: numpy_helper.to_array(t) for t in graph.initializer if len(t.dims) == 2}
    for node in graph.node:
        if node.op_type == "Transpose" and node.input[0] in matrices:
            matrices[node.output[0]] = matrices[node.input[0]].T
        if node.op_type not in {"MatMul", "Gemm"} or node.input[1] not in matrices:
            continue
        flips = any(setting.name == "transB" and setting.i for setting in node.attribute)
        matrix = matrices[node.input[1]].T if flips else matrices[node.input[1]]
        codes, scales = pack_nibbles(node.output[0], matrix)
        graph.initializer.extend([codes, scales])
        bias = ["", "", node.input[2]] if len(node.input) > 2 else []
        replacement = helper.make_node(
            "MatMulNBits",
            [node.input[0], codes.name, scales.name, *bias],
            node.output,
            node.name,
            domain="com.microsoft",
            K=matrix.shape[0],
            N=matrix.shape[1],
            block_size=BLOCK_SIZE,
            accuracy_level=accuracy_level,
        )
        node.CopyFrom(replacement)
    read = {name for node in graph.node for name in node.input}
    for node in [n for n in graph.node if n.output[0] in matrices.keys() - read]:
        graph.node.remove(node)
    for weight in [weight for weight in graph.initializer if weight.name not in read]:
        graph.initializer.remove(weight)
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(proto, model.path)
