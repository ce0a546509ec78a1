/* Vectors of 64-bit lanes, as wide as a `vec`. A comparison gives a vec_long of 0 and -1. */
#ifndef CPU_SIMD_DOUBLES_H
#define CPU_SIMD_DOUBLES_H

#include "cpu/simd/vector.h"

#include <math.h>
#include <string.h>

#define DOUBLE_LANES ((int64_t)VEC_LANES / 2)

typedef double vec_double __attribute__((vector_size(VEC_LANES * 4)));
typedef int64_t vec_long __attribute__((vector_size(VEC_LANES * 4)));
typedef uint64_t vec_long_bits __attribute__((vector_size(VEC_LANES * 4)));
typedef float half_of_floats __attribute__((vector_size(VEC_LANES * 2)));
typedef int32_t half_of_ints __attribute__((vector_size(VEC_LANES * 2)));

/* doubles_fma is fused, except in the portable build. doubles_max(a, b) and doubles_min(a, b) give
 * b when either is NaN. */
#if defined(SIMD_AVX512)
#define doubles_fma _mm512_fmadd_pd
#define doubles_sqrt _mm512_sqrt_pd
#define doubles_max _mm512_max_pd
#define doubles_min _mm512_min_pd
#elif defined(SIMD_AVX2)
#define doubles_fma _mm256_fmadd_pd
#define doubles_sqrt _mm256_sqrt_pd
#define doubles_max _mm256_max_pd
#define doubles_min _mm256_min_pd
#elif defined(SIMD_NEON)
#define doubles_fma(a, b, c) vfmaq_f64(c, a, b)
#define doubles_sqrt vsqrtq_f64
#else
#define doubles_fma(a, b, c) ((a) * (b) + (c))
#define doubles_sqrt(x) ((vec_double){sqrt((x)[0]), sqrt((x)[1])})
#endif

ALWAYS_INLINE vec_double doubles_broadcast(double x) {
    return x - (vec_double){0};
}

ALWAYS_INLINE vec_double doubles_load(const void *x) {
    vec_double v;
    memcpy(&v, x, sizeof v);
    return v;
}

ALWAYS_INLINE void doubles_store(void *y, vec_double v) {
    memcpy(y, &v, sizeof v);
}

ALWAYS_INLINE vec_double doubles_load_floats(const float *x) {
#if defined(SIMD_AVX2)
    return _mm256_cvtps_pd(_mm_loadu_ps(x));
#else
    half_of_floats narrow;
    memcpy(&narrow, x, sizeof narrow);
    return __builtin_convertvector(narrow, vec_double);
#endif
}

ALWAYS_INLINE void doubles_store_floats(float *y, vec_double v) {
    half_of_floats narrow = __builtin_convertvector(v, half_of_floats);
    memcpy(y, &narrow, sizeof narrow);
}

ALWAYS_INLINE vec_long longs_load_ints(const int32_t *x) {
#if defined(SIMD_AVX2)
    return (vec_long)_mm256_cvtepi32_epi64(_mm_loadu_si128((const void *)x));
#else
    half_of_ints narrow;
    memcpy(&narrow, x, sizeof narrow);
    return __builtin_convertvector(narrow, vec_long);
#endif
}

/* Stores the low half of each lane. */
ALWAYS_INLINE void longs_store_ints(int32_t *y, vec_long v) {
    half_of_ints narrow = __builtin_convertvector(v, half_of_ints);
    memcpy(y, &narrow, sizeof narrow);
}

/* `a` where the mask is set, and else `b`, for two compiler vectors of any one type. */
#define SELECT_LANES(mask, a, b)                                                                   \
    ((__typeof__(a))(((vec_long)(mask) & (vec_long)(a)) | (~(vec_long)(mask) & (vec_long)(b))))

#ifndef doubles_max
ALWAYS_INLINE vec_double doubles_max(vec_double a, vec_double b) {
    return SELECT_LANES(a > b, a, b);
}

ALWAYS_INLINE vec_double doubles_min(vec_double a, vec_double b) {
    return SELECT_LANES(a < b, a, b);
}
#endif

ALWAYS_INLINE vec_double doubles_abs(vec_double x) {
    return (vec_double)((vec_long)x & INT64_MAX);
}

/* `magnitude`, which is not negative, with the sign of `x`. */
ALWAYS_INLINE vec_double doubles_with_sign(vec_double magnitude, vec_double x) {
    return (vec_double)((vec_long)magnitude | ((vec_long)x & INT64_MIN));
}

ALWAYS_INLINE vec_long doubles_are_nan(vec_double x) {
    return (vec_long)(x != x);
}

#endif
