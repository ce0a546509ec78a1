"""What cuBLASLt and cuDNN fuse: biases, residuals, activations, and attention."""

import ml_dtypes
import numpy as np
import pytest

from support import assert_close, kernels_run, make_session, parse_model, random_array, run_sard
from support.mixed_precision import check_mixed
from support.tactics import no_warnings

TYPES = {"float": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
TOLERANCES = {"float": 1e-5, "float16": 4e-3, "bfloat16": 3e-2}
LAYERS = {
    "cublaslt": ("Gemm(x, w, b)", {"x": (5, 16), "w": (16, 8), "b": (8,), "r": (5, 8)}),
    "cudnn": (
        "Conv(x, w, b)",
        {"x": (2, 8, 4, 4), "w": (8, 8, 2, 2), "b": (8,), "r": (2, 3, 3, 8)},
    ),
}
TANH_GELU = 'Gelu<approximate = "tanh">(s)'
RELU6 = "Clip(s, zero, six)"


def build(text, shapes, element, constants=""):
    values = {
        name: (random_array(shape, seed=seed) / 2).astype(TYPES[element])
        for seed, (name, shape) in enumerate(shapes.items())
    }
    feeds = {name: array for name, array in values.items() if name not in constants}
    fixed = {name: values[name] for name in constants}
    fixed |= {"zero": np.array(0, TYPES[element]), "six": np.array(1.5, TYPES[element])}
    inputs = ", ".join(f"{element}{list(array.shape)} {name}" for name, array in feeds.items())
    header = '<opset_import: ["": 23]>'
    return parse_model(f"{header} m ({inputs}) => ({element}[] y) {{ {text} }}", fixed), feeds


def layer(tactic, activation, element="float16"):
    product, shapes = LAYERS[tactic]
    view = "Transpose<perm = [0, 3, 1, 2]>" if tactic == "cudnn" else "Identity"  # channels-last
    text = f"h = {product} v = {view}(r) s = Add(h, v) y = {activation}"
    return build(text, shapes, element, "wb")


def counts_of_a_run(driver, model, feeds, element, names, **options):
    """The third run, which is a graph launch, must be right too."""
    (expected,) = run_sard(model, feeds, "none")
    tolerance = TOLERANCES[element]
    with no_warnings():
        session = make_session(model, provider="cuda", **options)
        for _ in range(3):
            driver.count(*(f"ran:{name}" for name in names))
            (actual,) = session.run(None, feeds)
            wide = [array.astype(np.float32) for array in (actual, expected)]
            assert_close(*wide, tolerance, tolerance, allow_nan=True)
    return [driver[f"ran:{name}"] for name in names]


@pytest.mark.parametrize(
    ("tactic", "activation", "element", "second_passes"),
    [
        ("cublaslt", "Relu(s)", "float", 0),
        ("cublaslt", TANH_GELU, "float16", 0),
        ("cublaslt", "Relu(s)", "bfloat16", 0),
        ("cublaslt", "Gelu(s)", "float16", 1),
        ("cublaslt", RELU6, "float16", 1),
        ("cudnn", "Relu(s)", "float", 0),
        ("cudnn", "Relu(s)", "bfloat16", 0),
        ("cudnn", RELU6, "float16", 0),
        ("cudnn", "Gelu(s)", "float16", 0),
        ("cudnn", TANH_GELU, "float16", 0),
        ("cudnn", "Sigmoid(s)", "float16", 0),
        ("cudnn", "Tanh(s)", "float16", 0),
        ("cudnn", "LeakyRelu(s)", "float16", 1),
    ],
)
def test_bias_residual_and_activation_are_fused(driver, tactic, activation, element, second_passes):
    model, feeds = layer(tactic, activation, element)
    names = [tactic, "epilogue_in_place", "elementwise"]
    counts = counts_of_a_run(driver, model, feeds, element, names, tactics=tactic)
    assert counts == [1, second_passes, 0]


@pytest.mark.parametrize("tactic", LAYERS)
@pytest.mark.parametrize("loses_nan", [0, 1])
def test_an_activation_is_fused_only_if_nan_and_infinity_survive(driver, tactic, loses_nan):
    driver[f"loses NaN:{tactic}"] = loses_nan
    model, feeds = layer(tactic, "Relu(s)")
    feeds["x"].flat[[3, -1]] = np.nan, np.inf
    assert np.isnan(run_sard(model, feeds, "none")[0]).any()
    names = [tactic, "epilogue_in_place"]
    counts = counts_of_a_run(driver, model, feeds, "float16", names, tactics=tactic)
    assert counts == [1, loses_nan]


def test_in_mixed_precision_cublaslt_gets_a_rounded_bias(driver):
    driver["cost:epilogue_in_place"] = 9
    model, feeds = check_mixed("mlp", "bf16", "cuda", tactics="cublaslt")
    session = make_session(model, provider="cuda", tactics="cublaslt")
    driver.count("ran:add_parts", "ran:cublaslt")
    session.run(None, feeds)
    assert 0 < driver["ran:add_parts"] <= driver["ran:cublaslt"]


def test_a_later_engine_of_cudnn_wins_if_it_is_faster(driver):
    driver["cost:cudnn:engine 0"] = 9
    model, feeds = layer("cudnn", "Relu(s)")
    names = ["cudnn:engine 0", "cudnn:engine 3"]
    assert counts_of_a_run(driver, model, feeds, "float16", names, tactics="cudnn") == [0, 1]


def test_a_view_that_is_not_aligned_is_left_to_sards_kernels(driver):
    text = "i = Constant<value_ints = [1]>() j = Constant<value_ints = [17]>() "
    text += "n = Neg(x) v = Slice(n, i, j, i) y = MatMul(v, w)"
    model, feeds = build(text, {"x": (5, 24), "w": (16, 8)}, "float", "w")
    names = ["cublaslt", "gemm_64"]
    assert counts_of_a_run(driver, model, feeds, "float", names, tactics="cublaslt") == [0, 1]


@pytest.mark.parametrize(("capability", "mebibytes"), [(80, 4), (90, 32)])
def test_cublaslt_gets_the_workspace_that_nvidia_advises(fresh_process, capability, mebibytes):
    model = layer("cublaslt", "Relu(s)")[0].SerializeToString()
    program = f"sard.InferenceSession({model}, providers=['CUDAExecutionProvider'])"
    counts = fresh_process(program, {"capability": capability}, ["workspace:cublaslt"])[1]
    assert counts == {"workspace:cublaslt": mebibytes << 20}


def attention(mask=None, is_causal=0, key_heads=2, depth=16):
    shapes = {"q": (2, 2, 9, depth), "k": (2, key_heads, 11, depth), "v": (2, key_heads, 11, 8)}
    shapes |= {"m": mask} if mask else {}
    text = f"y = Attention<is_causal = {is_causal}>({', '.join(shapes)})"
    return build(text, shapes, "float16")


def exported_attention():
    """The heads are views, and the mask is one row for each sample."""
    text = """a = Transpose<perm = [0, 2, 1, 3]>(q) b = Transpose<perm = [0, 2, 3, 1]>(k)
        c = Transpose<perm = [0, 2, 1, 3]>(v) s = MatMul(a, b) t = Div(s, six) u = Add(t, m)
        p = Softmax(u) h = MatMul(p, c) y = Transpose<perm = [0, 2, 1, 3]>(h)"""
    return build(text, dict.fromkeys("qkv", (2, 9, 3, 8)) | {"m": (2, 1, 1, 9)}, "float16")


@pytest.mark.parametrize(
    ("case", "is_taken"),
    [
        (attention(), True),
        (attention(is_causal=1), True),
        (attention(key_heads=1), True),
        (attention(mask=(9, 11), is_causal=1), True),
        (exported_attention(), True),
        (attention(depth=12), False),
    ],
)
@pytest.mark.parametrize("flash_cost", [0, 9])
def test_cudnns_attention_runs_where_it_beats_flash_attention(driver, case, is_taken, flash_cost):
    driver["cost:flash_64_float16"], driver["cost:attention"] = flash_cost, 20
    driver["zeroes:cudnn"] = case[0].graph.node[0].op_type == "Attention"
    wins = is_taken and flash_cost > 0
    counts = counts_of_a_run(driver, *case, "float16", ["cudnn", "flash_64_float16"])
    assert counts == [wins, not wins]


def test_cudnns_attention_must_treat_a_query_without_keys_as_the_model_does(driver):
    """ONNX's Attention gives zeros there, and a Softmax gives NaN."""
    assert "cudnn" not in kernels_run(*attention((9, 11)), provider="cuda", tactics="cudnn")
    driver["zeroes:cudnn"] = 1
    assert "cudnn" not in kernels_run(*exported_attention(), provider="cuda", tactics="cudnn")
