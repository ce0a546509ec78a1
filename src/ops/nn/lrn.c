#include "ops/core/op.h"

#include <math.h>

typedef struct lrn_parameters {
    float alpha, beta, bias;
    int64_t size;
} lrn_parameters;

static const attribute_rule lrn_attributes[] = {
    RULE(lrn_parameters, alpha, FLOAT, .real = 1e-4F),
    RULE(lrn_parameters, beta, FLOAT, .real = 0.75F),
    RULE(lrn_parameters, bias, FLOAT, .real = 1),
    RULE(lrn_parameters, size, INT, .is_required = true),
    {0},
};

static sard_status lrn_infer(const op_call *call) {
    int64_t size = ((const lrn_parameters *)call->parameters)->size;
    if (size < 1)
        return op_fail(call, "size is %" PRId64 ", but must be positive", size);
    TRY(op_expect_rank(call, 0, 2, MAX_RANK));
    return op_infer_same(call);
}

static void normalize_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const op_call *call = arguments;
    const lrn_parameters *parameters = call->parameters;
    const tensor *input = call->inputs[0];
    const double *x = input->data;
    double *y = call->outputs[0]->data, scale = parameters->alpha / (double)parameters->size;
    int64_t channels = input->shape[1], plane_size = tensor_span(input, 2, input->rank);
    for (int64_t i = begin; i < end; i++) {
        int64_t channel = i / plane_size % channels;
        int64_t last = min_i64(parameters->size / 2, channels - 1 - channel);
        double sum = 0;
        for (int64_t near = -min_i64((parameters->size - 1) / 2, channel); near <= last; near++)
            sum += x[i + near * plane_size] * x[i + near * plane_size];
        y[i] = x[i] / pow(parameters->bias + scale * sum, parameters->beta);
    }
}

static double lrn_work(const op_call *call) {
    int64_t size = ((const lrn_parameters *)call->parameters)->size;
    return (double)tensor_count(call->inputs[0]) * (double)min_i64(size, call->inputs[0]->shape[1]);
}

static sard_status lrn_compute(const op_call *call) {
    int64_t size = ((const lrn_parameters *)call->parameters)->size;
    parallel_ranges(call->runtime->pool, tensor_count(call->inputs[0]), 16384 / size,
                    normalize_range, call);
    return SARD_OK;
}

const op_definition op_lrn = {
    .name = "LRN",
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT},
    .flags = OP_IN_FLOAT64,
    .rows = ROWS_SAMPLES,
    .attributes = lrn_attributes,
    .infer = lrn_infer,
    .work = lrn_work,
    .compute = lrn_compute,
};
