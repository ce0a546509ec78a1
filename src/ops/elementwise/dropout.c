#include "ops/core/builder.h"
#include "ops/core/registry.h"
#include "ops/generate/random.h"

typedef struct dropout_parameters {
    int64_t seed;
} dropout_parameters;

static const attribute_rule dropout_attributes[] = {
    RULE(dropout_parameters, seed, INT),
    {0},
};

/* Outside training the output is the input, and the mask keeps everything. */
static sard_status dropout_expand(builder *b, node *n) {
    const value *mode = node_input(n, 2);
    const tensor *training = mode ? &mode->facts : NULL;
    if (training && (!training->data || training->type != SARD_BOOL ||
                     tensor_count(training) != 1 || *(const uint8_t *)training->data))
        return SARD_OK;
    value *x = n->inputs[0];
    if (n->output_count > 1 && n->outputs[1]->use_count > 0) {
        value *one = build_scalar(b, SARD_BOOL, 1);
        if (n->opset < 10)
            one = BUILD(b, op_cast_like, one, x);
        value *mask = BUILD(b, op_expand, one, BUILD(b, op_shape, x));
        if (mask)
            value_replace(n->outputs[1], mask);
    }
    return build_replace(b, n, x);
}

static sard_status dropout_infer(const op_call *call) {
    TRY(op_expect_scalar(call, 1));
    TRY(op_expect_scalar(call, 2));
    return op_infer_same(call);
}

static sard_status dropout_compute(const op_call *call) {
    const tensor *given_ratio = op_input(call, 1);
    double ratio = given_ratio ? *(const double *)given_ratio->data : 0.5;
    if (!*(const uint8_t *)call->inputs[2]->data)
        ratio = 0;
    if (!(ratio >= 0 && ratio < 1))
        return op_fail(call, "the ratio is %g, but must be at least 0 and below 1", ratio);
    uint64_t stream;
    TRY(random_next_stream(call, &stream));
    const double *x = call->inputs[0]->data;
    double *y = call->outputs[0]->data;
    uint8_t *mask = call->output_count > 1 ? call->outputs[1]->data : NULL;
    for (int64_t i = 0, count = tensor_count(call->inputs[0]); i < count; i++) {
        bool keeps = random_unit(stream, i) >= ratio;
        y[i] = x[i] * keeps / (1 - ratio);
        if (mask)
            mask[i] = keeps;
    }
    return SARD_OK;
}

const op_definition op_dropout = {
    .name = "Dropout",
    .inputs = {1, 3},
    .outputs = {1, 2},
    .input_types = {TYPES_FLOAT | TYPES_FLOAT8, TYPES_FLOAT | TYPES_FLOAT8, TYPE(BOOL)},
    .output_types = {LIKE(0), TYPE(BOOL)},
    .flags = OP_ANY_RANK | OP_IN_FLOAT64 | OP_RANDOM,
    .attributes = dropout_attributes,
    .expand = dropout_expand,
    .infer = dropout_infer,
    .compute = dropout_compute,
};
