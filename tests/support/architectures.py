"""ResNet-50 and BERT-base with all their layers, but narrow, and the counts that they must meet."""

import ctypes
import json
import tempfile
from pathlib import Path

import numpy as np

from sard import OrtValue

from .models import parse_model, random_array
from .runtimes import make_session

MOST_KERNELS = {"resnet50": 62, "bert-base": 95}
ON_TENSOR_CORES = ("mma", "flash")
PRODUCTS = ("Conv", "MatMul", "Gemm", "Attention")


class Graph:
    def __init__(self):
        self.lines, self.constants = [], {}

    def add(self, operator, *inputs):
        """An input is a value's name, an array, or the shape of random weights."""
        names = []
        for given in inputs:
            if isinstance(given, tuple):
                given = random_array(given, seed=len(self.constants)) / np.float32(max(given))
            if not isinstance(given, str):
                self.constants[f"c{len(self.constants)}"] = given
                given = f"c{len(self.constants) - 1}"
            names.append(given)
        self.lines.append(f"v{len(self.lines)} = {operator}({', '.join(names)})")
        return f"v{len(self.lines) - 1}"

    def model(self, inputs, output):
        text = f"m ({inputs}) => (float[] {output}) {{ {' '.join(self.lines)} }}"
        return parse_model(text, self.constants)


def resnet50(batch, width=16, side=16):
    g = Graph()

    def conv(x, inputs, outputs, size=1, stride=1):
        settings = f"strides = {[stride] * 2}, pads = {[size // 2] * 4}"
        x = g.add(f"Conv<{settings}>", x, (outputs, inputs, size, size))
        return g.add("BatchNormalization", x, *[(outputs,)] * 3, np.ones(outputs, np.float32))

    x = g.add("Relu", conv("image", 3, width, 7, 2))
    x = g.add("MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>", x)
    channels = width
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            y = g.add("Relu", conv(x, channels, width))
            y = conv(g.add("Relu", conv(y, width, width, 3, stride)), width, 4 * width)
            x = g.add(
                "Relu", g.add("Add", y, x if block else conv(x, channels, 4 * width, 1, stride))
            )
            channels = 4 * width
    x = g.add("Flatten", g.add("GlobalAveragePool", x))
    model = g.model(
        f"float[n, 3, {side}, {side}] image", g.add("Gemm<transB = 1>", x, (10, channels), (10,))
    )
    return model, {"image": random_array((batch, 3, side, side))}


def bert_base(batch, width=32, length=8):
    g = Graph()

    def linear(x, inputs=width, outputs=width):
        return g.add("Add", g.add("MatMul", x, (inputs, outputs)), (outputs,))

    def add_and_norm(x, y):
        return g.add("LayerNormalization", g.add("Add", x, y), (width,), (width,))

    def heads(x, order):
        return g.add(
            f"Transpose<perm = {order}>", g.add("Reshape", linear(x), np.int64([0, 0, 2, -1]))
        )

    x = g.add("Add", g.add("Gather", (50, width), "ids"), g.add("Gather", (4, width), "types"))
    x = add_and_norm(x, g.add("Gather", (length, width), np.arange(length)))
    mask = g.add("Cast<to = 1>", g.add("Unsqueeze", "mask", np.int64([1, 2])))
    mask = g.add("Mul", g.add("Sub", np.float32(1), mask), np.finfo(np.float32).min)
    for _ in range(12):
        q, k, v = (heads(x, order) for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
        scores = g.add("Add", g.add("Div", g.add("MatMul", q, k), np.float32(4)), mask)
        y = g.add("Transpose<perm = [0, 2, 1, 3]>", g.add("MatMul", g.add("Softmax", scores), v))
        x = add_and_norm(linear(g.add("Reshape", y, np.int64([0, 0, width]))), x)
        y = g.add("Gelu", linear(x, width, 4 * width))
        x = add_and_norm(linear(y, 4 * width), x)
    names = ("ids", "mask", "types")
    model = g.model(", ".join(f"int64[n, {length}] {name}" for name in names), x)
    return model, dict.fromkeys(names, np.ones((batch, length), np.int64))


def count_kernels(session, feeds):
    """Gives a profiled run's number of launches, and the tensor cores' share of its products."""
    session.run(None, feeds)
    trace = Path(session.end_profiling())
    steps = [event["args"] for event in json.loads(trace.read_text()) if event["cat"] == "Node"]
    assert {s["kernel"] for s in steps if s["provider"] != "cuda"} == {"upload", "download"}
    launches = [step for step in steps if step["provider"] == "cuda"]
    products = [step for step in launches if any(op in step["op_name"] for op in PRODUCTS)]
    fast = sum(step["flops"] for step in products if step["kernel"].startswith(ON_TENSOR_CORES))
    return len(launches), fast / sum(step["flops"] for step in products)


def check_steady_runs(session, feeds, stand_in, kernels):
    """From the third run on there is one graph launch and no allocation, however it is called."""
    counters = (
        b"cuGraphLaunch",
        b"cuLaunchKernel",
        b"cuMemAlloc_v2",
        b"cuMemHostAlloc",
        b"skipped",
    )
    for place in (None, "cpu", "cuda"):
        binding = session.io_binding()
        if place:
            for name, array in feeds.items():
                binding.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(array, place))
            binding.bind_output(session.get_outputs()[0].name, place)
        for number in range(1, 5):
            before = [stand_in.stand_in_get(name) for name in counters]
            if place:
                session.run_with_iobinding(binding)
            else:
                session.run(None, feeds)
            counts = [stand_in.stand_in_get(n) - b for n, b in zip(counters, before, strict=True)]
            assert number < 3 or counts == [1, 0, 0, 0, kernels], (place, number, counts)


def check_counts(name, path, feeds, stand_in):
    """Holds the counts on Sard's own kernels, which the stand-in counts but does not run."""
    stand_in.stand_in_set(b"skips_kernels", ctypes.c_longlong(1))
    with tempfile.TemporaryDirectory() as folder:
        profiled, session = (
            make_session(path, provider="cuda", tactics="mma", profile_prefix=prefix)
            for prefix in (f"{folder}/trace", None)
        )
        kernels, share = count_kernels(profiled, feeds)
    assert kernels <= MOST_KERNELS[name], kernels
    assert share >= 0.97, share
    check_steady_runs(session, feeds, stand_in, kernels)
    stand_in.stand_in_set(b"skips_kernels", ctypes.c_longlong(0))
    return kernels, share
