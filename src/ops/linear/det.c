/* Det, and ONNX Runtime's Inverse, by Gaussian elimination in float64. */
#include "ops/core/op.h"

#include <math.h>

static sard_status expect_square(const op_call *call) {
    const tensor *x = call->inputs[0];
    TRY(op_expect_rank(call, 0, 2, MAX_RANK));
    if (dim_differs(x->shape[x->rank - 1], x->shape[x->rank - 2]))
        return op_fail(call, "the input has shape %s, but its matrices must be square",
                       SHAPE_OF(x));
    return SARD_OK;
}

static sard_status det_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    TRY(expect_square(call));
    tensor_set_shape(call->outputs[0], x->rank - 2, x->shape);
    return SARD_OK;
}

/* Clears a column below the diagonal, with partial pivoting, in `size` rows of `width` elements.
 * Returns the pivot, negated if rows changed places. */
static double eliminate(double *matrix, int64_t size, int64_t width, int64_t column) {
    double *top = matrix + column * width, *best = top, *end = matrix + size * width;
    for (double *row = top + width; row < end; row += width)
        if (fabs(row[column]) > fabs(best[column]) || isnan(row[column]))
            best = row;
    for (int64_t j = column; j < width; j++) {
        double swapped = top[j];
        top[j] = best[j];
        best[j] = swapped;
    }
    for (double *row = top + width; top[column] != 0 && row < end; row += width) {
        double factor = row[column] / top[column];
        for (int64_t j = column + 1; j < width; j++)
            row[j] -= factor * top[j];
    }
    return best == top ? top[column] : -top[column];
}

static double elimination_work(const op_call *call) {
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
            determinant *= eliminate(matrix, size, size, column);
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
    .work = elimination_work,
    .compute = det_compute,
};

static sard_status inverse_infer(const op_call *call) {
    TRY(expect_square(call));
    return op_infer_same(call);
}

/* Each row of `matrix` holds a row of A and then one of B. This replaces B with A's inverse times
 * B. A pivot of 0 gives infinities and NaNs. */
static sard_status solve(const op_call *call, double *matrix, int64_t size) {
    int64_t width = 2 * size;
    for (int64_t column = 0; column < size; column++) {
        eliminate(matrix, size, width, column);
        if (column % 16 == 15)
            TRY(op_poll(call));
    }
    for (int64_t i = size - 1; i >= 0; i--) {
        double *row = matrix + i * width;
        for (int64_t below = i + 1; below < size; below++)
            for (int64_t j = size; j < width; j++)
                row[j] -= row[below] * matrix[below * width + j];
        for (int64_t j = size; j < width; j++)
            row[j] /= row[i];
        if (i % 16 == 15)
            TRY(op_poll(call));
    }
    return SARD_OK;
}

static sard_status inverse_compute(const op_call *call) {
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    int64_t size = x->shape[x->rank - 1], count = tensor_span(x, 0, x->rank - 2);
    double *matrix = op_scratch(call, 2 * size * size, sizeof(double));
    if (!matrix)
        return fail_memory(call->error);
    for (int64_t batch = 0; batch < count; batch++) {
        for (int64_t i = 0; i < size; i++) {
            double *row = matrix + 2 * i * size;
            elements_read_float64(x->type, x->data, (batch * size + i) * size, size, row);
            for (int64_t j = 0; j < size; j++)
                row[size + j] = i == j;
        }
        TRY(solve(call, matrix, size));
        for (int64_t i = 0; i < size; i++)
            elements_write_float64(y->type, y->data, (batch * size + i) * size, size,
                                   matrix + (2 * i + 1) * size);
        if (batch % 256 == 0)
            TRY(op_poll(call));
    }
    return SARD_OK;
}

const op_definition op_inverse = {
    .name = "Inverse",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT},
    .rows = ROWS_MATRICES,
    .infer = inverse_infer,
    .work = elimination_work,
    .compute = inverse_compute,
};
