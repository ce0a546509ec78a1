"""From a path, the reader skips large weights until they are needed."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import assert_same_bits, make_session, parse_model, random_array, run_sard

FEEDS = {"flag": np.array(True)}


def model_with_weights_everywhere(count):
    """`count` floats in each place that can hold a tensor, raw and not, with fields after them."""
    arrays = [random_array(count, seed=seed) for seed in range(6)]
    text = """g (bool flag) => (raw, typed, mask, held, inner, sparse) {
        held = Constant<value = float[1] {0}>()
        inner = If(flag) <then_branch = a () => (float[N] t) { t = Identity(own) },
                          else_branch = b () => (float[N] e) { e = Neg(raw) }>
    }"""
    model = parse_model(text, {"raw": arrays[0], "mask": arrays[1] > 0})
    graph = model.graph
    graph.initializer[0].doc_string = "after the data" * 2000
    graph.initializer.append(helper.make_tensor("typed", TensorProto.FLOAT, [count], arrays[2]))
    graph.node[0].attribute[0].t.CopyFrom(numpy_helper.from_array(arrays[3]))
    graph.node[1].attribute[0].g.initializer.append(numpy_helper.from_array(arrays[4], "own"))
    parts = numpy_helper.from_array(arrays[5], "sparse"), numpy_helper.from_array(np.arange(count))
    graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [count]))
    return model.SerializeToString(), [arrays[0], arrays[2], arrays[1] > 0, *arrays[3:]]


@pytest.mark.parametrize("count", [100, 4090, 4095, 4096, 4097, 16384, 50_000])
def test_weights_of_any_size_in_any_place(tmp_path, count):
    contents, expected = model_with_weights_everywhere(count)
    (tmp_path / "model.onnx").write_bytes(contents)
    assert_same_bits(run_sard(tmp_path / "model.onnx", FEEDS), expected)


def outcome(source):
    try:
        return [output.tobytes() for output in make_session(source).run(None, FEEDS)]
    except (RuntimeError, ValueError) as failure:
        return type(failure)


def test_a_damaged_file_is_read_as_its_bytes_are(tmp_path):
    contents, expected = model_with_weights_everywhere(8000)
    # The bytes that say what follows lie just before each tensor's, and at the file's two ends.
    starts = [contents.index(array.tobytes()[:40]) for array in expected] + [40, len(contents)]
    generator = np.random.default_rng(0)
    outcomes = []
    for _ in range(200):
        damaged = bytearray(contents)
        damaged[generator.choice(starts) - generator.integers(1, 41)] = generator.integers(256)
        (tmp_path / "model.onnx").write_bytes(damaged)
        outcomes.append(outcome(bytes(damaged)))
        assert outcome(tmp_path / "model.onnx") == outcomes[-1]
    assert {isinstance(each, list) for each in outcomes} == {False, True}
