#include "ops/core/compose.h"
#include "ops/nn/standardize.h"

#include <math.h>

typedef struct batch_parameters {
    float epsilon, momentum;
    int64_t training_mode;
} batch_parameters;

static const attribute_rule batch_attributes[] = {
    RULE(batch_parameters, epsilon, FLOAT, .real = 1e-5F),
    RULE(batch_parameters, momentum, FLOAT, .real = 0.9F),
    RULE(batch_parameters, training_mode, INT),
    {0},
};

/* Replaces an old node that trains, or that has statistics for each feature and not each channel.
 */
static sard_status rebuild(builder *b, node *n, bool is_training, bool is_per_feature) {
    batch_parameters given;
    TRY(parameters_fill(n, batch_attributes, &given, b->error));
    value *inputs[5], *outputs[5] = {0}, *saved[3] = {0};
    for (int i = 0; i < 5; i++) {
        inputs[i] = n->inputs[i];
        if (is_per_feature && i == 0)
            inputs[i] = BUILD(b, op_flatten, inputs[i]);
        else if (is_per_feature)
            inputs[i] = BUILD(b, op_reshape, inputs[i], INTS(b, -1));
    }
    build_node(b, n->op, inputs, 5,
               WITH(SET_FLOAT("epsilon", given.epsilon), SET_FLOAT("momentum", given.momentum),
                    SET_INT("training_mode", is_training)),
               outputs, is_training ? 3 : 1);
    /* Without momentum, the running statistics are the batch's own. */
    if (n->output_count > 3)
        build_node(b, n->op, inputs, 5, WITH(SET_FLOAT("momentum", 0), SET_INT("training_mode", 1)),
                   saved, 3);
    outputs[3] = saved[1];
    outputs[4] = saved[2];
    for (int i = 0; is_per_feature && i < n->output_count; i++)
        outputs[i] = compose_reshape_like(b, outputs[i], n->inputs[i ? 3 : 0]);
    return compose_replace(b, n, outputs, n->output_count);
}

static bool has_integer(const node *n, const char *name, bool is_set) {
    const attribute *given = node_attribute(n, name);
    return given && given->kind == ATTRIBUTE_INT && (given->integer != 0) == is_set;
}

/* Before opset 14, a node trains if it has more outputs than one. */
static sard_status batch_upgrade(builder *b, node *n) {
    bool is_valid = n->input_count == 5 && n->output_count >= 1 && n->output_count <= 5;
    for (int i = 0; is_valid && i < 5; i++)
        is_valid = n->inputs[i] != NULL;
    if (n->opset >= 14 || !is_valid)
        return SARD_OK;
    while (has_integer(n, "is_test", true) && n->output_count > 1 &&
           n->outputs[n->output_count - 1]->use_count == 0)
        n->output_count--;
    bool is_per_feature = has_integer(n, "spatial", false) && n->inputs[1]->facts.rank != 1;
    if (is_per_feature || n->output_count > 1)
        return rebuild(b, n, n->output_count > 1, is_per_feature);
    node_remove_attribute(n, "consumed_inputs");
    node_remove_attribute(n, "is_test");
    node_remove_attribute(n, "spatial");
    return SARD_OK;
}

static dim channel_count(const tensor *x) {
    return x->rank > 1 ? x->shape[1] : 1;
}

static sard_status batch_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    if (call->output_count > 1 && !((const batch_parameters *)call->parameters)->training_mode)
        return op_fail(call, "it has %d outputs, but gives only 1 without training_mode",
                       call->output_count);
    TRY(op_expect_rank(call, 0, 1, MAX_RANK));
    dim channels = channel_count(x);
    for (int i = 1; i < 5; i++)
        TRY(op_expect_shape(call, i, 1, &channels));
    tensor_set_shape(call->outputs[0], x->rank, x->shape);
    for (int i = 1; i < call->output_count; i++)
        tensor_set_shape(call->outputs[i], 1, &channels);
    return SARD_OK;
}

static void apply_statistics(lane *current) {
    double epsilon = ((const batch_parameters *)current->call->parameters)->epsilon;
    const double *mean = lane_operand(current, 2);
    for (int64_t i = 0; i < current->length; i++)
        current->reals[i] -= mean[i];
    const double *variance = lane_operand(current, 3);
    for (int64_t i = 0; i < current->length; i++)
        current->reals[i] /= sqrt(variance[i] + epsilon);
    lane_rescale(current, 1);
}

static void train(lane *channel) {
    const batch_parameters *parameters = channel->call->parameters;
    double statistics[2] = {lane_center(channel)}, momentum = parameters->momentum;
    statistics[1] = lane_mean_square(channel);
    for (int i = 0; i < 2; i++) {
        const tensor *running = channel->call->inputs[3 + i];
        double before = element_float64(running->type, running->data, channel->index);
        lane_store(channel, 1 + i, before * momentum + statistics[i] * (1 - momentum));
    }
    lane_rescale(channel, 1 / sqrt(statistics[1] + parameters->epsilon));
}

static sard_status batch_compute(const op_call *call) {
    const tensor *input = call->inputs[0];
    int64_t channels = channel_count(input), plane_size = tensor_span(input, 2, input->rank);
    tensor x = tensor_reshaped(input, 3, (int64_t[]){input->shape[0], channels, plane_size});
    tensor columns[4];
    lane_job job = {.x = &x,
                    .axes = plane_size == 1 ? 1U << 1 : 1U << 2,
                    .visit = apply_statistics,
                    .y = call->outputs[0]};
    for (int i = 0; i < 4; i++) {
        columns[i] = tensor_reshaped(call->inputs[1 + i], 2, (int64_t[]){channels, 1});
        job.operands[i] = &columns[i];
    }
    if (((const batch_parameters *)call->parameters)->training_mode) {
        job.axes = 1U << 0 | 1U << 2;
        job.visit = train;
    }
    return lanes_run(call, &job);
}

const op_definition op_batch_normalization = {
    .name = "BatchNormalization",
    .inputs = {5, 5},
    .outputs = {1, 3},
    .input_types = {TYPES_FLOAT},
    .output_types = {LIKE(0), LIKE(3)},
    .rows = ROWS_BATCH_NORMALIZATION,
    .attributes = batch_attributes,
    .upgrade = batch_upgrade,
    .infer = batch_infer,
    .compute = batch_compute,
};
