import numpy as np
import pytest

from support import random_array
from support.command import DEMO, sard, sard_error, sard_json

CONSTANTS = {"w": random_array((4, 4, 1, 1)), "big": np.float32(1e8)}
# The optimiser folds both constants into the bias, where they cancel. As written, they round the
# convolution's result to a multiple of 8.
CANCELLING = "c = Conv(a, w) up = Add(c, big) down = Sub(up, big)"
PORTS = "g (float[1, 4, 5, 5] x) => (float[1, 4, 5, 5] y)"


def chain(first, last, length):
    names = [first, *(f"{last}{i}" for i in range(length)), last]
    return " ".join(f"{names[i + 1]} = Neg({names[i]})" for i in range(length + 1))


def test_a_sound_model_agrees():
    report = sard_json("verify", DEMO / "digits.onnx")
    assert (report["agrees"], report["node"], report["provider"]) == (True, None, "cpu")
    assert [0 <= output["error"] < 1e-5 for output in report["outputs"]] == [True]
    assert " agrees " in sard("verify", DEMO / "digits.onnx").stdout


@pytest.mark.parametrize(("before", "after"), [(0, 0), (9, 0), (0, 9), (4, 21)])
def test_it_names_the_first_node_that_diverges(save_model, before, after):
    nodes = f"{chain('x', 'a', before)} {CANCELLING} {chain('down', 'y', after)}"
    path = save_model(f"{PORTS} {{ {nodes} }}", CONSTANTS)
    report = sard_json("verify", path, status=1)
    assert not report["agrees"]
    assert (report["node"]["name"], report["node"]["operator"]) == ("down", "Sub")
    assert [(v["name"], v["agrees"]) for v in report["node"]["values"]] == [("down", False)]
    assert "first node that diverges is Sub 'down'" in sard("verify", path, status=1).stdout
    assert sard_json("verify", path, "--optimize", "basic")["agrees"]


def test_the_last_node_beside_a_sound_output_and_a_default(save_model):
    text = f"""g (float[1, 4, 5, 5] x, float k) => (float[1, 4, 5, 5] a, float[1, 4, 5, 5] down)
               {{ a = Mul(x, k) {CANCELLING} }}"""
    report = sard_json("verify", save_model(text, CONSTANTS | {"k": np.float32(1)}), status=1)
    assert [output["agrees"] for output in report["outputs"]] == [True, False]
    assert report["node"]["name"] == "down"


def test_given_inputs_and_the_tolerance_decide(save_model, tmp_path):
    path = save_model(f"{PORTS} {{ a = Neg(x) {CANCELLING} y = Neg(down) }}", CONSTANTS)
    np.save(tmp_path / "x.npy", random_array((1, 4, 5, 5)) * 1e5)
    given = ["verify", path, "--input", tmp_path / "x.npy"]
    assert 0 < sard_json(*given)["outputs"][0]["error"] < 1e-4
    assert not sard_json(*given, "--tolerance", "1e-7", status=1)["agrees"]
    assert "--tolerance" in sard(*given, "--tolerance", "-1", status=2).stderr


@pytest.mark.parametrize(
    ("ending", "kind", "detail"),
    [
        ("y = Div(down, down)", "float[]", "is 1, not"),
        ("y = NonZero(down)", "int64[]", "it is int64 [4, 100], not int64 [4, "),
        ("y = Cast<to = 8>(down)", "string[]", "string 0 differs"),
        ("y = Cast<to = 9>(down)", "bool[]", "element 0 is 1, not 0"),
        ("y = SequenceConstruct(x, down)", "seq(float[])", "in item 1, element"),
    ],
)
def test_every_kind_of_difference_counts(save_model, ending, kind, detail):
    text = f"g (float[1, 4, 5, 5] x) => ({kind} y) {{ a = Neg(x) {CANCELLING} {ending} }}"
    report = sard_json("verify", save_model(text, CONSTANTS), "--tolerance", "0.9", status=1)
    assert detail in report["outputs"][0]["detail"]


