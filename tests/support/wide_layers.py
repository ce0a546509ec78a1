"""A few layers of ResNet-50, BERT-base and an int4 decoder, at their real widths."""

import numpy as np

from .architectures import Graph
from .models import parse_model, random_array


def resnet50_blocks():
    """The stem, one block from each stage with the strided layer before it, and the classifier."""
    g = Graph()

    def conv(x, inputs, outputs, size=1, stride=1):
        settings = f"strides = {[stride] * 2}, pads = {[size // 2] * 4}"
        return g.add("Relu", g.add(f"Conv<{settings}>", x, (outputs, inputs, size, size)))

    x = conv("image", 3, 64, 7, 2)
    x = g.add("MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>", x)
    channels = 64
    for width in (64, 128, 256, 512):
        x = conv(x, channels, 4 * width, 1, 1 if width == 64 else 2)
        channels = 4 * width
        y = conv(conv(conv(x, channels, width), width, width, 3), width, channels)
        x = g.add("Add", x, y)
    x = g.add("Gemm<transB = 1>", g.add("Flatten", g.add("GlobalAveragePool", x)), (1000, channels))
    return g.model("float[n, 3, 224, 224] image", x), {"image": random_array((1, 3, 224, 224))}


def bert_base_layer(width=768):
    g = Graph()

    def linear(x, inputs=width, outputs=width):
        return g.add("Add", g.add("MatMul", x, (inputs, outputs)), (outputs,))

    def add_and_norm(x, y):
        return g.add("LayerNormalization", g.add("Add", x, y), (width,), (width,))

    q, k, v = (
        g.add(f"Transpose<perm = {order}>", g.add("Reshape", linear("x"), np.int64([0, 0, 12, -1])))
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    y = g.add("MatMul", g.add("Softmax", g.add("MatMul", q, k)), v)
    y = g.add("Reshape", g.add("Transpose<perm = [0, 2, 1, 3]>", y), np.int64([0, 0, width]))
    x = add_and_norm(linear(y), "x")
    x = add_and_norm(linear(g.add("Gelu", linear(x, width, 4 * width)), 4 * width), x)
    return g.model(f"float[n, 128, {width}] x", x), {"x": random_array((1, 128, width))}


def int4_decoder_layer(width=2048, inner=8192, heads=32, key_heads=8, position=255):
    """One token through a layer as wide as Llama 3.2 1B's, with a cache of 512 slots."""
    rng, constants, size = np.random.default_rng(0), {"gain": random_array([width])}, width // heads

    def matmul(name, x, depth, columns):
        constants[f"{name}_codes"] = rng.integers(0, 256, (columns, depth // 32, 16), np.uint8)
        constants[f"{name}_scales"] = rng.random((columns, depth // 32), np.float32) / depth
        sizes = f"K={depth}, N={columns}, bits=4, block_size=32, accuracy_level=4"
        return f"{name} = com.microsoft.MatMulNBits<{sizes}>({x}, {name}_codes, {name}_scales)"

    cache = f"float[1, {key_heads}, slots, {size}]"
    text = f"""g (float[1, 1, {width}] x, {cache} past_key_values_k, {cache} past_key_values_v,
            int32[1] last, int32 total) => (y, present_k, present_v) {{
        n = RMSNormalization(x, gain)
        {matmul("q", "n", width, width)}
        {matmul("k", "n", width, key_heads * size)}
        {matmul("v", "n", width, key_heads * size)}
        a, present_k, present_v = com.microsoft.GroupQueryAttention
            <num_heads={heads}, kv_num_heads={key_heads}>
            (q, k, v, past_key_values_k, past_key_values_v, last, total)
        {matmul("o", "a", width, width)}
        h = Add(x, o)
        m = RMSNormalization(h, gain)
        {matmul("gate", "m", width, inner)}
        {matmul("up", "m", width, inner)}
        s = Sigmoid(gate)  silu = Mul(gate, s)  f = Mul(silu, up)
        {matmul("down", "f", inner, width)}
        y = Add(h, down)
    }}"""
    past = (1, key_heads, 512, size)
    return parse_model(text, constants, opset=23), {
        "x": random_array((1, 1, width)),
        "past_key_values_k": random_array(past, seed=1),
        "past_key_values_v": random_array(past, seed=2),
        "last": np.int32([position]),
        "total": np.array(position + 1, np.int32),
    }
