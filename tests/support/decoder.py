"""A seeded decoder like Llama, in the form that onnxruntime-genai's builder writes, and its loop.
`make gpu-check` uses this module, so it needs no pytest."""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from sard import OrtValue

from .models import IR_VERSION, OPSET, node_model, random_array

MICROSOFT = "com.microsoft"
BLOCK = 32
# Large weights repeat after this many elements, a prime, so that making them is quick.
PERIOD = 1_000_003


class Sizes(NamedTuple):
    layers: int = 2
    heads: int = 4
    key_heads: int = 2
    head_size: int = 16
    inner: int = 96
    vocabulary: int = 50
    slots: int = 300

    @property
    def width(self):
        return self.heads * self.head_size


class _Graph:
    def __init__(self, dtype, is_int4):
        self.dtype, self.is_int4 = dtype, is_int4
        self.nodes, self.constants = [], []
        self.random = np.random.default_rng(0)

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def normal(self, shape, scale=1.0, mean=0.0):
        numbers = self.random.standard_normal(min(np.prod(shape), PERIOD), np.float32)
        return self.constant(np.resize((mean + scale * numbers).astype(self.dtype), shape))

    def add(self, operator, *inputs, outputs=None, **attributes):
        outputs = outputs or [f"{operator}_{len(self.nodes)}"]
        self.nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs[0]

    def project(self, x, depth, columns, outputs=None):
        if not self.is_int4:
            return self.add(
                "MatMul", x, self.normal([depth, columns], depth**-0.5), outputs=outputs
            )
        codes = self.random.integers(0, 256, min(columns * depth // 2, PERIOD), np.uint8)
        weights = self.constant(np.resize(codes, [columns, depth // BLOCK, BLOCK // 2]))
        scales = self.normal([columns * depth // BLOCK], 0.2 * depth**-0.5)
        settings = {"K": depth, "N": columns, "bits": 4, "block_size": BLOCK, "domain": MICROSOFT}
        return self.add("MatMulNBits", x, weights, scales, outputs=outputs, **settings)

    def add_and_normalize(self, stream, x, width):
        """Gives the normalised sum, and the sum."""
        names = [f"normalized_{len(self.nodes)}", "", "", f"sum_{len(self.nodes)}"]
        inputs = stream, x, self.normal([width], 0.1, 1)
        self.add("SkipSimplifiedLayerNormalization", *inputs, outputs=names, domain=MICROSOFT)
        return names[0], names[3]

    def lengths(self):
        one = self.constant(np.int64([1]))
        last = self.add("Sub", self.add("ReduceSum", "attention_mask", one), one)
        total = self.add("Gather", self.add("Shape", "attention_mask"), self.constant(np.int64(1)))
        return [self.add("Cast", x, to=TensorProto.INT32) for x in (last, total)]


def make_decoder(sizes, dtype=np.float32, is_int4=False):
    g, width = _Graph(dtype, is_int4), sizes.width
    pairs = sizes.head_size // 2
    angles = np.arange(sizes.slots)[:, None] / 10000 ** (np.arange(pairs) / pairs)
    shared = g.lengths() + [g.constant(turn(angles).astype(dtype)) for turn in (np.cos, np.sin)]
    stream = g.add("Gather", g.normal([sizes.vocabulary, width]), "input_ids")
    x = g.add("SimplifiedLayerNormalization", stream, g.normal([width], 0.1, 1))
    caches = [f"{layer}.{half}" for layer in range(sizes.layers) for half in ("key", "value")]
    for layer in range(sizes.layers):
        own = caches[2 * layer : 2 * layer + 2]
        packed = g.project(x, width, width + 2 * sizes.key_heads * sizes.head_size)
        x = g.add(
            "GroupQueryAttention",
            *(packed, "", "", *(f"past_key_values.{name}" for name in own), *shared),
            outputs=[f"attention_{layer}", *(f"present.{name}" for name in own)],
            domain=MICROSOFT,
            num_heads=sizes.heads,
            kv_num_heads=sizes.key_heads,
            do_rotary=1,
        )
        x, stream = g.add_and_normalize(stream, g.project(x, width, width), width)
        gate, up = g.project(x, width, sizes.inner), g.project(x, width, sizes.inner)
        x = g.add("Mul", g.add("Mul", gate, g.add("Sigmoid", gate)), up)
        x, stream = g.add_and_normalize(stream, g.project(x, sizes.inner, width), width)
    g.project(x, width, sizes.vocabulary, ["logits"])

    port, real = helper.make_tensor_value_info, helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def cache_ports(prefix, length):
        shape = ["batch", sizes.key_heads, length, sizes.head_size]
        return [port(f"{prefix}.{name}", real, shape) for name in caches]

    inputs = [
        port("input_ids", TensorProto.INT64, ["batch", "tokens"]),
        port("attention_mask", TensorProto.INT64, ["batch", "total"]),
        *cache_ports("past_key_values", "past"),
    ]
    outputs = [port("logits", real, ["batch", "tokens", sizes.vocabulary])]
    outputs += cache_ports("present", "total")
    graph = helper.make_graph(g.nodes, "decoder", inputs, outputs, g.constants)
    versions = [helper.make_opsetid("", OPSET), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=versions)


class Decoding:
    """Runs a decoder with one buffer on `device` as each past and its present."""

    def __init__(self, session, device, slots, batch=1, head_size=None):
        """`head_size` is needed where the model leaves it symbolic."""
        self.session, self.binding, self.caches = session, session.io_binding(), {}
        self.binding.bind_output("logits")
        for port in session.get_inputs():
            if port.name.startswith("past_key_values"):
                dtype = np.float16 if "float16" in port.type else np.float32
                shape = [batch, port.shape[1], slots, head_size or port.shape[3]]
                cache = OrtValue.ortvalue_from_shape_and_type(shape, dtype, device)
                self.caches[port.name] = cache
                self.binding.bind_ortvalue_input(port.name, cache)
                present = port.name.replace("past_key_values", "present")
                self.binding.bind_ortvalue_output(present, cache)

    def step(self, tokens, lengths):
        """Gives the logits. `lengths` counts each sample's tokens, with these."""
        mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
        self.binding.bind_cpu_input("input_ids", np.asarray(tokens, np.int64))
        self.binding.bind_cpu_input("attention_mask", mask.astype(np.int64))
        self.session.run_with_iobinding(self.binding)
        return self.binding.get_outputs()[0].numpy()


def _grouped(tokens, dtype):
    size, slots = 10, 140
    shapes = {"q": (2, tokens, 7 * size), "k": None, "v": None}
    shapes |= {"past_key": (2, 1, slots, size), "past_value": (2, 1, slots, size)}
    shapes |= {"last_keys": None, "total": None, "cos": (slots, 3), "sin": (slots, 3)}
    shapes |= {"positions": None, "bias": (1, 1, tokens, 133), "sinks": (5,)}
    feeds = {n: s and random_array(s, dtype, seed) for seed, (n, s) in enumerate(shapes.items())}
    feeds |= {"last_keys": np.int32([132, 9]), "total": np.array(133, np.int32)}
    settings = {"num_heads": 5, "kv_num_heads": 1, "do_rotary": 1, "local_window_size": 20}
    model = node_model("GroupQueryAttention", feeds, domain=MICROSOFT, outputs=3, **settings)
    return model, {name: x for name, x in feeds.items() if x is not None}


def cache_cases(dtype):
    """Small models that together launch the GPU's kernels for a key-value cache."""
    feeds = {"cache": random_array((2, 7, 3), dtype), "update": random_array((2, 3, 3), dtype, 1)}
    feeds["starts"] = np.int64([-1, 2])
    scatter = node_model("TensorScatter", feeds, opset=24, mode="circular")
    return {
        "cached attention of a token": _grouped(1, dtype),
        "cached attention of a prompt": _grouped(9, dtype),
        "TensorScatter": (scatter, feeds),
    }
