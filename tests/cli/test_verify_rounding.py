"""`sard verify` passes rounding steps and near ties, and still finds a fault in a kernel."""

import itertools
import json
import os
import subprocess

import numpy as np
import pytest

from support import random_array
from support.command import BUILD, sard, sard_json
from support.quantized import nbits_weights

WIDTHS = [64, 96, 80, 112, 72]
FAULTY_LAYER = 2


def layers(form, rows):
    """Four dense layers, in float32 or in one of the two usual forms of int8."""
    nodes, constants = [], {"zero": np.uint8(128), "step": np.float32(0.03)}
    activation = "Gelu" if form == "dynamic" else "Relu"
    for i, shape in enumerate(itertools.pairwise(WIDTHS)):
        codes = np.random.default_rng(i).integers(-127, 128, shape, np.int8)
        scale = np.float32(0.002)  # so one sum in 500 is a tie
        constants |= {f"b{i}": np.round(random_array(shape[1:], seed=i) * 8) * constants["step"]}
        constants |= (
            {f"w{i}": codes * scale} if form == "float32" else {f"c{i}": codes, f"s{i}": scale}
        )
        product = {
            "float32": f"p{i} = MatMul(x{i}, w{i})",
            "static": f"""q{i} = QuantizeLinear(x{i}, step, zero)
                d{i} = DequantizeLinear(q{i}, step, zero) w{i} = DequantizeLinear(c{i}, s{i})
                p{i} = MatMul(d{i}, w{i})""",
            "dynamic": f"""q{i}, t{i}, z{i} = DynamicQuantizeLinear(x{i})
                m{i} = MatMulInteger(q{i}, c{i}, z{i}) f{i} = Cast<to = 1>(m{i})
                u{i} = Mul(t{i}, s{i}) p{i} = Mul(f{i}, u{i})""",
        }[form]
        nodes.append(f"{product} a{i} = Add(p{i}, b{i}) x{i + 1} = {activation}(a{i})")
    ports = f"g (float[{rows}, {WIDTHS[0]}] x0) => (float[{rows}, {WIDTHS[-1]}] x4)"
    return f"{ports} {{ {' '.join(nodes)} }}", constants


def verify_faulty(path, *flags, **faults):
    command = [BUILD / "cli/faulty_sard", "verify", path, "--json", "--provider=cpu", *flags]
    variables = os.environ | {name: str(x) for name, x in faults.items()} | {"SARD_ISA": "portable"}
    done = subprocess.run(command, env=variables, capture_output=True, timeout=120, check=False)
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize("form", ["static", "dynamic"])
def test_quantisation_steps_are_rounding(save_model, form):
    path = save_model(*layers(form, 2000), opset=20)
    (output,) = sard_json("verify", path, "--tolerance", "1e-4")["outputs"]
    assert (output["agrees"], output["rounding"]) == (True, True)
    assert output["error"] > 1e-4 > output["error_without_rounding"]


@pytest.mark.parametrize("form", ["float32", "static", "dynamic"])
def test_a_fault_in_a_kernel_is_found(save_model, form):
    path = save_model(*layers(form, 200), opset=20)
    assert verify_faulty(path, FAULTY_DEPTH=1)[0] == 0
    status, report = verify_faulty(path, FAULTY_DEPTH=WIDTHS[FAULTY_LAYER])
    assert (status, report["agrees"], report["outputs"][0]["rounding"]) == (1, False, False)
    assert report["node"]["name"] in {"m2", "p2", "a2", "x3", "q3"}


def gated_layer(bits=8, block_size=32):
    """A feed-forward layer as language models have it, whose products may round their inputs."""
    nodes, constants = {}, {"ones": np.ones(72, np.float32)}
    for seed, (name, x, depth, columns) in enumerate(
        [("gate", "x", 64, 160), ("up", "x", 64, 160), ("down", "both", 160, 72)]
    ):
        weights, settings = nbits_weights(depth, columns, bits, block_size, seed=2 * seed)
        constants |= {f"{name}_w": weights["w"], f"{name}_scales": weights["scales"]}
        attributes = "".join(f"{key} = {number}, " for key, number in settings.items())
        nodes[name] = f"""{name} = com.microsoft.MatMulNBits<{attributes} accuracy_level = 4>
            ({x}, {name}_w, {name}_scales)"""
    text = f"""g (float[60, 64] x) => (float[60, 72] y) {{
        {nodes["gate"]} {nodes["up"]} active = Relu(gate) both = Mul(active, up) {nodes["down"]}
        y = LayerNormalization(down, ones) }}"""
    return text, constants


