"""Elementwise operators. PyTorch promotes the types of operands, and ONNX wants them equal."""

import math
from typing import Any

import sympy
import torch

from .graph import Graph, Operand, Result, UnsupportedError, Value, translates, translates_each

HALF = (torch.float16, torch.bfloat16)

_SAME_MEANING = {
    "abs": "Abs",
    "acos": "Acos",
    "acosh": "Acosh",
    "asin": "Asin",
    "asinh": "Asinh",
    "atan": "Atan",
    "atanh": "Atanh",
    "cos": "Cos",
    "cosh": "Cosh",
    "erf": "Erf",
    "exp": "Exp",
    "hardswish": "HardSwish",
    "log": "Log",
    "maximum": "Max",
    "minimum": "Min",
    "mish": "Mish",
    "mul": "Mul",
    "reciprocal": "Reciprocal",
    "sigmoid": "Sigmoid",
    "sin": "Sin",
    "sinh": "Sinh",
    "sqrt": "Sqrt",
    "tan": "Tan",
    "tanh": "Tanh",
}
_ROUNDING = {"ceil": "Ceil", "floor": "Floor", "round": "Round"}
_LOGIC = ("And", "Not", "Or", "Xor")
_COMPARISONS = {
    "eq": "Equal",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "lt": "Less",
}


def _working_type(op_type: str, g: Graph, *operands: Operand | None) -> torch.dtype:
    """ONNX has no arithmetic on bool. PyTorch rounds a scalar to 16 bits for a power or a
    remainder, but not for the four basic operations."""
    if g.dtype == torch.bool:
        return torch.uint8
    if op_type not in ("Add", "Sub", "Mul", "Div"):
        return g.dtype
    is_mixed = any(x is not None and getattr(x, "dtype", None) != g.dtype for x in operands)
    return torch.float32 if g.dtype in HALF and is_mixed else g.dtype


def apply(op_type: str, g: Graph, *operands: Operand | None, **attributes: Any) -> Value:
    dtype = _working_type(op_type, g, *operands)
    inputs = [None if x is None else g.tensor(x, dtype) for x in operands]
    return _as_value(g, g.cast(g.op(op_type, *inputs, **attributes), dtype))


def _as_value(g: Graph, result: Result, dtype: torch.dtype | None = None) -> Value:
    """Other elementwise operators read only the type of a value, so its shape need not be exact."""
    return result if isinstance(result, Value) else Value(result, dtype or g.dtype, g.shape)


def _plain(op_type: str, g: Graph, *operands: Operand) -> Result:
    return apply(op_type, g, *operands)


def _rounded(op_type: str, g: Graph, x: Value) -> Result:
    return g.op(op_type, x) if x.dtype.is_floating_point else x


def compare(op_type: str, g: Graph, a: Operand, b: Operand) -> Value:
    def stand_in(x: Operand) -> Any:
        if isinstance(x, Value):
            return torch.empty((1,) * x.rank, dtype=x.dtype, device="meta")
        return (1 if x.is_integer else 1.0) if isinstance(x, sympy.Expr) else x

    dtype = torch.result_type(stand_in(a), stand_in(b))
    dtype = torch.uint8 if dtype == torch.bool else dtype
    return _as_value(g, g.op(op_type, g.tensor(a, dtype), g.tensor(b, dtype)), torch.bool)


def _logical(op_type: str, g: Graph, *operands: Operand) -> Result:
    return g.op(op_type, *(g.tensor(x, torch.bool) for x in operands))


def _bitwise(op_type: str, g: Graph, *operands: Operand) -> Result:
    if g.dtype == torch.bool:
        return _logical(op_type, g, *operands)
    return apply(f"Bitwise{op_type}", g, *operands)


translates_each(_plain, _SAME_MEANING)
translates_each(_rounded, _ROUNDING)
translates_each(compare, _COMPARISONS)
translates_each(_logical, {f"logical_{op_type.lower()}": op_type for op_type in _LOGIC})
translates_each(_bitwise, {f"bitwise_{op_type.lower()}": op_type for op_type in _LOGIC})


