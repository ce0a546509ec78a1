"""Holds one node against onnxruntime, and checks how it refuses bad inputs."""

import numpy as np
import pytest
from onnx import helper

from sard.capi.onnxruntime_pybind11_state import InvalidArgument
from support import assert_close, make_session, node_model, random_array, run_onnxruntime

MICROSOFT = "com.microsoft"


def floats(*shape, seed=0):
    """Arrays of different shapes or seeds have different contents."""
    return random_array(shape, seed=[seed, *shape])


def levels(*shape, dtype=np.uint8, seed=0):
    """Integers from the type's whole range."""
    limits, generator = np.iinfo(dtype), np.random.default_rng([seed, *shape])
    return np.asarray(generator.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def scales(*shape, seed=0):
    return np.asarray(0.01 + 0.02 * np.abs(floats(*shape, seed=seed)), np.float32)


def ints(*items):
    return np.array(items, np.int32)


def transformed(scores, transform):
    """Rows of scores after a post transform, which onnxruntime skips for a lone score."""
    if transform == "LOGISTIC":
        scores = 1 / (1 + np.exp(-scores))
    elif transform != "NONE":
        scores = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    return np.float32(scores)


def fed(inputs, constants=()):
    return {n: np.asarray(x) for n, x in inputs.items() if x is not None and n not in constants}


def model_for(operator, cases, constants=(), domain=MICROSOFT, **settings):
    """The sizes in which the cases differ are symbols. Where their ranks do, there is no shape."""
    model = node_model(operator, cases[0], constants=constants, domain=domain, **settings)
    for port in model.graph.input:
        if len({np.ndim(case[port.name]) for case in cases}) > 1:
            port.type.tensor_type.ClearField("shape")
        for axis, size in enumerate(port.type.tensor_type.shape.dim):
            if any(np.shape(case[port.name])[axis] != size.dim_value for case in cases):
                size.dim_param = f"{port.name}_{axis}"
    for port in model.graph.output:
        port.CopyFrom(helper.make_empty_tensor_value_info(port.name))
    return model


def compare(operator, *cases, constants=(), atol=2e-5, steps=0, **settings):
    """Runs every case through one session at each level. Integers may be `steps` apart."""
    model = model_for(operator, cases, constants, **settings)
    sessions = [make_session(model, level) for level in ("none", "all")]
    for case in cases:
        feeds = fed(case, constants)
        expected = run_onnxruntime(model, feeds)
        for session in sessions:
            actual = session.run(None, feeds)
            if steps:
                assert (actual[0].dtype, actual[0].shape) == (expected[0].dtype, expected[0].shape)
                distances = np.abs(actual[0].astype(int) - expected[0])
                assert distances.max() <= steps
                assert distances.mean() < 0.1
            else:
                assert_close(actual, expected, atol=atol)


def refuse(operator, good, change, message, constants=(), **settings):
    """`good` runs, before and after the same inputs with `change` have failed."""
    session = make_session(model_for(operator, [good, good | change], constants, **settings))
    before = session.run(None, fed(good, constants))
    with pytest.raises(InvalidArgument, match=message):
        session.run(None, fed(good | change, constants))
    assert_close(session.run(None, fed(good, constants)), before)
