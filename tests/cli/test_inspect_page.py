"""The data and the escaping of `sard inspect --html`. tests/browser shows the page itself."""

import base64
import hashlib
import re
import resource

import numpy as np
import onnx
import pytest

from browser.pages import HOSTILE_NAMES, hostile_model, layered_model, page_data, write_page
from support.command import sard, sard_error, sard_json
from support.models import parse_model, random_array

BRANCHES = """g (float[N, 4] x, bool c, int64 trips) => (float[N, 4] y) {
    [choose] a = If(c) <
        then_branch = t () => (float[] r) { [product] r = MatMul(x, w) },
        else_branch = e () => (float[] s) { [negate] s = Neg(x) }>
    [repeat] y = Loop(trips, , a) <body = b (int64 i, bool on, float[] v) => (bool on, float[] u) {
        [inner] u = Sin(v)
        [outer] t = Cos(x)
    }>
}"""


def nodes_by_name(graph):
    """Has the nodes of subgraphs too. Each gets the shape of its first output, and its step."""
    found = {}
    for node in graph["nodes"]:
        step = None if node["step"] is None else graph["steps"][node["step"]]
        shape = graph["values"][node["outputs"][0]]["shape"]
        found[node["name"]] = node | {"shape": shape, "step": step}
        for attribute in node["attributes"]:
            found |= nodes_by_name(attribute["graph"]) if attribute["graph"] else {}
    return found


def views(model, *flags):
    data = page_data(write_page(model, *flags))
    return [data[view] and nodes_by_name(data[view]) for view in ("file", "plan")]


def test_steps_are_those_of_the_plan(save_model):
    model = save_model(layered_model(2))
    plan = page_data(write_page(model))["plan"]
    drawn = [
        ([node["op"] for node in plan["nodes"] if node["step"] == index], step["kernel"])
        for index, step in enumerate(plan["steps"])
    ]
    steps = sard_json("inspect", model, "--plan")["steps"]
    assert drawn == [(step["operators"], step["kernel"]) for step in steps]
    assert any(operators[:2] == ["MatMul", "Relu"] for operators, _ in drawn)
    assert {(step["provider"], step["type"]) for step in plan["steps"]} == {("cpu", "float32")}


@pytest.mark.parametrize(
    ("flags", "size"),
    [([], "batch"), (["--axis", "batch=7"], 7), (["--shape", "keep=5x16"], 5), (["--profile"], 1)],
)
def test_shapes_follow_the_flags(save_model, flags, size):
    for nodes in views(save_model(layered_model(2)), *flags):
        assert {tuple(node["shape"]) for node in nodes.values()} == {(size, 16)}


def test_the_file_keeps_nodes_that_are_expanded_or_folded(save_model):
    text = """<ir_version: 9, opset_import: ["": 11, "local": 1]>
    g (float[N, 2, 3] x) => (float[] y) {
        [fold] k = Exp(w)
        [old] a = Softmax<axis = 1>(x)
        [call] b = local.Twice(a)
        [scale] y = Mul(b, k)
    }
    <domain: "local", opset_import: ["": 11]>
    Twice (p) => (q) { [sum] q = Add(p, p) }"""
    file, plan = views(save_model(text, {"w": random_array(3)}))
    assert list(file) == ["fold", "old", "call/sum", "scale"]
    assert file["old"]["shape"] == ["N", 2, 3]
    assert [(a["name"], a["items"]) for a in file["old"]["attributes"]] == [("axis", ["1"])]
    assert set(plan) == {"old", "call/sum", "scale"}


def test_subgraphs_have_shapes_steps_and_times(save_model, tmp_path):
    model = save_model(BRANCHES, {"w": random_array((4, 4))})
    for nodes in views(model, "--axis", "N=3"):
        assert nodes["product"]["shape"] == nodes["negate"]["shape"] == [3, 4]
    np.save(tmp_path / "c.npy", np.array(True))
    np.save(tmp_path / "trips.npy", np.array(5))
    inputs = [f"--input={name}={tmp_path / name}.npy" for name in ("c", "trips")]
    _, plan = views(model, "--profile", "--runs", 3, *inputs)
    calls = {name: [t["calls"] for t in node["step"]["times"]] for name, node in plan.items()}
    assert calls == {"choose": [], "product": [1], "negate": [], "repeat": [], "inner": [5]}
    assert plan["product"]["step"]["times"][0]["flops"] == 2 * 4 * 4


