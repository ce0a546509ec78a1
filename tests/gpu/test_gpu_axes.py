"""Searches, scans, sorts, scatters, normalisations and recurrences on the GPU provider."""

import numpy as np
import pytest

from sard._errors import InvalidArgument
from support.compare import assert_same_bits
from support.gpu import PROVIDER, assert_agrees, check_bits, check_gpu, strided
from support.models import node_model, parse_model, random_array
from support.nodes import ints
from support.runtimes import make_session, run_sard

floats = pytest.mark.parametrize("dtype", [np.float32, np.float16])
numbers = pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.int32, np.uint8])
SPECIAL = [0, -0.0, np.inf, -np.inf, np.nan, -np.nan]


def random_cases(count, least_rank=1):
    """Yields a generator, a shape and an axis. The axis is long in every second case."""
    for seed in range(count):
        generator = np.random.default_rng(seed)
        shape = generator.integers(1, 7, generator.integers(least_rank, 5))
        axis = int(generator.integers(-len(shape), len(shape)))
        shape[axis] = generator.integers(1, 700 if seed % 2 else 40)
        yield generator, tuple(shape.tolist()), axis


def tied(generator, shape, dtype):
    """Few distinct values, and among them the type's extremes, both zeros and NaN."""
    x = generator.integers(-5, 6, shape).astype(dtype)
    is_float = np.issubdtype(dtype, np.floating)
    odd = np.array(SPECIAL if is_float else [np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    return np.where(generator.random(shape) < 0.03, generator.choice(odd, shape), x)


@numbers
@pytest.mark.parametrize("operator", ["ArgMax", "ArgMin"])
def test_arg_extreme(dtype, operator):
    for generator, shape, axis in random_cases(8):
        keeps, last = generator.integers(2, size=2).tolist()
        settings = {"axis": axis, "keepdims": keeps, "select_last_index": last}
        feeds = {"x": tied(generator, shape, dtype)}
        check_bits(*strided(generator, operator, feeds, **settings), "reduce_wide")


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.int8, np.uint32])
@pytest.mark.parametrize("operator", ["Sum", "Mean", "Max", "Min", "L1", "SumSquare", "Prod"])
def test_reductions_of_integers(dtype, operator):
    for generator, shape, axis in random_cases(4):
        # A product of odd numbers never wraps to 0.
        feeds = {"x": tied(generator, shape, dtype) | dtype(1), "axes": ints(axis, 0)}
        check_bits(*strided(generator, f"Reduce{operator}", feeds, ["axes"]), "reduce_wide")


@pytest.mark.parametrize("operator", ["ReduceMax", "ReduceMin"])
def test_any_and_all(operator):
    feeds = {"x": random_array((40, 3), bool), "axes": ints(1)}
    check_bits(node_model(operator, feeds, constants=["axes"]), feeds, "reduce_wide")


@floats
@pytest.mark.parametrize(
    ("operator", "scale"), [("Prod", 0.02), ("LogSum", 0.2), ("LogSumExp", 90)]
)
def test_products_and_logarithms(dtype, operator, scale):
    for generator, shape, axis in random_cases(4):
        feeds = {"x": 1 + dtype(scale) * random_array(shape, dtype), "axes": ints(axis)}
        check_gpu(*strided(generator, f"Reduce{operator}", feeds, ["axes"]), "reduce")
    x = np.array([[1, np.inf], [-np.inf, -np.inf], [np.nan, np.inf], [0, -np.inf], [0, 0]], dtype)
    feeds = {"x": x, "axes": ints(1)}
    model = node_model(f"Reduce{operator}", feeds, constants=["axes"])
    check_gpu(model, feeds, "reduce", allow_nan=True)


