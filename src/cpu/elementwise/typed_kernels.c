#include "cpu/elementwise/typed_kernels.h"

#include "cpu/simd/vector.h"

#include <math.h>
#include <string.h>

#define EACH(statement)                                                                            \
    for (int64_t first = 0; first < blocks * TYPED_BLOCK; first += TYPED_BLOCK)                    \
        for (int64_t j = 0, i = first; j < TYPED_BLOCK; j++, i++)                                  \
            statement;                                                                             \
    break
#define A(c_type) ((const c_type *)a)[i]
#define B(c_type) ((const c_type *)b)[i]
#define C(c_type) ((const c_type *)c)[i]
#define Y(c_type) ((c_type *)y)[i]
#define IS_TRUE(operand) (operand(uint8_t) != 0)

ALWAYS_INLINE uint32_t bits_of(float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

ALWAYS_INLINE float float_of(uint32_t bits) {
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

/* Without a branch, which would keep the compiler from vectorising. */
ALWAYS_INLINE uint64_t choose(bool condition, uint64_t when_true, uint64_t when_false) {
    return when_false ^ ((when_true ^ when_false) & -(uint64_t)condition);
}

ALWAYS_INLINE uint32_t choose32(bool condition, uint32_t when_true, uint32_t when_false) {
    return when_false ^ ((when_true ^ when_false) & -(uint32_t)condition);
}

ALWAYS_INLINE float from_float16(uint32_t code) {
    uint32_t size = code & 0x7fff,
             bits = (size << 13) + choose32(size >= 0x7c00, 224, 112) * 0x800000;
    bits = choose32(size < 0x400, bits_of((float)(int32_t)size * 0x1p-24F), bits);
    return float_of(bits | (code & 0x8000) << 16);
}

/* Adding a half rounds a small number to a multiple of the least float16. */
ALWAYS_INLINE uint16_t to_float16(float number) {
    uint32_t size = bits_of(number) & 0x7fffffff;
    uint32_t code = (size - (112U << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    code = choose32(size < 113U << 23, bits_of(float_of(size) + 0.5F) - bits_of(0.5F), code);
    code = choose32(size >= 143U << 23, choose32(size > 0x7f800000, 0x7e00, 0x7c00), code);
    return (uint16_t)(code | (bits_of(number) >> 16 & 0x8000));
}

ALWAYS_INLINE uint16_t to_bfloat16(float number) {
    uint32_t bits = bits_of(number);
    bits = choose32((bits & 0x7fffffff) > 0x7f800000, (bits & 0x80000000) | 0x7fc00000, bits);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* Saturates, and gives 0 for NaN. */
ALWAYS_INLINE uint64_t to_integer(float number) {
    bool fits = fabsf(number) < 0x1p63F;
    uint64_t whole = (uint64_t)(int64_t)float_of(choose32(fits, bits_of(number), 0));
    return choose(number >= 0x1p63F, INT64_MAX, choose(number <= -0x1p63F, 1ULL << 63, whole));
}

#define COMPARE(relation)                                                                          \
    switch (type) {                                                                                \
    case SARD_FLOAT32:                                                                             \
        EACH(Y(uint8_t) = A(float) relation B(float));                                             \
    case SARD_INT32:                                                                               \
        EACH(Y(uint8_t) = A(int32_t) relation B(int32_t));                                         \
    case SARD_INT64:                                                                               \
        EACH(Y(uint8_t) = A(int64_t) relation B(int64_t));                                         \
    default:                                                                                       \
        EACH(Y(uint8_t) = IS_TRUE(A) relation IS_TRUE(B));                                         \
    }                                                                                              \
    break

#define CALCULATE(operation)                                                                       \
    if (type == SARD_INT32) {                                                                      \
        EACH(Y(uint32_t) = A(uint32_t) operation B(uint32_t));                                     \
    }                                                                                              \
    EACH(Y(uint64_t) = A(uint64_t) operation B(uint64_t))

static void combine(typed_code code, sard_type type, void *restrict y, const void *restrict a,
                    const void *restrict b, int64_t blocks) {
    switch (code) {
    case TYPED_EQUAL:
        COMPARE(==);
    case TYPED_LESS:
        COMPARE(<);
    case TYPED_LESS_OR_EQUAL:
        COMPARE(<=);
    case TYPED_AND:
        EACH(Y(uint8_t) = IS_TRUE(A) & IS_TRUE(B));
    case TYPED_OR:
        EACH(Y(uint8_t) = IS_TRUE(A) | IS_TRUE(B));
    case TYPED_XOR:
        EACH(Y(uint8_t) = IS_TRUE(A) ^ IS_TRUE(B));
    case TYPED_NOT:
        EACH(Y(uint8_t) = !IS_TRUE(A));
    case TYPED_IS_NAN:
        EACH(Y(uint8_t) = (A(uint32_t) & 0x7fffffff) > 0x7f800000);
    case TYPED_ADD:
        CALCULATE(+);
    case TYPED_SUBTRACT:
        CALCULATE(-);
    default:
        CALCULATE(*);
    }
}

static void where(size_t size, void *restrict y, const void *restrict a, const void *restrict b,
                  const void *restrict c, int64_t blocks) {
    switch (size) {
    case 1:
        EACH(Y(uint8_t) = (uint8_t)choose32(IS_TRUE(A), B(uint8_t), C(uint8_t)));
    case 2:
        EACH(Y(uint16_t) = (uint16_t)choose32(IS_TRUE(A), B(uint16_t), C(uint16_t)));
    case 4:
        EACH(Y(uint32_t) = choose32(IS_TRUE(A), B(uint32_t), C(uint32_t)));
    default:
        EACH(Y(uint64_t) = choose(IS_TRUE(A), B(uint64_t), C(uint64_t)));
    }
}

static void to_float32(sard_type type, void *restrict y, const void *restrict a, int64_t blocks) {
    switch (type) {
    case SARD_FLOAT16:
        EACH(Y(float) = from_float16(A(uint16_t)));
    case SARD_BFLOAT16:
        EACH(Y(uint32_t) = (uint32_t)A(uint16_t) << 16);
    case SARD_INT32:
        EACH(Y(float) = (float)A(int32_t));
    case SARD_INT64:
        EACH(Y(float) = (float)A(int64_t));
    case SARD_UINT8:
        EACH(Y(float) = A(uint8_t));
    default:
        EACH(Y(uint32_t) = choose32(IS_TRUE(A), bits_of(1), 0));
    }
}

static void from_float32(sard_type type, void *restrict y, const void *restrict a, int64_t blocks) {
    switch (type) {
    case SARD_FLOAT16:
        EACH(Y(uint16_t) = to_float16(A(float)));
    case SARD_BFLOAT16:
        EACH(Y(uint16_t) = to_bfloat16(A(float)));
    case SARD_INT32:
        EACH(Y(uint32_t) = (uint32_t)to_integer(A(float)));
    case SARD_INT64:
        EACH(Y(uint64_t) = to_integer(A(float)));
    case SARD_UINT8:
        EACH(Y(uint8_t) = (uint8_t)to_integer(A(float)));
    default:
        EACH(Y(uint8_t) = A(float) != 0);
    }
}

static void to_int64(sard_type type, void *restrict y, const void *restrict a, int64_t blocks) {
    switch (type) {
    case SARD_INT32:
        EACH(Y(int64_t) = A(int32_t));
    case SARD_UINT8:
        EACH(Y(int64_t) = A(uint8_t));
    default:
        EACH(Y(int64_t) = IS_TRUE(A));
    }
}

static void from_int64(sard_type type, void *restrict y, const void *restrict a, int64_t blocks) {
    switch (type) {
    case SARD_INT32:
        EACH(Y(uint32_t) = (uint32_t)A(uint64_t));
    case SARD_UINT8:
        EACH(Y(uint8_t) = (uint8_t)A(uint64_t));
    default:
        EACH(Y(uint8_t) = A(uint64_t) != 0);
    }
}

static void apply(typed_code code, sard_type type, void *y, const void *a, const void *b,
                  const void *c, int64_t blocks) {
    if (code == TYPED_WHERE)
        where(type_size(type), y, a, b, c, blocks);
    else if (code == TYPED_TO_FLOAT32)
        to_float32(type, y, a, blocks);
    else if (code == TYPED_FROM_FLOAT32)
        from_float32(type, y, a, blocks);
    else if (code == TYPED_TO_INT64)
        to_int64(type, y, a, blocks);
    else if (code == TYPED_FROM_INT64)
        from_int64(type, y, a, blocks);
    else
        combine(code, type, y, a, b, blocks);
}

DEFINE_KERNELS(typed) = {.apply = apply};
