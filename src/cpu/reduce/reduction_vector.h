/* The reduction of one row, in the order that reduction_kernels.h states. */
#ifndef CPU_REDUCE_REDUCTION_VECTOR_H
#define CPU_REDUCE_REDUCTION_VECTOR_H

#include "cpu/reduce/reduction_kernels.h"
#include "cpu/simd/vector.h"

#include <math.h>

#define REDUCTION_PARTS 16
#define REDUCTION_VECTORS (REDUCTION_PARTS / VEC_LANES)

ALWAYS_INLINE vec reduction_identity(reduction_code code) {
    return vec_broadcast(code == REDUCTION_MAX ? -INFINITY : code == REDUCTION_MIN ? INFINITY : 0);
}

ALWAYS_INLINE vec reduction_combine(reduction_code code, vec a, vec b) {
    if (code == REDUCTION_MAX)
        return vec_max_or_nan(b, a);
    if (code == REDUCTION_MIN)
        return vec_min_or_nan(b, a);
    return a + b;
}

ALWAYS_INLINE vec reduction_add(reduction_code code, vec partial, vec x, vec center) {
    if (code == REDUCTION_SUM_SQUARE)
        return vec_fma(x - center, x - center, partial);
    return reduction_combine(code, partial, code == REDUCTION_SUM_ABS ? vec_abs(x) : x);
}

/* `count` is a power of two. */
ALWAYS_INLINE vec reduction_halves(reduction_code code, vec *partials, int count) {
    UNROLL
    for (int level = 1; level <= 4; level++) {
        int half = count >> level;
        UNROLL
        for (int i = 0; i < half; i++)
            partials[i] = reduction_combine(code, partials[i], partials[i + half]);
    }
    return partials[0];
}

ALWAYS_INLINE float reduction_lanes(reduction_code code, vec v) {
    if (code != REDUCTION_MAX && code != REDUCTION_MIN)
        return vec_total(v);
    if (isnan(vec_total(vec_select(vec_equal(v, v), vec_zero(), v))))
        return NAN;
    return code == REDUCTION_MAX ? vec_largest(v) : -vec_largest(-v);
}

ALWAYS_INLINE float reduction_row(reduction_code code, const float *x, int64_t length,
                                  float center) {
    vec partials[REDUCTION_VECTORS], middle = vec_broadcast(center);
    UNROLL
    for (int v = 0; v < REDUCTION_VECTORS; v++)
        partials[v] = reduction_identity(code);
    for (; length >= REDUCTION_PARTS; length -= REDUCTION_PARTS, x += REDUCTION_PARTS) {
        UNROLL
        for (int64_t v = 0; v < REDUCTION_VECTORS; v++)
            partials[v] = reduction_add(code, partials[v], vec_load(x + v * VEC_LANES), middle);
    }
    UNROLL
    for (int64_t v = 0; v < REDUCTION_VECTORS; v++) {
        int64_t left = length - v * VEC_LANES;
        if (left > 0)
            partials[v] = vec_keep_first(
                reduction_add(code, partials[v], vec_load_some(x + v * VEC_LANES, left), middle),
                left, partials[v]);
    }
    return reduction_lanes(code, reduction_halves(code, partials, REDUCTION_VECTORS));
}

/* One of the sums, over a row of any length. */
ALWAYS_INLINE double reduction_long_row(reduction_code code, const float *x, int64_t length,
                                        float center) {
    double sum = 0;
    for (int64_t i = 0; i < length; i += REDUCTION_CHUNK)
        sum += reduction_row(code, x + i, min_i64(REDUCTION_CHUNK, length - i), center);
    return sum;
}

#endif
