/* vector.h for NEON. */
#ifndef CPU_SIMD_NEON_H
#define CPU_SIMD_NEON_H

#include <arm_neon.h>

#define VEC_LANES 4
#define VEC_REGISTERS 32

typedef float32x4_t vec;
typedef uint32x4_t vec_mask;

#define vec_load vld1q_f32
#define vec_store vst1q_f32
#define vec_broadcast vdupq_n_f32
#define vec_zero() vdupq_n_f32(0)
#define vec_fma(a, b, c) vfmaq_f32(c, a, b)
#define vec_sqrt vsqrtq_f32
#define vec_round vrndnq_f32
#define vec_less vcltq_f32
#define vec_equal vceqq_f32
#define vec_select vbslq_f32
#define vec_total(v) vaddv_f32(vadd_f32(vget_low_f32(v), vget_high_f32(v)))
#define vec_largest vmaxvq_f32

#include "cpu/simd/four_lanes.h"

/* NEON's own maximum and minimum treat NaN differently. */
ALWAYS_INLINE vec vec_max(vec a, vec b) {
    return vec_select(vec_less(b, a), a, b);
}

ALWAYS_INLINE vec vec_min(vec a, vec b) {
    return vec_select(vec_less(a, b), a, b);
}

ALWAYS_INLINE void vec_transpose(vec rows[VEC_LANES]) {
    float32x4x2_t even = vzipq_f32(rows[0], rows[2]), odd = vzipq_f32(rows[1], rows[3]);
    rows[0] = vzip1q_f32(even.val[0], odd.val[0]);
    rows[1] = vzip2q_f32(even.val[0], odd.val[0]);
    rows[2] = vzip1q_f32(even.val[1], odd.val[1]);
    rows[3] = vzip2q_f32(even.val[1], odd.val[1]);
}

#endif
