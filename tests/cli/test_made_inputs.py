"""The inputs that `bench`, `verify` and `trtexec` make up follow from the graph."""

import numpy as np
import pytest

from support import random_array
from support.command import sard, sard_error, sard_json
from support.small_models import TINY_DECODER, TINY_DECODER_WEIGHTS

ONCE = ("--runs=1", "--warmup=0")


def shapes(model, *flags):
    return {
        port["name"]: port["shape"] for port in sard_json("bench", model, *ONCE, *flags)["inputs"]
    }


@pytest.fixture
def decoder(save_model):
    return save_model(TINY_DECODER, TINY_DECODER_WEIGHTS)


def test_a_decoder_gets_a_prompt_that_fits_its_table_of_positions(decoder):
    assert shapes(decoder) == {"a": [1, 40], "b": [1, 40], "position_ids": [1, 40], "d": [1, 0, 8]}
    table = sard("verify", decoder).stderr
    assert table.count("n=1, new=40, total=40, past=0, width=8") == 1
    notes = [line.split(maxsplit=3)[3] for line in table.splitlines()[2:]]
    assert notes == ["random token ids", "mask of ones", "positions", "empty cache"]
    assert "PASSED" in sard("trtexec", f"--onnx={decoder}", "--duration=0", "--warmUp=0").stdout


def test_axes_and_shapes_carry_over_to_the_other_inputs(decoder):
    step = {"a": [3, 1], "b": [3, 21], "position_ids": [3, 1], "d": [3, 20, 8]}
    assert shapes(decoder, "--axis=past=20", "--axis=new=1", "--axis=n=3") == step
    assert shapes(decoder, "--shape=a=3x1", "--axis=total=21") == step
    assert shapes(decoder, "--axis=past=30")["a"] == [1, 10]
    assert shapes(decoder, "--axis=past=20", "--axis=total=21", "--axis=n=3") == step
    assert shapes(decoder, "--axis=total=7")["a"] == [1, 7]
    assert "the names are 'n', 'new', 'total'" in sard_error("bench", decoder, "--axis=batch=2")
    assert "NAME=SIZE" in sard("bench", decoder, "--axis=n=2x3", status=2).stderr


def test_an_axis_is_never_ignored(decoder, tmp_path):
    np.savez(tmp_path / "ids.npz", a=np.int64([[3, 1, 4]]))
    given = ("--input", tmp_path / "ids.npz")
    assert shapes(decoder, *given, "--axis=new=3")["b"] == [1, 3]
    message = sard_error("bench", decoder, *given, "--axis=n=2")
    assert "--axis sets 'n' to 2, but the given input 'a' has 1" in message
    refused = sard("build", decoder, "-o", tmp_path / "out.sard", "--axis=n=2", status=2)
    assert "fix_axis" in refused.stderr


@pytest.mark.parametrize(
    ("port", "nodes", "weights", "shape"),
    [
        ("float[a, b] x", "y = MatMul(x, w)", (777, 2), [1, 777]),
        ("float[a, b, c, d] x", "y = Conv(x, w)", (2, 5, 3, 3), [1, 5, 224, 224]),
        (
            "float[a, 3, c, d] x",
            "f = Flatten(x) y = MatMul(f, w)",
            (3 * 28 * 28, 1),
            [1, 3, 28, 28],
        ),
        ("float[a, b, c] x", "y = Conv(x, w)", (2, 1, 400), [1, 1, 16000]),
        ("float[a, 4] x", "y = Add(x, w)", (4,), [1, 4]),
        ("float[a, 4] x", "y = MatMul(w, x)", (2, 6), [6, 4]),
    ],
)
def test_sizes_come_from_the_graph(save_model, port, nodes, weights, shape):
    model = save_model(f"g ({port}) => (float[] y) {{ {nodes} }}", {"w": random_array(weights)})
    assert shapes(model) == {"x": shape}


def test_a_sequence_fits_a_table_that_is_read_in_order(save_model):
    text = """g (float[n, t, 4] x) => (float[n, t, 4] y) {
        sizes = Shape(x) t = Gather(sizes, one) steps = Range(zero, t, one)
        places = Gather(table, steps) y = Add(x, places) }"""
    constants = {"zero": np.int64(0), "one": np.int64(1), "table": random_array((77, 4))}
    assert shapes(save_model(text, constants)) == {"x": [1, 77, 4]}


def test_lengths_scales_and_rates_get_their_values(save_model):
    """The second model gives what the first should."""
    ports = (
        "g (int64[n, t] a, int64[n] b, float[2] c, int64 d) => (int64[n] k, float[2] s, int64 r)"
    )
    text = f"""{ports} {{
        e = Gather(table, a) steps = Range(zero, many, one) wide = Unsqueeze(b, second)
        inside = Less(steps, wide) ones = Cast<to = 7>(inside)
        k = ReduceSum<keepdims = 0>(ones, second)
        z = RandomNormalLike(e) spread = Gather(c, zero) noise = Mul(z, spread)
        sum = ReduceSum<keepdims = 0>(noise) both = Add(c, sum) s = Mul(both, c)
        is_usual = Equal(d, rate) r = Where(is_usual, d, zero) }}"""
    numbers = {"zero": 0, "one": 1, "many": 1000, "second": [1], "rate": 22050}
    constants = {name: np.int64(number) for name, number in numbers.items()}
    model = save_model(text, constants | {"table": random_array((9, 2))})
    expected = save_model(f"""{ports} {{ k = Constant<value_ints = [128]>()
        s = Constant<value_floats = [0.0, 1.0]>() r = Constant<value_int = 22050>() }}""")
    assert len(sard_json("verify", model, "--against", expected)["outputs"]) == 3


def test_a_mismatch_names_the_inputs(decoder, save_model):
    message = sard_error("bench", decoder, "--shape=a=1x5", "--shape=b=1x7", "--axis=past=0")
    assert "input 'b' has the length 7, but input 'a' has 5" in message
    model = save_model("g (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }")
    message = sard_error("bench", model, "--shape=a=5", "--shape=b=7")
    assert "inputs 'a' and 'b' differ in the axis 'n': 5 and 7" in message


def test_an_error_names_the_node_of_the_file(save_model, tmp_path):
    model = save_model("g (float[n] a, float[m] b) => (float[n] y) { y = Mean(a, b, a) }")
    sard("build", model, "-o", tmp_path / "model.sard")
    for path in (model, tmp_path / "model.sard"):
        message = sard_error("bench", path, "--shape=a=5", "--shape=b=7")
        assert (message.count("'y'"), message.count("Mean 'y'")) == (1, 1)