def _scaled(g: Graph, x: Operand, factor: Operand) -> Operand:
    return x if factor == 1 else apply("Mul", g, x, factor)


@translates("add")
def add(g: Graph, a: Operand, b: Operand, alpha: Operand = 1) -> Value:
    return apply("Add", g, a, _scaled(g, b, alpha))


@translates("sub")
def sub(g: Graph, a: Operand, b: Operand, alpha: Operand = 1) -> Result:
    return apply("Sub", g, a, _scaled(g, b, alpha))


@translates("neg")
def neg(g: Graph, x: Value) -> Result:
    return g.op("Neg", x) if x.dtype.is_signed else apply("Sub", g, 0, x)


@translates("relu")
def relu(g: Graph, x: Value) -> Result:
    return g.op("Relu", x) if x.dtype.is_signed else x


@translates("sign", "sgn")
def sign(g: Graph, x: Value) -> Result:
    """The sign of NaN is 0 in PyTorch."""
    return apply("Sub", g, compare("Greater", g, x, 0), compare("Less", g, x, 0))


@translates("div")
def div(g: Graph, a: Operand, b: Operand, rounding_mode: str | None = None) -> Result:
    if rounding_mode == "floor":
        return floor_divide(g, a, b)
    if rounding_mode and g.dtype in HALF:  # PyTorch rounds only some quotients before it truncates.
        raise UnsupportedError("it divides floats of 16 bits")
    quotient = apply("Div", g, a, b)
    return trunc(g, quotient) if rounding_mode == "trunc" else quotient


@translates("floor_divide")
def floor_divide(g: Graph, a: Operand, b: Operand) -> Result:
    if g.dtype.is_floating_point:
        raise UnsupportedError("it divides floats")
    is_inexact = g.op("Not", compare("Equal", g, apply("Mod", g, a, b), 0))
    signs_differ = g.op("Xor", *(g.op("Less", g.tensor(x), g.tensor(0)) for x in (a, b)))
    rounded_up = _as_value(g, g.op("And", is_inexact, signs_differ), torch.bool)
    return apply("Sub", g, apply("Div", g, a, b), rounded_up)


@translates("fmod")
def fmod(g: Graph, a: Operand, b: Operand) -> Value:
    return apply("Mod", g, a, b, fmod=1)


@translates("remainder")
def remainder(g: Graph, a: Operand, b: Operand) -> Result:
    if not g.dtype.is_floating_point:
        return apply("Mod", g, a, b)
    rest = fmod(g, a, b)
    signs_differ = g.op("Xor", *(g.op("Less", g.tensor(x), g.tensor(0)) for x in (rest, b)))
    is_off = g.op("And", signs_differ, g.op("Not", compare("Equal", g, rest, 0)))
    return g.op("Where", is_off, add(g, rest, b), rest)


@translates("pow")
def power(g: Graph, base: Operand, exponent: Operand) -> Result:
    if exponent in (0.5, -0.5):  # PyTorch takes a root, which differs from a power at -inf and -0.
        return apply("Sqrt", g, base) if exponent == 0.5 else rsqrt(g, base)
    if g.dtype.is_floating_point:
        return apply("Pow", g, base, exponent)
    wide = (g.tensor(x, torch.int64) for x in (base, exponent))  # Pow takes no narrow integers.
    return g.cast(g.op("Pow", *wide), torch.int64)


@translates("trunc")
def trunc(g: Graph, x: Value) -> Result:
    if not x.dtype.is_floating_point:
        return x
    return g.op("Where", compare("Less", g, x, 0), g.op("Ceil", x), g.op("Floor", x))


@translates("ne")
def not_equal(g: Graph, a: Operand, b: Operand) -> Result:
    return g.op("Not", compare("Equal", g, a, b))


@translates("isnan")
def isnan(g: Graph, x: Value) -> Result:
    return g.op("IsNaN", x) if x.dtype.is_floating_point else g.expand(False, g.shape)


