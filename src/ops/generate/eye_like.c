#include "ops/elementwise/cast.h"

#include <string.h>

#define TYPES_EYE (TYPES_NUMERIC | TYPE(BOOL))

typedef struct eye_parameters {
    int64_t dtype, k;
} eye_parameters;

static const attribute_rule eye_attributes[] = {
    RULE(eye_parameters, dtype, INT),
    RULE(eye_parameters, k, INT),
    {0},
};

static sard_status eye_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)memory;
    int64_t type = ((const eye_parameters *)parameters)->dtype;
    return node_attribute(n, "dtype") ? expect_type_attribute("dtype", type, TYPES_EYE, error)
                                      : SARD_OK;
}

static sard_status eye_infer(const op_call *call) {
    int64_t type = ((const eye_parameters *)call->parameters)->dtype;
    call->outputs[0]->type = type ? (sard_type)type : call->inputs[0]->type;
    TRY(op_expect_rank(call, 0, 2, 2));
    return op_infer_same(call);
}

static sard_status eye_compute(const op_call *call) {
    const tensor *y = call->outputs[0];
    int64_t height = y->shape[0], width = y->shape[1], one = 1;
    int64_t shift = clamp_i64(((const eye_parameters *)call->parameters)->k, -height, width);
    memset(y->data, 0, tensor_bytes(y));
    for (int64_t row = max_i64(0, -shift); row < min_i64(height, width - shift); row++)
        elements_write_int64(y->type, y->data, row * width + row + shift, 1, &one);
    return SARD_OK;
}

const op_definition op_eye_like = {
    .name = "EyeLike",
    .since = 9,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPES_EYE},
    .output_types = {TYPES_EYE},
    .flags = OP_ANY_RANK,
    .attributes = eye_attributes,
    .setup = eye_setup,
    .infer = eye_infer,
    .compute = eye_compute,
};
