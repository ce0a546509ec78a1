/* The gates and the mixing of residual streams that ONNX Runtime fuses in recent language models,
 * as standard operators. All of them compute in float32. */
#include "ops/core/compose.h"

enum {
    GATE_SILU,
    GATE_SWISH,
    GATE_SIGMOID
};

typedef struct gate_parameters {
    int activation;
    int64_t num_branches;
    float epsilon, reduction_scale;
} gate_parameters;

static const attribute_rule gate_attributes[] = {
    RULE(gate_parameters, activation, STRING, .choices = "silu|swish|sigmoid"),
    RULE(gate_parameters, num_branches, INT),
    RULE(gate_parameters, epsilon, FLOAT, .real = 1e-5F),
    RULE(gate_parameters, reduction_scale, FLOAT, .real = 1),
    {0},
};

#define GATE_FIELDS .domain = DOMAIN_MICROSOFT, .attributes = gate_attributes

/* An input as float32; NULL if it is left out. */
static value *widened(builder *b, const node *n, int index) {
    value *x = node_input(n, index);
    compose_expect_type(b, x, "an input", TYPES_HALF | TYPE(FLOAT32),
                        "float32, float16 or bfloat16");
    return x ? compose_cast(b, x, SARD_FLOAT32) : NULL;
}

/* A result in the type of input 0. */
static value *cast_to_input_type(builder *b, const node *n, value *y) {
    return y ? compose_cast(b, y, n->inputs[0]->facts.type) : NULL;
}

/* Normalises along the last axis. The scale broadcasts. */
static value *normalized(builder *b, const node *n, value *x, value *scale) {
    float epsilon = ((const gate_parameters *)n->parameters)->epsilon;
    return build(b, &op_rms_normalization, VALUES(x, scale), WITH(SET_FLOAT("epsilon", epsilon)));
}

/* Cuts the last axis into `count` parts of `size` elements. One of the two may be NULL. */
static value *split_last(builder *b, value *x, value *count, value *size) {
    value *other = BUILD(b, op_div, compose_size(b, x, -1), count ? count : size);
    value *leading = build(b, &op_shape, VALUES(x), WITH(SET_INT("end", -1)));
    return compose_reshape(b, x, SHAPE(b, leading, count ? count : other, count ? other : size));
}

static value *with_axis(builder *b, value *x, int axis) {
    return BUILD(b, op_unsqueeze, x, INTS(b, axis));
}

static sard_status gated_norm_expand(builder *b, node *n) {
    bool is_sigmoid = ((const gate_parameters *)n->parameters)->activation == GATE_SIGMOID;
    value *x = widened(b, n, 0), *scale = widened(b, n, 1);
    compose_expect_rank(b, scale, "the scale", 1, 1);
    value *y = normalized(b, n, split_last(b, x, NULL, compose_size(b, scale, 0)), scale);
    value *gate = build(b, is_sigmoid ? &op_sigmoid : &op_swish, VALUES(widened(b, n, 2)), NULL);
    y = BUILD(b, op_mul, compose_reshape_like(b, y, x), gate);
    return build_replace(b, n, cast_to_input_type(b, n, y));
}

const op_definition op_gated_rms_norm = {
    .name = "GatedRMSNorm",
    .inputs = {3, 3},
    .outputs = {1, 1},
    GATE_FIELDS,
    .expand = gated_norm_expand,
};

static sard_status decay_gate_expand(builder *b, node *n) {
    value *rate = widened(b, n, 0);
    rate = BUILD(b, op_softplus, BUILD(b, op_add, rate, widened(b, n, 1)));
    value *outputs[2] = {cast_to_input_type(b, n, BUILD(b, op_mul, rate, widened(b, n, 2)))};
    if (node_input(n, 3))
        outputs[1] = BUILD(b, op_sigmoid, n->inputs[3]);
    return compose_replace(b, n, outputs, 2);
}

const op_definition op_linear_attention_gate = {
    .name = "LinearAttentionGate",
    .inputs = {3, 4},
    .outputs = {1, 2},
    GATE_FIELDS,
    .expand = decay_gate_expand,
};

