/* ONNX Runtime's FusedGemm and FusedConv expand into standard operators, since each provider does
 * its own fusing. */
#include "ops/core/compose.h"

#include <string.h>

typedef struct fused_parameters {
    sard_string activation;
    float_list activation_params;
} fused_parameters;

static const attribute_rule fused_attributes[] = {
    RULE(fused_parameters, activation, STRING, .string = ""),
    RULE(fused_parameters, activation_params, FLOATS),
    {0},
};

static const op_definition *const activations[] = {
    &op_relu,     &op_sigmoid,  &op_tanh,        &op_leaky_relu,          &op_hard_sigmoid,
    &op_clip,     &op_elu,      &op_selu,        &op_thresholded_relu,    &op_hard_swish,
    &op_softplus, &op_softsign, &op_scaled_tanh, &op_parametric_softplus,
};

/* FusedConv lists the coefficients; FusedGemm has an attribute for each. */
static value *activate(builder *b, const node *n, value *x) {
    static const char *const names[] = {"activation_alpha", "activation_beta", "activation_gamma"};
    const fused_parameters *given = n->parameters;
    float_list listed = given->activation_params;
    if (given->activation.length == 0)
        return x;
    const op_definition *op = NULL;
    for (size_t i = 0; i < COUNT_OF(activations); i++)
        if (strcmp(activations[i]->name, given->activation.data) == 0)
            op = activations[i];
    if (!op)
        return compose_fail(b, SARD_UNSUPPORTED, "the activation '%s' is unknown",
                            given->activation.data);
    if (op == &op_clip && listed.count != 2)
        return compose_fail(b, SARD_INVALID_MODEL, "Clip needs two activation_params");
    if (op == &op_clip) {
        value *lowest = compose_number(b, x, listed.items[0]);
        return BUILD(b, op_clip, x, lowest, compose_number(b, x, listed.items[1]));
    }
    attribute coefficients[COUNT_OF(names) + 1] = {0}, *next = coefficients;
    for (int i = 0; i < (int)COUNT_OF(names); i++) {
        const attribute *own = node_attribute(n, names[i]);
        if (!own && i >= listed.count)
            continue;
        *next = own ? *own : (attribute)SET_FLOAT(NULL, listed.items[i]);
        next++->name = names[i] + strlen("activation_");
    }
    return build(b, op, VALUES(x), coefficients);
}

static sard_status fused_expand(builder *b, node *n) {
    value *y;
    compose_like(b, n, n->op->detail, VALUES(n->inputs[0], n->inputs[1], node_input(n, 2)), &y, 1);
    return build_replace(b, n, activate(b, n, compose_add(b, y, node_input(n, 3))));
}

const op_definition op_fused_gemm = {
    .name = "FusedGemm",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {2, 3},
    .outputs = {1, 1},
    .attributes = fused_attributes,
    .detail = &op_gemm,
    .expand = fused_expand,
};

const op_definition op_fused_conv = {
    .name = "FusedConv",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {2, 4},
    .outputs = {1, 1},
    .attributes = fused_attributes,
    .detail = &op_conv,
    .expand = fused_expand,
};
