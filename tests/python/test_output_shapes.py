"""sard_model_output_shapes, and the contexts that run on the caller's memory."""

import numpy as np
import pytest

from sard import _core
from sard.capi.onnxruntime_pybind11_state import InvalidArgument
from support import assert_same_bits, make_session, parse_model

MODEL = parse_model("""
m (float[n, c] x, int64[2] size) => (float[1, 1] twice, float[a, b] shaped, int64[2, k] found) {
    twice = Concat<axis=0>(x, x)
    shaped = Reshape(x, size)
    found = NonZero(x)
}""")


@pytest.fixture
def model():
    return make_session(MODEL)._model


def sizes(*numbers):
    return _core.tensor_from_array(np.array(numbers))


def test_shapes_follow_from_what_is_known_and_not_from_what_is_declared(model):
    assert model.shape_inputs() == [False, True]
    assert model.output_shapes(((3, 4), sizes(2, -1))) == [(6, 4), (2, 6), (2, -1)]
    assert model.output_shapes(((-1, 4), (2,))) == [(-1, 4), (-1, -1), (2, -1)]
    assert model.output_shapes(((0, 4), None))[0] == (0, 4)
    assert model.output_shapes(()) == [(-1, -1), (-1, -1), (2, -1)]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (((3, 4), sizes(5, 5)), "Reshape"),
        (((3,), None), "input 'x' has shape .* of rank 1"),
        (((3, -2), None), "negative"),
        (((1 << 40, 1 << 40), None), "too large"),
        (((1,) * 99, None), "rank 99"),
    ],
)
def test_shapes_that_the_model_refuses(model, inputs, message):
    with pytest.raises(InvalidArgument, match=message):
        model.output_shapes(inputs)


def test_the_branches_of_an_if_give_the_sizes_on_which_they_agree():
    branching = parse_model("""
    m (bool c, float[n, k] x) => (float[a, b] y) {
        y = If(c) <then_branch = one () => (float[a, b] t) { t = Concat<axis=1>(x, x) },
                   else_branch = two () => (float[a, b] e) { e = MatMul(x, x) }>
    }""")
    model = make_session(branching)._model
    assert model.output_shapes(((), (3, 3))) == [(3, -1)]
    assert model.output_shapes(((), (3, 4))) == [(3, 8)]


@pytest.mark.parametrize("stream", [None, 0, 12345])
def test_on_the_cpu_the_stream_is_ignored(model, stream):
    x, twice = np.float32([[0, 2]]), np.empty((2, 2), np.float32)
    inputs, bound = (_core.tensor_from_array(x), sizes(2, 1)), _core.tensor_from_array(twice)
    context = _core.Context(model)
    results = context.run(inputs, (bound, None, None), stream)
    context.wait()
    assert results[0] is bound
    assert_same_bits([twice, results[1].to_python()], [np.vstack([x, x]), x.T])