def test_random_operators_and_shared_nans_agree(save_model):
    nodes = """n = RandomNormalLike(x) d = Dropout(n, half, yes) y = Sqrt(d)"""
    path = save_model(f"{PORTS} {{ {nodes} }}", {"half": np.float32(0.5), "yes": np.array(True)})
    assert sard_json("verify", path)["agrees"]


def test_a_failed_run_is_an_error(save_model, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(3, np.float32))
    path = save_model(f"{PORTS} {{ y = Relu(x) }}")
    assert "input 'x' has shape [3]" in sard_error("verify", path, "--input", tmp_path / "x.npy")


def test_an_engine(save_model, tmp_path):
    path = save_model(f"{PORTS} {{ a = Neg(x) {CANCELLING} y = Neg(down) }}", CONSTANTS)
    sard("build", path, "-o", tmp_path / "wrong.sard")
    assert sard_json("verify", tmp_path / "wrong.sard", status=1)["node"]["name"] == "down"
    sard("build", DEMO / "digits.onnx", "-o", tmp_path / "sound.sard")
    assert sard_json("verify", tmp_path / "sound.sard")["agrees"]


SCALED = "g (float[n, 3] x) => (float[n, 3] y, float[n, 3] z) { y = Mul(x, k) z = Neg(x) }"


def test_against_another_model(save_model):
    model, near, far = (save_model(SCALED, {"k": np.float32(k)}) for k in (2, 2.0001, 2.1))
    assert sard_json("verify", model, "--against", near)["agrees"]
    outputs = sard_json("verify", model, "--against", far, status=1)["outputs"]
    assert [output["agrees"] for output in outputs] == [False, True]
    assert outputs[0]["error"] == pytest.approx(0.1 / 2.1, rel=1e-4)
    halves = save_model("g (float16[n, 3] a) => (float16[n, 3] z) { z = Neg(a) }")
    report = sard_json("verify", model, "--against", halves)
    assert (report["agrees"], report["not_compared"]) == (True, ["y"])
    unrelated = save_model("g (float[n, 3] x) => (float[n, 3] w) { w = Neg(x) }")
    assert "none of the model's outputs" in sard_error("verify", model, "--against", unrelated)


def test_against_saved_outputs(save_model, tmp_path):
    model, x = save_model(SCALED, {"k": np.float32(2)}), random_array((2, 3))
    np.save(tmp_path / "x.npy", x)
    given, folder = ["--input", tmp_path / "x.npy"], tmp_path / "saved"
    sard("run", model, *given, "--output", folder)
    assert len(sard_json("verify", model, *given, "--against", folder)["outputs"]) == 2
    assert "input 'x'" in sard_error("verify", model, "--against", folder)
    np.save(folder / "z.npy", x)
    assert "z  DIVERGES" in sard("verify", model, *given, "--against", folder, status=1).stdout
    np.savez(tmp_path / "saved.npz", y=np.float64(x) * 2)
    printed = sard("verify", model, *given, "--against", tmp_path / "saved.npz").stdout
    assert "1 of the outputs, from 'z' on" in printed
    assert "has 2 outputs" in sard_error("verify", model, *given, "--against", folder / "y.npy")
    single = save_model("g (float[n, 3] x) => (float[n, 3] y) { y = Add(x, x) }")
    assert sard_json("verify", single, *given, "--against", folder / "y.npy")["agrees"]
    sard("verify", single, *given, "--against", folder / "z.npy", status=1)


def test_against_an_export_that_needs_a_mask(save_model):
    plain = save_model("g (float[n, t] x) => (float[n, t] y) { y = Neg(x) }")
    masked = save_model("""g (float[n, t] x, int64[n, t] attention_mask) => (float[n, t] y) {
        open = Cast<to = 9>(attention_mask) minus = Neg(x) y = Where(open, minus, x) }""")
    assert sard_json("verify", plain, "--against", masked)["agrees"]


def test_it_says_when_nothing_is_finite(save_model):
    path = save_model(f"{PORTS} {{ zero = Sub(x, x) y = Div(zero, zero) }}")
    assert "agrees  error 0  but no element is finite" in sard("verify", path).stdout