@pytest.mark.parametrize(("bits", "block_size"), [(8, 32), (4, 16), (4, 128)])
def test_the_rounding_of_inputs_is_repeated_exactly(save_model, bits, block_size):
    path = save_model(*gated_layer(bits, block_size))
    (output,) = sard_json("verify", path, "--provider=cpu", "--tolerance", "1e-5")["outputs"]
    assert (output["agrees"], output["rounding"]) == (True, True)
    assert output["error"] > 1e-3
    assert output["error_without_rounding"] < 1e-5


@pytest.mark.parametrize("first_row", [1, 100])
@pytest.mark.parametrize(
    ("fault", "culprit"), [({"FAULTY_DEPTH": 160}, "down"), ({"FAULTY_GATE": 1}, "both")]
)
def test_a_fault_as_small_as_the_rounding_is_found(save_model, tmp_path, fault, culprit, first_row):
    """In a language model, the first token's activations can dwarf the others'."""
    path, x = save_model(*gated_layer()), random_array((60, 64))
    x[0] *= first_row
    np.save(tmp_path / "x.npy", x)
    given = ("--input", tmp_path / "x.npy")
    assert verify_faulty(path, *given)[0] == 0
    status, report = verify_faulty(path, *given, **fault)
    assert (status, report["outputs"][0]["rounding"]) == (1, False)
    assert report["node"]["name"] == culprit or first_row > 1


def test_experts_that_round_their_inputs(save_model):
    rng = np.random.default_rng(0)
    constants = {
        "codes": rng.integers(0, 256, (4, 64, 32), np.uint8),
        "scales": np.full((4, 64, 2), 0.03, np.float32),
    }
    text = """g (float[30, 64] x, float[30, 4] logits) => (float[30, 64] y) {
        y = com.microsoft.QMoE<k = 2, activation_type = "relu", expert_weight_bits = 4,
            block_size = 32, accuracy_level = 4>(x, logits, codes, scales, , codes, scales) }"""
    (output,) = sard_json("verify", save_model(text, constants), "--provider=cpu")["outputs"]
    assert (output["agrees"], output["rounding"]) == (True, True)


# Folding the constants into the bias keeps the low bits that these additions round away.
NEARLY = "c = Conv(x, w) up = Add(c, big) down = Sub(up, big)"


@pytest.mark.parametrize(
    "ending",
    [
        "k = ArgMax<axis = 1>(down) y = Cast<to = 1>(k)",
        "twice = Div(down, half) y = Floor(twice)",
        "over = Greater(down, half) y = Cast<to = 1>(over)",
    ],
)
def test_near_ties_are_rounding_but_large_errors_are_not(save_model, ending):
    text = f"g (float[1, 4, 200, 200] x) => (float[] y) {{ {NEARLY} {ending} }}"
    constants = {"w": np.eye(4, dtype=np.float32).reshape(4, 4, 1, 1), "half": np.float32(0.5)}
    near = save_model(text, constants | {"big": np.float32(4096)})
    assert "agrees  error" in (printed := sard("verify", near).stdout)
    assert "from rounding steps or near ties" in printed
    far = save_model(text, constants | {"big": np.float32(1e6)})
    assert sard_json("verify", far, status=1)["node"]["name"] == "down"


def test_a_mask_hides_no_error_of_the_other_scores(save_model):
    ending = "masked = Add(down, mask) k = ArgMax<axis = 1>(masked) y = Cast<to = 1>(k)"
    text = f"g (float[1, 4, 200, 200] x) => (float[] y) {{ {NEARLY} {ending} }}"
    constants = {
        "w": np.eye(4, dtype=np.float32).reshape(4, 4, 1, 1),
        "mask": np.float32([0, 0, 0, -1e9]).reshape(4, 1, 1),
    }
    near, far = (save_model(text, constants | {"big": np.float32(big)}) for big in (4096, 1e6))
    assert sard_json("verify", near)["outputs"][0]["rounding"]
    assert sard_json("verify", far, status=1)["node"]["name"] == "down"


def test_the_report_says_when_it_widened_the_tolerance(save_model):
    text = "g (float16[4000] x) => (float16[4000] y) { up = Add(x, big) y = Sub(up, big) }"
    printed = sard("verify", save_model(text, {"big": np.float16(10)}), "--provider=cpu").stdout
    assert "within the wider tolerance" in printed
