#include "ops/core/op.h"

typedef struct shape_parameters {
    int64_t start, end;
} shape_parameters;

static const attribute_rule shape_attributes[] = {
    RULE(shape_parameters, start, INT),
    RULE(shape_parameters, end, INT, .integer = INT64_MAX),
    {0},
};

static int64_t clamp_axis(int64_t axis, int rank) {
    return clamp_i64(axis < 0 ? axis + rank : axis, 0, rank);
}

static sard_status shape_infer(const op_call *call) {
    const shape_parameters *parameters = call->parameters;
    int rank = call->inputs[0]->rank;
    dim count =
        rank < 0
            ? dim_fresh(call->dims)
            : max_i64(0, clamp_axis(parameters->end, rank) - clamp_axis(parameters->start, rank));
    tensor_set_shape(call->outputs[0], 1, &count);
    return SARD_OK;
}

static sard_status shape_compute(const op_call *call) {
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    int64_t start = clamp_axis(((const shape_parameters *)call->parameters)->start, x->rank);
    for (int64_t i = 0; i < y->shape[0]; i++)
        ((dim *)y->data)[i] = x->shape[start + i];
    return SARD_OK;
}

const op_definition op_shape = {
    .name = "Shape",
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL},
    .output_types = {TYPE(INT64)},
    .flags = OP_ANY_RANK | OP_READS_SHAPE,
    .rows = ROWS_SHAPE,
    .attributes = shape_attributes,
    .infer = shape_infer,
    .compute = shape_compute,
};

static sard_status size_compute(const op_call *call) {
    const tensor *x = call->inputs[0];
    *(dim *)call->outputs[0]->data = dim_product(call->dims, x->shape, x->rank);
    return SARD_OK;
}

const op_definition op_size = {
    .name = "Size",
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL},
    .output_types = {TYPE(INT64)},
    .flags = OP_ANY_RANK | OP_READS_SHAPE,
    .rows = ROWS_SIZE,
    .infer = op_infer_scalar,
    .compute = size_compute,
};
