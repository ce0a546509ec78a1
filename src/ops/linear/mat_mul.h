/* The geometry of a matmul with numpy's rules. */
#ifndef OPS_LINEAR_MAT_MUL_H
#define OPS_LINEAR_MAT_MUL_H

#include "ops/core/op.h"

/* For each batch, [rows, depth] times [depth, columns]. A vector is one row of A, or one column of
 * B. The output is dense as [batches, rows, columns]. */
typedef struct mat_mul_geometry {
    int64_t batches, rows, depth, columns;
    int batch_rank;
    int64_t batch_shape[MAX_RANK];
    int64_t batch_strides[2][MAX_RANK]; /* of A and B; 0 where one is broadcast */
} mat_mul_geometry;

/* For operands with constant sizes and any strides, which have passed the shape rule. */
void mat_mul_measure(const tensor *a, const tensor *b, mat_mul_geometry *result);

/* Where a batch's matrix starts in A (operand 0) or B (1), in elements. */
static inline int64_t mat_mul_offset(const mat_mul_geometry *geometry, int operand, int64_t batch) {
    int64_t offset = 0;
    for (int axis = geometry->batch_rank - 1; axis >= 0; axis--) {
        offset += batch % geometry->batch_shape[axis] * geometry->batch_strides[operand][axis];
        batch /= geometry->batch_shape[axis];
    }
    return offset;
}

#endif
