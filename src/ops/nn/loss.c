/* NegativeLogLikelihoodLoss, and SoftmaxCrossEntropyLoss, which is that after LogSoftmax. */
#include "ops/core/compose.h"

enum {
    LOSS_MEAN,
    LOSS_SUM,
    LOSS_EACH
};

typedef struct loss_parameters {
    int reduction;
    int64_t ignore_index;
} loss_parameters;

static const attribute_rule loss_attributes[] = {
    RULE(loss_parameters, reduction, STRING, .choices = "mean|sum|none"),
    RULE(loss_parameters, ignore_index, INT, .integer = INT64_MIN),
    {0},
};

static sard_status likelihood_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    TRY(op_expect_rank(call, 0, 2, MAX_RANK));
    tensor_set_shape(y, x->rank - 1, x->shape + 1);
    y->shape[0] = x->shape[0];
    TRY(op_expect_shape(call, 1, y->rank, y->shape));
    if (((const loss_parameters *)call->parameters)->reduction != LOSS_EACH)
        y->rank = 0;
    return op_expect_shape(call, 2, 1, x->shape + 1);
}

static sard_status likelihood_compute(const op_call *call) {
    const loss_parameters *parameters = call->parameters;
    const tensor *x = call->inputs[0];
    const int64_t *targets = call->inputs[1]->data;
    const tensor *weights = op_input(call, 2), *y = call->outputs[0];
    double total = 0, total_weight = 0;
    int64_t classes = x->shape[1], inner = tensor_span(x, 2, x->rank);
    for (int64_t i = 0; i < x->shape[0] * inner; i++) {
        double loss = 0;
        if (targets[i] != parameters->ignore_index) {
            if (targets[i] < 0 || targets[i] >= classes)
                return op_fail(call, "a target is %" PRId64 ", but there are %" PRId64 " classes",
                               targets[i], classes);
            double weight = weights ? element_float64(x->type, weights->data, targets[i]) : 1;
            loss =
                -weight * element_float64(x->type, x->data,
                                          (i / inner * classes + targets[i]) * inner + i % inner);
            total_weight += weight;
        }
        total += loss;
        if (parameters->reduction == LOSS_EACH)
            elements_write_float64(y->type, y->data, i, 1, &loss);
    }
    if (parameters->reduction == LOSS_MEAN)
        total /= total_weight;
    if (parameters->reduction != LOSS_EACH)
        elements_write_float64(y->type, y->data, 0, 1, &total);
    return SARD_OK;
}

static sard_status cross_entropy_expand(builder *b, node *n) {
    value *x = n->inputs[0], *loss;
    value *log_probabilities = build(b, &op_log_softmax, VALUES(x), WITH(SET_INT("axis", 1)));
    compose_like(b, n, &op_negative_log_likelihood_loss,
                 VALUES(log_probabilities, n->inputs[1], node_input(n, 2)), &loss, 1);
    return compose_replace(b, n, VALUES(loss, log_probabilities));
}

const op_definition op_negative_log_likelihood_loss = {
    .name = "NegativeLogLikelihoodLoss",
    .since = 12,
    .inputs = {2, 3},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT, TYPES_INDEX, LIKE(0)},
    .flags = OP_IN_INT64,
    .attributes = loss_attributes,
    .infer = likelihood_infer,
    .compute = likelihood_compute,
};

const op_definition op_softmax_cross_entropy_loss = {
    .name = "SoftmaxCrossEntropyLoss",
    .since = 12,
    .inputs = {2, 3},
    .outputs = {1, 2},
    .input_types = {TYPES_FLOAT, TYPES_INDEX, LIKE(0)},
    .attributes = loss_attributes,
    .expand = cross_entropy_expand,
};
