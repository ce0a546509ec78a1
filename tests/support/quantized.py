"""Small models that together launch the GPU's kernels for quantised tensors and for few rows.
`make gpu-check` and Oclgrind run them, so this module needs no pytest."""

import numpy as np

from .models import node_model, parse_model, random_array

MICROSOFT = {"domain": "com.microsoft", "dynamic": True}


def _bytes(shape, dtype=np.uint8, seed=0):
    return np.asarray(np.random.default_rng(seed).integers(0, 256, shape), np.uint8).view(dtype)


def nbits_weights(depth, columns, bits=4, block_size=32, zeros="none", dtype=np.float32, seed=0):
    """The constants and the attributes of a MatMulNBits."""
    blocks = -(-depth // block_size)
    constants = {
        "w": _bytes([columns, blocks, block_size * bits // 8], seed=seed),
        "scales": (random_array([columns * blocks], seed=seed + 1) / 2**bits).astype(dtype),
        "zeros": {
            "none": None,
            "packed": _bytes([columns * -(-blocks * bits // 8)], seed=2),
            "float": (random_array([columns * blocks], seed=2) + 8).astype(dtype),
        }[zeros],
    }
    return constants, {"K": depth, "N": columns, "bits": bits, "block_size": block_size}


def _with_constants(operator, x, constants, **settings):
    return node_model(operator, {"x": x} | constants, constants=constants, **settings), {"x": x}


def _nbits(rows, dtype, **form):
    constants, settings = nbits_weights(77, 21, dtype=dtype, **form)
    x = random_array([rows, 77], dtype)
    return _with_constants("MatMulNBits", x, constants, **MICROSOFT, **settings)


def _convolution(channels, outputs, groups):
    """With a residual. Scales of 2**n keep float32 exact."""
    text = f"""g (float[1,{channels},3,5] x, uint8[1,{outputs},3,5] r) => (y) {{
        q = QuantizeLinear(x, s, z) sums = ConvInteger<pads=[1,1,1,1], group={groups}>(q, w, z, wz)
        f = Cast<to=1>(sums) m = Mul(f, small) o = DequantizeLinear(r, s, z) a = Add(m, o)
        y = QuantizeLinear(a, s, z) }}"""
    constants = {"s": np.float32(2**-5), "z": np.uint8(120), "small": np.float32(2**-15)}
    constants |= {"w": _bytes([outputs, channels // groups, 3, 3], np.int8), "wz": np.int8(3)}
    feeds = {"x": random_array([1, channels, 3, 5]), "r": _bytes([1, outputs, 3, 5])}
    return parse_model(text, constants), feeds


def _dynamic():
    """The range makes the scale 1, so no number is near a tie."""
    text = """g (float[9,21] x, int8[21,7] w) => (y) {
        q, s, z = DynamicQuantizeLinear(x) y = MatMulInteger(q, w, z) }"""
    x = _bytes([9, 21]).astype(np.float32) - 100
    x[0, :2] = -100, 155
    return parse_model(text), {"x": x, "w": _bytes([21, 7], np.int8)}


def integer_cases():
    return {
        "integer convolution": _convolution(32, 11, 1),
        "integer depthwise": _convolution(7, 7, 7),
        "dynamic quantisation": _dynamic(),
    }


def narrow_weight_cases(dtype):
    row = random_array([1, 131], dtype)
    table = {"table": _bytes([11, 21]), "x": np.array([10, -11, 3])}
    table["scales"] = random_array([11, 2], dtype)
    constants = ["table", "scales"]
    lookup = node_model(
        "GatherBlockQuantized", table, constants=constants, block_size=32, **MICROSOFT
    )
    return {
        "a matrix and one row": _with_constants(
            "MatMul", row, {"w": random_array([131, 127], dtype)}
        ),
        "a transposed matrix and one row": _with_constants(
            "Gemm", row, {"w": random_array([127, 131], dtype)}, transB=1
        ),
        "4-bit weights, one row": _nbits(1, dtype, block_size=16, zeros="packed"),
        "8-bit weights, few rows": _nbits(3, dtype, bits=8),
        "4-bit weights, many rows": _nbits(19, dtype),
        "4-bit embedding": (lookup, {"x": table["x"]}),
    }
