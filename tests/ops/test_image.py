"""Resize and the other operators that sample images, mostly against onnxruntime."""

import numpy as np
import pytest
from onnx.reference.ops import op_resize

from sard.capi.onnxruntime_pybind11_state import InvalidArgument, InvalidGraph
from support import check, node_model, random_array, run_onnxruntime, run_reference, run_sard

TRANSFORMATIONS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def check_against_onnxruntime(operator, inputs, **keywords):
    model = node_model(operator, inputs, **keywords)
    check(model, inputs, run_onnxruntime(model, inputs), atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize(mode, transformation, seed):
    generator = np.random.default_rng(seed)
    x = random_array([1, 2, *generator.integers(4, 30, 2)], seed=seed)
    inputs = {"x": x, "roi": None, "scales": None, "sizes": None}
    if transformation == "tf_crop_and_resize":
        starts, ends = generator.uniform(-0.2, 0.4, 2), generator.uniform(0.6, 1.2, 2)
        inputs["roi"] = np.float32([0, 0, *starts, 1, 1, *ends])
    if seed % 3:
        inputs["sizes"] = np.int64([1, 2, *generator.integers(1, 40, 2)])
    else:
        inputs["scales"] = np.float32([1, 1, *generator.choice([0.3, 0.5, 0.7, 1.5, 2, 3], 2)])
    model = node_model(
        "Resize",
        inputs,
        constants=("roi", "scales", "sizes") if seed % 2 else (),
        dynamic=seed % 4 == 1,
        mode=mode,
        coordinate_transformation_mode=transformation,
        nearest_mode=ROUNDINGS[seed % 4],
        exclude_outside=int(mode == "cubic" and seed % 2),
        extrapolation_value=7.0,
    )
    expected = run_onnxruntime(model, inputs)
    # onnxruntime does not crop an axis that keeps its size.
    if inputs["roi"] is not None and any(np.equal(expected[0].shape, x.shape)[2:]):
        expected = run_reference(model, inputs)
    check(model, inputs, expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resize_with_antialias_along_any_axes(mode, seed, monkeypatch):
    generator = np.random.default_rng(seed)
    inputs = {
        "x": random_array(generator.integers(2, 14, 4), np.float64),
        "roi": None,
        "scales": None,
        "sizes": generator.integers(1, 12, 3),
    }
    axes = generator.permutation(4)[:3].tolist()
    model = node_model(
        "Resize", inputs, mode=mode, antialias=1, exclude_outside=seed % 2, axes=axes
    )
    # Given a float32 coefficient, the reference would work out its cubic weights in float32.
    weights = op_resize._cubic_coeffs_antialias
    monkeypatch.setattr(op_resize, "_cubic_coeffs_antialias", lambda *at, A: weights(*at, float(A)))
    check(model, inputs, run_reference(model, inputs), 0, 1e-12)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("constants", [(), ("scales",)])
@pytest.mark.parametrize(
    ("operator", "opset", "scales"),
    [("Upsample", 9, [1.5, 2]), ("Resize", 10, [1.5, 2]), ("Resize", 10, [0.6, 1.7])],
)
def test_old_resizes(mode, constants, operator, opset, scales):
    inputs = {"x": random_array([1, 2, 7, 5]), "scales": np.float32([1, 1, *scales])}
    check_against_onnxruntime(operator, inputs, opset=opset, constants=constants, mode=mode)


@pytest.mark.parametrize(("old_mode", "mode"), [("nearest", "nearest"), ("bilinear", "linear")])
def test_upsample_with_attributes(old_mode, mode):
    inputs = {"x": random_array([1, 2, 3, 4])}
    model = node_model("Upsample", inputs, opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 3.0])
    expected = run_onnxruntime(model, inputs)
    check(model, inputs, expected)
    model = node_model(
        "Upsample", inputs, opset=1, mode=old_mode, height_scale=2.0, width_scale=3.0
    )
    check(model, inputs, expected)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("constants", [(), ("roi", "scales")])
def test_resize_of_opset_11(rounding, constants):
    empty = np.float32([])
    inputs = {"x": random_array([6, 5]), "roi": empty, "scales": empty, "sizes": np.int64([4, 13])}
    check_against_onnxruntime(
        "Resize",
        inputs,
        opset=11,
        constants=constants,
        coordinate_transformation_mode="tf_half_pixel_for_nn",
        nearest_mode=rounding,
    )


@pytest.mark.parametrize(
    "x",
    [
        np.array(["a", "bc"], object),
        np.int64([2**62 + 1, -1]),
        np.array([True, False]),
        np.complex128([1j, 2]),
    ],
)
def test_nearest_moves_any_type(x):
    inputs = {"x": x, "roi": None, "scales": np.float32([2])}
    check(node_model("Resize", inputs), inputs, [x.repeat(2)])
    inputs = {"x": x[None, None], "grid": np.float32([[[1], [-1]]])}
    model = node_model("GridSample", inputs, mode="nearest", align_corners=1)
    check(model, inputs, [x[None, None, ::-1]])


def test_interpolated_integers_round_and_saturate():
    inputs = {"x": np.uint8([0, 0, 255, 255]), "roi": None, "scales": np.float32([2])}
    expected = np.uint8([0, 0, 0, 58, 197, 255, 255, 255])
    check(node_model("Resize", inputs, mode="cubic"), inputs, [expected])


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float16, np.float64])
def test_columns_resize_together_as_each_does_alone(dtype):
    def resized(x):
        inputs = {"x": x, "roi": np.float32([-0.2, 0.9]), "scales": None}
        inputs["sizes"] = np.int64([23])
        crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
        model = node_model("Resize", inputs, mode="cubic", axes=[1], **crop)
        return run_sard(model, inputs)[0]

    x = np.random.default_rng(0).integers(0, 256, [2, 9, 300]).astype(dtype)
    together = resized(x)
    assert (together[:, 0] == 7).all()
    for column in (0, 255, 256, 299):
        np.testing.assert_array_equal(together[..., [column]], resized(x[..., [column]]))


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("opset", "mode", "sizes"),
    [
        (16, "bilinear", [5, 4]),
        (16, "bicubic", [5, 4]),
        (16, "nearest", [5, 4]),
        (20, "linear", [3, 5, 4]),
        (20, "nearest", [3, 5, 4]),
    ],
)
def test_grid_sample(align_corners, padding_mode, opset, mode, sizes):
    grid = 2 * random_array([2, *sizes[::-1], len(sizes)], seed=1)
    inputs = {"x": random_array([2, 67, *sizes]), "grid": grid}
    settings = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    check_against_onnxruntime("GridSample", inputs, opset=opset, **settings)


