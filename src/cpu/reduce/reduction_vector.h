/* The reduction of one row, in the order that reduction_kernels.h states. */
#ifndef CPU_REDUCE_REDUCTION_VECTOR_H
#define CPU_REDUCE_REDUCTION_VECTOR_H

#include "cpu/reduce/reduction_kernels.h"
#include "cpu/simd/vector.h"

#include <math.h>

#define FOLD_PARTS 16
#define FOLD_VECTORS (FOLD_PARTS / VEC_LANES)

ALWAYS_INLINE vec fold_identity(fold_code code) {
    return vec_broadcast(code == FOLD_MAX ? -INFINITY : code == FOLD_MIN ? INFINITY : 0);
}

ALWAYS_INLINE vec fold_combine(fold_code code, vec a, vec b) {
    if (code == FOLD_MAX)
        return vec_max_or_nan(b, a);
    if (code == FOLD_MIN)
        return vec_min_or_nan(b, a);
    return a + b;
}

ALWAYS_INLINE vec fold_add(fold_code code, vec partial, vec x, vec center) {
    if (code == FOLD_SUM_SQUARE)
        return vec_fma(x - center, x - center, partial);
    return fold_combine(code, partial, code == FOLD_SUM_ABS ? vec_abs(x) : x);
}

/* `count` is a power of two. */
ALWAYS_INLINE vec fold_halves(fold_code code, vec *partials, int count) {
    UNROLL
    for (int level = 1; level <= 4; level++) {
        int half = count >> level;
        UNROLL
        for (int i = 0; i < half; i++)
            partials[i] = fold_combine(code, partials[i], partials[i + half]);
    }
    return partials[0];
}

ALWAYS_INLINE float fold_lanes(fold_code code, vec v) {
    if (code != FOLD_MAX && code != FOLD_MIN)
        return vec_total(v);
    if (isnan(vec_total(vec_select(vec_equal(v, v), vec_zero(), v))))
        return NAN;
    return code == FOLD_MAX ? vec_largest(v) : -vec_largest(-v);
}

ALWAYS_INLINE float fold_row(fold_code code, const float *x, int64_t length, float center) {
    vec partials[FOLD_VECTORS], middle = vec_broadcast(center);
    UNROLL
    for (int v = 0; v < FOLD_VECTORS; v++)
        partials[v] = fold_identity(code);
    for (; length >= FOLD_PARTS; length -= FOLD_PARTS, x += FOLD_PARTS) {
        UNROLL
        for (int64_t v = 0; v < FOLD_VECTORS; v++)
            partials[v] = fold_add(code, partials[v], vec_load(x + v * VEC_LANES), middle);
    }
    UNROLL
    for (int64_t v = 0; v < FOLD_VECTORS; v++) {
        int64_t left = length - v * VEC_LANES;
        if (left > 0)
            partials[v] = vec_keep_first(
                fold_add(code, partials[v], vec_load_some(x + v * VEC_LANES, left), middle), left,
                partials[v]);
    }
    return fold_lanes(code, fold_halves(code, partials, FOLD_VECTORS));
}

/* One of the sums, over a row of any length. */
ALWAYS_INLINE double fold_long_row(fold_code code, const float *x, int64_t length, float center) {
    double sum = 0;
    for (int64_t i = 0; i < length; i += FOLD_CHUNK)
        sum += fold_row(code, x + i, min_i64(FOLD_CHUNK, length - i), center);
    return sum;
}

#endif
