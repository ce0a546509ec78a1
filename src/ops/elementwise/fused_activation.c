/* ONNX Runtime's activations and gated sum, as standard operators. */
#include "ops/core/compose.h"

static sard_status exact_gelu_expand(builder *b, node *n) {
    return build_replace(b, n, BUILD(b, op_gelu, compose_add(b, n->inputs[0], node_input(n, 1))));
}

const op_definition op_microsoft_gelu = {
    .name = "Gelu",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .expand = exact_gelu_expand,
};

const op_definition op_bias_gelu = {
    .name = "BiasGelu",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .expand = exact_gelu_expand,
};

static sard_status fast_gelu_expand(builder *b, node *n) {
    value *x = compose_add(b, n->inputs[0], node_input(n, 1));
    return build_replace(b, n,
                         build(b, &op_gelu, VALUES(x), WITH(SET_TEXT("approximate", "tanh"))));
}

const op_definition op_fast_gelu = {
    .name = "FastGelu",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {1, 2},
    .outputs = {1, 1},
    .expand = fast_gelu_expand,
};

typedef struct alpha_parameters {
    float alpha;
} alpha_parameters;

static const attribute_rule quick_gelu_attributes[] = {
    RULE(alpha_parameters, alpha, FLOAT, .real = 1.702F),
    {0},
};

static sard_status quick_gelu_expand(builder *b, node *n) {
    float alpha = ((const alpha_parameters *)n->parameters)->alpha;
    return build_replace(
        b, n, build(b, &op_swish, VALUES(n->inputs[0]), WITH(SET_FLOAT("alpha", alpha))));
}

const op_definition op_quick_gelu = {
    .name = "QuickGelu",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .attributes = quick_gelu_attributes,
    .expand = quick_gelu_expand,
};

static const attribute_rule scaled_silu_attributes[] = {
    RULE(alpha_parameters, alpha, FLOAT, .real = 1),
    {0},
};

/* The scale, which overrides alpha, may have a type of its own. */
static sard_status scaled_silu_expand(builder *b, node *n) {
    value *x = n->inputs[0], *scale = node_input(n, 1);
    if (scale)
        scale = compose_reshape(b, compose_cast(b, scale, SARD_FLOAT32), build_ints(b, NULL, 0));
    else
        scale = build_scalar(b, SARD_FLOAT32, ((const alpha_parameters *)n->parameters)->alpha);
    value *scaled = BUILD(b, op_mul, compose_cast(b, x, SARD_FLOAT32), scale);
    return build_replace(b, n, BUILD(b, op_swish, compose_cast(b, scaled, x->facts.type)));
}

const op_definition op_scaled_silu = {
    .name = "ScaledSiLU",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {1, 2},
    .outputs = {1, 1},
    .attributes = scaled_silu_attributes,
    .expand = scaled_silu_expand,
};

static sard_status gated_add_expand(builder *b, node *n) {
    if (node_input(n, 3))
        return fail(b->error, SARD_UNSUPPORTED, "gate_weight is not supported");
    value *term = BUILD(b, op_mul, n->inputs[1], n->inputs[2]);
    return build_replace(b, n, BUILD(b, op_add, n->inputs[0], term));
}

const op_definition op_gated_add = {
    .name = "GatedAdd",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {3, 4},
    .outputs = {1, 1},
    .expand = gated_add_expand,
};
