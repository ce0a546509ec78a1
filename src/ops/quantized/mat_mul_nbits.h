/* MatMulNBits, as its fast paths see it.
 *
 * Column n of the weights is row n of the input WEIGHTS: `blocks` blocks of block_size codes, the
 * first code in a byte's lowest bits. A weight is (code - zero point) * scale, in float32. */
#ifndef OPS_QUANTIZED_MAT_MUL_NBITS_H
#define OPS_QUANTIZED_MAT_MUL_NBITS_H

#include "ops/core/op.h"

enum {
    NBITS_INPUT,
    NBITS_WEIGHTS,
    NBITS_SCALES,      /* [N, blocks] */
    NBITS_ZERO_POINTS, /* see nbits_zero_point */
    NBITS_GROUPS,      /* for each k, the block whose scale it takes, if not its own */
    NBITS_BIAS
};

/* The accuracy_level that lets the input be rounded to 8 bits. */
#define NBITS_ACCURACY_INT8 4

typedef struct nbits_parameters {
    int64_t K, N, bits, block_size, accuracy_level, weight_prepacked;
    int64_t blocks; /* in a column */
} nbits_parameters;

/* Code number `index` of a row of bytes. `bits` is 2, 4 or 8. */
static inline int packed_code(const uint8_t *row, int64_t bits, int64_t index) {
    return row[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

/* The zero point of one block of one row. `zero_points` is NULL for the middle of the range, or
 * holds floats, or codes with each row padded to whole bytes. */
float nbits_zero_point(const tensor *zero_points, int64_t bits, int64_t blocks, int64_t row,
                       int64_t block);

/* Whether the node's weights are constants, and in the plain order that fast paths pack. */
bool nbits_can_pack(const node *n);

/* Fails if the input is given and cannot have `wanted` elements, whatever its shape. */
sard_status expect_element_count(const op_call *call, int index, int64_t wanted);

/* Fails unless the attributes describe a packing. */
sard_status nbits_check_packing(int64_t bits, int64_t block_size, sard_error *error);

#endif
