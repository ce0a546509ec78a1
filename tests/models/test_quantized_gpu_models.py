"""Real quantised models run on the GPU provider in their own arithmetic."""

import pytest

import sard
from support.converted import check_on_device, least_cosine
from support.gpu import PROVIDER, TRANSFERS
from support.runtimes import run_sard, steps_run

# Calibration leaves one convolution in float32, whose conversions are four of the launches.
MOST_RESNET_LAUNCHES = 63


def launches(path, feeds):
    return [s for s in steps_run(path, feeds, provider=PROVIDER) if s["kernel"] not in TRANSFERS]


@pytest.mark.parametrize("model", ["resnet50"], indirect=True)
def test_calibrated_resnet50_multiplies_in_integers(model, tmp_path):
    path, feeds = tmp_path / "int8.onnx", model.inputs("one")
    sard.build(model.path, path, precision="int8", calibrate=[feeds])
    steps = launches(path, feeds)
    wanted = "integer_mma" if PROVIDER == "cuda" else "integer_gemm"
    share = sum(s["flops"] for s in steps if s["kernel"] == wanted) / sum(s["flops"] for s in steps)
    print(f"{len(steps)} launches, and {share:.2%} of the work in {wanted}")
    assert share >= 0.97
    assert len([s for s in steps if s["kernel"] != "add_integer_parts"]) <= MOST_RESNET_LAUNCHES
    assert check_on_device(path, feeds, 0.9999) == []


@pytest.mark.parametrize(
    ("model", "sample"),
    [
        ("resnet50-qdq", "one"),
        ("resnet50-qoperator", "one"),
        ("mobilenet_v2-qdq", "random"),
        ("minilm-int8", "tokens16"),
    ],
    indirect=["model"],
)
def test_onnxruntimes_forms_run_on_the_device(model, sample):
    feeds = model.inputs(sample)
    steps = launches(model.path, feeds)
    ours, theirs = (run_sard(model.path, feeds, provider=name)[0] for name in (PROVIDER, "cpu"))
    print(f"{len(steps)} launches, and a cosine of {least_cosine(ours, theirs)}")
    assert [step["op_name"] for step in steps if step["provider"] != PROVIDER] == []
    assert sum(step["kernel"].startswith("integer_") for step in steps) >= 36
    assert least_cosine(ours, theirs) >= 0.999


@pytest.mark.parametrize("model", ["smollm2-135m-int4"], indirect=True)
def test_int4_smollm2_multiplies_and_embeds_on_the_device(model):
    feeds = model.inputs("short")
    names = ("MatMulNBits", "GatherBlockQuantized")
    steps = [s for s in launches(model.path, feeds) if any(n in s["op_name"] for n in names)]
    assert len(steps) > 120
    assert {step["provider"] for step in steps} == {PROVIDER}
    # The CPU rounds these products' inputs to 8 bits, except at the level `basic`.
    logits = run_sard(model.path, feeds, provider=PROVIDER)[0][0]
    assert least_cosine(logits, run_sard(model.path, feeds, "basic")[0][0]) >= 0.999
