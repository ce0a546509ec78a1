"""The com.microsoft operators that exporters and converters write, and aliases of standard ones.

Each is held against onnxruntime with the optimiser on and off, as an engine, and exported."""

import numpy as np
import pytest

import sard
from ops.peer import compare, fed, floats, ints, levels, model_for, refuse
from sard.capi.onnxruntime_pybind11_state import InvalidArgument, InvalidGraph
from sard.capi.onnxruntime_pybind11_state import NotImplemented as Unsupported
from support import assert_close, check, make_session, run_onnxruntime, run_sard


@pytest.fixture
def agree(tmp_path):
    def run(operator, *cases, constants=(), atol=2e-5, **settings):
        compare(operator, *cases, constants=constants, atol=atol, **settings)
        model = model_for(operator, cases, constants, **settings)
        feeds = fed(cases[-1], constants)
        expected = run_onnxruntime(model, feeds)
        for name in ("saved.sard", "saved.onnx"):
            sard.build(model.SerializeToString(), tmp_path / name, provider="cpu")
            actual = sard.InferenceSession(str(tmp_path / name)).run(None, feeds)
            assert_close(actual, expected, atol=atol)
        folded = model_for(operator, cases[-1:], list(cases[-1]), **settings)
        assert_close(run_sard(folded, {}), expected, atol=atol)

    return run


def longs(*items):
    return np.array(items, np.int64)


def halves(case, *names):
    return case | {name: np.asarray(case[name], np.float16) for name in names}


@pytest.mark.parametrize(("dtype", "atol"), [("float16", 2e-3), ("float32", 2e-5), ("float64", 0)])
def test_inverse(agree, dtype, atol):
    # The large elements lie off the diagonal, so rows must change places.
    shapes = [(0, 2, 2), (1, 1), (2, 3, 4, 4), (40, 40)]
    cases = [{"x": (floats(*s) + 3 * s[-1] * np.eye(s[-1])[::-1]).astype(dtype)} for s in shapes]
    agree("Inverse", *cases, atol=atol)


def test_a_singular_matrix_spoils_only_its_own_inverse():
    case = {"x": np.float32([[[1, 2], [2, 4]], [[1, 2], [3, 4]]])}
    (y,) = run_sard(model_for("Inverse", [case]), case)
    assert not np.isfinite(y[0]).any()
    assert_close(y[1], np.float32([[-2, 1], [1.5, -0.5]]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_cdist(agree, dtype, metric):
    points = floats(300, 7).astype(dtype)
    cases = [{"a": floats(rows, 7).astype(dtype), "b": points} for rows in (1, 50)]
    agree("CDist", *cases, constants=["b"], metric=metric)


def test_cdist_tells_near_points_apart_far_from_the_origin():
    case = {"a": np.float32([[1e4, 1e4]]), "b": np.float32([[1e4, 1e4 + 0.5], [1e4, 1e4]])}
    check(model_for("CDist", [case]), case, [np.float32([[0.25, 0]])], 0, 0)


@pytest.mark.parametrize("settings", [{}, {"positive": 0, "seed": 42}, {"seed": -7}], ids=str)
@pytest.mark.parametrize(
    "keys",
    [
        *(levels(3, 40, dtype=dtype) for dtype in (np.int32, np.uint32, np.int64, np.uint64)),
        floats(3, 40),
        floats(3, 40).astype(np.float64),
        np.array([["é日本語 and more"[:length] for length in range(13)]], object),
    ],
    ids=lambda keys: keys.dtype.name,
)
def test_murmur_hash(agree, keys, settings):
    agree("MurmurHash3", {"x": keys[:0]}, {"x": keys[0]}, {"x": keys}, **settings)


def quantized_conv(x, w):
    scale, channels = np.float32(1 / 64), len(w)
    return {
        "x": x,
        "x_scale": scale,
        "x_zero": x.dtype.type(3),
        "w": w // 2,  # onnxruntime's sums of two products can saturate
        "w_scale": scale / np.float32(2) ** (np.arange(channels, dtype=np.float32) % 3),
        "w_zero": np.zeros(channels, w.dtype),
        "y_scale": np.float32(0.25),
        "y_zero": x.dtype.type(20),
        "bias": np.arange(channels, dtype=np.int32) * 500,
    }


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize("types", [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)])
@pytest.mark.parametrize(
    ("weights", "settings"),
    [
        ((6, 4, 3), {"dilations": [2]}),
        ((6, 2, 3, 2), {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1]}),
        ((3, 4, 2, 2, 2), {"auto_pad": "SAME_UPPER"}),
    ],
)
def test_qlinear_conv(agree, channels_last, types, weights, settings):
    cases = []
    for batch, size in [(1, 5), (2, 7)]:
        x = levels(batch, 4, *range(size, size + len(weights) - 2), dtype=types[0])
        x = np.ascontiguousarray(np.moveaxis(x, 1, -1)) if channels_last else x
        cases.append(quantized_conv(x, levels(*weights, dtype=types[1])))
    constants = list(cases[0])[1:]
    agree("QLinearConv", *cases, constants=constants, channels_last=channels_last, **settings)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_grid_sample(agree, mode, padding_mode, align_corners):
    cases = [{"x": floats(n, 3, 5, 6), "grid": floats(n, 4, 7, 2)} for n in (1, 2)]
    agree("GridSample", *cases, mode=mode, padding_mode=padding_mode, align_corners=align_corners)


