#include "cpu/elementwise/elementwise_kernels.h"

#include "cpu/simd/functions.h"

ALWAYS_INLINE vec hard_sigmoid(vec x, vec alpha, vec beta) {
    return vec_clamp(vec_fma(x, alpha, beta), vec_zero(), vec_broadcast(1));
}

/* Adding 0 turns -0 into 0. */
ALWAYS_INLINE vec sign(vec x) {
    return vec_select(vec_less(vec_zero(), vec_abs(x)), vec_with_sign(vec_broadcast(1), x), x + 0);
}

/* Networks spend the most time in three activations, which take runs of so many vectors. */
ALWAYS_INLINE int run_vectors(epilogue_code code) {
    if (code == EPILOGUE_GELU)
        return 4; /* it needs more registers for each */
    return code == EPILOGUE_SWISH || code == EPILOGUE_GELU_TANH ? MOST_VECTORS : 0;
}

/* In the tanh form of GELU, (1 + tanh u) / 2 is sigmoid 2u. */
ALWAYS_INLINE void activate_each(epilogue_code code, vec *x, int count, vec alpha) {
    if (code == EPILOGUE_GELU) {
        vec_gelu_each(x, count);
        return;
    }
    vec exponents[MOST_VECTORS];
    UNROLL
    for (int i = 0; i < count; i++) {
        vec factor = alpha * MINUS_LOG2_E;
        if (code == EPILOGUE_GELU_TANH)
            factor =
                POLYNOMIAL(x[i] * x[i], 0.0713548163F * MINUS_LOG2_E, 1.59576912F * MINUS_LOG2_E);
        exponents[i] = x[i] * factor;
    }
    vec_gate_each(x, exponents, count);
}

ALWAYS_INLINE void activate_run(epilogue_code code, const float *x, float *y, vec alpha) {
    vec values[MOST_VECTORS];
    UNROLL
    for (int64_t i = 0; i < run_vectors(code); i++)
        values[i] = vec_load(x + i * VEC_LANES);
    activate_each(code, values, run_vectors(code), alpha);
    UNROLL
    for (int64_t i = 0; i < run_vectors(code); i++)
        vec_store(y + i * VEC_LANES, values[i]);
}

ALWAYS_INLINE vec evaluate(epilogue_code code, vec x, vec y, vec alpha, vec beta) {
    switch (code) {
    case EPILOGUE_ADD:
        return x + y;
    case EPILOGUE_ADD_SCALED:
        return vec_fma(alpha, y, x);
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
        return vec_max_or_nan(x, y);
    case EPILOGUE_MIN:
        return vec_min_or_nan(x, y);
    case EPILOGUE_PRELU:
        return vec_select(vec_less(x, vec_zero()), x * y, x);
    case EPILOGUE_POWER:
        return vec_pow(x, y);
    case EPILOGUE_POWER_OF:
        return vec_pow(y, x);
    case EPILOGUE_SCALE:
        return x * alpha;
    case EPILOGUE_CLAMP:
        return vec_clamp(x, alpha, beta);
    case EPILOGUE_LEAKY_RELU:
        return vec_select(vec_less(x, vec_zero()), x * alpha, x);
    case EPILOGUE_SIGMOID:
        return vec_sigmoid(x);
    case EPILOGUE_TANH:
        return vec_tanh(x);
    case EPILOGUE_GELU:
    case EPILOGUE_GELU_TANH:
    case EPILOGUE_SWISH:
        activate_each(code, &x, 1, alpha);
        return x;
    case EPILOGUE_HARD_SIGMOID:
        return hard_sigmoid(x, alpha, beta);
    case EPILOGUE_HARD_SWISH:
        return x * hard_sigmoid(x, vec_broadcast(1.0F / 6), vec_broadcast(0.5F));
    case EPILOGUE_EXP:
        return vec_exp(x);
    case EPILOGUE_ERF:
        return vec_erf(x);
    case EPILOGUE_SQRT:
        return vec_sqrt(x);
    case EPILOGUE_RECIPROCAL:
        return 1 / x;
    case EPILOGUE_ABS:
        return vec_abs(x);
    case EPILOGUE_SQUARE:
        return x * x;
    case EPILOGUE_CUBE:
        return x * x * x;
    case EPILOGUE_ROUND:
        return vec_round(x);
    case EPILOGUE_FLOOR:
        return vec_floor(x);
    case EPILOGUE_CEIL:
        return -vec_floor(-x);
    case EPILOGUE_SIGN:
        return sign(x);
    case EPILOGUE_LOG:
        return vec_log(x);
    case EPILOGUE_SIN:
        return vec_sine(x, false);
    case EPILOGUE_COS:
        return vec_sine(x, true);
    case EPILOGUE_ELU:
        return beta * vec_select(vec_less(x, vec_zero()), alpha * vec_expm1(x), x);
    case EPILOGUE_CELU:
        return vec_select(vec_less(x, vec_zero()), alpha * vec_expm1(x / alpha), x);
    case EPILOGUE_SOFTPLUS:
        return vec_softplus(x);
    case EPILOGUE_SOFTSIGN:
        return x / (1 + vec_abs(x));
    case EPILOGUE_MISH:
        return vec_mish(x);
    }
    return x;
}

