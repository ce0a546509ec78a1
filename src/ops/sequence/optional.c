/* An optional that has a value is that value. Before a run, its facts are those of the value that
 * it would have. */
#include "ops/core/op.h"

#define OPTIONAL_FIELDS                                                                            \
    .since = 15, .outputs = {1, 1}, .flags = OP_DYNAMIC | OP_ANY_RANK | OP_TAKES_PACKED

typedef struct optional_parameters {
    const tensor *type;
} optional_parameters;

static const attribute_rule optional_attributes[] = {
    RULE(optional_parameters, type, TYPE),
    {0},
};

static sard_status element_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    y->kind = x->kind;
    y->type = x->type;
    if (x->kind == SARD_KIND_TENSOR)
        tensor_set_shape(y, x->rank, x->shape);
    return SARD_OK;
}

static sard_status optional_infer(const op_call *call) {
    const tensor *type = ((const optional_parameters *)call->parameters)->type;
    if (op_input(call, 0))
        return element_infer(call);
    if (!type)
        return op_fail(call, "it needs an input or the attribute 'type'");
    call->outputs[0]->kind = type->kind;
    call->outputs[0]->type = type->type;
    return SARD_OK;
}

static sard_status optional_compute(const op_call *call) {
    tensor *y = call->outputs[0];
    *y = op_input(call, 0) ? tensor_share(call->inputs[0])
                           : (tensor){.kind = SARD_KIND_NONE, .type = y->type};
    return SARD_OK;
}

const op_definition op_optional = {
    .name = "Optional",
    OPTIONAL_FIELDS,
    .inputs = {0, 1},
    .input_types = {ANY_VALUE},
    .output_types = {ANY_VALUE},
    .attributes = optional_attributes,
    .infer = optional_infer,
    .compute = optional_compute,
};

static sard_status get_element_compute(const op_call *call) {
    if (call->inputs[0]->kind == SARD_KIND_NONE)
        return op_fail(call, "the optional has no value");
    return optional_compute(call);
}

const op_definition op_optional_get_element = {
    .name = "OptionalGetElement",
    OPTIONAL_FIELDS,
    .inputs = {1, 1},
    .input_types = {ANY_VALUE},
    .output_types = {ANY_VALUE},
    .infer = element_infer,
    .compute = get_element_compute,
};

static sard_status has_element_compute(const op_call *call) {
    const tensor *x = op_input(call, 0);
    TRY(op_allocate(call, 0));
    *(uint8_t *)call->outputs[0]->data = x && x->kind != SARD_KIND_NONE;
    return SARD_OK;
}

const op_definition op_optional_has_element = {
    .name = "OptionalHasElement",
    OPTIONAL_FIELDS,
    .inputs = {0, 1},
    .input_types = {ANY_VALUE},
    .output_types = {TYPE(BOOL)},
    .infer = op_infer_scalar,
    .compute = has_element_compute,
};
