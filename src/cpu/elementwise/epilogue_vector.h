/* The part of an epilogue that kernels do in registers. */
#ifndef CPU_ELEMENTWISE_EPILOGUE_VECTOR_H
#define CPU_ELEMENTWISE_EPILOGUE_VECTOR_H

#include "cpu/elementwise/epilogue.h"
#include "cpu/simd/vector.h"

#include <math.h>

/* An epilogue for the vectors of one column, unpacked so that a loop can keep it in registers. */
typedef struct vec_epilogue {
    vec bias, low, high;
    const float *residual;
} vec_epilogue;

/* Adding -0 and clamping to the infinities change nothing, so neither needs a branch. */
ALWAYS_INLINE vec_epilogue vec_epilogue_start(const bound_epilogue *bound, int64_t column,
                                              int64_t lanes) {
    return (vec_epilogue){
        .bias = bound->bias ? vec_load_some((const float *)bound->bias->data + column, lanes)
                            : -vec_zero(),
        .low = vec_broadcast(bound->clamps ? bound->low : -INFINITY),
        .high = vec_broadcast(bound->clamps ? bound->high : INFINITY),
        .residual = bound->residual ? (const float *)bound->residual->data : NULL};
}

/* Applies the epilogue to `sum`, and stores it `offset` elements into the result `y`. */
ALWAYS_INLINE void vec_epilogue_store(const vec_epilogue *bound, vec sum, float *y, int64_t offset,
                                      int64_t lanes) {
    sum += bound->bias;
    if (bound->residual)
        sum += vec_load_some(bound->residual + offset, lanes);
    vec_store_some(y + offset, vec_clamp(sum, bound->low, bound->high), lanes);
}

#endif
