/* Cast. A pair of types without a loop of its own goes through float32 or int32. */
#include "cpu/elementwise/typed_loops.h"
#include "cpu/simd/convert.h"
#include "cpu/simd/doubles.h"

ALWAYS_INLINE uint32_t bits_of(float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

ALWAYS_INLINE void store_halves(uint16_t *y, vec v) {
#if defined(SIMD_AVX512)
    _mm256_storeu_si256((void *)y, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(SIMD_AVX2)
    _mm_storeu_si128((void *)y, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(SIMD_NEON)
    vst1_u16(y, vreinterpret_u16_f16(vcvt_f16_f32(v)));
#else
    vec size = vec_abs(v);
    vec_bits bits = (vec_bits)size, normal = (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
    /* Adding a half rounds a small number to a multiple of the least float16. */
    vec small = (vec)((vec_bits)(size + 0.5F) - bits_of(0.5F));
    vec special = (vec)(0x7c00 | (((vec_int)size > 0x7f800000) & 0x200));
    vec code = vec_select(size < 0x1p-14F, small, vec_select(size < 0x1p16F, (vec)normal, special));
    four_shorts codes =
        __builtin_convertvector((vec_bits)code | ((vec_bits)v >> 16 & 0x8000), four_shorts);
    memcpy(y, &codes, sizeof codes);
#endif
}

ALWAYS_INLINE uint16_t to_bfloat16(uint32_t bits) {
    bits = choose32((bits & 0x7fffffff) > 0x7f800000, (bits & 0x80000000) | 0x7fc00000, bits);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* Whether C may convert every float32 or float64 to an integer of this many bits. */
static bool all_fit(sard_type type, const void *restrict a, int bits, int64_t blocks) {
    if (type == SARD_FLOAT32) {
        uint32_t excess = 0, room = 0x80000000 - ((127U + (uint32_t)bits - 1) << 23);
        FOR_EACH_ELEMENT {
            excess |= (A(uint32_t) & 0x7fffffff) + room;
        }
        return excess >> 31 == 0;
    }
    uint64_t excess = 0, room = (1ULL << 63) - ((1023ULL + (uint64_t)bits - 1) << 52);
    FOR_EACH_ELEMENT {
        excess |= (A(uint64_t) & INT64_MAX) + room;
    }
    return excess >> 63 == 0;
}

/* From an integer type or bool, or from a float32 or float64 that fits. */
static void to_int32(sard_type type, void *restrict y, const void *restrict a, int64_t blocks) {
    switch (type) {
    case SARD_FLOAT32:
        EACH(Y(int32_t) = (int32_t)A(float));
    case SARD_FLOAT64:
        EACH(Y(int32_t) = (int32_t)A(double));
    case SARD_INT64:
        EACH(Y(uint32_t) = (uint32_t)A(uint64_t));
    case SARD_INT16:
        EACH(Y(int32_t) = A(int16_t));
    case SARD_UINT16:
        EACH(Y(int32_t) = A(uint16_t));
    case SARD_INT8:
        EACH(Y(int32_t) = (int32_t)A(int8_t));
    case SARD_UINT8:
        EACH(Y(int32_t) = A(uint8_t));
    default:
        EACH(Y(int32_t) = IS_TRUE(A));
    }
}

static void from_int32(sard_type type, void *restrict y, const void *restrict a, int64_t blocks) {
    switch (type) {
    case SARD_FLOAT32:
        EACH(Y(float) = (float)A(int32_t));
    case SARD_FLOAT64:
        EACH(Y(double) = A(int32_t));
    case SARD_INT64:
        EACH(Y(int64_t) = A(int32_t));
    case SARD_INT16:
    case SARD_UINT16:
        EACH(Y(uint16_t) = (uint16_t)A(uint32_t));
    case SARD_INT8:
    case SARD_UINT8:
        EACH(Y(uint8_t) = (uint8_t)A(uint32_t));
    default:
        EACH(Y(uint8_t) = A(uint32_t) != 0);
    }
}

/* Few processors convert vectors of int64. But a number below 2^51 in size, added to the bits of
 * 1.5 * 2^52, adds itself to that float64. Returns false if some number is larger. */
ALWAYS_INLINE bool from_small_int64(sard_type to, void *restrict y, const void *restrict a,
                                    int64_t blocks) {
    const vec_double offset = doubles_broadcast(0x1.8p52);
    vec_long_bits changed = {0};
    for (int64_t i = 0; i < blocks * TYPED_BLOCK; i += DOUBLE_LANES) {
        vec_long_bits sum = (vec_long_bits)doubles_load(&A(int64_t)) + (vec_long_bits)offset;
        changed |= sum ^ (vec_long_bits)offset;
        if (to == SARD_FLOAT32)
            doubles_store_floats(&Y(float), (vec_double)sum - offset);
        else
            doubles_store(&Y(double), (vec_double)sum - offset);
    }
    uint64_t exponent_changes = 0;
    for (int i = 0; i < DOUBLE_LANES; i++)
        exponent_changes |= changed[i] >> 52;
    return exponent_changes == 0;
}

#define PAIR(from, to) (SARD_##from * TYPE_COUNT + SARD_##to)

/* Returns false, having done nothing, unless the pair has a loop that does without int32. */
static bool convert_directly(sard_type to, void *restrict y, sard_type from, const void *restrict a,
                             int64_t blocks) {
    switch (from * TYPE_COUNT + to) {
    case PAIR(FLOAT16, FLOAT32):
        for (int64_t i = 0; i < blocks * TYPED_BLOCK; i += VEC_LANES)
            vec_store(&Y(float), vec_load_halves(&A(uint16_t)));
        break;
    case PAIR(FLOAT32, FLOAT16):
        for (int64_t i = 0; i < blocks * TYPED_BLOCK; i += VEC_LANES)
            store_halves(&Y(uint16_t), vec_load(&A(float)));
        break;
    case PAIR(BFLOAT16, FLOAT32):
        EACH(Y(uint32_t) = (uint32_t)A(uint16_t) << 16);
    case PAIR(FLOAT32, BFLOAT16):
        EACH(Y(uint16_t) = to_bfloat16(A(uint32_t)));
    case PAIR(FLOAT32, FLOAT64):
        EACH(Y(double) = A(float));
    case PAIR(FLOAT64, FLOAT32):
        EACH(Y(float) = (float)A(double));
    case PAIR(FLOAT32, INT64):
        EACH(Y(int64_t) = (int64_t)A(float));
    case PAIR(FLOAT64, INT64):
        EACH(Y(int64_t) = (int64_t)A(double));
    case PAIR(INT64, FLOAT32):
        if (from_small_int64(SARD_FLOAT32, y, a, blocks))
            break;
        EACH(Y(float) = (float)A(int64_t));
    case PAIR(INT64, FLOAT64):
        if (from_small_int64(SARD_FLOAT64, y, a, blocks))
            break;
        EACH(Y(double) = (double)A(int64_t));
    case PAIR(UINT8, FLOAT32):
        EACH(Y(float) = A(uint8_t));
    case PAIR(INT8, FLOAT32):
        EACH(Y(float) = A(int8_t));
    case PAIR(BOOL, FLOAT32):
        EACH(Y(uint32_t) = choose32(IS_TRUE(A), bits_of(1), 0));
    case PAIR(FLOAT32, BOOL):
        EACH(Y(uint8_t) = A(float) != 0);
    case PAIR(INT64, BOOL):
        EACH(Y(uint8_t) = A(uint64_t) != 0);
    default:
        return false;
    }
    return true;
}

/* Neither type has 16-bit floats, unless the other is float32. */
static bool convert(sard_type to, void *y, sard_type from, const void *a, int64_t blocks) {
    if (type_is_float(from) && type_in(to, TYPES_INTEGER) &&
        !all_fit(from, a, to == SARD_INT64 ? 64 : 32, blocks))
        return false;
    if (convert_directly(to, y, from, a, blocks))
        return true;
    _Alignas(64) int32_t between[TYPED_MOST_BLOCKS * TYPED_BLOCK];
    if (from != SARD_INT32)
        to_int32(from, to == SARD_INT32 ? y : between, a, blocks);
    if (to != SARD_INT32)
        from_int32(to, y, from == SARD_INT32 ? a : between, blocks);
    return true;
}

static bool apply(const typed_operation *what, void *restrict y, const void *restrict a,
                  const void *restrict b, const void *restrict c, int64_t blocks) {
    (void)b, (void)c;
    sard_type from = what->type, to = what->result_type;
    if (from == SARD_FLOAT32 || to == SARD_FLOAT32 ||
        !(type_in(from, TYPES_HALF) || type_in(to, TYPES_HALF)))
        return convert(to, y, from, a, blocks);
    _Alignas(64) float between[TYPED_MOST_BLOCKS * TYPED_BLOCK];
    return convert(SARD_FLOAT32, between, from, a, blocks) &&
           convert(to, y, SARD_FLOAT32, between, blocks);
}

DEFINE_KERNELS(cast) = {.apply = apply};
