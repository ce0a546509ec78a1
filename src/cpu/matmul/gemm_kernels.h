/* C = A B, with A as it lies and B packed.
 *
 * B is cut into panels of `panel` columns, one after another. A panel holds its rows in order. The
 * last panel has as few whole vectors as it needs, padded with zeros. Each element of C is one
 * chain of multiply-adds in ascending k, however the work is split. */
#ifndef CPU_MATMUL_GEMM_KERNELS_H
#define CPU_MATMUL_GEMM_KERNELS_H

#include "cpu/elementwise/epilogue.h"

/* A multiple of every instruction set's panel. */
#define GEMM_COLUMN_UNIT 64

typedef struct gemm_block {
    int64_t rows, columns;
    /* A row of A is `taps` runs of `depth` floats. With `a_runs`, run t of row r starts at
     * a_runs[t * rows + r]. Without, there is one tap, at a + r * a_stride. */
    int64_t taps, depth;
    const float *const *a_runs;
    const float *a;
    int64_t a_stride;
    const float *b; /* the block's first panel */
    float *c;       /* the block's first element */
    int64_t c_stride;
    const bound_epilogue *epilogue; /* may be NULL */
    int64_t row, column;            /* of the block, in the matrix that the epilogue is bound to */
    const float *zeros;             /* a run that is padding, which a tile may skip; or NULL */
    /* What the tiles fetch into cache as they go. NULL means the weights that follow their own,
     * which suits no B in scratch memory: another worker may be writing there. */
    const void *next;
    int64_t next_bytes;
    bool is_cold; /* C and the residual are not in cache, so the tiles fetch those too */
} gemm_block;

struct gemm_kernels {
    int64_t lanes, panel, tile_rows;
    void (*multiply)(const gemm_block *block);
};

DECLARE_KERNELS(gemm);

#endif
