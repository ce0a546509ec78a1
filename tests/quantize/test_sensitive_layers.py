"""int8 and int4 choose a width for each layer, and the report says what it measured."""

import numpy as np
import onnx
import pytest

import sard
from support import command
from support.converted import check_on_device, least_cosine
from support.models import parse_model, random_array
from support.runtimes import make_session, run_onnxruntime, run_sard

WIDTH, VOCABULARY = 64, 300


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def forms(path):
    """The bits and the accuracy_level of each MatMulNBits."""
    nodes = [node for node in onnx.load(path).graph.node if node.op_type == "MatMulNBits"]
    settings = [{a.name: a.i for a in node.attribute} for node in nodes]
    return [(given["bits"], given.get("accuracy_level", 0)) for given in settings]


def convert(model, folder, precision, **keywords):
    sard.build(model.SerializeToString(), folder / "out.onnx", precision=precision, **keywords)
    return folder / "out.onnx"


def branches(matrices):
    """Adds up the products of one input."""
    products = " ".join(f"p{i} = MatMul(x, w{i})" for i in range(len(matrices)))
    terms = ", ".join(f"p{i}" for i in range(len(matrices)))
    text = f"g (float[n, {WIDTH}] x) => (float[n, {WIDTH}] y) {{ {products} y = Sum({terms}) }}"
    return parse_model(text, {f"w{i}": matrix for i, matrix in enumerate(matrices)})


