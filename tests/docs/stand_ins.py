"""The files and names that the manual's examples take for granted, made small."""

import numpy as np
import onnx
from PIL import Image

from support import parse_model, random_array
from support.command import ROOT

MODELS = {
    "model.onnx": (
        "g (float[N, 4] x) => (float[N, 3] y) { y = MatMul(x, w) }",
        {"w": (4, 3)},
    ),
    "resnet50.onnx": (
        """g (float[N, 3, 224, 224] image) => (float[N, 10] logits) {
            features = Conv<strides = [8, 8]>(image, w)
            pooled = GlobalAveragePool(features)
            logits = Flatten(pooled)
        }""",
        {"w": (10, 3, 3, 3)},
    ),
    "minilm.onnx": (
        """g (int64[N, T] input_ids) => (float[N, T, 64] states) {
            embedded = Gather(table, input_ids)
            states = MatMul(embedded, w)
        }""",
        {"table": (16, 64), "w": (64, 64)},
    ),
    "gpt2.onnx": (
        """g (int64[N, T] input_ids, float[N, P, 64] past)
            => (float[N, L, 16] logits, float[N, L, 64] present) {
            embedded = Gather(table, input_ids)
            present = Concat<axis = 1>(past, embedded)
            logits = MatMul(present, w)
        }""",
        {"table": (16, 64), "w": (64, 16)},
    ),
    "smollm2-int4.onnx": (
        """g (int64[N, T] input_ids, int64[N, L] attention_mask,
              float[N, 3, P, 64] "past_key_values.0.key",
              float[N, 3, P, 64] "past_key_values.0.value")
            => (float[N, T, 192] logits, "present.0.key", "present.0.value") {
            x = Gather(table, input_ids)
            mask = Cast<to = 6>(attention_mask)
            total = ReduceSum<keepdims = 0>(mask)
            one = Constant<value = int32[1] {1}>()
            last = Sub(total, one)
            logits, "present.0.key", "present.0.value" =
                com.microsoft.GroupQueryAttention<num_heads = 3, kv_num_heads = 3>(
                    x, x, x, "past_key_values.0.key", "past_key_values.0.value", last, total)
        }""",
        {"table": (192, 192)},
    ),
}

# Defined before a page's Python, unless that begins with imports of its own.
PYTHON_IMPORTS = "import numpy as np\nimport sard\nimport sard as ort\n"
PYTHON_NAMES = """
import numpy as _numpy
tokens = feeds = {"input_ids": _numpy.array([[1, 2, 3]])}
more_feeds = {"input_ids": _numpy.array([[4, 5]])}
past = {"past": _numpy.zeros((1, 0, 64), "float32")}
"""

# A C block without a main function is the body of this one.
C_PROGRAM = """
#include <sard.h>
#include <stdio.h>

int main(void) {
    static float device_pointer[3 * 224 * 224];
    const int64_t shape[] = {1, 3, 224, 224};
    sard_error error = {""};
    sard_options *options = NULL;
    sard_model *model = NULL;
    sard_context *context = NULL;
    sard_options_create(&options, &error);
    sard_model_load(&(sard_source){.path = "resnet50.onnx"}, options, &model, &error);
    sard_context_create(model, &context, &error);
    {
BLOCK
    }
    fputs(error.message, stderr);
    return error.message[0] != 0;
}
"""


def fill(folder):
    for name in ("examples", "include"):
        (folder / name).symlink_to(ROOT / name)
    for name, (text, shapes) in MODELS.items():
        weights = {key: random_array(shape) for key, shape in shapes.items()}
        onnx.save(parse_model(text, weights), folder / name)
    (folder / "photos").mkdir()
    for shade in (40, 200):
        Image.new("RGB", (60, 40), (shade, 90, 10)).save(folder / f"photos/{shade}.jpg")
    (folder / "labels.txt").write_text("\n".join("abcdefghij"))
    np.save(folder / "x.npy", random_array((2, 4)))
    (folder / "script.py").write_text("import gpux, onnxruntime\n")
