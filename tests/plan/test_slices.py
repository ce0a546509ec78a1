"""A large batch of independent rows runs in slices, each of which one thread takes all the way."""

import re

import numpy as np
import pytest

import sard
from support import (
    assert_same_bits,
    kernels_run,
    make_session,
    parse_model,
    random_array,
    run_sard,
)

# A row's activations take 1.4 MB, so a slice has two rows.
WIDEN = "c = Conv(x, w)  wide = Relu(c)"
NARROW = "y = MaxPool<kernel_shape=[8,8], strides=[8,8]>(wide)"


def network(body=NARROW, inputs="float[N,16,H,W] x", outputs="y", **weights):
    weights["w"] = random_array([160, 16, 1, 1], seed=1)
    return parse_model(f"g ({inputs}) => ({outputs}) {{ {WIDEN}  {body} }}", weights)


def images(rows):
    return {"x": random_array([rows, 16, 32, 64])}


def passes(model, feeds, threads=1, kernel="conv_pointwise"):
    return kernels_run(model, feeds, threads=threads).count(kernel)


def row_by_row(model, feeds):
    session = make_session(model, threads=1)
    rows = [
        session.run(None, {name: x[row : row + 1] for name, x in feeds.items()})
        for row in range(len(feeds["x"]))
    ]
    return [np.concatenate(parts) for parts in zip(*rows, strict=True)]


@pytest.mark.parametrize(("rows", "threads"), [(8, 1), (9, 1), (19, 2), (29, 3)])
def test_slices_and_the_rest_give_the_bits_of_single_rows(rows, threads):
    body = f"{NARROW}  mean = GlobalAveragePool(wide)  z = Mul(mean, gain)  copy = Identity(z)"
    model = network(body, "float[N,16,H,W] x, float[N,1,1,1] gain", "y, z, copy")
    feeds = images(rows) | {"gain": random_array([2 * rows, 1, 1, 1], seed=2)[::-2]}
    assert passes(model, feeds, threads) >= 4 * threads
    expected, session = row_by_row(model, feeds), make_session(model, threads=threads)
    assert_same_bits(session.run(None, feeds), expected)
    assert_same_bits(session.run(["z"], feeds), expected[1:2])
    assert_same_bits(session.run(None, feeds), expected)


def test_slices_write_into_a_bound_output():
    model, feeds = network(), images(13)
    (expected,) = row_by_row(model, feeds)
    session, bound = make_session(model, threads=1), np.full_like(expected, np.nan)
    binding = session.io_binding()
    binding.bind_cpu_input("x", feeds["x"])
    binding.bind_ortvalue_output("y", sard.OrtValue.ortvalue_from_numpy(bound))
    session.run_with_iobinding(binding)
    assert_same_bits(bound, expected)


def test_a_large_batch_needs_the_memory_of_a_slice():
    model, feeds = network(), images(24)
    run_sard(model, feeds, threads=1, memory_limit="8MB")
    with pytest.raises(sard.MemoryExceeded):
        run_sard(model, feeds, "basic", threads=1, memory_limit="8MB")


@pytest.mark.parametrize("threads", [1, 2])
def test_the_error_is_that_of_the_first_bad_row(threads):
    body = f"{NARROW}  z = Gather(table, place)"
    model = network(body, "float[N,16,H,W] x, int64[N] place", "y, z", table=random_array([5]))
    feeds = images(25) | {"place": np.zeros(25, np.int64)}
    assert passes(model, feeds, threads) > 1
    session = make_session(model, threads=threads)
    for bad_rows in ([24], [10, 12, 24]):
        place = feeds["place"].copy()
        place[bad_rows] = np.add(bad_rows, 700)
        with pytest.raises(Exception, match=f"Gather.*{700 + bad_rows[0]}"):
            session.run(None, feeds | {"place": place})
    assert_same_bits(session.run(None, feeds), row_by_row(model, feeds))


@pytest.mark.parametrize("bad_row", [54_321, 99_999], ids=["in a slice", "in the rest"])
def test_a_position_in_an_error_leads_to_the_bad_row(bad_row):
    model = parse_model(f"""g (int64[N] x) => (y) {{
        hot = ai.onnx.ml.OneHotEncoder<cats_int64s = {[*range(100)]}, zeros = 0>(x)
        y = ArgMax<axis = 1>(hot) }}""")
    x = np.zeros(100_000, np.int64)
    x[bad_row] = -5
    with pytest.raises(Exception, match="none of the categories") as caught:
        run_sard(model, {"x": x}, threads=1)
    first, last, position = map(int, re.findall(r"(?:rows|to|element) (\d+)", str(caught.value)))
    assert 0 < first <= first + position == bad_row <= last < len(x)


def test_a_small_batch_and_one_with_few_rows_for_each_thread_run_whole():
    assert passes(network(), images(7)) == 1
    assert passes(network(), images(14), threads=4) == 1


def test_rows_that_are_mixed_run_whole():
    model = network(f"{NARROW}  z = Softmax<axis=0>(y)", outputs="z")
    assert passes(model, images(14)) == 1


def test_a_fixed_batch_runs_whole():
    body = f"{NARROW}  z = Reshape(y, shape)"
    model = network(body, "float[14,16,32,64] x", "z", shape=np.array([14, -1]))
    assert passes(model, images(14)) == 1


def test_an_input_that_is_broadcast_over_the_batch_runs_whole():
    model = network(f"{NARROW}  z = Mul(y, gain)", "float[N,16,H,W] x, float[M,1,1,1] gain", "z")
    assert passes(model, images(14) | {"gain": random_array([14, 1, 1, 1])}) > 1
    assert passes(model, images(14) | {"gain": random_array([1, 1, 1, 1])}) == 1


def test_weights_that_outweigh_the_activations_keep_the_batch_whole():
    body = f"{NARROW}  flat = Flatten(y)  z = MatMul(flat, dense)"
    for columns, is_whole in [(4, False), (400, True)]:
        model = network(body, outputs="z", dense=np.ones([160 * 4 * 8, columns], np.float32))
        assert (passes(model, images(14)) == 1) == is_whole