def crops(*size, image=(9, 12)):
    boxes = [[0, 0, 1, 1], [1, 1, 0, 0], [0.5, 0.25, 0.5, 0.25], [np.nan, 0, 1, np.inf]]
    boxes = np.float32([*boxes, *(0.5 + 0.4 * floats(20, 4))])
    indices = np.arange(len(boxes), dtype=np.int32) % 2
    return {"x": floats(2, 3, *image), "boxes": boxes, "indices": indices, "size": ints(*size)}


@pytest.mark.parametrize(
    "settings",
    [{}, {"mode": "nearest"}, {"mode": "bilinear", "extrapolation_value": -2.5}],
    ids=str,
)
def test_crop_and_resize(agree, settings):
    none = {"boxes": floats(0, 4), "indices": ints()}
    cases = [crops(2, 2) | none, crops(1, 1), crops(1, 4, image=(1, 3)), crops(17, 23), crops(7, 3)]
    agree("CropAndResize", *cases, **settings)


def bnb4(depth, columns, block_size):
    count = depth * columns
    return {"codes": levels(-(-count // 2)), "absmax": np.abs(floats(-(-count // block_size)))}


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize("sizes", [(1, 1, 16), (37, 5, 16), (130, 67, 64), (96, 80, 256)])
def test_mat_mul_bnb4(agree, quant_type, sizes):
    weights, (depth, columns, block_size) = bnb4(*sizes), sizes
    cases = [{"a": floats(*rows, depth)} | weights for rows in [(0,), (1,), (2, 35)]]
    settings = {"K": depth, "N": columns, "block_size": block_size, "quant_type": quant_type}
    agree("MatMulBnb4", *cases, constants=weights, **settings)

    # onnxruntime's CPU kernel is no judge of transB=0, but it can give the weights.
    identity = {"a": np.eye(depth, dtype=np.float32)} | weights
    (matrix,) = run_onnxruntime(model_for("MatMulBnb4", [identity], **settings), identity)
    case = {"a": floats(3, columns)} | weights
    check(model_for("MatMulBnb4", [case], transB=0, **settings), case, [case["a"] @ matrix.T])


def test_mat_mul_bnb4_in_float16():
    settings = {"K": 32, "N": 5, "block_size": 16, "quant_type": 1}
    narrow = halves({"a": floats(3, 32)} | bnb4(32, 5, 16), "a", "absmax")
    wide = narrow | {name: narrow[name].astype(np.float32) for name in ("a", "absmax")}
    (expected,) = run_onnxruntime(model_for("MatMulBnb4", [wide], **settings), wide)
    model = model_for("MatMulBnb4", [narrow], **settings)
    check(model, narrow, [expected.astype(np.float16)], 1e-3, 1e-3)


@pytest.mark.parametrize("dtype", ["int16", "int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("rows", [[(2, 2), (5, 1), (1, 6)], [(1, 9, 3), (9, -2, -4)]])
def test_range(agree, dtype, rows):
    agree("Range", *(dict(zip("abc", np.array(row, dtype), strict=False)) for row in rows))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge"])
@pytest.mark.parametrize("value", [None, np.float32([7])])
def test_pad(agree, mode, value):
    pads = [longs(1, 0, 2, 3), longs(0, -1, 1, 2)[None]]
    agree("Pad", *({"x": floats(3, 5), "pads": p, "value": value} for p in pads), mode=mode)


@pytest.mark.parametrize("x", [floats(2, 3), levels(2, 3), np.array([["a", "b"]] * 2, object)])
def test_operators_that_move_elements(agree, x):
    agree("ExpandDims", *({"x": x, "axis": np.int32(axis)} for axis in (0, 2, -1, -3)))
    agree("ExpandDims", {"x": x, "axis": ints(1)})
    agree("GatherND", {"x": x, "at": ints([1, 0], [0, -1])}, {"x": x, "at": ints([[1]], [[0]])})
    agree("GatherND", {"x": x, "at": longs([1, 1])})


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize(
    "settings",
    [{"size": 3}, {"size": 2, "step": 3, "dim": 1}, {"size": 2, "step": 9, "dim": -3}],
    ids=str,
)
def test_unfold_tensor(agree, dtype, settings):
    cases = [{"x": levels(*shape).astype(dtype)} for shape in [(2, 2, 3), (3, 9, 7)]]
    agree("UnfoldTensor", *cases, **settings)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, object])
def test_unfold_tensor_of_other_types(dtype):
    x = np.array([*"12345"], dtype)
    check(
        model_for("UnfoldTensor", [{"x": x}], size=3, step=2), {"x": x}, [np.stack([x[:3], x[2:]])]
    )


def test_unique(agree):
    agree("Unique", {"x": floats(0)}, {"x": floats(1)}, {"x": np.round(floats(40))}, outputs=3)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    "settings",
    [
        {"kernel_shape": [3], "auto_pad": "SAME_LOWER", "strides": [2]},
        {"kernel_shape": [3, 2], "pads": [1, 0, 2, 1], "strides": [2, 2], "ceil_mode": 1},
        {"kernel_shape": [2, 1, 2], "dilations": [2, 1, 3]},
    ],
    ids=str,
)
def test_nhwc_max_pool(agree, dtype, settings):
    rank = len(settings["kernel_shape"])
    cases = [{"x": levels(2, *range(size, size + rank), 3, dtype=dtype)} for size in (5, 8)]
    agree("NhwcMaxPool", *cases, **settings)


@pytest.mark.parametrize(
    "settings",
    [{"kernel_shape": [3]}, {"kernel_shape": [2, 3], "strides": [1, 2], "pads": [1, 1, 0, 1]}],
    ids=str,
)
def test_max_pool_with_mask(agree, settings):
    cases = []
    for width, length in [(7, 7), (9, 4)]:
        shape = (4, width)[-len(settings["kernel_shape"]) :]
        mask = np.broadcast_to(np.arange(width) < length, (1, 1, *shape)).astype(np.int32)
        cases.append({"x": floats(2, 3, *shape), "mask": mask})
    agree("MaxpoolWithMask", *cases, **settings)


def test_each_sample_is_pooled_under_its_own_mask():
    case = {"x": np.float32([[[1, 2, 3]], [[4, 5, 6]]]), "mask": ints([[1, 0, 0]], [[1, 1, 0]])}
    model = model_for("MaxpoolWithMask", [case], kernel_shape=[3])
    check(model, case, [np.float32([[[1]], [[5]]])])


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"strides": [2, 3], "output_padding": [1, 2], "dilations": [1, 2], "group": 2},
        {"strides": [2, 2], "auto_pad": "SAME_UPPER"},
        {"auto_pad": "VALID"},
    ],
    ids=str,
)
def test_conv_transpose_with_dynamic_pads(agree, has_bias, settings):
    weights, bias = floats(4, 3, 3, 3), floats(3 * settings.get("group", 1)) if has_bias else None
    cases = [
        {"x": floats(2, 4, 5, width), "w": weights, "pads": pads, "bias": bias}
        for width, pads in [(3, longs(0, 0, 0, 0)), (4, longs(1, 0, 2, 1))]
    ]
    agree("ConvTransposeWithDynamicPads", *cases, constants=["w", "bias"], **settings)
    agree("ConvTransposeWithDynamicPads", cases[1], constants=["w", "pads", "bias"], **settings)


