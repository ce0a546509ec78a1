/* vector.h for AVX2. */
#ifndef CPU_SIMD_AVX2_H
#define CPU_SIMD_AVX2_H

#include <immintrin.h>

#define VEC_LANES 8
#define VEC_REGISTERS 16

typedef __m256 vec;
typedef __m256 vec_mask;

#define vec_load _mm256_loadu_ps
#define vec_store _mm256_storeu_ps
#define vec_broadcast _mm256_set1_ps
#define vec_zero _mm256_setzero_ps
#define vec_fma _mm256_fmadd_ps
#define vec_max _mm256_max_ps
#define vec_min _mm256_min_ps
#define vec_sqrt _mm256_sqrt_ps
#define vec_round(x) _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)
#define vec_less(a, b) _mm256_cmp_ps(a, b, _CMP_LT_OQ)
#define vec_equal(a, b) _mm256_cmp_ps(a, b, _CMP_EQ_OQ)
#define vec_permute(v, indices) _mm256_permutevar8x32_ps(v, (__m256i)(indices))
#define vec_select(mask, a, b) _mm256_blendv_ps(b, a, mask)

ALWAYS_INLINE __m256i first_lanes(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

ALWAYS_INLINE vec vec_load_first(const float *x, int64_t count) {
    return _mm256_maskload_ps(x, first_lanes(count));
}

ALWAYS_INLINE void vec_store_first(float *y, vec v, int64_t count) {
    _mm256_maskstore_ps(y, first_lanes(count), v);
}

ALWAYS_INLINE float vec_total(vec v) {
    __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

ALWAYS_INLINE float vec_largest(vec v) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return half[0] > half[1] ? half[0] : half[1];
}

ALWAYS_INLINE void vec_transpose(vec rows[VEC_LANES]) {
    vec quads[VEC_LANES];
    UNROLL
    for (int i = 0; i < 8; i += 4) {
        vec a = _mm256_unpacklo_ps(rows[i], rows[i + 1]),
            b = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
        vec c = _mm256_unpacklo_ps(rows[i + 2], rows[i + 3]);
        vec d = _mm256_unpackhi_ps(rows[i + 2], rows[i + 3]);
        quads[i] = _mm256_shuffle_ps(a, c, 0x44);
        quads[i + 1] = _mm256_shuffle_ps(a, c, 0xee);
        quads[i + 2] = _mm256_shuffle_ps(b, d, 0x44);
        quads[i + 3] = _mm256_shuffle_ps(b, d, 0xee);
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

#endif
