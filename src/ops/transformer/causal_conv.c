#include "ops/core/op.h"
#include "ops/transformer/linear_attention.h"

#include <math.h>

typedef struct causal_conv_parameters {
    int activation; /* 0 for none; the others are names for one function */
} causal_conv_parameters;

static const attribute_rule causal_conv_attributes[] = {
    RULE(causal_conv_parameters, activation, STRING, .choices = "none|silu|swish"),
    {0},
};

static sard_status causal_conv_infer(const op_call *call) {
    const tensor *x = call->inputs[CAUSAL_SIGNAL];
    TRY(op_expect_rank(call, CAUSAL_SIGNAL, 3, 3));
    TRY(op_expect_rank(call, CAUSAL_WEIGHTS, 3, 3));
    dim taps = call->inputs[CAUSAL_WEIGHTS]->shape[2];
    if (taps == 0)
        return op_fail(call, "the kernel has the size 0");
    dim state[] = {x->shape[0], x->shape[1], dim_add(call->dims, taps, -1)};
    TRY(op_expect_shape(call, CAUSAL_WEIGHTS, 3, (dim[]){x->shape[1], 1, taps}));
    TRY(op_expect_shape(call, CAUSAL_BIAS, 1, x->shape + 1));
    TRY(op_expect_shape(call, CAUSAL_PAST_STATE, 3, state));
    tensor_set_shape(call->outputs[0], 3, x->shape);
    tensor_set_shape(call->outputs[1], 3, state);
    return SARD_OK;
}

/* An element of the past state followed by the input. A row is one channel of one sample. */
static double joined_element(const op_call *call, int64_t row, int64_t position) {
    const tensor *x = call->inputs[CAUSAL_SIGNAL], *past = op_input(call, CAUSAL_PAST_STATE);
    int64_t kept = call->outputs[1]->shape[2];
    if (position >= kept)
        return ((const double *)x->data)[row * x->shape[2] + position - kept];
    return past ? ((const double *)past->data)[row * kept + position] : 0;
}

static void convolve_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const op_call *call = arguments;
    const tensor *y = call->outputs[0], *weights = call->inputs[CAUSAL_WEIGHTS];
    const tensor *bias = op_input(call, CAUSAL_BIAS);
    bool is_gated = ((const causal_conv_parameters *)call->parameters)->activation != 0;
    int64_t taps = weights->shape[2];
    for (int64_t index = begin; index < end; index++) {
        int64_t row = index / y->shape[2], channel = row % y->shape[1];
        double sum = bias ? ((const double *)bias->data)[channel] : 0;
        for (int64_t tap = 0; tap < taps; tap++)
            sum += ((const double *)weights->data)[channel * taps + tap] *
                   joined_element(call, row, index % y->shape[2] + tap);
        ((double *)y->data)[index] = is_gated ? sum / (1 + exp(-sum)) : sum;
    }
}

static double causal_conv_work(const op_call *call) {
    return (double)tensor_count(call->outputs[0]) * (double)call->inputs[CAUSAL_WEIGHTS]->shape[2];
}

static sard_status causal_conv_compute(const op_call *call) {
    const tensor *y = call->outputs[0], *state = call->outputs[1];
    int64_t kept = state->shape[2];
    for (int64_t i = 0; i < tensor_count(state); i++)
        ((double *)state->data)[i] = joined_element(call, i / kept, y->shape[2] + i % kept);
    parallel_ranges(call->runtime->pool, tensor_count(y), divide_up(1 << 14, kept + 1),
                    convolve_range, call);
    return SARD_OK;
}

const op_definition op_causal_conv_with_state = {
    .name = "CausalConvWithState",
    .since = 27,
    .inputs = {2, 4},
    .outputs = {2, 2},
    .input_types = {TYPES_FLOAT, LIKE(0)},
    .flags = OP_IN_FLOAT64,
    .attributes = causal_conv_attributes,
    .infer = causal_conv_infer,
    .work = causal_conv_work,
    .compute = causal_conv_compute,
};
