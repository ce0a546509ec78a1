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

ALWAYS_INLINE vec vec_dequantize(const vec_scale *s, const uint8_t *x, int64_t count) {
    return vec_from_int((vec_load_some_bytes(x, count) ^ s->flip) - s->zero) * s->scale;
}

#endif
