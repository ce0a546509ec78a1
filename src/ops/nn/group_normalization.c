/* GroupNormalization, and InstanceNormalization, in which each channel is a group. */
#include "ops/core/compose.h"
#include "ops/nn/standardize.h"

#include <math.h>

typedef struct group_parameters {
    float epsilon;
    int64_t num_groups, stash_type;
} group_parameters;

static const attribute_rule group_attributes[] = {
    RULE(group_parameters, epsilon, FLOAT, .real = 1e-5F),
    RULE(group_parameters, num_groups, INT, .is_required = true),
    RULE(group_parameters, stash_type, INT, .integer = SARD_FLOAT32),
    {0},
};

static const attribute_rule instance_attributes[] = {
    RULE(group_parameters, epsilon, FLOAT, .real = 1e-5F),
    {0},
};

static sard_status instance_upgrade(builder *b, node *n) {
    (void)b;
    node_remove_attribute(n, "consumed_inputs");
    return SARD_OK;
}

/* Before opset 21, the scale and the bias have an element for each group. */
static sard_status group_upgrade(builder *b, node *n) {
    if (n->opset >= 21 || n->input_count != 3 || n->output_count != 1 || !n->inputs[0] ||
        !n->inputs[1])
        return SARD_OK;
    group_parameters given;
    TRY(parameters_fill(n, group_attributes, &given, b->error));
    const tensor *scale = &n->inputs[1]->facts;
    if (given.num_groups < 1 ||
        (scale->rank == 1 && dim_differs(scale->shape[0], given.num_groups)))
        return SARD_OK;
    value *x = n->inputs[0], *grouped = INTS(b, 0, given.num_groups, -1);
    value *y = build(b, &op_instance_normalization,
                     VALUES(BUILD(b, op_reshape, x, grouped), n->inputs[1], n->inputs[2]),
                     WITH(SET_FLOAT("epsilon", given.epsilon)));
    return build_replace(b, n, compose_reshape_like(b, y, x));
}

static sard_status group_infer(const op_call *call) {
    int64_t groups = ((const group_parameters *)call->parameters)->num_groups;
    TRY(op_expect_rank(call, 0, 2, MAX_RANK));
    dim channels = call->inputs[0]->shape[1];
    if (call->node->op == &op_group_normalization) {
        if (groups < 1)
            return op_fail(call, "num_groups is %" PRId64 ", but must be positive", groups);
        if (dim_is_constant(channels) && channels % groups != 0)
            return op_fail(call, "%" PRId64 " channels do not split into %" PRId64 " groups",
                           channels, groups);
    }
    TRY(op_expect_shape(call, 1, 1, &channels));
    TRY(op_expect_shape(call, 2, 1, &channels));
    return op_infer_same(call);
}

static void normalize(lane *group) {
    double epsilon = ((const group_parameters *)group->call->parameters)->epsilon;
    lane_center(group);
    lane_rescale(group, 1 / sqrt(lane_mean_square(group) + epsilon));
}

static sard_status group_compute(const op_call *call) {
    const tensor *input = call->inputs[0];
    int64_t groups = call->node->op == &op_group_normalization
                         ? ((const group_parameters *)call->parameters)->num_groups
                         : input->shape[1];
    int64_t shape[] = {input->shape[0], groups, input->shape[1] / groups,
                       tensor_span(input, 2, input->rank)};
    tensor x = tensor_reshaped(input, 4, shape);
    shape[3] = 1;
    tensor scale = tensor_reshaped(call->inputs[1], 3, shape + 1);
    tensor bias = tensor_reshaped(call->inputs[2], 3, shape + 1);
    return lanes_run(call, &(lane_job){.x = &x,
                                       .axes = axes_from(2, 4),
                                       .visit = normalize,
                                       .y = call->outputs[0],
                                       .operands = {&scale, &bias}});
}

#define GROUP_FIELDS                                                                               \
    .inputs = {3, 3}, .outputs = {1, 1}, .input_types = {TYPES_FLOAT, LIKE(0)},                    \
    .rows = ROWS_SAMPLES, .infer = group_infer, .compute = group_compute

const op_definition op_group_normalization = {
    .name = "GroupNormalization",
    .since = 18,
    GROUP_FIELDS,
    .attributes = group_attributes,
    .upgrade = group_upgrade,
};

const op_definition op_instance_normalization = {
    .name = "InstanceNormalization",
    GROUP_FIELDS,
    .attributes = instance_attributes,
    .upgrade = instance_upgrade,
};
