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

static void transform_points(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const op_call *call = arguments;
    const tensor *theta = call->inputs[0], *y = call->outputs[0];
    bool aligns = ((const affine_grid_parameters *)call->parameters)->align_corners;
    int rank = y->rank - 2;
    int64_t position[MAX_RANK] = {0};
    index_split(rank + 1, y->shape, begin, position);
    for (int64_t point = begin; point < end; point++, index_next(rank + 1, y->shape, position)) {
        for (int i = 0; i < rank; i++) {
            int64_t row = (position[0] * rank + i) * (rank + 1);
            double sum = real_at(theta, row + rank);
            for (int j = 0; j < rank; j++) {
                double at = 2 * (double)position[rank - j], size = (double)y->shape[rank - j];
                sum += real_at(theta, row + j) *
                       ((aligns ? at / fmax(size - 1, 1) : (at + 1) / size) - 1);
            }
            set_real(y, point * rank + i, sum);
        }
    }
}

static sard_status affine_grid_compute(const op_call *call) {
    const tensor *y = call->outputs[0];
    parallel_ranges(call->runtime->pool, tensor_span(y, 0, y->rank - 1), 4096, transform_points,
                    call);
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
