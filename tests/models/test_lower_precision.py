"""Files in lower precision, as onnxruntime's tools write them, run on the narrow kernels."""

import onnxruntime
import pytest

import sard
from bench import agreement, rows
from bench.runtimes import load_exact, load_session
from support import kernels_run

# A sample, the kernel that takes the weights, and how many layers have them.
EXPECTED = {
    "resnet50-qdq": ("one", "integer_conv", 53),
    "resnet50-qoperator": ("one", "integer_conv", 53),
    "mobilenet_v2-qdq": ("random", "integer_depthwise", 17),
    "minilm-int8": ("sentences", "integer_gemm", 36),
    "minilm-fp16": ("sentences", "gemm_widened", 36),
    "gpt2-int4": ("short", "gemm_nibbles", 49),
}


@pytest.mark.parametrize("model", EXPECTED, indirect=True)
def test_every_layer_is_narrow_and_the_answers_are_onnxruntimes(model):
    sample, kernel, layers = EXPECTED[model.folder.name]
    inputs = model.inputs(sample)
    assert sum(name.startswith(kernel) for name in kernels_run(model.path, inputs)) == layers
    ours = load_session(sard, model.path, inputs, 2)()
    theirs = load_exact(onnxruntime, model.path, inputs, 2)()
    (row,) = [row for row in rows.PRECISION if row.model == model.folder.name]
    assert agreement.difference(ours, theirs) <= row.tolerance
