/* The operations of an epilogue. The switch is long, so loops that call it are not unrolled. */

#define OPERAND_PARAMETERS                                                                         \
    GLOBAL const char *operand0, GLOBAL const char *operand1, GLOBAL const char *operand2,         \
        GLOBAL const char *operand3, GLOBAL const char *operand4
#define OPERANDS POINTER(3), POINTER(4), POINTER(5), POINTER(6), POINTER(7)
#define SAME_OPERANDS operand0, operand1, operand2, operand3, operand4

FUNCTION GLOBAL const char *pick_operand(OPERAND_PARAMETERS, int number) {
    return number == 0   ? operand0
           : number == 1 ? operand1
           : number == 2 ? operand2
           : number == 3 ? operand3
                         : operand4;
}

FUNCTION float clamp_to(float x, float low, float high) {
    return smaller(larger(x, low), high);
}

FUNCTION float softplus(float x) {
    return larger(x, 0) + log1pf(expf(-fabsf(x)));
}

FUNCTION float apply_op(const gpu_epilogue_op *op, float x, float y) {
    float alpha = op->alpha;
    switch ((epilogue_code)op->code) {
    case EPILOGUE_ADD:
        return x + y;
    case EPILOGUE_ADD_SCALED:
        return fmaf(alpha, y, x);
    case EPILOGUE_SUBTRACT:
        return x - y;
    case EPILOGUE_SUBTRACT_FROM:
        return y - x;
    case EPILOGUE_MULTIPLY:
        return x * y;
    case EPILOGUE_DIVIDE:
        return x / y;
    case EPILOGUE_DIVIDE_INTO:
        return y / x;
    case EPILOGUE_MAX:
        return larger(x, y);
    case EPILOGUE_MIN:
        return smaller(x, y);
    case EPILOGUE_PRELU:
        return x < 0 ? x * y : x;
    case EPILOGUE_POWER:
    case EPILOGUE_POWER_OF:
        return powf(op->code == EPILOGUE_POWER ? x : y, op->code == EPILOGUE_POWER ? y : x);
    case EPILOGUE_SCALE:
        return x * alpha;
    case EPILOGUE_CLAMP:
        return clamp_to(x, alpha, op->beta);
    case EPILOGUE_LEAKY_RELU:
        return x < 0 ? x * alpha : x;
    case EPILOGUE_SIGMOID:
        return 1 / (1 + expf(-x));
    case EPILOGUE_TANH:
        return tanhf(x);
    case EPILOGUE_GELU:
        return 0.5F * x * erfcf(-0.707106781F * x);
    case EPILOGUE_GELU_TANH: /* (1 + tanh u) / 2 is sigmoid 2u */
        return x / (1 + expf(-x * fmaf(0.0713548163F, x * x, 1.59576912F)));
    case EPILOGUE_SWISH:
        return x / (1 + expf(-alpha * x));
    case EPILOGUE_HARD_SIGMOID:
        return clamp_to(fmaf(x, alpha, op->beta), 0, 1);
    case EPILOGUE_HARD_SWISH:
        return x * clamp_to(fmaf(x, 1.0F / 6, 0.5F), 0, 1);
    case EPILOGUE_EXP:
        return expf(x);
    case EPILOGUE_ERF:
        return erff(x);
    case EPILOGUE_SQRT:
        return sqrtf(x);
    case EPILOGUE_RECIPROCAL:
        return 1 / x;
    case EPILOGUE_ABS:
        return fabsf(x);
    case EPILOGUE_SQUARE:
        return x * x;
    case EPILOGUE_CUBE:
        return x * x * x;
    case EPILOGUE_ROUND:
        return rintf(x);
    case EPILOGUE_FLOOR:
        return floorf(x);
    case EPILOGUE_CEIL:
        return ceilf(x);
    case EPILOGUE_SIGN:
        return x > 0 ? 1 : x < 0 ? -1 : x;
    case EPILOGUE_LOG:
        return logf(x);
    case EPILOGUE_SIN:
        return sinf(x);
    case EPILOGUE_COS:
        return cosf(x);
    case EPILOGUE_ELU:
        return op->beta * (x < 0 ? alpha * expm1f(x) : x);
    case EPILOGUE_CELU:
        return x < 0 ? alpha * expm1f(x / alpha) : x;
    case EPILOGUE_SOFTPLUS:
        return softplus(x);
    case EPILOGUE_SOFTSIGN:
        return x / (1 + fabsf(x));
    case EPILOGUE_MISH:
        return x * tanhf(softplus(x));
    }
    return x;
}

/* Additions and clamps have a fast path. Other operations rotate the four elements through one copy
 * of the switch, which keeps them in registers. */
FUNCTION float4 apply_op_to_four(const gpu_epilogue_op *op, float4 x, float4 y) {
    float low = op->alpha, high = op->beta;
    if (op->code == EPILOGUE_ADD)
        return plus(x, y);
    if (op->code == EPILOGUE_CLAMP)
        return make_float4(clamp_to(x.x, low, high), clamp_to(x.y, low, high),
                           clamp_to(x.z, low, high), clamp_to(x.w, low, high));
    NO_UNROLL
    for (int i = 0; i < 4; i++) {
        x = make_float4(x.y, x.z, x.w, apply_op(op, x.x, y.x));
        y = make_float4(y.y, y.z, y.w, 0);
    }
    return x;
}

/* Applies the epilogue to the first `count` of four elements of a matrix, from (row, column) on. */
FUNCTION float4 epilogue_four(const gpu_epilogue *epilogue, OPERAND_PARAMETERS, int row, int column,
                              int count, float4 x) {
    NO_UNROLL
    for (int i = 0; i < epilogue->count; i++) {
        const gpu_epilogue_op *op = &epilogue->ops[i];
        float4 y = x;
        if (op->code == EPILOGUE_CHECK_RANGE) {
            check_range(pick_operand(SAME_OPERANDS, op->operand), count, x);
            break;
        }
        if (op->operand >= 0)
            y = load_four(pick_operand(SAME_OPERANDS, op->operand),
                          row * op->row_stride + column * op->column_stride, op->column_stride,
                          count, op->type);
        x = apply_op_to_four(op, x, y);
    }
    return x;
}
