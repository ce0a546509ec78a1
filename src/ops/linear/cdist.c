/* ONNX Runtime's CDist: the distance from each row of one matrix to each row of another. */
#include "ops/linear/cdist.h"

#include "ops/core/op.h"

#include <math.h>

typedef struct cdist_parameters {
    int metric;
} cdist_parameters;

static const attribute_rule cdist_attributes[] = {
    RULE(cdist_parameters, metric, STRING, .choices = "sqeuclidean|euclidean"),
    {0},
};

static sard_status cdist_infer(const op_call *call) {
    const tensor *a = call->inputs[0], *b = call->inputs[1];
    TRY(op_expect_rank(call, 0, 2, 2));
    TRY(op_expect_rank(call, 1, 2, 2));
    if (dim_differs(a->shape[1], b->shape[1]))
        return op_fail(call,
                       "the inputs have shapes %s and %s, but their rows must be equally long",
                       SHAPE_OF(a), SHAPE_OF(b));
    tensor_set_shape(call->outputs[0], 2, (dim[]){a->shape[0], b->shape[0]});
    return SARD_OK;
}

/* The differences are squared one by one. A matmul would be faster, but it cancels the
 * digits that tell near neighbours apart. */
static void measure_pairs(const void *arguments, int64_t first, int64_t end, int worker) {
    (void)worker;
    const op_call *call = arguments;
    bool takes_root = ((const cdist_parameters *)call->parameters)->metric == CDIST_EUCLIDEAN;
    int64_t columns = call->inputs[1]->shape[0], length = call->inputs[1]->shape[1];
    const double *a = call->inputs[0]->data, *b = call->inputs[1]->data;
    for (int64_t pair = first; pair < end; pair++) {
        int64_t left = pair / columns * length, right = pair % columns * length;
        double sum = 0;
        for (int64_t i = 0; i < length; i++) {
            double difference = a[left + i] - b[right + i];
            sum += difference * difference;
        }
        ((double *)call->outputs[0]->data)[pair] = takes_root ? sqrt(sum) : sum;
    }
}

static sard_status cdist_compute(const op_call *call) {
    parallel_ranges(call->runtime->pool, tensor_count(call->outputs[0]),
                    divide_up(65536, call->inputs[0]->shape[1] + 1), measure_pairs, call);
    return SARD_OK;
}

const op_definition op_cdist = {
    .name = "CDist",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT, LIKE(0)},
    .flags = OP_IN_FLOAT64,
    .rows = ROWS_SAMPLES,
    .attributes = cdist_attributes,
    .infer = cdist_infer,
    .compute = cdist_compute,
};
