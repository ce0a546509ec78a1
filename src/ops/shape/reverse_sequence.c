#include "ops/core/op.h"

#include <string.h>

typedef struct reverse_parameters {
    int64_t batch_axis, time_axis;
} reverse_parameters;

static const attribute_rule reverse_attributes[] = {
    RULE(reverse_parameters, batch_axis, INT, .integer = 1),
    RULE(reverse_parameters, time_axis, INT),
    {0},
};

static sard_status reverse_setup(const node *n, void *parameters, arena *memory,
                                 sard_error *error) {
    (void)n, (void)memory;
    const reverse_parameters *given = parameters;
    if (given->batch_axis < 0 || given->batch_axis > 1 || given->time_axis != 1 - given->batch_axis)
        return fail(error, SARD_INVALID_MODEL,
                    "batch_axis is %" PRId64 " and time_axis is %" PRId64
                    ", but one must be 0 and the other 1",
                    given->batch_axis, given->time_axis);
    return SARD_OK;
}

static sard_status reverse_infer(const op_call *call) {
    const reverse_parameters *given = call->parameters;
    TRY(op_expect_rank(call, 0, 2, MAX_RANK));
    TRY(op_expect_shape(call, 1, 1, &call->inputs[0]->shape[given->batch_axis]));
    return op_infer_same(call);
}

static sard_status reverse_compute(const op_call *call) {
    const reverse_parameters *given = call->parameters;
    const tensor *x = call->inputs[0];
    const int64_t *lengths = call->inputs[1]->data;
    int64_t steps = x->shape[given->time_axis];
    int64_t bytes = (int64_t)type_bytes(x->type, tensor_span(x, 2, x->rank));
    int64_t batch_stride = (given->batch_axis ? 1 : x->shape[1]) * bytes;
    int64_t time_stride = (given->time_axis ? 1 : x->shape[1]) * bytes;
    for (int64_t sample = 0; sample < x->shape[given->batch_axis]; sample++) {
        int64_t length = lengths[sample];
        if (length < 0 || length > steps)
            return op_fail(
                call, "sequence %" PRId64 " has length %" PRId64 ", but it must be 0 to %" PRId64,
                sample, length, steps);
        char *to = (char *)call->outputs[0]->data + sample * batch_stride;
        const char *from = (const char *)x->data + sample * batch_stride;
        for (int64_t step = 0; step < steps; step++)
            memcpy(to + step * time_stride,
                   from + (step < length ? length - 1 - step : step) * time_stride, (size_t)bytes);
    }
    return SARD_OK;
}

const op_definition op_reverse_sequence = {
    .name = "ReverseSequence",
    .since = 10,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPE(INT64)},
    .attributes = reverse_attributes,
    .setup = reverse_setup,
    .infer = reverse_infer,
    .compute = reverse_compute,
};
