/* The arithmetic of quantize_kernels.h on vectors, bit for bit that of the plain kernels. */
#ifndef CPU_QUANTIZED_QUANTIZE_VECTOR_H
#define CPU_QUANTIZED_QUANTIZE_VECTOR_H

#include "cpu/quantized/quantize_kernels.h"
#include "cpu/simd/convert.h"

/* A level is a byte less its zero point. */
typedef struct vec_scale {
    vec scale, lowest, highest;
    vec_int flip, zero, stored_zero;
} vec_scale;

ALWAYS_INLINE vec_scale vec_scale_of(byte_scale s) {
    return (vec_scale){.scale = vec_broadcast(s.scale),
                       .lowest = vec_broadcast((float)-s.zero),
                       .highest = vec_broadcast((float)(255 - s.zero)),
                       .flip = vec_broadcast_int(s.flip),
                       .zero = vec_broadcast_int(s.zero),
                       .stored_zero = vec_broadcast_int(s.zero - s.flip)};
}

/* Each takes a number that is divided by the scale already. NaN gives the lowest level. */
ALWAYS_INLINE vec vec_bound(const vec_scale *s, vec x) {
    return vec_min(vec_max(x, s->lowest), s->highest);
}

ALWAYS_INLINE void vec_store_bounded(const vec_scale *s, uint8_t *y, vec x, int64_t count) {
    vec_store_some_bytes(y, vec_nearest(vec_bound(s, x)) + s->stored_zero, count);
}

#define FOUR_VECTORS (4 * (int64_t)VEC_LANES)

/* vec_store_bounded of four vectors. If `lowest` has been raised, the caller must apply it. */
ALWAYS_INLINE void vec_store_four_bounded(const vec_scale *s, uint8_t *y, const vec x[4]) {
#if defined(SIMD_AVX2)
    /* NaN becomes the lowest int32, and packing saturates. */
    __m256i zero = _mm256_broadcastw_epi16(_mm256_castsi256_si128((__m256i)s->zero)), halves[2];
    UNROLL
    for (int64_t i = 0; i < 2; i++)
        halves[i] = _mm256_adds_epi16(
            _mm256_packs_epi32((__m256i)vec_nearest(vec_min(s->highest, x[2 * i])),
                               (__m256i)vec_nearest(vec_min(s->highest, x[2 * i + 1]))),
            zero);
    __m256i bytes = _mm256_packus_epi16(halves[0], halves[1]) ^
                    _mm256_broadcastb_epi8(_mm256_castsi256_si128((__m256i)s->flip));
    vec_store((float *)y, vec_permute((vec)bytes, ((vec_int){0, 4, 1, 5, 2, 6, 3, 7})));
#else
    UNROLL
    for (int64_t v = 0; v < 4; v++)
        vec_store_bounded(s, y + v * VEC_LANES, x[v], VEC_LANES);
#endif
}

ALWAYS_INLINE vec vec_dequantize(const vec_scale *s, const uint8_t *x, int64_t count) {
    return vec_from_int((vec_load_some_bytes(x, count) ^ s->flip) - s->zero) * s->scale;
}

#endif
