/* ONNX Runtime's QLinear operators are a standard operator, the definition's `detail`, between
 * DequantizeLinear and QuantizeLinear. */
#include "ops/core/compose.h"

typedef struct qlinear_parameters {
    int64_t channels_last, axis, opset;
} qlinear_parameters;

static const attribute_rule qlinear_attributes[] = {
    RULE(qlinear_parameters, channels_last, INT),
    RULE(qlinear_parameters, axis, INT, .integer = -1),
    RULE(qlinear_parameters, opset, INT, .integer = 13),
    {0},
};

#define QLINEAR_FIELDS(standard, expansion)                                                        \
    .domain = DOMAIN_MICROSOFT, .outputs = {1, 1}, .attributes = qlinear_attributes,               \
    .detail = &(standard), .expand = (expansion)

/* The inputs from `first` on are a tensor, its scale and its zero point. */
static value *dequantized(builder *b, const node *n, int first) {
    compose_expect_rank(b, node_input(n, first + 1), "a scale", 0, 1);
    return BUILD(b, op_dequantize_linear, node_input(n, first), node_input(n, first + 1),
                 node_input(n, first + 2));
}

/* Input `scale` is followed by the zero point. Without that, the type is that of input 0. */
static value *quantized(builder *b, const node *n, value *y, int scale) {
    value *zero_point = node_input(n, scale + 1);
    if (!zero_point)
        zero_point = compose_number(b, n->inputs[0], 0);
    return BUILD(b, op_quantize_linear, y, node_input(n, scale), zero_point);
}

static sard_status replace_quantized(builder *b, node *n, value *y, int scale) {
    return build_replace(b, n, quantized(b, n, y, scale));
}

static sard_status binary_expand(builder *b, node *n) {
    value *left = dequantized(b, n, 0), *right = dequantized(b, n, 3);
    return replace_quantized(b, n, build(b, n->op->detail, VALUES(left, right), NULL), 6);
}

const op_definition op_qlinear_add = {
    .name = "QLinearAdd",
    .inputs = {2, 8},
    QLINEAR_FIELDS(op_add, binary_expand),
};

const op_definition op_qlinear_mul = {
    .name = "QLinearMul",
    .inputs = {2, 8},
    QLINEAR_FIELDS(op_mul, binary_expand),
};

static sard_status unary_expand(builder *b, node *n) {
    bool channels_last = ((const qlinear_parameters *)n->parameters)->channels_last != 0;
    value *x = dequantized(b, n, 0), *y;
    int rank = channels_last ? compose_rank(b, x, "the input") : 0;
    if (channels_last)
        x = compose_channels_first(b, x, rank);
    compose_like(b, n, n->op->detail, VALUES(x), &y, 1);
    return replace_quantized(b, n, channels_last ? compose_channels_last(b, y, rank) : y, 3);
}

const op_definition op_qlinear_sigmoid = {
    .name = "QLinearSigmoid",
    .inputs = {2, 5},
    QLINEAR_FIELDS(op_sigmoid, unary_expand),
};

const op_definition op_qlinear_leaky_relu = {
    .name = "QLinearLeakyRelu",
    .inputs = {2, 5},
    QLINEAR_FIELDS(op_leaky_relu, unary_expand),
};

const op_definition op_qlinear_average_pool = {
    .name = "QLinearAveragePool",
    .inputs = {2, 5},
    QLINEAR_FIELDS(op_average_pool, unary_expand),
};

const op_definition op_qlinear_global_average_pool = {
    .name = "QLinearGlobalAveragePool",
    .inputs = {2, 5},
    QLINEAR_FIELDS(op_global_average_pool, unary_expand),
};

/* Before opset 13, Softmax spans all the axes from `axis` on. */
static sard_status softmax_expand(builder *b, node *n) {
    const qlinear_parameters *given = n->parameters;
    value *x = dequantized(b, n, 0), *y;
    if (given->opset >= 13 || given->axis == -1) {
        compose_like(b, n, &op_softmax, VALUES(x), &y, 1);
    } else {
        compose_like(b, n, &op_flatten, VALUES(x), &y, 1);
        y = compose_reshape_like(b, BUILD(b, op_softmax, y), x);
    }
    return replace_quantized(b, n, y, 3);
}

const op_definition op_qlinear_softmax = {
    .name = "QLinearSoftmax",
    .inputs = {2, 5},
    QLINEAR_FIELDS(op_softmax, softmax_expand),
};

static sard_status where_expand(builder *b, node *n) {
    value *chosen = dequantized(b, n, 1), *other = dequantized(b, n, 4);
    return replace_quantized(b, n, BUILD(b, op_where, n->inputs[0], chosen, other), 7);
}

const op_definition op_qlinear_where = {
    .name = "QLinearWhere",
    .inputs = {9, 9},
    QLINEAR_FIELDS(op_where, where_expand),
};

/* Each part takes the output's scale first, so that bytes are joined. */
static sard_status concat_expand(builder *b, node *n) {
    if (n->input_count % 3 != 2)
        return fail(b->error, SARD_INVALID_MODEL, "each tensor needs a scale and a zero point");
    int count = n->input_count / 3;
    value **parts = arena_array(&b->owner->module->memory, (size_t)count, sizeof(value *)), *y;
    if (!parts)
        return fail_memory(b->error);
    for (int i = 0; i < count; i++)
        parts[i] = quantized(b, n, dequantized(b, n, 2 + 3 * i), 0);
    compose_like(b, n, &op_concat, parts, count, &y, 1);
    return build_replace(b, n, y);
}

const op_definition op_qlinear_concat = {
    .name = "QLinearConcat",
    .inputs = {5, VARIADIC},
    QLINEAR_FIELDS(op_concat, concat_expand),
};
