"""Elementwise operators, casts, reductions and random numbers."""

import numpy as np
from onnx import helper

from bench.sweep.case import Case, bools, f16, f32, f64, i8, i32, i64, u8, u32, weights

TOKENS = (1, 256, 768)
FEATURES = (1, 64, 56, 56)
X = f32(*TOKENS)
POSITIVE, UNIT = X.within(1, 9), X.within(-0.99, 0.99)
TYPES = {"float16": f16, "float32": f32, "float64": f64, "int32": i32, "int64": i64}
TYPES |= {"uint8": u8, "int8": i8, "bool": bools}

FUNCTIONS = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf
    IsNaN LeakyRelu Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus
    Softsign Tan Tanh ThresholdedRelu ms.FastGelu ms.Gelu ms.QuickGelu"""
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
CASTS = {
    "float32": "float16 float64 int8 uint8 int16 int32 int64 bool",
    "float16": "float32 int64",
    "float64": "float32 int64",
    "int64": "float16 float32 float64 int32 bool",
    "int32": "float32 int64",
    "int8": "float32 int32",
    "uint8": "float32 int32",
    "bool": "float32 int32 int64",
}


def typed(operators: str, types: str, input_count: int) -> list[Case]:
    """The second input is positive, so that it can divide."""
    return [
        Case(f"{operator} {name}", *[x, x.within(1, 100)][:input_count])
        for operator in operators.split()
        for name in types.split()
        for x in [TYPES[name](*TOKENS)]
    ]


def cast(source: str, target: str) -> Case:
    x = TYPES[source](*TOKENS)
    to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
    return Case(f"Cast {source} {target}", x.within(0, 99) if "float" in source else x, to=to)


CASES = [
    *(Case(name, X) for name in FUNCTIONS.split()),
    *(Case(name, UNIT) for name in ("Acos", "Asin", "Atanh")),
    *(Case(name, POSITIVE) for name in ("Acosh", "Log", "Sqrt")),
    Case("Swish", X, version=24),
    Case("Sqrt float64", f64(*TOKENS).within(1, 9)),
    Case("ms.BiasGelu", X, weights(768)),
    *typed("Abs Neg", "int32 int64 float64", 1),
    *typed("Exp Tanh Sigmoid Relu", "float64", 1),
    *typed("Sign BitwiseNot", "int64", 1),
    *typed("Add Sub Mul Div Max Min Equal Less", "float32 float64 int32 int64", 2),
    *typed("Greater GreaterOrEqual LessOrEqual Sum Mean", "float32", 2),
    *typed("Mod BitwiseAnd BitwiseOr BitwiseXor", "int32 int64", 2),
    *typed("Add Equal BitwiseAnd", "uint8", 2),
    *(Case(name, bools(*TOKENS), bools(*TOKENS)) for name in ("And", "Or", "Xor")),
    Case("Not", bools(*TOKENS)),
    Case("Add float16", f16(*TOKENS), f16(*TOKENS), tolerance=1e-3),
    Case("Add bias", X, weights(768)),
    Case("Mul channels", f32(*FEATURES), f32(1, 64, 1, 1)),
    Case("Div int64 scalar", i64(*TOKENS), 80),
    Case("Mod int64 scalar", i64(*TOKENS), 80),
    Case("Mod float32", X, POSITIVE, fmod=1),
    Case("Pow square", X, np.float32(2)),
    Case("Pow", POSITIVE, np.float32(0.3)),
    Case("PRelu", f32(*FEATURES), weights(64, 1, 1)),
    Case("BitShift", u32(*TOKENS), np.uint32(3), direction="LEFT"),
    Case("Clip", X, np.float32(0), np.float32(2)),
    Case("Clip int64", i64(*TOKENS), 0, 511),
    Case("Clip int32", i32(*TOKENS), np.int32(0), np.int32(511)),
    Case("Clip float64", f64(*TOKENS), 0.0, 2.0),
    Case("Where", bools(1, 1, 128, 128), f32(1, 12, 128, 128), np.float32(-1e4)),
    *(cast(source, target) for source, targets in CASTS.items() for target in targets.split()),
    Case("CastLike", i64(*TOKENS), np.float32(0)),
    *(
        Case(f"Reduce{name} {where}", x.within(0.9, 1.1), [axis])
        for name in REDUCTIONS.split()
        for where, x, axis in [("last", X, -1), ("channels", f32(*FEATURES), 1)]
    ),
    *(
        Case(f"Reduce{name} {kind} {where}", TYPES[kind](*TOKENS), [axis])
        for name in ("Sum", "Max")
        for kind in ("float64", "int32", "int64")
        for where, axis in [("last", -1), ("tokens", 1)]
    ),
    Case("ReduceMean pixels", f32(1, 1280, 7, 7), [2, 3]),
    Case("ArgMax vocabulary", f32(8, 32000), axis=-1),
    Case("ArgMax channels", f32(1, 21, 128, 128), axis=1),
    Case("ArgMax int32", i32(64, 77), axis=-1),
    Case("ArgMin", X, axis=-1),
    Case("CumSum last", X, -1),
    Case("CumSum tokens", X, 1),
    Case("CumSum int64 last", i64(32, 512), 1),
    Case("CumSum int64 first", i64(512, 256), 0),
    Case("CumProd", X.within(0.9, 1.1), 1, version=26),
    Case("Softmax", f32(1, 12, 128, 128)),
    Case("Softmax channels", f32(1, 21, 128, 128), axis=1),
    Case("Softmax float64", f64(256, 100)),
    Case("LogSoftmax", f32(8, 32000)),
    Case("Hardmax", X),
    Case("LpNormalization last", X),
    Case("LpNormalization channels", f32(*FEATURES), axis=1),
    Case("Range int64", 0, i64().within(50000, 50001), 1),
    Case("Range float32", np.float32(0), f32().within(5e4, 5e4), np.float32(1)),
    Case("RandomUniform", shape=TOKENS, version=21, tolerance=None),
    Case("RandomNormal", shape=TOKENS, version=21, tolerance=None),
    Case("RandomUniformLike", X, version=21, tolerance=None),
    Case("RandomNormalLike", X, version=21, tolerance=None),
    Case("Bernoulli", X.within(0, 1), version=21, tolerance=None),
    Case("Multinomial", f32(4, 32000), version=21, tolerance=None),
]
