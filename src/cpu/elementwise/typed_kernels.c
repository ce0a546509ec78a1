/* Comparisons, logic and Where. */
#include "cpu/elementwise/typed_loops.h"

ALWAYS_INLINE uint64_t choose64(bool condition, uint64_t when_true, uint64_t when_false) {
    return when_false ^ ((when_true ^ when_false) & -(uint64_t)condition);
}

#define COMPARE(relation)                                                                          \
    switch (what->type) {                                                                          \
    case SARD_FLOAT32:                                                                             \
        EACH(Y(uint8_t) = A(float) relation B(float));                                             \
    case SARD_FLOAT64:                                                                             \
        EACH(Y(uint8_t) = A(double) relation B(double));                                           \
    case SARD_INT32:                                                                               \
        EACH(Y(uint8_t) = A(int32_t) relation B(int32_t));                                         \
    case SARD_INT64:                                                                               \
        EACH(Y(uint8_t) = A(int64_t) relation B(int64_t));                                         \
    case SARD_INT8:                                                                                \
        EACH(Y(uint8_t) = A(int8_t) relation B(int8_t));                                           \
    case SARD_UINT8:                                                                               \
        EACH(Y(uint8_t) = A(uint8_t) relation B(uint8_t));                                         \
    default:                                                                                       \
        EACH(Y(uint8_t) = IS_TRUE(A) relation IS_TRUE(B));                                         \
    }                                                                                              \
    break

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
        EACH(Y(uint64_t) = choose64(IS_TRUE(A), B(uint64_t), C(uint64_t)));
    }
}

static bool apply(const typed_operation *what, void *restrict y, const void *restrict a,
                  const void *restrict b, const void *restrict c, int64_t blocks) {
    const uint32_t infinity = 0x7f800000, sign = 0x80000000;
    const bool finds_negative = what->alpha != 0, finds_positive = what->beta != 0;
    switch (what->code) {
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
        EACH(Y(uint8_t) = (A(uint32_t) & ~sign) > infinity);
    case TYPED_IS_INF: {
        /* With neither wanted, a mask of 0 leaves nothing that could match. */
        uint32_t mask = finds_negative != finds_positive ? ~0U : finds_negative ? ~sign : 0;
        uint32_t wanted = finds_positive ? infinity : infinity | sign;
        EACH(Y(uint8_t) = (A(uint32_t) & mask) == wanted);
    }
    default:
        where(type_size(what->type), y, a, b, c, blocks);
    }
    return true;
}

DEFINE_KERNELS(typed) = {.apply = apply};
