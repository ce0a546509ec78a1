/* The numbers that the matmuls on tensor cores take. gpu/cuda/mma.c works them out. */
#ifndef GPU_CUDA_KERNELS_MATMUL_ARGUMENTS_H
#define GPU_CUDA_KERNELS_MATMUL_ARGUMENTS_H

#include "gpu/kernels/arguments.h"

/* A thread block is four warps, two down and two across, and computes one tile of the result. */
#define MMA_THREADS 128

/* A stage of the pipeline holds this many bytes of the depth, for each row and column of a tile. */
#define MMA_LINE_BYTES(rows, columns) ((rows) + (columns) > 128 ? 64 : 16384 / ((rows) + (columns)))
#define MMA_STAGE_BYTES(rows, columns) (((rows) + (columns)) * MMA_LINE_BYTES(rows, columns))

/* Two thread blocks fit in the 100 KiB of sm_86 and sm_89, and two staged ones in sm_75's 64. */
#define MMA_SHARED_BYTES(rows, columns, is_async)                                                  \
    ((is_async) ? 48 << 10 : 2 * MMA_STAGE_BYTES(rows, columns))

/* Thread blocks go down a band of this many tiles before they go across, so that those which run
 * together share their factors in the L2 cache. */
#define MMA_BAND 8

/* Where the depth is split, the parts' sums pass through this pointer, and each tile has a counter.
 * Streams may run at the same time, so each has its own set of counters. */
#define MMA_PARTS_POINTER (FIRST_OPERAND + 4)
#define MMA_MOST_SPLIT_TILES 128
#define MMA_COUNTER_SETS 512

/* n / d is n * multiplier >> shift, for n from 0 to INT32_MAX. All zeros give a quotient of 0. */
typedef struct mma_divisor {
    unsigned multiplier, shift;
} mma_divisor;

/* A place in A. The arithmetic on both numbers wraps. `position` packs the coordinates of the image
 * into fields of bits, each biased so that its top bit is set unless it is negative. */
typedef struct mma_place {
    unsigned offset, position;
} mma_place;

/* Maps an index over four nested axes to a place. The index is divided by each divisor in turn, and
 * the place is the sum of the index and the three quotients, each times its step. */
typedef struct mma_axes {
    mma_divisor divisors[3];
    mma_place steps[4];
} mma_axes;

/* A is always read as an image, of which a matrix is the case with one tap and no padding. Its
 * element lies at the sum of `origin`, its row's place and its depth's place. */
typedef struct mma_arguments {
    matmul_arguments matmul;
    mma_divisor by_parts, by_tiles, by_band; /* the last two count tiles of one batch */
    int tiles_down, tiles_across;
    mma_axes row_axes, depth_axes;
    mma_place origin;
    unsigned top_bits, image_size; /* of the fields of a position */
    int b_by_rows;                 /* B is read along its columns, and not along the depth */
    /* These say where pieces of 16 bytes are whole and aligned. The last has a bit for each op. */
    int a_in_vectors, b_in_vectors, y_in_vectors, operands_in_vectors;
    int y_row_stride, batch_rows, batch_columns; /* Y as one matrix, and a batch's step in it */
    int counter_set;
} mma_arguments;

#endif
