"""The error of each vector function, over every magnitude that float32 has."""

import os
from unittest import mock

import numpy as np
import pytest

from support import kernels_run, node_model, run_sard
from support.fast import ISAS

SPECIAL = [0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 1e-45, 3.4e38, np.inf, -np.inf, np.nan]


def samples():
    generator = np.random.default_rng(0)
    any_bits = generator.integers(0, 1 << 32, 30000).astype(np.uint32).view(np.float32)
    near_one = 1 + generator.normal(size=2000) / 100
    turns = np.pi / 2 * generator.integers(-600000, 600000, 2000)
    # Around these, the power of two in an exponential is rounded from a tie.
    halves = np.float32((np.arange(-40, 40) + 0.5) * np.log(2))
    ties = (halves.view(np.int32) + np.arange(-3, 4, dtype=np.int32)[:, None]).view(np.float32)
    normal = generator.normal(size=20000) * 2
    others = [np.linspace(-110, 110, 8801), normal, near_one, turns, ties.ravel()]
    return np.concatenate([any_bits[~np.isnan(any_bits)], *others, SPECIAL], dtype=np.float32)


def assert_accurate(model, feeds, ulps, absolute=0.0, kernel="elementwise"):
    """The plain kernels work in float64, so they are right to half a unit in the last place."""
    (wanted,) = run_sard(model, feeds, "none")
    finite = np.isfinite(wanted)
    size = np.minimum(np.abs(wanted[finite]), np.float32(3e38))
    allowed = np.maximum(ulps * np.spacing(size).astype(np.float64), absolute)
    for isa in ISAS:
        with mock.patch.dict(os.environ, SARD_ISA=isa):
            assert kernels_run(model, feeds) == [kernel]
            (got,) = run_sard(model, feeds)
        np.testing.assert_array_equal(got[~finite], wanted[~finite], isa)
        excess = np.abs(got[finite].astype(np.float64) - wanted[finite]) - allowed
        worst = np.flatnonzero(finite)[np.argmax(excess)]
        where = [np.broadcast_to(x, got.shape).flat[worst] for x in feeds.values()]
        assert excess.max() <= 0, (isa, where, got.flat[worst], wanted.flat[worst])


@pytest.mark.parametrize(
    ("operator", "attributes", "ulps", "absolute"),
    [
        ("Round", {}, 0, 0),
        ("Floor", {}, 0, 0),
        ("Ceil", {}, 0, 0),
        ("Sign", {}, 0, 0),
        ("Sqrt", {}, 0, 0),
        ("Exp", {}, 2, 0),
        ("Log", {}, 2, 0),
        ("Sin", {}, 3, 0),
        ("Cos", {}, 3, 0),
        ("Tanh", {}, 3, 0),
        ("Erf", {}, 3, 0),
        ("Sigmoid", {}, 4, 1e-38),
        ("Swish", {}, 4, 1e-7),
        ("Gelu", {}, 2, 2e-7),
        ("Gelu", {"approximate": "tanh"}, 3, 2e-7),
        ("Elu", {"alpha": 0.7}, 4, 0),
        ("Selu", {}, 4, 0),
        ("Celu", {"alpha": 2.0}, 4, 0),
        ("Softplus", {}, 4, 0),
        ("Softsign", {}, 2, 0),
        ("Mish", {}, 6, 1e-42),
    ],
)
def test_function(operator, attributes, ulps, absolute):
    feeds = {"x": samples()}
    assert_accurate(node_model(operator, feeds, **attributes), feeds, ulps, absolute)


@pytest.mark.parametrize("operator", ["Atan", "Asin", "Acos"])
def test_inverse_function(operator):
    feeds = {"x": np.concatenate([samples(), np.linspace(-1, 1, 20001, dtype=np.float32)])}
    assert_accurate(node_model(operator, feeds), feeds, 1, kernel="typed")


def test_tanh_of_float64():
    feeds = {"x": samples() * np.float64(np.pi)}
    assert_accurate(node_model("Tanh", feeds), feeds, 3, kernel="typed")


def test_power():
    exponents = [*SPECIAL, 1 / 3, -2.5, 7, 24, 250.5, -4000, 1e6, 2**24 - 1, 1e20]
    feeds = {"x": samples()[::-7], "y": np.float32(exponents)[:, None]}
    assert_accurate(node_model("Pow", feeds), feeds, 4)


def test_special_powers():
    feeds = {"x": np.float32(SPECIAL), "y": np.float32(SPECIAL)[:, None]}
    assert_accurate(node_model("Pow", feeds), feeds, 4)
