"""Flash attention on tensor cores, against the plain kernels."""

import ml_dtypes
import numpy as np
import pytest

from support import run_python
from support.compare import assert_close
from support.models import node_model, parse_model, random_array
from support.runtimes import kernels_run, run_sard

TOLERANCES = {"float16": 3e-3, "bfloat16": 2e-2}


def arrays(dtype, **shapes):
    dtype = ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype
    return {
        name: random_array(shape, np.float32, seed).astype(dtype)
        for seed, (name, shape) in enumerate(shapes.items())
    }


def check(model, feeds, kernel, allow_nan=False):
    assert kernel in kernels_run(model, feeds, provider="cuda", tactics="mma")
    (actual,) = run_sard(model, feeds, provider="cuda", tactics="mma")
    (expected,) = run_sard(model, feeds, "none")
    tolerance = TOLERANCES[expected.dtype.name]
    actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    assert_close(actual, expected, tolerance, tolerance, allow_nan=allow_nan)


def attention(dtype, queries, keys, depth, size, mask_type, is_causal):
    feeds = arrays(dtype, q=(2, 2, queries, depth), k=(2, 1, keys, depth), v=(2, 1, keys, size))
    if mask_type is bool:
        feeds["mask"] = random_array((2, 1, queries, keys), bool)
        feeds["mask"][0, 0, 0] = False
    elif mask_type:
        feeds |= arrays(dtype, mask=(2, 1, queries, keys))
        feeds["mask"][0, 0, 0] = -np.inf
    softcap = 3.0 * (is_causal and mask_type is bool)
    return node_model("Attention", feeds, opset=23, is_causal=is_causal, softcap=softcap), feeds


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize(
    "sizes",
    [(2, 5, 3, 2), (70, 135, 64, 64), (129, 129, 32, 40), (17, 64, 128, 72), (9, 65, 9, 99)],
)
@pytest.mark.parametrize(("mask_type", "is_causal"), [(None, 1), (bool, 1), ("real", 0)])
def test_sizes_and_masks(driver, dtype, sizes, mask_type, is_causal):
    driver.count("bank conflicts")
    model, feeds = attention(dtype, *sizes, mask_type, is_causal)
    check(model, feeds, f"flash_{64 if max(sizes[2:]) <= 64 else 128}_{dtype}")
    assert driver["bank conflicts"] == 0


def test_a_causal_mask_counts_the_past(driver):
    feeds = arrays("float16", q=(1, 1, 70, 16), k=(1, 1, 70, 16), v=(1, 1, 70, 16))
    feeds |= arrays("float16", past_k=(1, 1, 61, 16), past_v=(1, 1, 61, 16))
    inputs = ", ".join(f"float16{list(array.shape)} {name}" for name, array in feeds.items())
    text = f"""<opset_import: ["": 23]> g ({inputs}) => (float16[] y) {{
        y, keys, values = Attention<is_causal=1>(q, k, v, "", past_k, past_v) }}"""
    check(parse_model(text), feeds, "flash_64_float16")


@pytest.mark.parametrize("order", ["0,2,3,1", "0,2,1,3"])
def test_views_and_score_operations_as_exporters_spell_them(driver, order):
    """With the second order, the keys of a head lie across its depth."""
    text = f"""g (float16[?,?,3,?] q, float16[?,?,3,?] k, float16[?,?,3,8] v, bool[?,1,1,?] seen,
                  float16[?,?] bias) => (float16[?,?,3,8] y) {{
        queries = Transpose<perm=[0,2,1,3]>(q)
        keys = Transpose<perm=[{order}]>(k)
        values = Transpose<perm=[0,2,1,3]>(v)
        a = MatMul(queries, keys)
        b = Div(a, four)
        c = Add(b, bias)
        d = Where(seen, c, hidden)
        p = Softmax(d)
        heads = MatMul(p, values)
        y = Transpose<perm=[0,2,1,3]>(heads) }}"""
    keys = (2, 130, 3, 8) if order == "0,2,3,1" else (2, 8, 3, 130)
    feeds = arrays("float16", q=(2, 67, 3, 8), k=keys, v=(2, 130, 3, 8), bias=(67, 130))
    feeds["seen"] = np.zeros((2, 1, 1, 130), bool)
    feeds["seen"][0, ..., 70:100] = True
    model = parse_model(text, {"four": np.float16(4), "hidden": np.float16(-np.inf)})
    check(model, feeds, "flash_64_float16", allow_nan=True)


def test_a_nan_reaches_only_its_own_row(driver):
    model, feeds = attention("float16", 20, 70, 16, 16, None, 0)
    feeds["q"][1, 1, 9, 3] = np.nan
    (y,) = run_sard(model, feeds, provider="cuda", tactics="mma")
    assert np.isnan(y[1, 1, 9]).all()
    assert np.isnan(y).sum() == 16


@pytest.mark.parametrize(("dtype", "size"), [("float32", 16), ("float16", 136)])
def test_float32_and_large_heads_take_the_shared_kernel(driver, dtype, size):
    model, feeds = attention(dtype, 3, 5, size, size, None, 0)
    assert "attention" in kernels_run(model, feeds, provider="cuda", tactics="mma")


def test_turing(driver):
    program = """
from cuda.test_flash_attention import attention, check
check(*attention("float16", 70, 135, 64, 40, "real", 1), "flash_64_sm75")
check(*attention("float16", 17, 70, 128, 72, bool, 1), "flash_128_sm75")
check(*attention("bfloat16", 3, 5, 16, 16, None, 0), "attention")
"""
    done = run_python("-c", program, env={"STAND_IN_CAPABILITY": "75"})
    assert done.returncode == 0, done.stderr
