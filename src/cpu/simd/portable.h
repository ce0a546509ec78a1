/* vector.h in plain C. The compiler maps these four lanes to its target's baseline vectors. */
#ifndef CPU_SIMD_PORTABLE_H
#define CPU_SIMD_PORTABLE_H

#include <math.h>
#include <string.h>

#define VEC_LANES 4
#define VEC_REGISTERS 16

typedef float vec __attribute__((vector_size(16)));
typedef int32_t vec_mask __attribute__((vector_size(16)));

#define vec_fma(a, b, c) ((a) * (b) + (c))
#define vec_less(a, b) ((a) < (b))
#define vec_equal(a, b) ((a) == (b))

ALWAYS_INLINE vec vec_broadcast(float x) {
    return (vec){x, x, x, x};
}

ALWAYS_INLINE vec vec_zero(void) {
    return vec_broadcast(0);
}

ALWAYS_INLINE vec vec_load(const float *x) {
    vec v;
    memcpy(&v, x, sizeof v);
    return v;
}

ALWAYS_INLINE void vec_store(float *y, vec v) {
    memcpy(y, &v, sizeof v);
}

#include "cpu/simd/four_lanes.h"

ALWAYS_INLINE vec vec_select(vec_mask mask, vec a, vec b) {
    return (vec)((mask & (vec_mask)a) | (~mask & (vec_mask)b));
}

ALWAYS_INLINE vec vec_max(vec a, vec b) {
    return vec_select(a > b, a, b);
}

ALWAYS_INLINE vec vec_min(vec a, vec b) {
    return vec_select(a < b, a, b);
}

ALWAYS_INLINE vec vec_sqrt(vec x) {
    return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

ALWAYS_INLINE vec vec_round(vec x) {
    vec magnitude = (vec)((vec_mask)x & INT32_MAX), rounded = magnitude + 0x1p23F - 0x1p23F;
    return vec_select(magnitude < 0x1p23F, (vec)((vec_mask)rounded | ((vec_mask)x & INT32_MIN)), x);
}

ALWAYS_INLINE float vec_total(vec v) {
    return (v[0] + v[2]) + (v[1] + v[3]);
}

ALWAYS_INLINE float vec_largest(vec v) {
    vec half = vec_max(v, (vec){v[2], v[3], v[0], v[1]});
    return half[0] > half[1] ? half[0] : half[1];
}

ALWAYS_INLINE void vec_transpose(vec rows[VEC_LANES]) {
    vec a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    UNROLL
    for (int i = 0; i < VEC_LANES; i++)
        rows[i] = (vec){a[i], b[i], c[i], d[i]};
}

#endif
