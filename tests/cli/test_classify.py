"""`sard classify`: what the model is fed, and how its scores are read."""

import numpy as np
import pytest
from PIL import Image

from support.command import sard_error, sard_json

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


@pytest.fixture
def pictures(tmp_path):
    """Eleven of them, which fill no whole number of batches."""
    generator = np.random.default_rng(0)
    sizes = [(40, 31), (31, 40), (16, 16), (5, 90), (90, 5), (1, 1), (17, 16), (19, 16), (64, 48)]
    paths = []
    for index, size in enumerate([*sizes, (14, 14), (3, 7)]):
        paths.append(tmp_path / f"{index}.png")
        Image.fromarray(generator.integers(0, 256, (*size[::-1], 3), np.uint8)).save(paths[-1])
    return paths


def stretched(path, size, mode="RGB"):
    picture = Image.open(path).convert(mode).resize(size, Image.Resampling.BILINEAR)
    return np.atleast_3d(picture) / 255


def cropped(path, side, mode="RGB"):
    """torchvision's Resize and CenterCrop."""
    size = Image.open(path).size
    width, height = (int(side * 256 // 224 * length / min(size)) for length in size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    return stretched(path, (width, height), mode)[top : top + side, left : left + side]


def mirror(save_model, port):
    """A model whose logits are its input, so that the probabilities show what it was fed."""
    return save_model(
        f"g ({port} x) => (float[n, classes] y) {{ wide = Cast <to = 1> (x)\n"
        " scaled = Mul(wide, scale)\n y = Flatten(scaled) }",
        {"scale": np.float32(1 / 255 if port.startswith("uint8") else 1)},
    )


def assert_fed(model, pictures, expected, *options, tolerance=1e-5):
    results = sard_json("classify", model, *pictures, "--top", 10**6, *options)["pictures"]
    assert [result["path"] for result in results] == [str(path) for path in pictures]
    for path, result in zip(pictures, results, strict=True):
        by_class = sorted(result["top"], key=lambda entry: entry["index"])
        logits = np.log([entry["probability"] for entry in by_class])
        wanted = expected(path).ravel()
        np.testing.assert_allclose(logits - logits.mean(), wanted - wanted.mean(), 0, tolerance)


@pytest.mark.parametrize("batch", ["n", "1", "4"])
def test_colour_defaults_to_the_imagenet_preset(save_model, pictures, batch):
    def expected(path):
        return ((cropped(path, 14) - MEAN) / DEVIATION).transpose(2, 0, 1)

    assert_fed(mirror(save_model, f"float[{batch}, 3, 14, 14]"), pictures, expected)


@pytest.mark.parametrize("shape", ["n, 1, 6, 9", "n, 6, 9, 1", "n, 6, 9", "2, 6, 9", "1, 6, 9"])
def test_grey_defaults_to_the_unit_preset(save_model, pictures, shape):
    assert_fed(mirror(save_model, f"float[{shape}]"), pictures, lambda p: stretched(p, (9, 6), "L"))


@pytest.mark.parametrize(
    ("kind", "tolerance"), [("float", 1e-5), ("uint8", 1e-5), ("float16", 5e-4)]
)
def test_channels_last(save_model, pictures, kind, tolerance):
    model = mirror(save_model, f"{kind}[n, 6, 9, 3]")
    assert_fed(
        model, pictures, lambda p: stretched(p, (9, 6)), "--preset=unit", tolerance=tolerance
    )


def test_uint8_is_cropped_but_not_normalised(save_model, pictures):
    model = mirror(save_model, "uint8[n, 14, 14, 3]")
    assert_fed(model, pictures, lambda path: cropped(path, 14))
    assert "does not apply" in sard_error("classify", model, pictures[0], "--mean", "0.5")


def test_own_mean_and_deviation(save_model, pictures):
    def expected(path):
        return (stretched(path, (5, 5)) - [0.1, 0.5, 0.9]) / 0.5

    options = ("--preset=unit", "--mean=0.1,0.5,0.9", "--std=0.5")
    assert_fed(mirror(save_model, "float[n, 5, 5, 3]"), pictures, expected, *options)


def test_sizes_that_vary(save_model, pictures):
    model = mirror(save_model, "float[n, c, h, w]")
    options = ("--preset=unit", "--shape", "x=3x3x4x7")
    assert_fed(model, pictures, lambda p: stretched(p, (7, 4)).transpose(2, 0, 1), *options)
    message = sard_error("classify", model, pictures[0], "--labels", "-", input="a\nb\n")
    assert f"{3 * 224 * 224} classes" in message


def test_a_batch_that_only_claims_to_vary(save_model, pictures):
    text = "g (float[n, 1, 2, 2] x) => (y) { y = Reshape(x, shape) }"
    model = save_model(text, {"shape": np.int64([1, 4])})
    assert sard_json("classify", model, *pictures)["classified"] == 11
    message = sard_error("classify", model, *pictures, "--independent-rows")
    assert "on a batch of 8, which --shape can change" in message


@pytest.mark.parametrize("batch", ["n", "4"])
def test_a_picture_does_not_depend_on_its_neighbours(save_model, pictures, batch):
    text = f"""g (float[{batch}, 1, 2, 2] x) => (y) {{
        mean = ReduceMean(x)  scaled = Mul(x, mean)  low = Neg(scaled)  y = Flatten(low) }}"""

    def expected(path):
        picture = stretched(path, (2, 2), "L")
        return -picture * picture.mean()

    assert_fed(save_model(text), pictures, expected)


def constant(save_model, scores, shape):
    return save_model(
        "g (float[1, 1, 2, 2] x) => (int64[1] label, y) { label = Identity(l)\n y = Identity(s) }",
        {"l": np.int64([0]), "s": np.float32(scores).reshape(shape)},
    )


@pytest.mark.parametrize("shape", [(3,), (1, 3), (1, 3, 1, 1)])
@pytest.mark.parametrize("scores", [[0.2, 0.7, 0.1], np.log([0.2, 0.7, 0.1]) + 100])
def test_logits_and_probabilities(save_model, pictures, scores, shape):
    [result] = sard_json("classify", constant(save_model, scores, shape), pictures[0])["pictures"]
    assert [entry["label"] for entry in result["top"]] == ["1", "0", "2"]
    assert [entry["probability"] for entry in result["top"]] == pytest.approx([0.7, 0.2, 0.1], 1e-4)


@pytest.mark.parametrize("as_engine", [False, True])
@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("p = Sigmoid(z)  y = Flatten(p)", [0.9526, 0.7311, 0.5, 0.5]),
        (
            "p = Softmax(z)  q = QuantizeLinear(p, step)  y = DequantizeLinear(q, step)",
            [0.8, 0.1, 0, 0],
        ),
        (
            "q = QuantizeLinear(z, step, zero)"
            "  p = com.microsoft.QLinearSigmoid(q, step, zero, step, zero)"
            "  y = DequantizeLinear(p, step, zero)",
            [1, 0.7, 0.5, 0.5],
        ),
        (
            "q = QuantizeLinear(z, step, zero)"
            "  p = com.microsoft.QLinearSoftmax<opset=13, axis=1>(q, step, zero, step, zero)"
            "  y = DequantizeLinear(p, step, zero)",
            [0.8, 0.1, 0, 0],
        ),
        ("p = Sigmoid(z)  y = Mul(p, z)", [0.8099, 0.0966, 0.0465, 0.0465]),
    ],
    ids=["sigmoid", "quantised softmax", "QLinearSigmoid", "QLinearSoftmax", "logits"],
)
def test_probabilities_that_do_not_sum_to_1(save_model, tmp_path, nodes, expected, as_engine):
    model = save_model(
        f"""g (float[1, 1, 2, 2] x) => (float[1, 4] y) {{
            flat = Flatten(x)  z = Mul(flat, logits)  {nodes} }}""",
        {"logits": np.float32([3, 1, 0, 0]), "step": np.float32(0.1), "zero": np.uint8(0)},
    )
    if as_engine:
        sard_json("build", model, "-o", tmp_path / "model.sard")
        model = tmp_path / "model.sard"
    Image.new("L", (2, 2), 255).save(tmp_path / "white.png")
    [result] = sard_json("classify", model, tmp_path / "white.png")["pictures"]
    assert [entry["probability"] for entry in result["top"]] == pytest.approx(expected, abs=1e-3)


def test_a_nan_is_not_a_prediction(save_model, pictures):
    model = constant(save_model, [1, np.nan], (1, 2))
    [result] = sard_json("classify", model, pictures[0], status=1)["pictures"]
    assert "class 1 is NaN" in result["error"]


@pytest.mark.parametrize(
    ("ports", "message"),
    [
        ("float[1, 3, 4, 4] x, float[1] other", "needs 2 inputs"),
        ("int64[1, 3, 4, 4] x", "is a tensor(int64)"),
        ("float[n, 784] x", "the shape ?x784"),
        ("float[1, 5, 4, 4] x", "1 or 3 channels"),
        ("float[1, 3, 0, 4] x", "cannot be resized"),
        ("float[1, 3, 4, 4] x", "not a classifier"),
    ],
)
def test_a_model_that_is_not_a_classifier(save_model, pictures, ports, message):
    model = save_model(f"g ({ports}) => (y) {{ y = Identity(x) }}")
    assert message in sard_error("classify", model, pictures[0])