def test_steps_of_one_name_are_timed_apart(save_model):
    model = parse_model("g (float[99] x) => (float[99] y, float[99] a) { a = Sin(x) y = Sin(a) }")
    for node in model.graph.node:
        node.name = "same"
    data = page_data(write_page(save_model(model), "--profile", "--runs", 2))
    assert data["runs"] == 2
    assert [[time["calls"] for time in step["times"]] for step in data["plan"]["steps"]] == [
        [1]
    ] * 2


def test_an_engine(save_model, tmp_path):
    engine = tmp_path / "model.sard"
    sard("build", save_model(layered_model(1)), "-o", engine, "--precision", "int8")
    file, plan = views(engine, "--axis", "batch=2")
    assert file["encoder.layer.0.s0"]["shape"] == plan["encoder.layer.0.s0"]["shape"] == [2, 16]


def test_the_precision_of_quantised_steps(save_model):
    text = """g (uint8[2, 32] x, float[2, 32] z) => (int32[] y, float[] v) {
        [bytes] y = MatMulInteger(x, w)
        [nibbles] v = com.microsoft.MatMulNBits<K = 32, N = 8, bits = 4, block_size = 32>(z, q, s)
    }"""
    weights = {"w": random_array((32, 8), np.int8), "q": random_array((8, 1, 16), np.uint8)}
    _, plan = views(save_model(text, weights | {"s": random_array(8)}))
    precisions = {name: (n["step"]["type"], n["step"]["weights"]) for name, n in plan.items()}
    assert precisions == {"bytes": ("uint8", "int8"), "nibbles": ("float32", "uint4")}


def test_a_fallback_has_its_reason(save_model):
    model = save_model("g (float[9] x) => (int64[] y) { [on] a = Sin(x) [off] y = NonZero(a) }")
    warning = sard("inspect", model, "--plan", "--provider", "opencl").stderr
    _, plan = views(model, "--provider", "opencl")
    on, off = plan["on"]["step"], plan["off"]["step"]
    assert (on["provider"], on["fallback"], off["provider"]) == ("opencl", None, "cpu")
    assert f"'off' runs on the CPU: {off['fallback']}\n" in warning


def test_a_model_that_cannot_be_loaded(save_model, tmp_path):
    model = save_model("""<ir_version: 9, opset_import: ["": 17, "acme": 1]>
    g (float[N, 4] x, bool c) => (float[] y, float[] z, float[] v) {
        [fine] a = Relu(x)
        [unknown] b = acme.Frobnicate(a)
        [after] y = Relu(b)
        [wrong] z = Softmax<axis = 5>(a)
        [outer] v = If(c) <then_branch = t () => (float[] r) { [inner] r = acme.Twiddle(x) },
                           else_branch = e () => (float[] s) { [other] s = Neg(x) }>
    }""")
    page = tmp_path / "page.html"
    assert "unsupported operators" in sard("inspect", model, "--html", page, "--axis=N=2").stderr
    data = page_data(page)
    assert data["plan"] is None
    assert "acme.Frobnicate" in data["problem"]
    file = nodes_by_name(data["file"])
    problems = {name: node["problem"] for name, node in file.items() if node["problem"]}
    assert "axis" in problems.pop("wrong")
    assert problems == dict.fromkeys(["unknown", "inner"], "Sard has no such operator")
    assert (file["fine"]["shape"], file["after"]["shape"]) == ([2, 4], None)
    page.unlink()
    assert "has no steps" in sard_error("inspect", model, "--html", page, "--profile")
    assert page_data(page)["runs"] == 0
    assert "axis named 'M'" in sard_error("inspect", model, "--html", page, "--axis=M=2")
    assert "no input 'q'" in sard_error("inspect", model, "--html", page, "--shape=q=2")