/* The gate is the sigmoid of the signed square root of the scaled dot product of key and query. */
static sard_status engram_gate_expand(builder *b, node *n) {
    compose_expect_rank(b, n->inputs[0], "the key", 4, 4);
    compose_expect_rank(b, n->inputs[1], "the query", 4, 4);
    compose_expect_rank(b, n->inputs[2], "the value", 3, 3);
    value *key = widened(b, n, 0), *query = widened(b, n, 1);
    key = normalized(b, n, key, widened(b, n, 3));
    query = normalized(b, n, query, widened(b, n, 4));
    value *dot = BUILD(b, op_mul, key, query);
    dot = BUILD(b, op_reduce_sum, dot, INTS(b, -1));
    dot = BUILD(b, op_div, dot,
                BUILD(b, op_sqrt, compose_cast(b, compose_size(b, key, -1), SARD_FLOAT32)));
    value *root = BUILD(b, op_abs, dot);
    root = BUILD(b, op_sqrt, BUILD(b, op_max, root, build_scalar(b, SARD_FLOAT32, 1e-6)));
    value *gate = BUILD(b, op_sigmoid, BUILD(b, op_mul, BUILD(b, op_sign, dot), root));
    value *gated = BUILD(b, op_mul, gate, with_axis(b, widened(b, n, 2), 2));
    value *outputs[2] = {cast_to_input_type(b, n, gated)};
    if (node_input(n, 5))
        outputs[1] = cast_to_input_type(b, n, normalized(b, n, gated, widened(b, n, 5)));
    return compose_replace(b, n, outputs, 2);
}

const op_definition op_engram_gate = {
    .name = "EngramGate",
    .inputs = {5, 6},
    .outputs = {1, 2},
    GATE_FIELDS,
    .expand = engram_gate_expand,
};

/* Input 0 as [..., branches, features]. With num_branches, it comes with those two axes merged. */
static value *read_streams(builder *b, const node *n) {
    int64_t branches = ((const gate_parameters *)n->parameters)->num_branches;
    if (branches < 0 || branches > INT32_MAX)
        return compose_fail(b, SARD_INVALID_MODEL,
                            "num_branches is %" PRId64 ", but must be from 0 to %d", branches,
                            INT32_MAX);
    compose_expect_rank(b, n->inputs[0], "the input", branches ? 1 : 2, MAX_RANK);
    value *x = widened(b, n, 0);
    return branches ? split_last(b, x, INTS(b, branches), NULL) : x;
}

static sard_status replace_streams(builder *b, node *n, value *streams) {
    return build_replace(b, n,
                         cast_to_input_type(b, n, compose_reshape_like(b, streams, n->inputs[0])));
}

static sard_status branchwise_norm_expand(builder *b, node *n) {
    value *streams = read_streams(b, n), *scale = widened(b, n, 1);
    if (scale) {
        value *any = INTS(b, -1);
        scale = compose_reshape(b, scale, SHAPE(b, any, compose_size(b, streams, -1)));
    } else {
        value *one = build_scalar(b, SARD_FLOAT32, 1);
        scale = BUILD(b, op_expand, one, compose_size(b, streams, -1));
    }
    return replace_streams(b, n, normalized(b, n, streams, scale));
}

const op_definition op_branchwise_rms_norm = {
    .name = "BranchwiseRMSNorm",
    .inputs = {1, 2},
    .outputs = {1, 1},
    GATE_FIELDS,
    .expand = branchwise_norm_expand,
};

/* Gates for each branch, or for each feature of each, as [..., branches, 1 or features]. */
static value *read_gates(builder *b, const node *n, int index, value *streams) {
    value *gates = widened(b, n, index);
    int rank = compose_rank(b, streams, "the input");
    compose_expect_rank(b, gates, "the mix", rank - 1, rank);
    if (compose_rank(b, gates, "the mix") == rank)
        return gates;
    return split_last(b, gates, compose_size(b, streams, -2), NULL);
}

static sard_status pre_mix_expand(builder *b, node *n) {
    float scale = ((const gate_parameters *)n->parameters)->reduction_scale;
    value *streams = read_streams(b, n);
    value *y = BUILD(b, op_mul, streams, read_gates(b, n, 1, streams));
    y = build(b, &op_reduce_sum, VALUES(y, INTS(b, -2)), WITH(SET_INT("keepdims", 0)));
    if (scale != 1)
        y = BUILD(b, op_mul, y, compose_number(b, y, scale));
    return build_replace(b, n, cast_to_input_type(b, n, y));
}

const op_definition op_hyper_connection_pre_mix = {
    .name = "HyperConnectionPreMix",
    .inputs = {2, 2},
    .outputs = {1, 1},
    GATE_FIELDS,
    .expand = pre_mix_expand,
};

static sard_status post_mix_expand(builder *b, node *n) {
    value *streams = read_streams(b, n), *block = with_axis(b, widened(b, n, 1), -2);
    value *injected = BUILD(b, op_mul, read_gates(b, n, 2, streams), block);
    if (node_input(n, 3))
        streams = build(b, &op_einsum, VALUES(widened(b, n, 3), streams),
                        WITH(SET_TEXT("equation", "...ck,...ch->...kh")));
    return replace_streams(b, n, BUILD(b, op_add, streams, injected));
}

const op_definition op_hyper_connection_post_mix = {
    .name = "HyperConnectionPostMix",
    .inputs = {3, 4},
    .outputs = {1, 1},
    GATE_FIELDS,
    .expand = post_mix_expand,
};
