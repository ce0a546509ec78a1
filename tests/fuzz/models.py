"""Turns a model and its inputs into a seed for the fuzzers of models."""

import hashlib

import numpy as np
import onnx
from onnx import numpy_helper

LARGEST_SEED = 12_000  # bytes
LARGEST_INPUT = 6_000  # elements
# Inputs this small may be shapes, indices or scales, so their values stay, as defaults.
LARGEST_DEFAULT = 64


def save(folder, contents):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / hashlib.sha1(contents).hexdigest()).write_bytes(contents)


def _simplify(graph):
    """The mutator changes only raw data, and declarations that are hints would waste its turns."""
    del graph.value_info[:]
    constants = list(graph.initializer)
    for node in graph.node:
        node.ClearField("name")
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _simplify(attribute.g)
            if attribute.HasField("t"):
                constants.append(attribute.t)
    for constant in constants:
        constant.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(constant), constant.name))


def seed_of(original, feeds):
    """The seed's bytes, or None if it would be slow to run."""
    if original.ByteSize() > 2 * LARGEST_SEED:
        return None
    model = onnx.ModelProto(ir_version=original.ir_version, graph=original.graph)
    model.functions.extend(original.functions)
    model.opset_import.extend(original.opset_import)
    _simplify(model.graph)
    for port in model.graph.output:
        port.ClearField("type")
    constants = {constant.name for constant in model.graph.initializer}
    for port in model.graph.input:
        array = feeds.get(port.name)
        if not isinstance(array, np.ndarray | np.generic) or port.name in constants:
            continue
        if array.size > LARGEST_INPUT:
            return None
        # exercise.c gives an axis that varies the size that is its name.
        for axis, size in zip(port.type.tensor_type.shape.dim, array.shape, strict=False):
            if not axis.HasField("dim_value"):
                axis.dim_param = str(size)
        is_data = array.dtype.kind in "fV" and array.ndim > 2
        if array.size <= LARGEST_DEFAULT and not is_data and model.ir_version >= 4:
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), port.name))
    return model.SerializeToString() if model.ByteSize() <= LARGEST_SEED else None