@pytest.mark.parametrize("culprit", [0, 5, 8])
def test_only_the_sensitive_layer_is_widened_without_samples(culprit, tmp_path):
    """Its large weights cancel on these inputs, but their rounding errors do not."""
    matrices = [normal(WIDTH, WIDTH, seed=seed) for seed in range(9)]
    large = 30 * normal(WIDTH // 2, WIDTH, seed=20)
    matrices[culprit] += np.concatenate([large, -large])
    model = branches(matrices)
    model.graph.node.insert(0, onnx.helper.make_node("Concat", ["half", "half"], ["x"], axis=1))
    model.graph.input[0].name = "half"
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = WIDTH // 2
    path = convert(model, tmp_path, "int4")
    assert [bits for bits, _ in forms(path)] == [8 if i == culprit else 4 for i in range(9)]
    feeds = {"half": normal(20, WIDTH // 2, seed=30)}
    assert least_cosine(run_sard(path, feeds)[0], run_sard(model, feeds)[0]) > 0.98


def test_a_layer_keeps_its_float32_input_if_outliers_would_drown_it(tmp_path):
    matrix, x = normal(WIDTH, WIDTH), normal(20, WIDTH, seed=1)
    matrix[::32] = 0
    assert forms(convert(branches([matrix]), tmp_path, "int8")) == [(8, 4)]
    x[:, ::32] = 3000
    assert forms(convert(branches([matrix]), tmp_path, "int8", calibrate=[{"x": x}])) == [(8, 0)]


def test_int4_beats_plain_rounding_and_follows_the_samples(tmp_path):
    matrix, x = normal(WIDTH, WIDTH), normal(200, WIDTH, seed=1)
    x[:, ::16] *= 10
    blocks = matrix.reshape(-1, 32, WIDTH)
    scales = np.take_along_axis(blocks, np.abs(blocks).argmax(1, keepdims=True), 1) / -8
    plain = (np.clip(np.rint(blocks / scales), -8, 7) * scales).reshape(matrix.shape)

    def error(**keywords):
        path = convert(branches([matrix]), tmp_path, "int4", **keywords)
        assert forms(path) == [(4, 4)]
        return np.linalg.norm(run_sard(path, {"x": x}, "none")[0] - x @ matrix)

    assert error(calibrate=[{"x": x}]) < 0.8 * error() < 0.8 * np.linalg.norm(x @ (plain - matrix))


def test_an_output_that_any_rounding_upsets_gives_a_warning_and_no_larger_file(tmp_path):
    text = f"""g (float[n, {WIDTH}] x) => (float[n, {WIDTH}] y) {{
        a = MatMul(x, v) b = MatMul(a, w) c = Mul(b, large) y = Sin(c) }}"""
    given = {"v": normal(WIDTH, WIDTH), "w": normal(WIDTH, WIDTH, seed=1), "large": np.float32(1e4)}
    onnx.save(parse_model(text, given), tmp_path / "model.onnx")
    flags = ("-o", tmp_path / "out.onnx", "--precision", "int4")
    assert "above the bound" in command.sard("build", tmp_path / "model.onnx", *flags).stderr
    assert forms(tmp_path / "out.onnx") == [(4, 4)] * 2


def test_a_model_that_refuses_invented_inputs_is_still_converted(tmp_path):
    text = f"""g (float[n, {WIDTH}] x) => (y) {{
        a = MatMul(x, w) far = Add(x, large) i = Cast<to = 7>(far) y = GatherElements(a, i) }}"""
    given = {"w": normal(WIDTH, WIDTH), "large": np.float32(1e6)}
    onnx.save(parse_model(text, given), tmp_path / "model.onnx")
    flags = ("-o", tmp_path / "out.onnx", "--precision", "int8")
    assert "were not checked" in command.sard("build", tmp_path / "model.onnx", *flags).stderr
    assert forms(tmp_path / "out.onnx") == [(8, 4)]


def test_a_model_with_nothing_to_compare_says_so(tmp_path):
    text = f"""g (float[n, {WIDTH}] x) => (int64[n, 1] y) {{
        a = MatMul(x, w) y = ArgMax<axis = 1>(a) }}"""
    onnx.save(parse_model(text, {"w": normal(WIDTH, WIDTH)}), tmp_path / "model.onnx")
    flags = ("-o", tmp_path / "out.onnx", "--precision", "int8")
    assert "no float32 output" in command.sard("build", tmp_path / "model.onnx", *flags).stderr


def decoder():
    """One layer of attention with a cache. The logits come from a transposed copy of its table."""
    text = f"""g (int64[n, t] input_ids, float[n, p, {WIDTH}] past)
            => (float[n, t, {VOCABULARY}] logits, float[n, s, {WIDTH}] present) {{
        e = Gather(table, input_ids)
        k = MatMul(e, wk)
        present = Concat<axis = 1>(past, k)
        keys = Transpose<perm = [0, 2, 1]>(present)
        scores = MatMul(e, keys)
        odds = Softmax(scores)
        a = MatMul(odds, present)
        h = MatMul(a, wo)
        logits = MatMul(h, head)
    }}"""
    table = normal(VOCABULARY, WIDTH) / 2
    given = {"wk": normal(WIDTH, WIDTH, seed=1) / 8, "wo": normal(WIDTH, WIDTH, seed=2) / 4}
    return parse_model(text, given | {"table": table, "head": table.T.copy()})


def prompt(seed):
    return {"input_ids": np.random.default_rng(seed).integers(0, VOCABULARY, (2, 12))}


EMPTY = {"past": np.zeros((2, 0, WIDTH), np.float32)}


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_a_tied_table_is_stored_once_in_8_bits(precision, tmp_path):
    path, feeds = convert(decoder(), tmp_path, precision), prompt(0) | EMPTY
    sizes = [len(constant.raw_data) for constant in onnx.load(path).graph.initializer]
    assert [size for size in sizes if size > WIDTH * WIDTH] == [VOCABULARY * WIDTH]
    ours = make_session(path).run(None, feeds)[0]
    assert least_cosine(ours, run_onnxruntime(path, feeds)[0]) > 0.9999
    assert least_cosine(ours, run_sard(decoder(), feeds)[0]) > 0.98
    assert check_on_device(path, feeds, 0.999) == []


def test_a_table_in_4_bits_means_the_same_to_onnxruntime(tmp_path):
    text = "g (int64[n] ids) => (float[n, 96] y) { y = Gather(table, ids) }"
    table, feeds = random_array((200, 96)), {"ids": np.arange(-3, 200)}
    path = convert(parse_model(text, {"table": table}), tmp_path, "int4")
    assert path.stat().st_size < table.nbytes / 5
    np.testing.assert_allclose(run_sard(path, feeds)[0], run_onnxruntime(path, feeds)[0], 1e-6)
    assert least_cosine(run_sard(path, feeds)[0], table[feeds["ids"]]) > 0.99


def test_a_decoder_is_measured_on_its_own_text(tmp_path):
    onnx.save(decoder(), tmp_path / "model.onnx")
    flags = (tmp_path / "model.onnx", "-o", tmp_path / "out.onnx", "--precision", "int8")
    report = command.sard_json("build", *flags)
    assert report["measured_on"] == "generated text"
    assert 0 < report["outputs"][0]["kl"] < 0.006
    assert "kl" not in report["outputs"][1]
    assert "tokens of text that the model generated" in command.sard("build", *flags).stdout


def test_a_sample_may_be_one_archive_without_its_cache(tmp_path):
    model, out, sample = tmp_path / "model.onnx", tmp_path / "out.onnx", tmp_path / "sample.npz"
    onnx.save(decoder(), model)
    np.savez(sample, **prompt(1))
    flags = ("-o", out, "--precision", "int4", "--calibrate", sample, "--provider", "cpu")
    logits = command.sard_json("build", model, *flags)["outputs"][0]
    p, q = (run_sard(path, prompt(1) | EMPTY)[0].astype(np.float64) for path in (model, out))
    p, q = (x - np.log(np.exp(x).sum(-1, keepdims=True)) for x in (p, q))
    assert logits["kl"] == pytest.approx(np.sum(np.exp(p) * (p - q), -1).mean(), rel=1e-3)
    assert logits["top1"] == pytest.approx(np.mean(p.argmax(-1) == q.argmax(-1)))
    written = out.read_bytes()
    for calibrate in (sample, [sample], [prompt(1)], [prompt(1) | EMPTY]):
        sard.build(model, out, precision="int4", calibrate=calibrate)
        assert out.read_bytes() == written
    for samples, message in (([EMPTY], "'input_ids' is missing"), ([model], "as a .npz sample")):
        with pytest.raises(RuntimeError, match=message):
            sard.build(model, out, precision="int4", calibrate=samples)
