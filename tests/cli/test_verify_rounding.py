"""`sard verify` passes rounding steps and near ties, and still finds a fault in a kernel."""

import itertools
import json
import os
import subprocess

import numpy as np
import pytest

from support import random_array
from support.command import BUILD, sard, sard_json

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


def verify_faulty(path, depth):
    command = [BUILD / "cli/faulty_sard", "verify", path, "--json", "--provider=cpu"]
    variables = os.environ | {"FAULTY_DEPTH": str(depth), "SARD_ISA": "portable"}
    done = subprocess.run(command, env=variables, capture_output=True, timeout=120, check=False)
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize("form", ["static", "dynamic"])
def test_quantisation_steps_are_rounding(save_model, form):
    path = save_model(*layers(form, 2000), opset=20)
    (output,) = sard_json("verify", path, "--tolerance", "1e-4")["outputs"]
    assert (output["agrees"], output["rounding"]) == (True, True)
    assert output["error"] > 1e-4


@pytest.mark.parametrize("form", ["float32", "static", "dynamic"])
def test_a_fault_in_a_kernel_is_found(save_model, form):
    path = save_model(*layers(form, 200), opset=20)
    assert verify_faulty(path, 1)[0] == 0
    status, report = verify_faulty(path, WIDTHS[FAULTY_LAYER])
    assert (status, report["agrees"], report["outputs"][0]["rounding"]) == (1, False, False)
    assert report["node"]["name"] in {"m2", "p2", "a2", "x3", "q3"}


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