ALWAYS_INLINE vec fetch(tile_operand from, int64_t column, int64_t count) {
    return from.step ? vec_load_some(from.data + column, count) : vec_broadcast(*from.data);
}

ALWAYS_INLINE void apply_code(epilogue_code code, const epilogue_op *op, tile_operand x,
                              tile_operand operand, float *y, int64_t y_stride, int64_t rows,
                              int64_t columns) {
    vec alpha = vec_broadcast(op->alpha), beta = vec_broadcast(op->beta);
    bool is_binary = code < EPILOGUE_SCALE;
    int64_t run = run_vectors(code) * (int64_t)VEC_LANES;
    for (int64_t row = 0; row < rows; row++, y += y_stride) {
        tile_operand left = {.data = x.data + row * x.stride, .step = x.step}, right = operand;
        if (is_binary)
            right.data += row * operand.stride;
        int64_t i = 0;
        for (; run > 0 && left.step && i + run <= columns; i += run)
            activate_run(code, left.data + i, y + i, alpha);
        for (; i + VEC_LANES <= columns; i += VEC_LANES)
            vec_store(y + i, evaluate(code, fetch(left, i, VEC_LANES),
                                      is_binary ? fetch(right, i, VEC_LANES) : alpha, alpha, beta));
        if (i < columns)
            vec_store_first(y + i,
                            evaluate(code, fetch(left, i, columns - i),
                                     is_binary ? fetch(right, i, columns - i) : alpha, alpha, beta),
                            columns - i);
    }
}

#define CASE(code)                                                                                 \
    case EPILOGUE_##code:                                                                          \
        apply_code(EPILOGUE_##code, op, x, operand, y, y_stride, rows, columns);                   \
        break

static void apply(const epilogue_op *op, tile_operand x, tile_operand operand, float *y,
                  int64_t y_stride, int64_t rows, int64_t columns) {
    /* Rows that touch are one row, whose vectors are full however few the columns are. */
    if (op->code >= EPILOGUE_SCALE && x.step == 1 && x.stride == columns && y_stride == columns) {
        columns *= rows;
        rows = 1;
    }
    switch ((epilogue_code)op->code) {
        CASE(ADD);
        CASE(ADD_SCALED);
        CASE(SUBTRACT);
        CASE(SUBTRACT_FROM);
        CASE(MULTIPLY);
        CASE(DIVIDE);
        CASE(DIVIDE_INTO);
        CASE(MAX);
        CASE(MIN);
        CASE(PRELU);
        CASE(POWER);
        CASE(POWER_OF);
        CASE(SCALE);
        CASE(CLAMP);
        CASE(LEAKY_RELU);
        CASE(SIGMOID);
        CASE(TANH);
        CASE(GELU);
        CASE(GELU_TANH);
        CASE(SWISH);
        CASE(HARD_SIGMOID);
        CASE(HARD_SWISH);
        CASE(EXP);
        CASE(ERF);
        CASE(SQRT);
        CASE(RECIPROCAL);
        CASE(ABS);
        CASE(SQUARE);
        CASE(CUBE);
        CASE(ROUND);
        CASE(FLOOR);
        CASE(CEIL);
        CASE(SIGN);
        CASE(LOG);
        CASE(SIN);
        CASE(COS);
        CASE(ELU);
        CASE(CELU);
        CASE(SOFTPLUS);
        CASE(SOFTSIGN);
        CASE(MISH);
    }
}

DEFINE_KERNELS(elementwise) = {.apply = apply};
