/* Experimental operators that ONNX withdrew. Old files carry them, and ONNX Runtime runs them. */
#include "ops/core/compose.h"

typedef struct retired_parameters {
    float alpha, beta, scale;
    float_list bias;
} retired_parameters;

static const attribute_rule coefficient_attributes[] = {
    RULE(retired_parameters, alpha, FLOAT, .real = 1),
    RULE(retired_parameters, beta, FLOAT),
    RULE(retired_parameters, scale, FLOAT, .real = 1),
    RULE(retired_parameters, bias, FLOATS),
    {0},
};

#define RETIRED_FIELDS .inputs = {1, 1}, .outputs = {1, 1}, .attributes = coefficient_attributes

static value *times(builder *b, value *x, float factor) {
    return BUILD(b, op_mul, x, compose_number(b, x, factor));
}

static sard_status affine_expand(builder *b, node *n) {
    const retired_parameters *given = n->parameters;
    value *y = times(b, n->inputs[0], given->alpha);
    return build_replace(b, n, BUILD(b, op_add, y, compose_number(b, y, given->beta)));
}

const op_definition op_affine = {.name = "Affine", RETIRED_FIELDS, .expand = affine_expand};

/* alpha * f(beta * x) */
static sard_status stretched_expand(builder *b, node *n) {
    const retired_parameters *given = n->parameters;
    value *x = node_attribute(n, "beta") ? times(b, n->inputs[0], given->beta) : n->inputs[0];
    return build_replace(b, n, times(b, build(b, n->op->detail, VALUES(x), NULL), given->alpha));
}

const op_definition op_scaled_tanh = {
    .name = "ScaledTanh",
    RETIRED_FIELDS,
    .detail = &op_tanh,
    .expand = stretched_expand,
};

const op_definition op_parametric_softplus = {
    .name = "ParametricSoftplus",
    RETIRED_FIELDS,
    .detail = &op_softplus,
    .expand = stretched_expand,
};

static sard_status scaler_expand(builder *b, node *n) {
    const retired_parameters *given = n->parameters;
    value *y = times(b, n->inputs[0], given->scale);
    if (given->bias.count > 0) {
        value *bias = build_constant(b, SARD_FLOAT32, 3, (int64_t[]){given->bias.count, 1, 1},
                                     given->bias.items);
        y = BUILD(b, op_add, y, compose_cast(b, bias, n->inputs[0]->facts.type));
    }
    return build_replace(b, n, y);
}

const op_definition op_image_scaler = {
    .name = "ImageScaler",
    RETIRED_FIELDS,
    .expand = scaler_expand,
};

const op_definition op_scale = {.name = "Scale", RETIRED_FIELDS, .expand = scaler_expand};
