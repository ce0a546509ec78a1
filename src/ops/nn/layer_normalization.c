/* LayerNormalization and RMSNormalization. */
#include "ops/core/registry.h"
#include "ops/nn/standardize.h"
#include "ops/reduce/reduce.h"

#include <math.h>

typedef struct layer_parameters {
    int64_t axis, stash_type;
    float epsilon;
} layer_parameters;

static const attribute_rule layer_attributes[] = {
    RULE(layer_parameters, axis, INT, .integer = -1),
    RULE(layer_parameters, stash_type, INT, .integer = SARD_FLOAT32),
    RULE(layer_parameters, epsilon, FLOAT, .real = 1e-5F),
    {0},
};

static sard_status normalized_axes(const op_call *call, uint32_t *mask) {
    int rank = call->inputs[0]->rank, axis;
    TRY(op_axis(call, ((const layer_parameters *)call->parameters)->axis, rank, &axis));
    *mask = axes_from(axis, rank);
    return SARD_OK;
}

static sard_status layer_infer(const op_call *call) {
    int64_t stash_type = ((const layer_parameters *)call->parameters)->stash_type;
    const tensor *x = call->inputs[0];
    if (!type_is_valid(stash_type) || !type_in((sard_type)stash_type, TYPES_FLOAT))
        return op_fail(call, "stash_type is %" PRId64 ", but must be a floating-point type",
                       stash_type);
    for (int i = 1; i < call->output_count; i++)
        call->outputs[i]->type = (sard_type)stash_type;
    if (x->rank < 0)
        return SARD_OK;
    uint32_t mask;
    TRY(normalized_axes(call, &mask));
    for (int i = 1; i < call->input_count; i++)
        if (call->inputs[i])
            TRY(op_expect_broadcast(call, call->inputs[i], x));
    for (int i = 0; i < call->output_count; i++)
        reduce_shape(x, i ? mask : 0, true, call->outputs[i]);
    return SARD_OK;
}

static void normalize(lane *current) {
    const op_call *call = current->call;
    if (call->node->op == &op_layer_normalization)
        lane_store(current, 1, lane_center(current));
    double epsilon = ((const layer_parameters *)call->parameters)->epsilon;
    double factor = 1 / sqrt(lane_mean_square(current) + epsilon);
    lane_store(current, 2, factor);
    lane_rescale(current, factor);
}

static sard_status layer_compute(const op_call *call) {
    lane_job job = {.x = call->inputs[0],
                    .visit = normalize,
                    .y = call->outputs[0],
                    .operands = {call->inputs[1], op_input(call, 2)}};
    TRY(normalized_axes(call, &job.axes));
    return lanes_run(call, &job);
}

#define LAYER_FIELDS                                                                               \
    .input_types = {TYPES_FLOAT}, .flags = OP_ANY_RANK, .rows = ROWS_FROM_AXIS,                    \
    .attributes = layer_attributes, .infer = layer_infer, .compute = layer_compute

/* `since` is left at 1, because ONNX Runtime's optimiser writes this operator into older opsets. */
const op_definition op_layer_normalization = {
    .name = "LayerNormalization",
    .inputs = {2, 3},
    .outputs = {1, 3},
    LAYER_FIELDS,
    .output_types = {LIKE(0), TYPES_FLOAT},
};

const op_definition op_rms_normalization = {
    .name = "RMSNormalization",
    .since = 23,
    .inputs = {2, 2},
    .outputs = {1, 1},
    LAYER_FIELDS,
    .output_types = {LIKE(1)},
};