@numbers
def test_cum_sum_and_product(dtype):
    for generator, shape, axis in random_cases(8):
        exclusive, reverse = generator.integers(2, size=2).tolist()
        is_float = np.issubdtype(dtype, np.floating)
        x = random_array(shape, dtype) if is_float else tied(generator, shape, dtype)
        feeds = {"x": x, "axis": np.array(axis)}
        settings = {"exclusive": exclusive, "reverse": reverse}
        check_gpu(*strided(generator, "CumSum", feeds, ["axis"], **settings), "scan")
    x = (
        1 + random_array((3, 700), np.float32) / 50
        if is_float
        else 1 + 2 * tied(generator, (3, 700), dtype)
    )
    feeds = {"x": x.astype(dtype), "axis": np.array(1)}
    check_gpu(
        node_model("CumProd", feeds, opset=26, constants=["axis"], exclusive=1), feeds, "scan"
    )


def test_a_nan_reaches_only_the_later_sums():
    feeds = {"x": random_array((2, 5000)), "axis": np.array(1)}
    feeds["x"][0, 3001], feeds["x"][1, 77] = np.nan, np.inf
    model = node_model("CumSum", feeds, constants=["axis"], exclusive=1)
    check_gpu(model, feeds, ["scan"], allow_nan=True)


@pytest.mark.parametrize("dtype", [bool, np.float16, np.float32, np.int64])
@pytest.mark.parametrize("upper", [0, 1])
def test_trilu(dtype, upper):
    shifts = [None, 0, 2, -1, 2**63 - 1, -(2**63)]
    for (generator, shape, _), shift in zip(random_cases(6, 2), shifts, strict=True):
        feeds = {"x": random_array(shape, dtype), "k": None if shift is None else np.array(shift)}
        check_bits(*strided(generator, "Trilu", feeds, upper=upper), "triangle")


@numbers
@pytest.mark.parametrize("largest", [0, 1])
def test_top_k(dtype, largest):
    for generator, shape, axis in random_cases(6):
        k = generator.choice([1, shape[axis], generator.integers(1, shape[axis] + 1)])
        feeds = {"x": tied(generator, shape, dtype), "k": ints(k)}
        settings = {"outputs": 2, "axis": axis, "largest": largest}
        check_bits(*strided(generator, "TopK", feeds, ["k"], **settings), "merge")


@pytest.mark.parametrize(("length", "k", "passes"), [(150_000, 50, 6), (8400, 300, 5), (64, 64, 2)])
def test_top_k_of_a_vocabulary_or_of_boxes(length, k, passes):
    feeds = {"x": random_array((1, length)), "k": ints(k)}
    check_gpu(
        node_model("TopK", feeds, constants=["k"], outputs=2), feeds, ["merge"] * passes, 1e-30
    )


def scattered(generator, shape, dtype):
    """Floats whose sums and products depend on their order, or integers that wrap."""
    if np.issubdtype(dtype, np.floating):
        return generator.standard_normal(shape).astype(dtype)
    return tied(generator, shape, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.uint8])
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
class TestScatterWithRepeatedIndices:
    def test_elements(self, dtype, reduction):
        for generator, shape, axis in random_cases(4):
            sizes = np.add(shape, generator.integers(2, size=len(shape)))
            size = sizes[axis] = generator.integers(1, 30)
            feeds = {
                "x": scattered(generator, sizes, dtype),
                "indices": generator.integers(-size, size, shape).astype(np.int32),
                "updates": scattered(generator, shape, dtype),
            }
            settings = {"axis": axis, "reduction": reduction}
            check_bits(*strided(generator, "ScatterElements", feeds, **settings), "scatter")

    def test_nd(self, dtype, reduction):
        for generator, shape, _ in random_cases(4):
            depth = generator.integers(1, len(shape) + 1)
            tuples = generator.integers(1, 12, generator.integers(3)).tolist()
            sizes = np.array(shape[:depth])
            feeds = {
                "x": scattered(generator, shape, dtype),
                "indices": generator.integers(-sizes, sizes, (*tuples, depth)),
                "updates": scattered(generator, (*tuples, *shape[depth:]), dtype),
            }
            check_bits(*strided(generator, "ScatterND", feeds, reduction=reduction), "scatter")


