/* ArgMax and ArgMin. */
#include "ops/core/registry.h"
#include "ops/reduce/lanes.h"
#include "ops/reduce/reduce.h"

typedef struct arg_parameters {
    int64_t axis, keepdims, select_last_index;
} arg_parameters;

static const attribute_rule arg_attributes[] = {
    RULE(arg_parameters, axis, INT),
    RULE(arg_parameters, keepdims, INT, .integer = 1),
    RULE(arg_parameters, select_last_index, INT),
    {0},
};

static sard_status arg_infer(const op_call *call) {
    const arg_parameters *parameters = call->parameters;
    const tensor *x = call->inputs[0];
    int axis;
    TRY(op_axis(call, parameters->axis, x->rank, &axis));
    if (x->shape[axis] == 0)
        return op_fail(call, "axis %d of the input %s is empty", axis, SHAPE_OF(x));
    reduce_shape(x, 1U << axis, parameters->keepdims, call->outputs[0]);
    return SARD_OK;
}

static void store_place(lane *current) {
    bool last = ((const arg_parameters *)current->call->parameters)->select_last_index;
    lane_store_integer(current, 0,
                       lane_extreme(current, current->call->node->op == &op_arg_max, last));
}

static sard_status arg_compute(const op_call *call) {
    const tensor *x = call->inputs[0];
    int axis;
    TRY(op_axis(call, ((const arg_parameters *)call->parameters)->axis, x->rank, &axis));
    return lanes_run(
        call, &(lane_job){.x = x, .axes = 1U << axis, .visit = store_place, .is_exact = true});
}

#define ARG_EXTREME(onnx_name)                                                                     \
    {                                                                                              \
        .name = (onnx_name), .inputs = {1, 1}, .outputs = {1, 1}, .input_types = {TYPES_NUMERIC},  \
        .output_types = {TYPE(INT64)}, .attributes = arg_attributes, .rows = ROWS_ALONG_AXIS,      \
        .infer = arg_infer, .compute = arg_compute,                                                \
    }

const op_definition op_arg_max = ARG_EXTREME("ArgMax");
const op_definition op_arg_min = ARG_EXTREME("ArgMin");
