/* C = A B with both factors in bfloat16 and the sums in float32, on processors that have such
 * products. They treat subnormal numbers as 0.
 *
 * The depth is padded with zeros to a multiple of `group`. B is cut into panels of `panel` columns,
 * also padded. For each group of rows, a panel holds that many numbers of each column in turn. Each
 * element of C adds its groups in ascending order, however the work is split. */
#ifndef CPU_MATMUL_BFLOAT16_KERNELS_H
#define CPU_MATMUL_BFLOAT16_KERNELS_H

#include "cpu/elementwise/epilogue.h"

typedef struct bfloat16_block {
    int64_t rows, columns;
    int64_t depth;     /* padded */
    const uint16_t *a; /* the block's first row; rows are dense */
    const uint16_t *b; /* the block's first panel */
    float *y;          /* the whole result */
    int64_t y_stride;
    const bound_epilogue *epilogue;
    int64_t row, column; /* of the block, in the result */
} bfloat16_block;

/* The portable variant is all zeros. */
struct bfloat16_kernels {
    int64_t panel; /* the same as the float32 GEMM's */
    int64_t group;
    /* Rounds to the nearest, with ties to even, and adds zeros up to a whole group. */
    void (*round_row)(const float *x, int64_t count, uint16_t *y);
    void (*multiply)(const bfloat16_block *block);
};

DECLARE_KERNELS(bfloat16);

#endif