@pytest.mark.parametrize("reduction", ["max", "min"])
def test_scatter_keeps_nan(reduction):
    feeds = {
        "x": np.float32([np.nan, 1, 2]),
        "indices": ints(0, 1, 1, 2),
        "updates": np.float32([5, np.nan, 7, 3]),
    }
    check_bits(node_model("ScatterElements", feeds, reduction=reduction), feeds, "scatter")


@pytest.mark.parametrize(
    ("indices", "updates", "kernel"), [((0, 1), (0, 3), "copy"), ((2, 0), (2, 4, 3), "scatter")]
)
def test_scatter_with_empty_indices(indices, updates, kernel):
    feeds = {
        "x": random_array((4, 3), bool),
        "indices": np.zeros(indices, np.int64),
        "updates": random_array(updates, bool, 1),
    }
    check_bits(node_model("ScatterND", feeds), feeds, kernel)


@pytest.mark.parametrize("operator", ["ScatterElements", "ScatterND"])
@pytest.mark.parametrize("index", [5, -6, 2**40])
def test_a_bad_index_of_a_scatter_is_an_error_that_passes(operator, index):
    feeds = {"x": random_array((5, 1)), "i": np.array([[4], [-5]]), "u": random_array((2, 1))}
    model = node_model(operator, feeds)
    session = make_session(model, provider=PROVIDER)
    with pytest.raises(InvalidArgument, match=f"{operator}.*index {index} .* size 5"):
        session.run(None, feeds | {"i": np.array([[4], [index]])})
    assert_same_bits(session.run(None, feeds), run_sard(model, feeds, "none"))


@pytest.mark.parametrize(
    ("dtype", "statistics"),
    [(np.float32, np.float32), (np.float16, np.float16), (np.float16, np.float32)],
)
def test_batch_normalization(dtype, statistics):
    for generator, shape, _ in random_cases(6):
        channels = shape[1] if len(shape) > 1 else 1
        feeds = {
            "x": random_array(shape, dtype),
            "scale": random_array(channels, dtype, 1),
            "bias": random_array(channels, dtype, 2),
            "mean": random_array(channels, statistics, 3),
            "variance": abs(random_array(channels, statistics, 4)),
        }
        model, feeds = strided(generator, "BatchNormalization", feeds, epsilon=0.01)
        check_gpu(model, feeds, "normalize_channels")


@floats
def test_lrn(dtype):
    for generator, shape, _ in random_cases(6, 2):
        settings = {"size": int(generator.integers(1, 9)), "alpha": 0.7, "beta": 0.6, "bias": 1.5}
        feeds = {"x": random_array(shape, dtype)}
        check_gpu(*strided(generator, "LRN", feeds, **settings), "normalize_channels")


@floats
@pytest.mark.parametrize("p", [1, 2])
def test_lp_normalization(dtype, p):
    for generator, shape, axis in random_cases(4, 2):
        feeds = {"x": random_array(shape, dtype)}
        np.moveaxis(feeds["x"], axis, -1)[1:2] = 0
        check_gpu(*strided(generator, "LpNormalization", feeds, axis=axis, p=p), "normalize")


@floats
def test_mean_variance_normalization(dtype):
    for generator, shape, axis in random_cases(4):
        feeds = {"x": random_array(shape, dtype) + dtype(3)}
        model, feeds = strided(generator, "MeanVarianceNormalization", feeds, axes=[axis, 0])
        check_gpu(model, feeds, "normalize")
    feeds = {"x": random_array((3, 4, 11, 7), dtype)}
    feeds["x"][:, 1] = 0.1
    check_gpu(node_model("MeanVarianceNormalization", feeds), feeds, "normalize")


