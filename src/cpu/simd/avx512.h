/* vector.h for AVX-512. */
#ifndef CPU_SIMD_AVX512_H
#define CPU_SIMD_AVX512_H

#include <immintrin.h>

#define VEC_LANES 16
#define VEC_REGISTERS 32

typedef __m512 vec;
typedef __mmask16 vec_mask;

#define vec_load _mm512_loadu_ps
#define vec_store _mm512_storeu_ps
#define vec_broadcast _mm512_set1_ps
#define vec_zero _mm512_setzero_ps
#define vec_fma _mm512_fmadd_ps
#define vec_max _mm512_max_ps
#define vec_min _mm512_min_ps
#define vec_sqrt _mm512_sqrt_ps
#define vec_scale_any _mm512_scalef_ps
#define vec_fraction(x) _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)
#define vec_round(x) _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)
#define vec_less(a, b) _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ)
#define vec_equal(a, b) _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ)
#define vec_permute(v, indices) _mm512_permutexvar_ps((__m512i)(indices), v)
#define vec_select(mask, a, b) _mm512_mask_blend_ps(mask, b, a)

#define vec_total _mm512_reduce_add_ps
#define vec_largest _mm512_reduce_max_ps

ALWAYS_INLINE vec vec_load_first(const float *x, int64_t count) {
    return _mm512_maskz_loadu_ps((vec_mask)((1U << count) - 1), x);
}

ALWAYS_INLINE void vec_store_first(float *y, vec v, int64_t count) {
    _mm512_mask_storeu_ps(y, (vec_mask)((1U << count) - 1), v);
}

/* Leaves the even quarters of both in `a`, and the odd ones in `b`. */
ALWAYS_INLINE void sort_quarters(vec *a, vec *b) {
    vec evens = _mm512_shuffle_f32x4(*a, *b, 0x88);
    *b = _mm512_shuffle_f32x4(*a, *b, 0xdd);
    *a = evens;
}

/* First within the quarters of four rows, then among the quarters. */
ALWAYS_INLINE void vec_transpose(vec rows[VEC_LANES]) {
    UNROLL
    for (int i = 0; i < VEC_LANES; i += 4) {
        vec a = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
        vec b = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
        vec c = _mm512_unpacklo_ps(rows[i + 2], rows[i + 3]);
        vec d = _mm512_unpackhi_ps(rows[i + 2], rows[i + 3]);
        rows[i] = _mm512_shuffle_ps(a, c, 0x44);
        rows[i + 1] = _mm512_shuffle_ps(a, c, 0xee);
        rows[i + 2] = _mm512_shuffle_ps(b, d, 0x44);
        rows[i + 3] = _mm512_shuffle_ps(b, d, 0xee);
    }
    UNROLL
    for (int i = 0; i < 4; i++) {
        sort_quarters(&rows[i], &rows[i + 4]);
        sort_quarters(&rows[i + 8], &rows[i + 12]);
        sort_quarters(&rows[i], &rows[i + 8]);
        sort_quarters(&rows[i + 4], &rows[i + 12]);
    }
}

#endif