def test_transpose_mat_mul(agree):
    case = {"a": floats(2, 4, 3), "b": floats(5, 4)}
    agree("TransposeMatMul", case, transA=1, transB=1, alpha=0.5)


def test_mat_mul_integer16(agree):
    shapes = [((3, 40), (40, 5)), ((2, 1, 3, 4), (5, 4, 2))]
    cases = [{"a": levels(*a, dtype=np.int16), "b": levels(*b, dtype=np.int16)} for a, b in shapes]
    agree("MatMulInteger16", *cases)


@pytest.mark.parametrize(("right", "result"), [(np.uint16, np.uint32), (np.int16, np.int32)])
def test_unsigned_mat_mul_integer16(right, result):
    case = {"a": levels(3, 9, dtype=np.uint16), "b": levels(9, 2, dtype=right)}
    expected = case["a"].astype(np.int64) @ case["b"]
    check(model_for("MatMulInteger16", [case]), case, [expected.astype(result)])


def tokens(*last, seed=0):
    return floats(2, 3, *last, seed=seed)


STREAMS, FLAT = {"x": tokens(4, 6)}, {"x": tokens(24)}
BLOCK = {"block": tokens(6)}
ENGRAM = STREAMS | {"query": tokens(4, 6, seed=1), "value": tokens(6)}
ENGRAM |= {name: floats(4, 6, seed=seed) for seed, name in enumerate(["key_scale", "query_scale"])}
GATED = FLAT | {"scale": floats(6), "gate": tokens(24, seed=1)}
DECAY = {"x": 9 * tokens(4), "dt_bias": floats(4), "decay_scale": floats(4, seed=1)}


