#include "ops/op.h"

#include <math.h>

static sard_status det_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    TRY(op_expect_rank(call, 0, 2, MAX_RANK));
    if (dim_differs(x->shape[x->rank - 1], x->shape[x->rank - 2]))
        return op_fail(call, "the input has shape %s, but its matrices must be square",
                       SHAPE_OF(x));
    tensor_set_shape(call->outputs[0], x->rank - 2, x->shape);
    return SARD_OK;
}

/* Clears a column below the diagonal, with partial pivoting. Returns the pivot, negated if rows
 * changed places. */
static double eliminate(double *matrix, int64_t size, int64_t column) {
    double *top = matrix + column * size, *best = top, *end = matrix + size * size;
    for (double *row = top + size; row < end; row += size)
        if (fabs(row[column]) > fabs(best[column]) || isnan(row[column]))
            best = row;
    for (int64_t j = column; j < size; j++) {
        double swapped = top[j];
        top[j] = best[j];
        best[j] = swapped;
    }
    for (double *row = top + size; top[column] != 0 && row < end; row += size) {
        double factor = row[column] / top[column];
        for (int64_t j = column + 1; j < size; j++)
            row[j] -= factor * top[j];
    }
    return best == top ? top[column] : -top[column];
}

static double det_work(const op_call *call) {
    const tensor *x = call->inputs[0];
    return (double)tensor_count(x) * (double)x->shape[x->rank - 1];
}

static sard_status det_compute(const op_call *call) {
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    int64_t size = x->shape[x->rank - 1];
    double *matrix = op_scratch(call, size * size, sizeof(double));
    if (!matrix)
        return fail_memory(call->error);
    for (int64_t i = 0; i < tensor_count(y); i++) {
        elements_read_float64(x->type, x->data, i * size * size, size * size, matrix);
        double determinant = 1;
        for (int64_t column = 0; column < size; column++) {
            determinant *= eliminate(matrix, size, column);
            if (column % 16 == 15 || (column == 0 && i % 256 == 0))
                TRY(op_poll(call));
        }
        elements_write_float64(y->type, y->data, i, 1, &determinant);
    }
    return SARD_OK;
}

const op_definition op_det = {
    .name = "Det",
    .since = 11,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT},
    .rows = ROWS_MATRICES,
    .infer = det_infer,
    .work = det_work,
    .compute = det_compute,
};
