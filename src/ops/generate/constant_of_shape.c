#include "base/walk.h"
#include "ops/core/op.h"

#include <string.h>

typedef struct fill_parameters {
    const tensor *value;
} fill_parameters;

static const attribute_rule fill_attributes[] = {
    RULE(fill_parameters, value, TENSOR),
    {0},
};

static sard_status fill_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)n, (void)memory;
    const tensor *given = ((const fill_parameters *)parameters)->value;
    if (given && (tensor_count(given) != 1 || !type_in(given->type, TYPES_REAL)))
        return fail(error, SARD_INVALID_MODEL, "value is %s of shape %s, but must be one number",
                    sard_type_name(given->type), SHAPE_OF(given));
    return SARD_OK;
}

static sard_status fill_infer(const op_call *call) {
    const tensor *given = ((const fill_parameters *)call->parameters)->value;
    const tensor *listed = call->inputs[0];
    tensor *y = call->outputs[0];
    y->type = given ? given->type : SARD_FLOAT32;
    if (listed->rank < 0 || (listed->rank > 0 && !dim_is_constant(listed->shape[0])))
        return SARD_OK;
    dim_list sizes;
    TRY(op_dims(call, 0, &sizes));
    TRY(op_check_rank(call, sizes.count));
    tensor_set_shape(y, sizes.count, sizes.items);
    return SARD_OK;
}

static void fill_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const op_call *call = arguments;
    const tensor *given = ((const fill_parameters *)call->parameters)->value, *y = call->outputs[0];
    uint64_t element = 0; /* room for any real type; a packed value is widened, as the output is */
    if (given)
        elements_convert(y->type, &element, given->type, given->data, 1);
    char *to = (char *)y->data + type_bytes(y->type, begin);
    if (element == 0)
        memset(to, 0, type_bytes(y->type, end - begin));
    else
        copy_strided(to, 1, &element, 0, end - begin, type_size(y->type));
}

static sard_status fill_compute(const op_call *call) {
    parallel_ranges(call->runtime->pool, tensor_count(call->outputs[0]), 32768, fill_range, call);
    return SARD_OK;
}

const op_definition op_constant_of_shape = {
    .name = "ConstantOfShape",
    .since = 9,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPE(INT64)},
    .output_types = {TYPES_REAL},
    .flags = OP_ANY_RANK,
    .host_inputs = INPUT(0),
    .rows = ROWS_CONSTANT_OF_SHAPE,
    .attributes = fill_attributes,
    .setup = fill_setup,
    .infer = fill_infer,
    .compute = fill_compute,
};