def recurrent_case(generator, operator, dtype):
    """Feeds and attributes, each of the optional ones by chance."""
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[operator]
    steps, batch, width, size = generator.integers(1, [6, 4, 9, 70]).tolist()
    direction = str(generator.choice(["forward", "reverse", "bidirectional"]))
    ways, layout = 1 + (direction == "bidirectional"), int(generator.integers(2))

    def weights(*shape):
        return (generator.standard_normal(shape) / np.sqrt(shape[-1])).astype(dtype)

    def maybe(given):
        return given if generator.random() < 0.6 else None

    state = (batch, ways, size) if layout else (ways, batch, size)
    feeds = {
        "x": random_array((batch, steps, width) if layout else (steps, batch, width), dtype),
        "w": weights(ways, gates * size, width),
        "r": weights(ways, gates * size, size),
        "b": maybe(weights(ways, 2 * gates * size)),
        "lengths": maybe(generator.integers(steps + 1, size=batch).astype(np.int32)),
        "h": maybe(weights(*state)),
    }
    functions = generator.choice(
        ["Sigmoid", "Tanh", "Relu", "HardSigmoid"], ways * max(gates - 1, 1)
    )
    settings = {"direction": direction, "layout": layout, "hidden_size": size, "outputs": 2}
    settings |= {"clip": maybe(0.9), "activations": maybe(functions.tolist())}
    if operator == "GRU":
        settings["linear_before_reset"] = maybe(1)
    if operator == "LSTM":
        feeds |= {"c": maybe(weights(*state)), "p": maybe(weights(ways, 3 * size))}
        settings |= {"input_forget": maybe(1), "outputs": 3}
    return feeds, settings


@floats
@pytest.mark.parametrize("operator", ["RNN", "GRU", "LSTM"])
def test_recurrent(dtype, operator):
    for seed in range(10):
        generator = np.random.default_rng(seed)
        feeds, settings = recurrent_case(generator, operator, dtype)
        check_gpu(*strided(generator, operator, feeds, **settings), "recurrent")


@pytest.mark.parametrize("length", [-1, 4])
def test_a_bad_sequence_length_is_an_error_that_passes(length):
    feeds = {"x": random_array((3, 2, 4)), "w": random_array((1, 5, 4), seed=1)}
    feeds |= {"r": random_array((1, 5, 5), seed=2), "b": None, "lengths": np.int32([3, 1])}
    model = node_model("RNN", feeds, outputs=["", "last"], hidden_size=5)
    del feeds["b"]
    session = make_session(model, provider=PROVIDER)
    with pytest.raises(InvalidArgument, match=f"RNN.* {length} is out of range .* size 3"):
        session.run(None, feeds | {"lengths": np.int32([3, length])})
    assert_agrees(session.run(None, feeds), run_sard(model, feeds, "none"))


def test_reductions_and_scatters_of_shapes_stay_on_the_host():
    text = """g (float[?,?] x) => (float[?,?] y) {
        shape = Shape(x)
        count = ReduceProd(shape)
        sums = CumSum(shape, zero)
        swapped = ScatterElements(sums, first, count)
        target = ScatterElements(swapped, last, one)
        flat = Reshape(x, target)
        y = Neg(flat) }"""
    constants = {"zero": np.int64(0), "first": ints(0), "last": ints(1), "one": ints(1)}
    check_gpu(parse_model(text, constants), {"x": random_array((3, 50))}, ["elementwise"])


def test_a_quantized_lstm_with_large_weights_stays_on_the_device():
    codes = np.random.default_rng(0).integers(-128, 128, (1, 69, 256), np.int8)
    feeds = {"x": random_array([3, 2, 5]), "w": codes[:, :5], "r": codes[:, 5:]}
    feeds |= dict.fromkeys(["bias", "lengths", "h", "c", "peepholes"])
    for name in "wr":
        feeds |= {f"{name}_scale": np.float32([0.002]), f"{name}_zero": np.int8([0])}
    settings = {"constants": [name for name in feeds if name[0] in "wr"], "hidden_size": 64}
    model = node_model("DynamicQuantizeLSTM", feeds, domain="com.microsoft", **settings)
    check_gpu(model, feeds, "recurrent")
