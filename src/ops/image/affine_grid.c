#include "ops/image/affine_grid.h"

#include "base/walk.h"
#include "ops/image/sampling.h"

typedef struct affine_grid_parameters {
    int64_t align_corners;
} affine_grid_parameters;

static const attribute_rule affine_grid_attributes[] = {
    RULE(affine_grid_parameters, align_corners, INT),
    {0},
};

static sard_status affine_grid_infer(const op_call *call) {
    tensor *y = call->outputs[0];
    dim_list size;
    TRY(op_dims(call, 1, &size));
    if (size.count != 4 && size.count != 5)
        return op_fail(call, "size has %d items, but must have 4 or 5", size.count);
    int rank = size.count - 2;
    TRY(op_expect_shape(call, 0, 3, (dim[]){size.items[0], rank, rank + 1}));
    tensor_set_shape(y, size.count - 1, size.items + 1);
    y->shape[0] = dim_merge(call->inputs[0]->shape[0], size.items[0]);
    y->shape[y->rank++] = rank;
    return SARD_OK;
}

enum {
    CHUNK = 128 /* points of one row */
};

double affine_grid_coordinate(const op_call *call, int64_t position, int64_t size) {
    bool aligns = ((const affine_grid_parameters *)call->parameters)->align_corners;
    double at = 2 * (double)position;
    return (aligns ? at / (double)max_i64(size - 1, 1) : (at + 1) / (double)size) - 1;
}

/* Transforms `count` points of a row, whose last coordinates are `across`. */
static void transform_points(const op_call *call, int64_t row, const double *across, int64_t count,
                             double *points) {
    const tensor *theta = call->inputs[0], *y = call->outputs[0];
    int rank = y->rank - 2;
    int64_t position[MAX_RANK] = {0};
    index_split(rank, y->shape, row, position);
    for (int i = 0; i < rank; i++) {
        int64_t first = (position[0] * rank + i) * (rank + 1);
        double slope = real_at(theta, first), start = real_at(theta, first + rank);
        for (int j = 1; j < rank; j++)
            start += real_at(theta, first + j) *
                     affine_grid_coordinate(call, position[rank - j], y->shape[rank - j]);
        for (int64_t k = 0; k < count; k++)
            points[k * rank + i] = start + slope * across[k];
    }
}

static void transform_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const op_call *call = arguments;
    const tensor *y = call->outputs[0];
    int64_t rank = y->rank - 2, width = y->shape[rank];
    double across[CHUNK], points[3 * CHUNK];
    for (int64_t column = 0; column < width; column += CHUNK) {
        int64_t count = min_i64(CHUNK, width - column);
        for (int64_t k = 0; k < count; k++)
            across[k] = affine_grid_coordinate(call, column + k, width);
        for (int64_t row = begin; row < end; row++) {
            transform_points(call, row, across, count, points);
            elements_write_float64(y->type, y->data, (row * width + column) * rank, count * rank,
                                   points);
        }
    }
}

static sard_status affine_grid_compute(const op_call *call) {
    const tensor *y = call->outputs[0];
    parallel_ranges(call->runtime->pool, tensor_span(y, 0, y->rank - 2),
                    divide_up(8192, y->shape[y->rank - 2]), transform_rows, call);
    return SARD_OK;
}

const op_definition op_affine_grid = {
    .name = "AffineGrid",
    .since = 20,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT, TYPE(INT64)},
    .host_inputs = INPUT(1),
    .attributes = affine_grid_attributes,
    .infer = affine_grid_infer,
    .compute = affine_grid_compute,
};
