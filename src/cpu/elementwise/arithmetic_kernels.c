/* Arithmetic on integers and float64, and the functions of float32 that no epilogue has. */
#include "cpu/elementwise/typed_loops.h"
#include "cpu/simd/double_functions.h"

/* Stores an expression of the vectors p, q and r, which are the inputs in order, and returns. */
#define EACH_VECTOR(c_type, result)                                                                \
    do {                                                                                           \
        typedef c_type lanes __attribute__((vector_size(sizeof(vec))));                            \
        for (size_t at = 0; at < (size_t)blocks * TYPED_BLOCK * sizeof(c_type);                    \
             at += sizeof(vec)) {                                                                  \
            __attribute__((unused)) lanes p = (lanes)doubles_load((const char *)a + at),           \
                                          q = (lanes)doubles_load((const char *)b + at),           \
                                          r = (lanes)doubles_load((const char *)c + at);           \
            doubles_store((char *)y + at, (vec_double)(result));                                   \
        }                                                                                          \
        return true;                                                                               \
    } while (0)

/* These three choose the type of EACH_VECTOR. The first two take integers as unsigned. */
#define WORDS(result)                                                                              \
    if (type_size(what->type) == 4)                                                                \
        EACH_VECTOR(uint32_t, result);                                                             \
    EACH_VECTOR(uint64_t, result)
#define INTEGERS(result)                                                                           \
    if (type_size(what->type) == 1)                                                                \
        EACH_VECTOR(uint8_t, result);                                                              \
    if (type_size(what->type) == 2)                                                                \
        EACH_VECTOR(uint16_t, result);                                                             \
    WORDS(result)
#define ORDERED(result)                                                                            \
    if (what->type == SARD_UINT8)                                                                  \
        EACH_VECTOR(uint8_t, result);                                                              \
    if (what->type == SARD_INT8)                                                                   \
        EACH_VECTOR(int8_t, result);                                                               \
    if (what->type == SARD_INT32)                                                                  \
        EACH_VECTOR(int32_t, result);                                                              \
    EACH_VECTOR(int64_t, result)

#define LAST_BIT (8 * (int)sizeof p[0] - 1)
#define LARGER(x, z) SELECT_LANES((x) > (z), x, z)
#define SMALLER(x, z) SELECT_LANES((x) < (z), x, z)

/* Divides numbers that are below 2^30 in size, for which a quotient in float64 is exact enough. */
static void divide_small(typed_code code, void *restrict y, const void *restrict a,
                         const void *restrict b, int64_t blocks) {
    FOR_EACH_ELEMENT {
        Y(int32_t) = (int32_t)((double)A(int32_t) / (double)B(int32_t));
    }
    if (code == TYPED_DIVIDE)
        return;
    bool follows_divisor = code == TYPED_MODULO;
    FOR_EACH_ELEMENT {
        int32_t rest = A(int32_t) - Y(int32_t) * B(int32_t);
        Y(int32_t) = rest + (B(int32_t) & -(int32_t)follows_divisor & -(int32_t)(rest != 0) &
                             -(int32_t)((rest ^ B(int32_t)) < 0));
    }
}

static bool divide_integers(const typed_operation *what, void *restrict y, const void *restrict a,
                            const void *restrict b, int64_t blocks) {
    const uint32_t half = 1U << 30;
    if (what->type == SARD_INT32) {
        uint32_t excess = 0;
        FOR_EACH_ELEMENT {
            excess |= (A(uint32_t) + half) | (B(uint32_t) + half) | -(uint32_t)(B(uint32_t) == 0);
        }
        if (excess >> 31 == 0)
            divide_small(what->code, y, a, b, blocks);
        return excess >> 31 == 0;
    }
    uint64_t excess = 0;
    FOR_EACH_ELEMENT {
        excess |= (A(uint64_t) + half) | (B(uint64_t) + half) | -(uint64_t)(B(uint64_t) == 0);
    }
    for (int64_t at = 0; excess >> 31 == 0 && at < blocks * TYPED_BLOCK; at += TYPED_BLOCK) {
        _Alignas(64) int32_t narrow[3][TYPED_BLOCK];
        for (int64_t j = 0, i = at; j < TYPED_BLOCK; j++, i++) {
            narrow[0][j] = (int32_t)A(int64_t);
            narrow[1][j] = (int32_t)B(int64_t);
        }
        divide_small(what->code, narrow[2], narrow[0], narrow[1], 1);
        for (int64_t j = 0, i = at; j < TYPED_BLOCK; j++, i++)
            Y(int64_t) = narrow[2][j];
    }
    return excess >> 31 == 0;
}