@pytest.mark.parametrize(("padding_mode", "ends"), [("zeros", [0, 0]), ("border", [1, 3])])
def test_grid_sample_far_outside(padding_mode, ends):
    grid = np.float32([-np.inf, 1e30, np.nan]).reshape(1, 3, 1)
    inputs = {"x": np.float32([[[1, 2, 3]]]), "grid": grid}
    model = node_model("GridSample", inputs, padding_mode=padding_mode)
    check(model, inputs, [np.float32([[[*ends, np.nan]]])], allow_nan=True)


def random_regions(seed):
    generator = np.random.default_rng(seed)
    corners = generator.uniform(-8, 24, [12, 2])
    return np.float32(np.hstack([corners, corners + generator.uniform(0, 30, [12, 2])]))


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("sampling_ratio", [0, 1, 2])
def test_roi_align(opset, mode, sampling_ratio):
    inputs = {
        "x": random_array([2, 66, 9, 11]) - 1,
        "rois": random_regions(opset),
        "batch_indices": np.arange(12) % 2,
    }
    settings = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    check_against_onnxruntime(
        "RoiAlign", inputs, opset=opset, mode=mode, sampling_ratio=sampling_ratio, **settings
    )


@pytest.mark.parametrize("edge", [1e30, np.inf, np.nan])
def test_roi_align_ends_on_absurd_regions(edge):
    inputs = {
        "x": random_array([1, 1, 4, 4]),
        "rois": np.float32([[-edge, -edge, edge, edge]]),
        "batch_indices": np.int64([0]),
    }
    check(node_model("RoiAlign", inputs), inputs, [np.zeros([1, 1, 1, 1], np.float32)], timeout=20)


def test_max_roi_pool():
    rois = np.insert(random_regions(0), 0, np.arange(12) % 2, 1)
    inputs = {"x": random_array([2, 3, 9, 11]), "rois": rois}
    check_against_onnxruntime("MaxRoiPool", inputs, pooled_shape=[2, 3], spatial_scale=0.5)


@pytest.mark.parametrize("seed", range(8))
def test_non_max_suppression(seed):
    generator = np.random.default_rng(seed)
    inputs = {
        "boxes": np.float32(generator.integers(0, 9, [2, 300, 4])),
        "scores": np.float32(generator.integers(0, 20, [2, 3, 300])),
        "most": np.int64([[0, 5, 2**63 - 1, 40][seed // 2]]),
        "iou_threshold": np.float32([0.37]),
        "score_threshold": np.float32([10]) if seed % 3 else None,
    }
    check_against_onnxruntime("NonMaxSuppression", inputs, center_point_box=seed % 2)


X = {"x": random_array([1, 1, 2, 2])}


def resized(scales=None, sizes=None, x=X["x"]):
    return {
        "x": x,
        "roi": None,
        "scales": scales and np.float32(scales),
        "sizes": sizes and np.int64(sizes),
    }


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "message"),
    [
        ("Resize", resized(), {}, "exactly one of"),
        ("Resize", resized([1, 1, 2, 2], [1, 1, 4, 4]), {}, "exactly one of"),
        ("Resize", resized([2, 2]), {}, r"must have \[4\]"),
        ("Resize", resized([1, 1, 1, np.nan]), {}, "scales holds nan"),
        ("Resize", resized([1, 1, 1, 1e30]), {}, "scales holds 1e"),
        ("Resize", resized(sizes=[1, 1, 1, -1]), {}, "sizes holds -1"),
        ("Resize", resized([2, 2]), {"axes": [3, -1]}, "listed twice"),
        ("Resize", resized(sizes=[2], x=np.float32([])), {}, "empty axis"),
        ("Resize", resized([1, 1, 2, 2]), {"mode": "area"}, "mode is 'area'"),
        ("GridSample", X | {"grid": random_array([1, 2, 2, 3])}, {}, "1, 2, 2, 2"),
        ("AffineGrid", {"x": random_array([1, 2, 3]), "s": np.int64([1, 1, 2])}, {}, "4 or 5"),
        ("RoiAlign", X | {"r": random_array([1, 4]), "i": np.int64([1])}, {}, "holds 1"),
        ("MaxRoiPool", X | {"r": np.float32([[-1] * 5])}, {"pooled_shape": [1, 1]}, "index -1"),
    ],
)
def test_refusals(operator, inputs, attributes, message):
    with pytest.raises((InvalidArgument, InvalidGraph), match=message):
        run_sard(node_model(operator, inputs, **attributes), inputs)