@pytest.mark.parametrize(
    ("operator", "case", "settings"),
    [
        ("ScaledSiLU", FLAT, {}),
        ("ScaledSiLU", FLAT, {"alpha": 0.3}),
        ("ScaledSiLU", FLAT | {"scale": np.float32(-1.5)}, {"alpha": 0.3}),
        ("GatedAdd", FLAT | {"y": tokens(24, seed=1), "gate": tokens(1)}, {}),
        ("GatedRMSNorm", GATED, {}),
        ("GatedRMSNorm", GATED | {"scale": floats(24)}, {"activation": "swish"}),
        ("GatedRMSNorm", GATED, {"activation": "sigmoid", "epsilon": 0.5}),
        ("LinearAttentionGate", DECAY, {}),
        ("LinearAttentionGate", DECAY | {"b": tokens(4, seed=1)}, {"outputs": 2}),
        ("EngramGate", ENGRAM, {}),
        ("EngramGate", ENGRAM | {"scale": floats(4, 6, seed=2)}, {"outputs": 2, "epsilon": 0.5}),
        ("BranchwiseRMSNorm", STREAMS, {"epsilon": 0.5}),
        *[("BranchwiseRMSNorm", STREAMS | {"s": floats(*s)}, {}) for s in [(6,), (24,), (4, 6)]],
        ("BranchwiseRMSNorm", FLAT | {"s": floats(24)}, {"num_branches": 4}),
        *[
            ("HyperConnectionPreMix", STREAMS | {"mix": tokens(*s, seed=1)}, {})
            for s in [(4,), (4, 1), (4, 6)]
        ],
        *[
            (
                "HyperConnectionPreMix",
                FLAT | {"mix": tokens(*s, seed=1)},
                {"num_branches": 4, "reduction_scale": 0.25},
            )
            for s in [(4,), (4, 1), (24,)]
        ],
        ("HyperConnectionPostMix", STREAMS | BLOCK | {"mix": tokens(4)}, {}),
        ("HyperConnectionPostMix", STREAMS | BLOCK | {"mix": tokens(4, 1), "m": tokens(4, 4)}, {}),
        (
            "HyperConnectionPostMix",
            FLAT | BLOCK | {"mix": tokens(4, 6), "m": tokens(4, 4)},
            {"num_branches": 4},
        ),
    ],
)
def test_gates(agree, operator, case, settings):
    batched = [name for name, x in case.items() if x.shape[:2] == (2, 3)]
    cases = [case | {name: case[name][:rows] for name in batched} for rows in (0, 1, 2)]
    agree(operator, *cases, **settings)
    narrow = halves(case, *(case.keys() - {"dt_bias", "decay_scale"}))
    model = model_for(operator, [narrow], **settings)
    check(model, narrow, run_onnxruntime(model, narrow), 4e-3, 4e-3)


