/* Gather, GatherElements and GatherND. */
#include "ops/core/compose.h"
#include "ops/index/positions.h"

typedef struct gather_parameters {
    int64_t axis, batch_dims;
} gather_parameters;

static const attribute_rule gather_attributes[] = {RULE(gather_parameters, axis, INT), {0}};
static const attribute_rule gather_nd_attributes[] = {RULE(gather_parameters, batch_dims, INT),
                                                      {0}};

static const gather_parameters *parameters_of(const op_call *call) {
    return call->parameters;
}

static sard_status gather_infer(const op_call *call) {
    const tensor *x = call->inputs[0], *indices = call->inputs[1];
    tensor *y = call->outputs[0];
    int indexed, rank = x->rank - 1 + indices->rank;
    TRY(op_axis(call, parameters_of(call)->axis, x->rank, &indexed));
    TRY(op_check_rank(call, rank));
    tensor_set_shape(y, indexed, x->shape);
    for (int axis = 0; axis < indices->rank; axis++)
        y->shape[y->rank++] = indices->shape[axis];
    for (int axis = indexed + 1; axis < x->rank; axis++)
        y->shape[y->rank++] = x->shape[axis];
    return SARD_OK;
}

static sard_status gather_compute(const op_call *call) {
    const tensor *x = call->inputs[0];
    int axis = axis_from_start(parameters_of(call)->axis, x->rank);
    int64_t *positions;
    TRY(positions_on_axis(call, axis, &positions));
    take_positions(call, select_on_axis(x, axis, positions, tensor_count(call->inputs[1])));
    return SARD_OK;
}

const op_definition op_gather = {
    .name = "Gather",
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPES_INDEX},
    .moved_inputs = INPUT(0),
    .rows = ROWS_GATHER,
    .attributes = gather_attributes,
    .infer = gather_infer,
    .compute = gather_compute,
};

static sard_status gather_elements_infer(const op_call *call) {
    TRY(expect_element_indices(call, parameters_of(call)->axis));
    tensor_set_shape(call->outputs[0], call->inputs[1]->rank, call->inputs[1]->shape);
    return SARD_OK;
}

static sard_status gather_elements_compute(const op_call *call) {
    int64_t *positions;
    TRY(positions_of_elements(call, parameters_of(call)->axis, &positions));
    take_positions(call,
                   select_on_axis(call->inputs[0], -1, positions, tensor_count(call->inputs[1])));
    return SARD_OK;
}

const op_definition op_gather_elements = {
    .name = "GatherElements",
    .since = 11,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPES_INDEX},
    .flags = OP_ANY_RANK,
    .moved_inputs = INPUT(0),
    .rows = ROWS_GATHER_ELEMENTS,
    .attributes = gather_attributes,
    .infer = gather_elements_infer,
    .compute = gather_elements_compute,
};

static sard_status gather_nd_infer(const op_call *call) {
    return shape_of_slices(call, parameters_of(call)->batch_dims, call->outputs[0]);
}

static sard_status gather_nd_compute(const op_call *call) {
    int64_t *positions, count, length;
    TRY(positions_of_slices(call, (int)parameters_of(call)->batch_dims, &positions, &count,
                            &length));
    take_positions(call, (selection){.outer = 1,
                                     .size = tensor_count(call->inputs[0]) / length,
                                     .inner = length,
                                     .count = count,
                                     .positions = positions});
    return SARD_OK;
}

const op_definition op_gather_nd = {
    .name = "GatherND",
    .since = 11,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPES_INDEX},
    .moved_inputs = INPUT(0),
    .rows = ROWS_GATHER_ND,
    .attributes = gather_nd_attributes,
    .infer = gather_nd_infer,
    .compute = gather_nd_compute,
};

const op_definition op_microsoft_gather_nd = {MICROSOFT_ALIAS("GatherND", op_gather_nd, 2, 2)};
