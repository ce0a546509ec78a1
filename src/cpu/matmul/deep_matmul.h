/* A matmul by packed weights that are deep and narrow. A few rows of it would leave most threads
 * without work, so its depth is cut into fixed chunks, whose sums are then added in order. Only the
 * weights' shape decides this, so the bits depend neither on the threads nor on the rows. */
#ifndef CPU_MATMUL_DEEP_MATMUL_H
#define CPU_MATMUL_DEEP_MATMUL_H

#include "cpu/steps.h"
#include "ops/linear/mat_mul.h"

typedef struct deep_matmul {
    const provider *cpu;
    const tensor *a, *y;
    const float *packed;
    mat_mul_geometry geometry;
    int64_t a_stride;
    bound_epilogue epilogue;
} deep_matmul;

static inline bool is_deep_matmul(int64_t depth, int64_t columns) {
    return depth >= 8192 && columns <= 256;
}

void deep_matmul_emit(binder *b, const deep_matmul *given);

#endif
