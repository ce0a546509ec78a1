"""The layers of networks, in floating point and quantised."""

from typing import Any

import numpy as np

from bench.sweep.case import Case, bools, f32, f64, i8, i32, i64, u8, weights

X = f32(1, 128, 768)
IMAGE, BYTES = f32(1, 64, 56, 56), u8(1, 64, 56, 56)
HEADS = f32(1, 12, 128, 64)
SAME: dict[str, Any] = {"pads": [1] * 4}
HALVES: dict[str, Any] = {"kernel_shape": [2, 2], "strides": [2, 2]}
# A scale and a zero point.
UNSIGNED, SIGNED = (np.float32(0.02), np.uint8(120)), (np.float32(0.002), np.int8(0))
WIDER = (np.float32(0.037), np.uint8(128))
ROUNDED: dict[str, Any] = {"tolerance": 1e-2}
SCALES = f32(768).within(0.01, 0.03).constant
MATRIX = i8(768, 768).constant
ANGLES = weights(512, 32)
POSITIONS = np.arange(128)[None]


def recurrent(name: str, gates: int) -> Case:
    matrix = weights(1, gates * 128, 128)
    return Case(name, f32(50, 1, 128), matrix, matrix, hidden_size=128)


def nbits(bits: int, rows: int) -> Case:
    packed, scales = u8(768, 24, 4 * bits).constant, weights(768 * 24)
    sizes: dict[str, Any] = {"K": 768, "N": 768, "bits": bits, "block_size": 32}
    name = f"ms.MatMulNBits {bits} bits {rows} rows"
    return Case(name, f32(rows, 768), packed, scales, accuracy_level=4, tolerance=2e-2, **sizes)


