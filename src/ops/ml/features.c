/* Picking columns of features, and joining them. */
#include "ops/index/positions.h"
#include "ops/ml/scores.h"

#include <string.h>

static sard_status extractor_infer(const op_call *call) {
    const tensor *x = call->inputs[0], *indices = call->inputs[1];
    tensor *y = call->outputs[0];
    TRY(op_expect_rank(call, 0, 1, MAX_RANK));
    if (x->rank == 1)
        tensor_set_shape(y, 2, (const dim[]){1, 0});
    else
        tensor_set_shape(y, x->rank, x->shape);
    y->shape[y->rank - 1] = dim_product(call->dims, indices->shape, indices->rank);
    return SARD_OK;
}

static sard_status extractor_compute(const op_call *call) {
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    const int64_t *indices = call->inputs[1]->data;
    int64_t width = x->shape[x->rank - 1], count = y->shape[y->rank - 1];
    for (int64_t i = 0; i < count; i++)
        if (indices[i] < 0 || indices[i] >= width)
            return op_fail(call, "index %" PRId64 " is out of range for %" PRId64 " features",
                           indices[i], width);
    take_positions(call, select_on_axis(x, x->rank - 1, indices, count));
    return SARD_OK;
}

const op_definition op_array_feature_extractor = {
    .name = "ArrayFeatureExtractor",
    .domain = DOMAIN_ML,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_FEATURE | TYPE(STRING), TYPE(INT64)},
    .rows = ROWS_FEATURE_EXTRACTOR,
    .infer = extractor_infer,
    .compute = extractor_compute,
};

typedef struct vectorizer_parameters {
    int_list inputdimensions;
} vectorizer_parameters;

static const attribute_rule vectorizer_attributes[] = {
    RULE(vectorizer_parameters, inputdimensions, INTS, .is_required = true),
    {0},
};

static dim row_count(const tensor *x) {
    return x->rank < 2 ? 1 : x->shape[0];
}

static sard_status vectorizer_infer(const op_call *call) {
    int_list widths = ((const vectorizer_parameters *)call->parameters)->inputdimensions;
    if (widths.count != call->input_count)
        return op_fail(call, "inputdimensions has %" PRId64 " items for %d inputs", widths.count,
                       call->input_count);
    dim rows = row_count(call->inputs[0]), total = 0;
    for (int i = 0; i < call->input_count; i++) {
        if (widths.items[i] < 0 || !checked_add(total, widths.items[i], &total))
            return op_fail(call, "inputdimensions holds %" PRId64, widths.items[i]);
        if (dim_differs(rows, row_count(call->inputs[i])))
            return op_fail(call, "input %d has shape %s, but must have %" PRId64 " rows", i,
                           SHAPE_OF(call->inputs[i]), rows);
        rows = dim_merge(rows, row_count(call->inputs[i]));
    }
    tensor_set_shape(call->outputs[0], 2, (const dim[]){rows, total});
    return SARD_OK;
}

static double vectorizer_work(const op_call *call) {
    return (double)call->input_count * (double)call->outputs[0]->shape[0];
}

/* Each input's rows are cut, or padded with zeros, to their stated width. */
static sard_status vectorizer_compute(const op_call *call) {
    int_list widths = ((const vectorizer_parameters *)call->parameters)->inputdimensions;
    const tensor *y = call->outputs[0];
    memset(y->data, 0, tensor_bytes(y));
    float *start = y->data;
    for (int i = 0; i < call->input_count; start += widths.items[i++]) {
        TRY(op_poll(call));
        const tensor *x = call->inputs[i];
        int64_t width = tensor_count(x) / y->shape[0];
        for (int64_t row = 0; row < y->shape[0]; row++)
            elements_convert(SARD_FLOAT32, start + row * y->shape[1], x->type,
                             (const char *)x->data + type_bytes(x->type, row * width),
                             min_i64(width, widths.items[i]));
    }
    return SARD_OK;
}

const op_definition op_feature_vectorizer = {
    .name = "FeatureVectorizer",
    .domain = DOMAIN_ML,
    .inputs = {1, VARIADIC},
    .outputs = {1, 1},
    .input_types = {TYPES_FEATURE},
    .output_types = {TYPE(FLOAT32)},
    .rows = ROWS_SAMPLES_OF_EACH,
    .attributes = vectorizer_attributes,
    .infer = vectorizer_infer,
    .work = vectorizer_work,
    .compute = vectorizer_compute,
};