static bool apply_to_integers(const typed_operation *what, void *restrict y, const void *restrict a,
                              const void *restrict b, const void *restrict c, int64_t blocks) {
    switch (what->code) {
    case TYPED_ADD:
        INTEGERS(p + q);
    case TYPED_SUBTRACT:
        INTEGERS(p - q);
    case TYPED_MULTIPLY:
        INTEGERS(p * q);
    case TYPED_BITWISE_AND:
        INTEGERS(p & q);
    case TYPED_BITWISE_OR:
        INTEGERS(p | q);
    case TYPED_BITWISE_XOR:
        INTEGERS(p ^ q);
    case TYPED_BITWISE_NOT:
        INTEGERS(~p);
    case TYPED_NEGATE:
        INTEGERS(-p);
    case TYPED_ABS:
        INTEGERS((p ^ -(p >> LAST_BIT)) + (p >> LAST_BIT));
    case TYPED_SIGN:
        INTEGERS(-(p >> LAST_BIT) | (-p >> LAST_BIT));
    case TYPED_SHIFT_LEFT:
        WORDS((p << (q & LAST_BIT)) & (lanes)((q & LAST_BIT) == q));
    case TYPED_SHIFT_RIGHT:
        WORDS((p >> (q & LAST_BIT)) & (lanes)((q & LAST_BIT) == q));
    case TYPED_MINIMUM:
        ORDERED(SMALLER(p, q));
    case TYPED_MAXIMUM:
        ORDERED(LARGER(p, q));
    case TYPED_CLIP:
        ORDERED(SMALLER(LARGER(p, q), r));
    case TYPED_RELU:
        ORDERED(LARGER(p, (lanes){0}));
    default:
        return divide_integers(what, y, a, b, blocks);
    }
}

ALWAYS_INLINE vec_double larger_or_nan(vec_double p, vec_double q) {
    return SELECT_LANES(doubles_are_nan(p), p, doubles_max(p, q));
}

ALWAYS_INLINE vec_double smaller_or_nan(vec_double p, vec_double q) {
    return SELECT_LANES(doubles_are_nan(p), p, doubles_min(p, q));
}

static bool apply_to_float64(typed_code code, void *restrict y, const void *restrict a,
                             const void *restrict b, const void *restrict c, int64_t blocks) {
    switch (code) {
    case TYPED_ADD:
        EACH_VECTOR(double, p + q);
    case TYPED_SUBTRACT:
        EACH_VECTOR(double, p - q);
    case TYPED_MULTIPLY:
        EACH_VECTOR(double, (p * q));
    case TYPED_DIVIDE:
        EACH_VECTOR(double, p / q);
    case TYPED_MINIMUM:
        EACH_VECTOR(double, smaller_or_nan(p, q));
    case TYPED_MAXIMUM:
        EACH_VECTOR(double, larger_or_nan(p, q));
    case TYPED_CLIP:
        EACH_VECTOR(double, smaller_or_nan(larger_or_nan(p, q), r));
    case TYPED_RELU:
        EACH_VECTOR(double, LARGER((lanes){0}, p));
    case TYPED_NEGATE:
        EACH_VECTOR(double, -p);
    case TYPED_ABS:
        EACH_VECTOR(double, doubles_abs(p));
    case TYPED_SQRT:
        EACH_VECTOR(double, doubles_sqrt(p));
    default:
        EACH_VECTOR(double, doubles_tanh(p));
    }
}

/* Stores as float32 an expression of p, which is the input in float64, and returns. */
#define EACH_WIDENED(result)                                                                       \
    for (int64_t i = 0; i < blocks * TYPED_BLOCK; i += DOUBLE_LANES) {                             \
        vec_double p = doubles_load_floats(&A(float));                                             \
        doubles_store_floats(&Y(float), result);                                                   \
    }                                                                                              \
    return true

static bool apply(const typed_operation *what, void *restrict y, const void *restrict a,
                  const void *restrict b, const void *restrict c, int64_t blocks) {
    const float limit = what->alpha, shift = what->beta;
    switch (what->code) {
    case TYPED_ATAN:
        EACH_WIDENED(doubles_short_atan(p));
    case TYPED_ASIN:
        EACH_WIDENED(doubles_short_asin(p));
    case TYPED_ACOS:
        EACH_WIDENED(M_PI_2 - doubles_short_asin(p));
    case TYPED_THRESHOLD:
        EACH_VECTOR(float, SELECT_LANES(p > limit, p, (lanes){0}));
    case TYPED_SHRINK:
        EACH_VECTOR(float, SELECT_LANES(p < -limit, p + shift,
                                        SELECT_LANES(p > limit, p - shift, (lanes){0})));
    default:
        return what->type == SARD_FLOAT64 ? apply_to_float64(what->code, y, a, b, c, blocks)
                                          : apply_to_integers(what, y, a, b, c, blocks);
    }
}

DEFINE_KERNELS(arithmetic) = {.apply = apply};
