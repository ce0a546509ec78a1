#include "ops/reduce/lanes.h"

typedef struct lp_parameters {
    int64_t axis, p;
} lp_parameters;

static const attribute_rule lp_attributes[] = {
    RULE(lp_parameters, axis, INT, .integer = -1),
    RULE(lp_parameters, p, INT, .integer = 2),
    {0},
};

static sard_status lp_infer(const op_call *call) {
    const lp_parameters *parameters = call->parameters;
    if (parameters->p != 1 && parameters->p != 2)
        return op_fail(call, "p is %" PRId64 ", but must be 1 or 2", parameters->p);
    int axis;
    TRY(op_axis(call, parameters->axis, call->inputs[0]->rank, &axis));
    return op_infer_same(call);
}

static void normalize(lane *current) {
    double norm = lane_norm(current, (double)((const lp_parameters *)current->call->parameters)->p);
    for (int64_t i = 0; i < current->length; i++)
        current->reals[i] = norm == 0 ? 0 : current->reals[i] / norm;
}

static sard_status lp_compute(const op_call *call) {
    const tensor *x = call->inputs[0];
    int axis;
    TRY(op_axis(call, ((const lp_parameters *)call->parameters)->axis, x->rank, &axis));
    return lanes_run(
        call, &(lane_job){.x = x, .axes = 1U << axis, .visit = normalize, .y = call->outputs[0]});
}

const op_definition op_lp_normalization = {
    .name = "LpNormalization",
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT},
    .rows = ROWS_ALONG_AXIS,
    .attributes = lp_attributes,
    .infer = lp_infer,
    .compute = lp_compute,
};
