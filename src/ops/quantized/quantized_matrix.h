/* The constant weights of a weight-only product, as a provider reads them to pack them. */
#ifndef OPS_QUANTIZED_QUANTIZED_MATRIX_H
#define OPS_QUANTIZED_QUANTIZED_MATRIX_H

#include "ops/quantized/compressed_weight.h"

/* A weight is (code - zero point) * scale. The blocks lie along the depth. */
typedef struct quantized_matrix {
    value *codes, *scales, *zero_points; /* the last two may be NULL */
    int64_t depth, columns, block_size;
    /* QMoE stacks a matrix for each expert, and the columns are numbered through all of them. Any
     * other operator has one. */
    int64_t count;
    int bits;
    int offset;                           /* which makes a signed code unsigned */
    int64_t depth_stride, column_stride;  /* in codes */
    int64_t block_stride, channel_stride; /* in scales */
    bool is_nbits;                        /* its zero points are those of nbits_zero_point */
    /* With `is_nbits`: a column is one block, and a matrix's zero points are packed as one row. */
    bool packs_zeros_by_column;
} quantized_matrix;

/* With `flips`, the rows of the codes are the matrix's columns. */
quantized_matrix matrix_of_weight(const compressed_weight *weight, bool flips);
quantized_matrix matrix_of_nbits(const node *n);

/* These need the constants to be loaded. Codes and zero points both include the offset. */
static inline unsigned matrix_code(const quantized_matrix *m, int64_t index) {
    const uint8_t *bytes = m->codes->facts.data;
    uint64_t place = (uint64_t)index * (uint64_t)m->bits;
    return (bytes[place / 8] >> place % 8 & ((1U << m->bits) - 1)) ^ (unsigned)m->offset;
}

float matrix_scale(const quantized_matrix *m, int64_t block, int64_t column);
float matrix_zero_point(const quantized_matrix *m, int64_t block, int64_t column);

/* matrix_zero_point with `is_nbits`, for zero points that need not be constants. They may be NULL.
 */
float matrix_nbits_zero_point(const quantized_matrix *m, const tensor *zero_points, int64_t block,
                              int64_t column);

/* The bytes that each zero point needs: 4 unless all are bytes, and 0 if they are one byte. */
int matrix_zero_size(const quantized_matrix *m);

#endif
