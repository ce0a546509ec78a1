/* Matrices of 4 or 8 bits with a scale for each block, in the layout of MatMulNBits. That operator
 * can round its input for each block of each row, so no row affects another. */
#ifndef QUANTIZE_BLOCKS_H
#define QUANTIZE_BLOCKS_H

#include "base/thread_pool.h"
#include "quantize/weights.h"

/* Start from `(block_matrix){.bits = bits}`. */
typedef struct block_matrix {
    int bits;
    int64_t depth;
    tensor codes, scales, zero_points; /* only 4 bits have zero points */
    bool is_close;                     /* false if the weights overflow or lose too much */
} block_matrix;

/* Rounds a loaded matrix. `importance` is NULL, or has the mean square of the input that multiplies
 * each position of the depth. The caller releases the result, also after a failure. */
sard_status blocks_round(const tensor *weights, weight_axes axes, const float *importance,
                         thread_pool *pool, allocator *account, block_matrix *result,
                         sard_error *error);
void blocks_release(block_matrix *matrix);

/* Builds the product of `x` and the matrix, in integers if `rounds_input`. */
value *blocks_multiply(builder *b, const block_matrix *matrix, value *x, bool rounds_input);

/* Builds a gather of whole channels, whose depth must be a multiple of WEIGHT_BLOCK. With
 * `is_tied`, it reads the same constant as blocks_multiply does. */
value *blocks_gather(builder *b, const block_matrix *matrix, value *indices, bool is_tied);

#endif