def test_huge_attributes_are_cut_and_integers_stay_exact(save_model):
    model = parse_model("g (float[1] x) => (float[1] y) { y = Custom(x) }")
    settings = {"many": [2**63 - 1] * 100_000, "long": "é" * 100_000, "odd": [np.nan, -np.inf]}
    model.graph.node[0].attribute.extend(onnx.helper.make_attribute(*s) for s in settings.items())
    many, long, odd = page_data(write_page(save_model(model)))["file"]["nodes"][0]["attributes"]
    assert (many["shape"], many["items"]) == ([100_000], [str(2**63 - 1)] * 64)
    assert long["items"] == ["é" * 500 + "…"]
    assert odd["items"] == ["nan", "-inf"]


@pytest.mark.parametrize("is_runnable", [True, False])
def test_names_stay_text(tmp_path, is_runnable):
    model = tmp_path / "<b>'model\".onnx"
    model.write_bytes(hostile_model(is_runnable))
    page = write_page(model, errors="replace")
    data = page_data(page)
    expected = [*HOSTILE_NAMES[:-1], "x" * 999 + "…", "nul-", "bad-\ufffd\ufffd-bytes"]
    assert [node["name"] for node in data["file"]["nodes"]] == expected
    assert (data["path"], bool(data["plan"])) == (str(model), is_runnable)
    text = page.read_text(encoding="utf-8")
    assert (text.count("<script"), text.count("</script"), text.count("<!--")) == (2, 2, 0)


def test_the_policy_allows_only_the_pages_own_script_and_style(save_model):
    text = write_page(save_model(layered_model(1))).read_text(encoding="utf-8")
    policy = re.search(r'"Content-Security-Policy" content="([^"]*)"', text)[1].split("; ")
    assert "default-src 'none'" in policy
    for tag in ("script", "style"):
        (source,) = re.findall(f"<{tag}>(.*?)</{tag}>", text, re.DOTALL)
        digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
        assert f"{tag}-src 'sha256-{digest}'" in policy


@pytest.mark.parametrize("operator", ["MatMul", "Custom"])
@pytest.mark.parametrize("target", ["model.onnx", "link.html", "weights.bin", "x.npy"])
def test_no_input_is_overwritten(tmp_path, operator, target):
    text = f"g (float[1, 32] x) => (float[] y) {{ y = {operator}(x, w) }}"
    model = tmp_path / "model.onnx"
    weights = {"w": random_array((32, 32))}
    onnx.save(parse_model(text, weights), model, save_as_external_data=True, location="weights.bin")
    (tmp_path / "link.html").symlink_to(model)
    np.save(tmp_path / "x.npy", random_array((1, 32)))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    flags = ["--html", tmp_path / target, "--profile", f"--input=x={tmp_path / 'x.npy'}"]
    assert "will not be overwritten" in sard_error("inspect", model, *flags)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_failure_leaves_the_earlier_page(save_model, tmp_path):
    model = save_model(layered_model(1))
    page = tmp_path / "page.html"
    page.write_text("earlier")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    assert "page.html" in sard_error("inspect", model, "--html", page, preexec_fn=limit)
    assert "axis named" in sard_error("inspect", model, "--html", page, "--axis=absent=1")
    assert page.read_text() == "earlier"
    assert set(tmp_path.iterdir()) == {model, page}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--profile"], "--profile needs --html"),
        (["--html=p", "--runs=2"], "--runs needs --profile"),
        (["--html=p", "--json"], "cannot be used together"),
        (["--html=p", "--dot"], "cannot be used together"),
    ],
)
def test_wrong_usage(flags, message):
    assert message in sard("inspect", "model.onnx", *flags, status=2).stderr


def test_mixed_precision_on_a_gpu(save_model, tmp_path):
    text = "g (float[4, 64] x) => (float[] y) { [product] a = MatMul(x, w) [norm] y = Softmax(a) }"
    half = tmp_path / "half.onnx"
    sard("build", save_model(text, {"w": random_array((64, 64))}), "-o", half, "--precision=fp16")
    _, plan = views(half, "--provider", "opencl")
    assert (plan["product"]["step"]["weights"], plan["norm"]["step"]["type"]) == (
        "float16",
        "float32",
    )