CASES = [
    Case("Conv", IMAGE, weights(64, 64, 3, 3), **SAME),
    Case("Conv pointwise", IMAGE, weights(128, 64, 1, 1)),
    Case("Conv depthwise", IMAGE, weights(64, 1, 3, 3), group=64, **SAME),
    Case("Conv depthwise fed", f32(1, 256, 31, 31), f32(256, 1, 5, 5), group=256),
    Case("Conv fed", f32(1, 64, 28, 28), f32(64, 64, 3, 3), **SAME),
    Case("Conv waveform", f32(1, 1, 16000), weights(512, 1, 10), strides=[5]),
    Case("Conv spectrogram", f32(1, 1, 16000), weights(258, 1, 256), strides=[128]),
    Case("Conv filter", f32(1, 1, 48000), weights(1, 1, 63)),
    Case("ConvTranspose", f32(1, 128, 28, 28), weights(128, 64, 2, 2), strides=[2, 2]),
    Case("ConvTranspose picture", IMAGE, weights(64, 3, 4, 4), strides=[2, 2], **SAME),
    Case("ConvTranspose mask", f32(1, 24, 160, 160), weights(24, 1, 2, 2), strides=[2, 2]),
    Case("ConvTranspose waveform", f32(1, 514, 100), weights(514, 1, 512), strides=[128]),
    Case("DeformConv", f32(1, 32, 28, 28), weights(32, 32, 3, 3), f32(1, 18, 28, 28), **SAME),
    Case("ms.FusedConv", IMAGE, weights(64, 64, 1, 1), activation="Relu"),
    Case("MatMul", X, weights(768, 768)),
    Case("MatMul row", f32(1, 768), weights(768, 3072)),
    Case("MatMul heads", HEADS, f32(1, 12, 64, 128)),
    Case("MatMul float64", f64(256, 256), f64(256, 256).constant),
    Case("MatMul float64 column", f64(1000, 100), f64(100, 1).constant),
    Case("MatMul int64", i64(64, 64), i64(64, 64)),
    Case("Gemm", f32(8, 2048), weights(1000, 2048), weights(1000), transB=1),
    Case("Gemm float64", f64(256, 100), f64(64, 100).constant, f64(64).constant, transB=1),
    Case("ms.FusedGemm", f32(128, 768), weights(768, 256), activation="Relu"),
    Case("ms.FusedMatMul", HEADS, HEADS, transB=1, alpha=0.125),
    Case("Einsum", HEADS, HEADS, equation="bhid,bhjd->bhij"),
    Case("MaxPool", f32(1, 64, 112, 112), kernel_shape=[3, 3], strides=[2, 2], **SAME),
    Case("MaxPool halves", IMAGE, **HALVES),
    Case("MaxPool indices", IMAGE, outputs=2, **HALVES),
    Case("MaxPool signal", f32(1, 64, 4000), kernel_shape=[3], strides=[3]),
    Case("MaxPool uint8", BYTES, **HALVES),
    Case("AveragePool", IMAGE, kernel_shape=[3, 3], **SAME),
    Case("AveragePool halves", IMAGE, **HALVES),
    Case("LpPool", IMAGE, **HALVES),
    *(Case(f"Global{name}Pool", f32(1, 2048, 7, 7)) for name in ("Average", "Max")),
    Case("GlobalLpPool", IMAGE, version=21),
    Case("MaxUnpool", f32(1, 64, 28, 28), np.arange(50176).reshape(1, 64, 28, 28) * 4, **HALVES),
    Case("BatchNormalization", IMAGE, *[weights(64).within(0.5, 1)] * 4),
    Case("InstanceNormalization", IMAGE, weights(64), weights(64)),
    Case("GroupNormalization", IMAGE, weights(64), weights(64), num_groups=8),
    Case("LayerNormalization", X, weights(768), weights(768)),
    Case("RMSNormalization", X, weights(768)),
    Case("SimplifiedLayerNormalization", X, weights(768)),
    Case("ms.SkipLayerNormalization", X, X, weights(768), weights(768)),
    Case("ms.SkipSimplifiedLayerNormalization", X, X, weights(768)),
    Case("MeanVarianceNormalization", IMAGE),
    Case("LRN", IMAGE, size=5),
    Case("NegativeLogLikelihoodLoss", f32(128, 1000), i64(128).within(0, 1000), version=21),
    Case("SoftmaxCrossEntropyLoss", f32(128, 1000), i64(128).within(0, 1000)),
    *(recurrent(*form) for form in [("RNN", 1), ("GRU", 3), ("LSTM", 4)]),
    Case("Attention", HEADS, HEADS, HEADS),
    Case("ms.Attention", X, weights(768, 2304), weights(2304), num_heads=12, tolerance=1e-3),
    Case("ms.MultiHeadAttention", X, X, X, num_heads=12),
    Case(
        "ms.GroupQueryAttention",
        *(
            X,
            f32(1, 128, 256),
            f32(1, 128, 256),
            None,
            None,
            np.array([127], np.int32),
            np.int32(128),
        ),
        outputs=3,
        num_heads=12,
        kv_num_heads=4,
    ),
    Case("ms.CausalConvWithState", f32(1, 2048, 64), weights(2048, 1, 4), outputs=2),
    Case(
        "ms.LinearAttention",
        *[f32(1, 64, 512).within(-0.2, 0.2)] * 3,
        *(None, f32(1, 64, 8).within(-1, 0), f32(1, 64, 8).within(0, 1)),
        outputs=2,
        q_num_heads=8,
        kv_num_heads=8,
    ),
    Case("ms.MoE", f32(64, 256), f32(64, 8), weights(8, 512, 256), None, weights(8, 256, 512), k=2),
    Case(
        "ms.QMoE",
        *(f32(64, 256), f32(64, 8), u8(8, 1024, 128).constant, weights(8, 1024), None),
        *(u8(8, 256, 256).constant, weights(8, 256)),
        k=2,
        activation_type="swiglu",
        swiglu_fusion=1,
        normalize_routing_weights=1,
        tolerance=2e-2,
    ),
    Case("RotaryEmbedding", HEADS, ANGLES, ANGLES, POSITIONS),
    Case("ms.RotaryEmbedding", X, POSITIONS, ANGLES, ANGLES),
    Case(
        "ms.EmbedLayerNormalization",
        *(i32(1, 128).within(0, 2000), None, weights(2000, 768), weights(512, 768), None),
        *(weights(768), weights(768)),
        outputs=2,
    ),
    Case("QuantizeLinear", IMAGE, *UNSIGNED),
    Case("QuantizeLinear axis", f32(768, 768), SCALES, np.zeros(768, "b"), axis=0),
    Case("QuantizeLinear uint16", IMAGE, np.float32(1e-4), np.uint16(32768)),
    Case("DequantizeLinear", BYTES, *UNSIGNED),
    Case("DequantizeLinear first axis", i8(768, 768), SCALES, axis=0),
    Case("DequantizeLinear last axis", i8(768, 768), SCALES, i8(768).constant, axis=1),
    Case("DequantizeLinear blocks", i8(768, 768), weights(768, 24), block_size=32),
    Case("DequantizeLinear int32", i32(128, 768), np.float32(0.02)),
    Case("DynamicQuantizeLinear", X, outputs=3),
    Case("MatMulInteger", u8(128, 768), MATRIX, UNSIGNED[1]),
    Case("QLinearMatMul", u8(128, 768), *UNSIGNED, MATRIX, *SIGNED, *WIDER, **ROUNDED),
    Case("ms.QGemm", u8(128, 768), *UNSIGNED, MATRIX, *SIGNED),
    Case("ms.MatMulIntegerToFloat", u8(128, 768), MATRIX, UNSIGNED[0], SCALES, UNSIGNED[1]),
    Case("ms.DynamicQuantizeMatMul", X, MATRIX, SCALES),
    Case("ConvInteger", BYTES, u8(64, 64, 1, 1).constant, UNSIGNED[1]),
    Case("QLinearConv", BYTES, *UNSIGNED, i8(64, 64, 3, 3).constant, *SIGNED, *WIDER, **ROUNDED),
    *(nbits(bits, rows) for bits in (4, 8) for rows in (1, 64)),
    Case(
        "ms.MatMulBnb4",
        *(f32(8, 768), u8(768 * 384).constant, weights(768 * 12)),
        **{"K": 768, "N": 768, "block_size": 64, "quant_type": 1},
    ),
    Case("ms.GatherBlockQuantized", u8(4000, 384).constant, i64(128), weights(4000, 6)),
    *(
        Case(f"ms.QLinear{name}", BYTES, *UNSIGNED, BYTES, *UNSIGNED, *WIDER, **ROUNDED)
        for name in ("Add", "Mul")
    ),
    *(
        Case(f"ms.QLinear{name}", BYTES, *UNSIGNED, *WIDER, **ROUNDED)
        for name in ("LeakyRelu", "Sigmoid")
    ),
    Case("ms.QLinearSoftmax", u8(1536, 128), *UNSIGNED, *WIDER, opset=13, axis=-1, **ROUNDED),
    Case("ms.QLinearAveragePool", BYTES, *UNSIGNED, *WIDER, **HALVES, **ROUNDED),
    Case("ms.QLinearGlobalAveragePool", u8(1, 2048, 7, 7), *UNSIGNED, *WIDER, **ROUNDED),
    Case("ms.QLinearConcat", *WIDER, BYTES, *UNSIGNED, BYTES, *WIDER, axis=1, **ROUNDED),
    Case("ms.QLinearWhere", bools(56, 56), BYTES, *UNSIGNED, BYTES, *WIDER, *WIDER, **ROUNDED),
    Case("ms.NhwcMaxPool", u8(1, 56, 56, 64), **HALVES),
    Case(
        "ms.DynamicQuantizeLSTM",
        *(f32(50, 1, 256), *[i8(1, 256, 1024).constant] * 2, *[None] * 5),
        *[np.array([0.002], np.float32), np.array([0], np.int8)] * 2,
        hidden_size=256,
        tolerance=5e-2,
    ),
]
