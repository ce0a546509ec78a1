"""Fourier transforms and the operators over sequences on the GPU provider, at random sizes."""

import numpy as np
import pytest

from sard._errors import InvalidArgument
from support.gpu import PROVIDER, check_bits, check_gpu, kernels_by_place, strided
from support.models import node_model, random_array
from support.runtimes import run_sard

floats = pytest.mark.parametrize("dtype", [np.float32, np.float16])
# These take from one to three passes, and two have a factor above the usual radix.
LENGTHS = [1, 2, 15, 23, 64, 74, 400, 1024]


@floats
@pytest.mark.parametrize(("inverse", "onesided"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_dft(dtype, inverse, onesided):
    for seed, length in enumerate(LENGTHS):
        generator = np.random.default_rng([seed, inverse, onesided])
        shape = generator.integers(1, 4, generator.integers(1, 4)).tolist()
        axis = int(generator.integers(len(shape)))
        shape[axis] = int(generator.integers(2, length + 4))  # it is cut or padded
        parts = 1 + inverse if onesided else 1 + seed % 2
        feeds = {"x": random_array((*shape, parts), dtype), "n": np.array(length)}
        feeds["axis"] = np.array(axis)
        case = strided(generator, "DFT", feeds, ["n", "axis"], inverse=inverse, onesided=onesided)
        check_gpu(*case, "fourier")


@floats
def test_stft(dtype):
    for seed, length in enumerate(LENGTHS):
        generator = np.random.default_rng(seed)
        step, parts = int(generator.integers(1, length + 3)), [(), (1,), (2,)][seed % 3]
        feeds = {
            "x": random_array((1 + seed % 2, length + 3 * step + 1, *parts), dtype),
            "step": np.array(2**40 if seed == 2 else step),
            "window": None if seed % 4 == 3 else random_array(length, dtype, 1),
            "length": np.array(length),
        }
        onesided = int(parts != (2,))
        case = strided(generator, "STFT", feeds, ["step", "length"], onesided=onesided)
        check_gpu(*case, "fourier")


@pytest.mark.parametrize(("length", "passes"), [(20, 1), (400, 2), (1024, 3)])
def test_the_far_bins_of_a_window_keep_their_phase(length, passes):
    """These are under 1e-7 of the peak. Vocoders take atan(imaginary / real) of them."""
    window = np.float32(np.hanning(length + 1)[:-1])
    feeds = {"x": np.full((1, length), 0.3, np.float32), "step": np.array(1), "window": window}
    model = node_model("STFT", feeds, constants=["step", "window"])
    check_gpu(model, feeds, ["fourier"] * passes)
    (actual,), (wanted,) = run_sard(model, feeds, provider=PROVIDER), run_sard(model, feeds, "none")
    np.testing.assert_allclose(actual, wanted, rtol=2e-7, atol=1e-13 * length)
    assert not actual[0, 0, [0, -1], 1].any()


def test_a_length_with_a_large_prime_factor_runs_on_the_host():
    feeds = {"x": random_array((1, 2053, 1))}
    launched, on_host = kernels_by_place(node_model("DFT", feeds), feeds)
    assert (launched, len(on_host)) == ([], 1)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64])
@pytest.mark.parametrize("time_axis", [0, 1])
def test_reverse_sequence(dtype, time_axis):
    for seed, rest in enumerate([(), (3,), (2, 9)]):
        generator = np.random.default_rng(seed)
        shape = (4, 7, *rest) if time_axis else (7, 4, *rest)
        feeds = {"x": random_array(shape, dtype), "lengths": generator.permutation([0, 1, 4, 7])}
        axes = {"time_axis": time_axis, "batch_axis": 1 - time_axis}
        check_bits(*strided(generator, "ReverseSequence", feeds, **axes), "reverse_sequence")


@pytest.mark.parametrize("length", [-1, 8, 2**32])
def test_reverse_sequence_refuses_a_bad_length(length):
    feeds = {"x": random_array((7, 2)), "lengths": np.array([3, length])}
    with pytest.raises(InvalidArgument, match=f"length is {length}, .* from 0 to 7"):
        run_sard(node_model("ReverseSequence", feeds), feeds, provider=PROVIDER)


@floats
@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
def test_linear_attention(dtype, rule):
    for seed, (rows, columns) in enumerate([(3, 5), (17, 33), (256, 2)]):
        generator = np.random.default_rng(seed)
        heads, readers, start = 3 - seed, 1 + seed % 2, (1 + seed % 2, 4 - seed)
        decay = -abs(random_array((*start, heads * rows if seed % 2 else heads), dtype, 4))
        beta = abs(random_array((*start, heads if seed % 2 else 1), dtype, 5)) / 2
        past = random_array((start[0], heads, rows, columns), [dtype, np.float32][seed % 2], 3)
        feeds = {
            "query": random_array((*start, heads * readers * rows), dtype),
            "key": random_array((*start, heads * rows), dtype, 1) / dtype(np.sqrt(rows)),
            "value": random_array((*start, heads * columns), dtype, 2),
            "past": past if seed < 2 else None,
            "decay": decay if "gated" in rule else None,
            "beta": beta if "delta" in rule else None,
        }
        settings = {"q_num_heads": heads * readers, "kv_num_heads": heads, "scale": seed / 4}
        settings |= {"update_rule": rule, "outputs": 2, "opset": 27}
        check_gpu(*strided(generator, "LinearAttention", feeds, **settings), "linear_attention")


@floats
def test_causal_conv_with_state(dtype):
    for seed, (channels, tokens, taps) in enumerate([(5, 1, 4), (8, 9, 3), (3, 2, 1), (9, 2, 5)]):
        feeds = {
            "x": random_array((2, channels, tokens), dtype),
            "w": random_array((channels, 1, taps), dtype, 1),
            "b": random_array(channels, dtype, 2) if seed != 1 else None,
            "past": random_array((2, channels, taps - 1), dtype, 3) if seed < 2 else None,
        }
        settings = {"activation": ["silu", "none"][seed % 2], "outputs": 2, "opset": 27}
        generator, constants = np.random.default_rng(seed), ["w"] * (seed % 2)
        case = strided(generator, "CausalConvWithState", feeds, constants, **settings)
        check_gpu(*case, "depthwise")


@pytest.mark.parametrize("index_type", [np.int64, np.int8, np.uint8, np.float32])
def test_one_hot(index_type):
    for seed, dtype in enumerate([np.float32, np.float16, np.int64, np.uint8]):
        generator = np.random.default_rng(seed)
        shape = tuple(generator.integers(1, 7, seed))
        feeds = {"indices": generator.uniform(-7, 7, shape).astype(np.int64).astype(index_type)}
        if index_type == np.float32:
            feeds["indices"] += np.float32(0.75)
        feeds |= {"depth": np.array(5), "values": np.array([3, 9], dtype)}
        axis = int(generator.integers(-seed - 1, seed + 1))
        check_bits(*strided(generator, "OneHot", feeds, ["depth"], axis=axis), "map")
