"""`sard build --precision`, and the same from Python and trtexec."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto
from PIL import Image

import sard
from support import command
from support.compare import assert_close
from support.converted import PRECISIONS, check_on_device, least_cosine
from support.gpu import check_gpu
from support.models import parse_model, random_array
from support.rows import verdict
from support.runtimes import kernels_run, make_session, run_onnxruntime, run_sard

# The type of the weights, the most of the file that is left, and the least cosine.
EXPECTED = {
    "fp16": (TensorProto.FLOAT16, 0.55, 0.999999),
    "bf16": (TensorProto.BFLOAT16, 0.55, 0.9999),
    "fp8": (TensorProto.FLOAT8E4M3FN, 0.35, 0.995),
    "int8": (TensorProto.INT8, 0.35, 0.998),
    "int4": (TensorProto.INT4, 0.25, 0.97),
}


def weights(**shapes):
    return {
        name: random_array(shape, seed=seed) / np.float32(np.prod(shape[1:]) ** 0.5)
        for seed, (name, shape) in enumerate(shapes.items())
    }


def residual_network():
    text = """net (float[n, 3, 16, 16] x) => (float[n, 40] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w1, b)
        r = Relu(a)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
        c = Conv<pads = [1, 1, 1, 1]>(p, w2, b)
        s = Add(c, p)
        t = Relu(s)
        d = Conv<pads = [1, 1, 1, 1]>(t, w3)
        g = GlobalAveragePool(d)
        f = Flatten(g)
        y = Gemm<transB = 1>(f, w4, b4)
    }"""
    square = (48, 48, 3, 3)
    given = weights(w1=(48, 3, 3, 3), w2=square, w3=square, w4=(40, 48), b=(48,), b4=(40,))
    return parse_model(text, given), lambda seed: {"x": random_array((2, 3, 16, 16), seed=seed)}


def encoder():
    """Its last product shares the embedding table."""
    text = """net (int64[n, t] ids, float[n, t, 1] mask) => (float[n, t, 201] y) {
        e = Gather(table, ids)
        h = Mul(e, mask)
        l = LayerNormalization(h, gain)
        q = MatMul(l, wq)
        k = Transpose<perm = [0, 2, 1]>(h)
        s = MatMul(q, k)
        p = Softmax(s)
        a = MatMul(p, l)
        u = MatMul(a, up)
        g = Gelu(u)
        d = MatMul(g, down)
        r = Add(d, l)
        back = Transpose(table)
        y = MatMul(r, back)
    }"""
    given = weights(table=(201, 100), wq=(100, 100), up=(100, 200), down=(200, 100), gain=(100,))

    def feeds(seed):
        ids = np.random.default_rng(seed).integers(0, 201, (2, 9))
        return {"ids": ids, "mask": np.ones((2, 9, 1), np.float32)}

    return parse_model(text, given), feeds


def one_product(matrix):
    rows, columns = matrix.shape
    text = f"net (float[n, {rows}] x) => (float[n, {columns}] y) {{ y = MatMul(x, w) }}"
    return parse_model(text, {"w": matrix})


def convert(model, folder, precision, **keywords):
    path = folder / "converted.onnx"
    sard.build(model.SerializeToString(), path, precision=precision, **keywords)
    return path


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def largest_type(path):
    return max(onnx.load(path).graph.initializer, key=lambda t: len(t.raw_data)).data_type


def weight_types(path):
    """The bytes of MatMulNBits count as the integers that they hold."""
    graph = onnx.load(path).graph
    bits = {a.i for node in graph.node for a in node.attribute if a.name == "bits"}
    packed = {{4: TensorProto.INT4, 8: TensorProto.INT8}[count] for count in bits}
    return packed | {largest_type(path)}


@pytest.fixture(params=[residual_network, encoder])
def network(request):
    return request.param()


@pytest.fixture(params=[*PRECISIONS, "calibrated"])
def conversion(request, network, tmp_path):
    model, feeds = network
    if request.param != "calibrated":
        return request.param, convert(model, tmp_path, request.param)
    return "int8", convert(model, tmp_path, "int8", calibrate=map(feeds, range(1, 17)))


def test_the_result_is_valid_small_and_close(network, conversion):
    (model, feeds), (precision, path) = network, conversion
    weight_type, share, cosine = EXPECTED[precision]
    onnx.checker.check_model(path, full_check=True)
    written = onnx.load(path)
    foreign = {node.op_type for node in written.graph.node if node.domain}
    assert foreign <= ({"MatMulNBits"} if precision.startswith("int") else set())
    assert list(written.graph.input) == list(model.graph.input)
    assert list(written.graph.output) == list(model.graph.output)
    assert weight_type in weight_types(path)
    # A shared table may be written twice, once for each use.
    assert path.stat().st_size < 1.3 * share * model.ByteSize()
    ours, theirs = run_sard(path, feeds(0)), run_onnxruntime(path, feeds(0))
    assert least_cosine(ours[0], run_onnxruntime(model, feeds(0))[0]) >= cosine
    if precision.startswith("int"):
        assert least_cosine(ours[0], theirs[0]) >= 0.9999
    if "QuantizeLinear" in operators(path):
        assert any("integer" in kernel for kernel in kernels_run(path, feeds(0)))
        return
    # Where no activation is rounded, a last bit cannot grow into a step.
    for node in written.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = 0
    assert_close(run_sard(written, feeds(0)), run_onnxruntime(written, feeds(0)), 1e-4, 1e-4)


def test_products_stay_on_the_device(network, conversion):
    (_, feeds), (_, path) = network, conversion
    assert check_on_device(path, feeds(0), 0.9999) == []


@pytest.mark.parametrize("number", [0, 1, -1])
@pytest.mark.parametrize(
    "quantize",
    [
        "q, s, z = DynamicQuantizeLinear(x)",
        "s = Identity(scale) z = Identity(unsigned) q = QuantizeLinear(x, s, z)",
        "s = Identity(scale) z = Identity(signed) q = QuantizeLinear(x, s, z)",
    ],
)
def test_the_device_rounds_as_the_operators_do(quantize, number):
    text = f"net (float[n] x) => (float[n] y) {{ {quantize} y = DequantizeLinear(q, s, z) }}"
    given = {"scale": np.float32(0.25), "unsigned": np.uint8(30), "signed": np.int8(-7)}
    x = np.arange(-100, 411, dtype=np.float32) / 8 * number
    check_gpu(parse_model(text, given), {"x": x}, "convert")


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_no_row_depends_on_its_batch(network, precision, tmp_path):
    model, feeds = network
    session = make_session(convert(model, tmp_path, precision))
    assert verdict(session) == verdict(make_session(model))
    whole = session.run(None, feeds(0))[0]
    for row in range(2):
        alone = session.run(None, {name: x[row : row + 1] for name, x in feeds(0).items()})[0]
        np.testing.assert_array_equal(alone[0], whole[row])


def test_only_samples_fix_ranges(tmp_path):
    model, feeds = residual_network()
    assert "QuantizeLinear" not in operators(convert(model, tmp_path, "int8"))
    path = convert(model, tmp_path, "int8", calibrate=[feeds(1)])
    assert sum("integer" in kernel for kernel in kernels_run(path, feeds(0))) == 4


@pytest.mark.parametrize(
    ("precision", "number"), [("fp16", 1e5), ("int8", np.inf), ("int4", np.nan), ("fp8", -np.inf)]
)
def test_weights_that_would_overflow_stay_wide(precision, number, tmp_path):
    matrix = random_array((64, 32))
    matrix[3, 5] = number
    assert largest_type(convert(one_product(matrix), tmp_path, precision)) == TensorProto.FLOAT


def test_weights_that_would_vanish_stay_wide(tmp_path):
    model = one_product(random_array((64, 32)) * np.float32(1e-8))
    assert largest_type(convert(model, tmp_path, "fp16")) == TensorProto.FLOAT
    assert largest_type(convert(model, tmp_path, "bf16")) == TensorProto.BFLOAT16


def test_a_layer_whose_input_has_outliers_computes_in_float32(tmp_path):
    matrix, x = random_array((64, 32)), random_array((50, 64), seed=1)
    matrix[0], x[:, 0] = 0, 3000
    path = convert(one_product(matrix), tmp_path, "int8", calibrate=[{"x": x}])
    assert "QuantizeLinear" not in operators(path)
    assert least_cosine(run_sard(path, {"x": x})[0], x @ matrix) > 0.999


def test_a_large_bias_on_a_dead_channel_survives(tmp_path):
    given = weights(w=(16, 32), b=(16,))
    given["w"][2] *= np.float32(1e-12)
    given["w"][3], given["b"][2:4] = 0, 5
    text = "net (float[n, 32] x) => (float[n, 16] y) { y = Gemm<transB = 1>(x, w, b) }"
    feeds = {"x": random_array((20, 32))}
    path = convert(parse_model(text, given), tmp_path, "int8", calibrate=[feeds])
    assert "QuantizeLinear" in operators(path)
    np.testing.assert_allclose(run_sard(path, feeds)[0][:, 2:4], 5, rtol=1e-5)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_branches_share_their_converted_weights(precision, tmp_path):
    text = """net (float[n, 128] x, bool c) => (float[n, 128] y) {
        y = If(c) <
            then_branch = a () => (float[n, 128] p) { p = MatMul(x, w) },
            else_branch = b () => (float[n, 128] q) { m = Neg(x) q = MatMul(m, w) }>
    }"""
    model = parse_model(text, weights(w=(128, 128)))
    path = convert(model, tmp_path, precision)
    assert path.stat().st_size < EXPECTED[precision][1] * model.ByteSize()
    for choice in (True, False):
        feeds = {"x": random_array((3, 128)), "c": np.array(choice)}
        assert least_cosine(run_sard(path, feeds)[0], run_onnxruntime(model, feeds)[0]) > 0.98


@pytest.fixture
def files(tmp_path):
    """A model, an empty folder for samples, and where the result goes."""
    onnx.save(residual_network()[0], tmp_path / "model.onnx")
    (tmp_path / "samples").mkdir()
    return tmp_path / "model.onnx", tmp_path / "samples", tmp_path / "out.onnx"


def test_the_command_reports_size_and_error(files):
    model, samples, out = files
    feeds = {"x": random_array((1, 3, 16, 16))}
    np.save(samples / "a.npy", feeds["x"])
    flags = ("-o", out, "--precision", "int8", "--calibrate", samples, "--provider", "cpu")
    report = command.sard_json("build", model, *flags)
    wanted, got = run_sard(model, feeds)[0], run_sard(out, feeds)[0]
    assert report["bytes"] == out.stat().st_size
    assert report["measured_on"] == "samples"
    assert report["outputs"] == [
        {
            "name": "y",
            "cosine": pytest.approx(least_cosine(wanted, got), abs=1e-6),
            "error": pytest.approx(np.abs(wanted - got).max() / np.abs(wanted).max(), rel=1e-3),
        }
    ]
    printed = command.sard("build", model, "-o", out, "--precision", "FP16").stdout
    assert "Error against the source model, on invented inputs" in printed
    assert "\n  y  cosine 1.0000" in printed


def test_pictures_calibrate_an_engine_from_python(files):
    model, samples, out = files
    pixels = np.random.default_rng(0).integers(0, 256, (3, 20, 24, 3), np.uint8)
    for name, picture in zip(("a.png", "b.JPG", "c.jpeg"), pixels, strict=True):
        Image.fromarray(picture).save(samples / name)
    (samples / "notes.txt").write_text("not a sample")
    engine = out.with_suffix(".sard")
    sard.build(model, engine, precision="int8", calibrate=samples, provider="cpu")
    sard.build(engine, out, optimize="none")
    assert "QuantizeLinear" in operators(out)
    feeds = {"x": random_array((1, 3, 16, 16)) / 2}
    assert least_cosine(run_sard(engine, feeds)[0], run_sard(model, feeds)[0]) > 0.998


def test_each_folder_is_a_sample_of_several_inputs(files):
    model, samples, out = files
    network, feeds = encoder()
    onnx.save(network, model)
    for seed in range(3):
        (samples / str(seed)).mkdir()
        for name, array in feeds(seed).items():
            np.save(samples / str(seed) / f"{name}.npy", array)
    flags = ("-o", out, "--precision", "int8", "--calibrate", samples)
    np.savez(samples / "3.npz", **feeds(3))
    assert "on 4 of the calibration samples" in command.sard("build", model, *flags).stdout
    (samples / "1/ids.npy").unlink()
    assert "1: the sample lacks input 'ids'" in command.sard_error("build", model, *flags)


BAD_SAMPLES = [
    (None, "no .*samples"),
    (np.zeros((1, 3, 16, 15), np.float32), "has shape .* but the model expects"),
    (np.zeros((3, 16, 16), np.float32), "of rank 3"),
    (np.full((1, 3, 16, 16), np.nan, np.float32), "holds NaN"),
    (np.full((1, 3, 16, 16), -np.inf, np.float32), "holds an infinity"),
]


@pytest.mark.parametrize(("array", "message"), BAD_SAMPLES)
def test_bad_samples_give_an_error_and_no_file(files, array, message):
    model, samples, out = files
    feeds = [] if array is None else [{"x": random_array((1, 3, 16, 16))}, {"x": array}]
    for name, feed in zip(("a.npy", "b.npy"), feeds, strict=False):
        np.save(samples / name, feed["x"])
    for calibrate, culprit in ((samples, "b.npy"), (feeds, "sample 2")):
        with pytest.raises(RuntimeError, match=message) as raised:
            sard.build(model, out, precision="int8", calibrate=calibrate)
        assert not feeds or culprit in str(raised.value)
        assert sorted(out.parent.iterdir()) == [model, samples]


def test_wrong_flags_are_refused(files):
    model, samples, out = files
    assert "int4" in command.sard("build", model, "-o", out, "--precision", "x", status=2).stderr
    flags = ("--precision", "int8", "--calibrate", samples / "absent")
    assert "absent" in command.sard_error("build", model, "-o", out, *flags)
    assert not out.exists()


@pytest.mark.parametrize("flag", [*PRECISIONS, "best"])
def test_trtexec_converts(files, flag):
    model, _, out = files
    engine = out.with_suffix(".trt")
    flags = (f"--onnx={model}", f"--saveEngine={engine}", f"--{flag}", "--skipInference")
    command.sard("trtexec", *flags)
    sard.build(engine, out, optimize="none")
    assert EXPECTED.get(flag, EXPECTED["fp16"])[0] in weight_types(out)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_only_a_conversion_to_bfloat16_lets_the_cpu_round_a_matmuls_input(precision, tmp_path):
    path = convert(one_product(random_array([131, 150])), tmp_path, precision)
    converted, feeds = onnx.load(path), {"x": random_array([9, 131])}
    entries = {entry.key: entry.value for entry in converted.metadata_props}
    assert entries == ({"sard.precision": "bf16"} if precision == "bf16" else {})
    rounds = kernels_run(path, feeds) == ["gemm_bfloat16"]
    assert precision == "bf16" or not rounds
    x = feeds["x"].astype(ml_dtypes.bfloat16).astype(np.float32) if rounds else feeds["x"]
    assert_close(run_sard(path, feeds)[0], run_sard(path, {"x": x}, "none")[0], 0, 1e-4)
    del converted.metadata_props[:]
    assert kernels_run(converted, feeds) == ["gemm_widened"]