@translates("isinf")
def isinf(g: Graph, x: Value) -> Result:
    return g.op("IsInf", x) if x.dtype.is_floating_point else g.expand(False, g.shape)


@translates("where")
def where(g: Graph, condition: Value, a: Operand, b: Operand) -> Result:
    return g.op("Where", g.tensor(condition, torch.bool), g.tensor(a), g.tensor(b))


@translates("masked_fill")
def masked_fill(g: Graph, x: Value, mask: Value, filler: Operand) -> Result:
    return where(g, mask, filler, x)


@translates("clamp", "clamp_min")
def clamp(g: Graph, x: Value, low: Operand | None = None, high: Operand | None = None) -> Result:
    bounds = [bound for bound in (low, high) if bound is not None]
    if all(isinstance(bound, int | float) and not math.isnan(bound) for bound in bounds):
        # Without a bound, Clip would take the largest finite number.
        if g.dtype.is_floating_point:
            low, high = -math.inf if low is None else low, math.inf if high is None else high
        return g.op("Clip", *(None if item is None else g.tensor(item) for item in (x, low, high)))
    x = x if low is None else apply("Max", g, x, low)
    return x if high is None else apply("Min", g, x, high)


@translates("clamp_max")
def clamp_max(g: Graph, x: Value, high: Operand) -> Result:
    return clamp(g, x, None, high)


@translates("hardtanh")
def hardtanh(g: Graph, x: Value, low: Operand = -1, high: Operand = 1) -> Result:
    return clamp(g, x, low, high)


@translates("rsqrt")
def rsqrt(g: Graph, x: Operand) -> Result:
    return g.op("Reciprocal", g.op("Sqrt", g.tensor(x)))


@translates("exp2")
def exp2(g: Graph, x: Value) -> Result:
    return apply("Pow", g, 2, x)


@translates("expm1")
def expm1(g: Graph, x: Value) -> Result:
    """This form subtracts nothing, so it is accurate near 0."""
    half_tanh = apply("Tanh", g, apply("Mul", g, x, 0.5))
    return apply("Mul", g, half_tanh, add(g, apply("Exp", g, x), 1))


@translates("log1p")
def log1p(g: Graph, x: Value) -> Result:
    """Scaling by x over the rounded sum less 1 undoes the rounding of that sum."""
    number, one = g.tensor(x), g.tensor(1)
    total = g.op("Add", number, one)
    logarithm = g.op("Log", total)
    corrected = g.op("Mul", logarithm, g.op("Div", number, g.op("Sub", total, one)))
    unless_huge = g.op("Where", g.op("Equal", total, number), logarithm, corrected)
    return g.op("Where", g.op("Equal", total, one), number, unless_huge)


@translates("gelu")
def gelu(g: Graph, x: Value, approximate: str = "none") -> Result:
    return g.op("Gelu", x, approximate=approximate)


@translates("silu")
def silu(g: Graph, x: Value) -> Result:
    return g.op("Mul", x, g.op("Sigmoid", x))


@translates("hardsigmoid")
def hardsigmoid(g: Graph, x: Value) -> Result:
    return g.op("HardSigmoid", x, alpha=1 / 6, beta=0.5)


@translates("leaky_relu")
def leaky_relu(g: Graph, x: Value, slope: float = 0.01) -> Result:
    return g.op("LeakyRelu", x, alpha=float(slope))


@translates("_prelu_kernel")
def prelu(g: Graph, x: Value, slope: Value) -> Result:
    return g.op("PRelu", x, slope)


@translates("elu")
def elu(g: Graph, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Result:
    if input_scale != 1:
        raise UnsupportedError("it scales its input")
    if scale != 1:
        return g.op("Selu", x, alpha=float(alpha), gamma=float(scale))
    return g.op("Elu", x, alpha=float(alpha))


@translates("softplus")
def softplus(g: Graph, x: Value, beta: Operand = 1, threshold: Operand = 20) -> Result:
    scaled = _scaled(g, x, beta)
    smooth = apply("Div", g, apply("Softplus", g, scaled), beta)
    return where(g, compare("Greater", g, scaled, threshold), x, smooth)