CROPS, WEIGHTS = crops(2, 2), bnb4(16, 4, 16)
BNB4 = {"K": 16, "N": 4, "block_size": 16, "quant_type": 1}
SPREAD = {"x": floats(1, 1, 4), "w": floats(1, 1, 2), "pads": longs(1, 0)}
MASKED = {"x": floats(1, 1, 4), "mask": ints([[1, 1, 0, 0]])}
NHWC_CONV = quantized_conv(levels(1, 3, 3, 2), levels(1, 2, 1, 1))


@pytest.mark.parametrize(
    ("operator", "good", "change", "message", "settings"),
    [
        ("Inverse", {"x": floats(2, 2)}, {"x": floats(2, 3)}, "must be square", {}),
        ("Inverse", {"x": floats(2, 2)}, {"x": floats(2)}, "rank must be at least 2", {}),
        ("CDist", {"a": floats(2, 3), "b": floats(4, 3)}, {"a": floats(2, 4)}, "equally long", {}),
        ("CDist", {"a": floats(2, 3), "b": floats(4, 3)}, {"b": floats(3)}, "rank must be 2", {}),
        ("CropAndResize", CROPS, {"indices": CROPS["indices"] + 1}, "batch_indices holds 2", {}),
        ("CropAndResize", CROPS, {"indices": CROPS["indices"] - 1}, "batch_indices holds -1", {}),
        ("CropAndResize", CROPS, {"boxes": floats(24, 5)}, "input 1 has shape", {}),
        ("CropAndResize", CROPS, {"size": ints(2, 0)}, "crop_size holds 0", {}),
        ("CropAndResize", CROPS, {"size": ints(-3, 2)}, "crop_size holds -3", {}),
        ("CropAndResize", CROPS, {"size": ints(2)}, "input 3 has shape", {}),
        ("MatMulBnb4", {"a": floats(2, 16)} | WEIGHTS, {"a": floats(2, 15)}, "K is 16", BNB4),
        ("MatMulBnb4", {"a": floats(2, 16)} | WEIGHTS, {"codes": levels(31)}, "32 elements", BNB4),
        ("MatMulBnb4", {"a": floats(2, 16)} | WEIGHTS, {"absmax": floats(3)}, "4 elements", BNB4),
        ("UnfoldTensor", {"x": floats(3)}, {"x": floats(2)}, "has only 2 elements", {"size": 3}),
        ("ExpandDims", {"x": floats(3), "at": ints(1)}, {"at": ints(2)}, "out of range", {}),
        ("GatherND", {"x": floats(3), "at": ints(1)}, {"at": ints(3)}, "out of", {}),
        ("Range", {"a": ints(1), "b": ints(3), "c": ints(1)}, {"c": ints(0)}, "delta", {}),
        ("Pad", {"x": floats(3), "pads": longs(1, 1)}, {"pads": longs(1)}, "need 2", {}),
        (
            "ConvTransposeWithDynamicPads",
            SPREAD,
            {"pads": longs(1, 0, 0)},
            "cannot take the shape",
            {},
        ),
        ("ConvTransposeWithDynamicPads", SPREAD, {"pads": longs(4, 4)}, "size 1 is -3", {}),
        ("ConvTransposeWithDynamicPads", SPREAD, {"pads": longs(-1, 0)}, "size 0 is -1", {}),
        ("MaxpoolWithMask", MASKED, {"mask": ints([[1, 1]])}, "broadcast", {"kernel_shape": [2]}),
        ("QLinearConv", NHWC_CONV, {"x": levels(1, 2, 3, 3)}, "3 channels", {"channels_last": 1}),
        ("GatedRMSNorm", GATED, {"scale": floats(5)}, "GatedRMSNorm .*cannot take the shape", {}),
    ],
)
def test_bad_inputs(operator, good, change, message, settings):
    refuse(operator, good, change, message, **settings)


