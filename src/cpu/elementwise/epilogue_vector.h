/* The part of a finish that kernels do in registers. */
#ifndef CPU_ELEMENTWISE_EPILOGUE_VECTOR_H
#define CPU_ELEMENTWISE_EPILOGUE_VECTOR_H

#include "cpu/elementwise/epilogue.h"
#include "cpu/simd/vector.h"

#include <math.h>

/* A finish for the vectors of one column, unpacked so that a loop can keep it in registers. */
typedef struct vec_epilogue {
    vec bias, low, high;
    const float *residual;
} vec_epilogue;

/* Adding -0 and clamping to the infinities change nothing, so neither needs a branch. */
ALWAYS_INLINE vec_epilogue vec_epilogue_start(const bound_epilogue *f, int64_t column,
                                              int64_t lanes) {
    return (vec_epilogue){
        .bias = f->bias ? vec_load_some((const float *)f->bias->data + column, lanes) : -vec_zero(),
        .low = vec_broadcast(f->clamps ? f->low : -INFINITY),
        .high = vec_broadcast(f->clamps ? f->high : INFINITY),
        .residual = f->residual ? (const float *)f->residual->data : NULL};
}

/* Finishes `sum`, and stores it `offset` elements into the result `y`. */
ALWAYS_INLINE void vec_epilogue_store(const vec_epilogue *f, vec sum, float *y, int64_t offset,
                                      int64_t lanes) {
    sum += f->bias;
    if (f->residual)
        sum += vec_load_some(f->residual + offset, lanes);
    vec_store_some(y + offset, vec_clamp(sum, f->low, f->high), lanes);
}

#endif
