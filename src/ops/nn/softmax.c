/* Softmax, LogSoftmax and Hardmax. */
#include "ops/core/compose.h"
#include "ops/reduce/lanes.h"

#include <math.h>

typedef struct softmax_parameters {
    int64_t axis;
} softmax_parameters;

static const attribute_rule softmax_attributes[] = {
    RULE(softmax_parameters, axis, INT, .integer = -1),
    {0},
};

/* Whether the axes after `axis` are known to have size 1. */
static bool is_last_in_effect(const tensor *x, int64_t axis) {
    if (x->rank < 0)
        return axis == -1;
    for (int64_t i = axis < 0 ? axis + x->rank : axis; i >= 0 && i < x->rank - 1; i++)
        if (x->shape[i + 1] != 1)
            return false;
    return true;
}

/* Before opset 13, `axis` and all those after it act as one. */
static sard_status softmax_upgrade(builder *b, node *n) {
    const attribute *given = node_attribute(n, "axis");
    value *x = node_input(n, 0);
    if (n->opset >= 13 || !x || n->input_count != 1 || n->output_count != 1 ||
        (given && given->kind != ATTRIBUTE_INT))
        return SARD_OK;
    int64_t axis = given ? given->integer : 1;
    if (is_last_in_effect(&x->facts, axis))
        return node_set_attribute(n, (attribute)SET_INT("axis", axis)) ? SARD_OK
                                                                       : fail_memory(b->error);
    value *rows = build(b, &op_flatten, VALUES(x), WITH(SET_INT("axis", axis)));
    rows = build(b, n->op, VALUES(rows), NULL);
    return build_replace(b, n, compose_reshape_like(b, rows, x));
}

static sard_status softmax_axis(const op_call *call, int *axis) {
    return op_axis(call, ((const softmax_parameters *)call->parameters)->axis,
                   call->inputs[0]->rank, axis);
}

static sard_status softmax_infer(const op_call *call) {
    int axis;
    TRY(softmax_axis(call, &axis));
    return op_infer_same(call);
}

static void normalize(lane *current) {
    const op_definition *op = current->call->node->op;
    int64_t best = lane_extreme(current, true, false);
    double *x = current->reals, largest = x[best], sum = 0;
    for (int64_t i = 0; i < current->length; i++) {
        double weight = op == &op_hardmax ? i == best : exp(x[i] - largest);
        sum += weight;
        x[i] = op == &op_log_softmax ? x[i] - largest : weight;
    }
    double log_sum = log(sum);
    for (int64_t i = 0; i < current->length; i++)
        x[i] = op == &op_log_softmax ? x[i] - log_sum : x[i] / sum;
}

static sard_status softmax_compute(const op_call *call) {
    int axis;
    TRY(softmax_axis(call, &axis));
    return lanes_run(call, &(lane_job){.x = call->inputs[0],
                                       .axes = 1U << axis,
                                       .visit = normalize,
                                       .y = call->outputs[0]});
}

#define SOFTMAX(onnx_name)                                                                         \
    {                                                                                              \
        .name = (onnx_name), .inputs = {1, 1}, .outputs = {1, 1}, .input_types = {TYPES_FLOAT},    \
        .attributes = softmax_attributes, .upgrade = softmax_upgrade, .rows = ROWS_ALONG_AXIS,     \
        .infer = softmax_infer, .compute = softmax_compute,                                        \
    }

const op_definition op_hardmax = SOFTMAX("Hardmax");
const op_definition op_log_softmax = SOFTMAX("LogSoftmax");
const op_definition op_softmax = SOFTMAX("Softmax");