@pytest.mark.parametrize(
    ("operator", "case", "settings", "message"),
    [
        ("CDist", {"a": floats(2, 3), "b": floats(4, 3)}, {"metric": "cosine"}, "one of sqeuc"),
        ("Inverse", {"x": ints([1])}, {}, "is int32, but must be"),
        ("MurmurHash3", {"x": levels(3)}, {}, "is uint8, but must be"),
        ("CropAndResize", CROPS, {"mode": "cubic"}, "one of bilinear"),
        ("GridSample", {"x": floats(1, 1, 2, 2), "at": floats(1, 1, 1, 2)}, {"mode": "a"}, "mode"),
        ("MatMulBnb4", {"a": floats(2, 16)} | WEIGHTS, BNB4 | {"quant_type": 2}, "quant_type is 2"),
        ("MatMulBnb4", {"a": floats(2, 16)} | WEIGHTS, BNB4 | {"block_size": 0}, "block_size is 0"),
        ("MatMulBnb4", {"a": floats(2, 16)} | WEIGHTS, BNB4 | {"N": 2**40}, "K and N must be"),
        ("MatMulInteger16", {"a": floats(2, 2), "b": floats(2, 2)}, {}, "int16 or uint16"),
        ("UnfoldTensor", {"x": floats(3)}, {"size": 2, "step": 0}, "size and step are 2 and 0"),
        ("UnfoldTensor", {"x": floats(3)}, {"size": 2, "dim": 1}, "axis 1 is out of range"),
        ("UnfoldTensor", {"x": floats(3)}, {}, "'size' is missing"),
        ("ExpandDims", {"x": floats(3), "at": floats(1)}, {}, "the axis is float32"),
        ("Unique", {"x": floats(2, 2)}, {"outputs": 3}, "rank must be at most 1"),
        ("NhwcMaxPool", {"x": levels(1, 4, 4, 2)}, {}, "kernel_shape"),
        ("NhwcMaxPool", {"x": levels(4)}, {"kernel_shape": [1]}, "at least 3"),
        ("QLinearConv", NHWC_CONV | {"x": levels(3, 2)}, {"channels_last": 1}, "at least 4"),
        ("GatedAdd", dict.fromkeys("abcd", floats(1, 1)), {}, "gate_weight"),
        ("BranchwiseRMSNorm", FLAT, {"num_branches": -1}, "num_branches is -1"),
        ("HyperConnectionPreMix", STREAMS | {"mix": floats(4)}, {}, "the mix has shape"),
        ("LinearAttentionGate", DECAY, {"outputs": 2}, "output 1 is not given"),
    ],
)
def test_bad_models(operator, case, settings, message):
    model = model_for(operator, [case], **settings)
    with pytest.raises(
        (InvalidArgument, InvalidGraph, Unsupported), match=f"{operator}.*{message}"
    ):
        make_session(model)
