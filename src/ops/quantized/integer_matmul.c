#include "ops/quantized/integer_matmul.h"

#include "ops/quantized/bias.h"

static value *integer_sums(builder *b, quantized_value left, quantized_value right) {
    return BUILD(b, op_mat_mul_integer, left.data, right.data, left.zero_point, right.zero_point);
}

/* The sums overflow float16, so they are scaled in float32. */
value *integer_matmul(builder *b, quantized_value left, quantized_value right, value *bias) {
    if (b->status != SARD_OK)
        return NULL;
    value *sums = compose_cast(b, integer_sums(b, left, right), SARD_FLOAT32);
    value *scale = compose_cast(b, left.scale, SARD_FLOAT32);
    scale = BUILD(b, op_mul, scale, compose_cast(b, right.scale, SARD_FLOAT32));
    value *y = BUILD(b, op_mul, sums, scale);
    y = compose_add(b, y, bias ? compose_cast(b, bias, SARD_FLOAT32) : NULL);
    return compose_cast(b, y, right.scale->facts.type);
}

static sard_status integer_to_float_expand(builder *b, node *n) {
    quantized_value left = {
        .data = n->inputs[0], .scale = n->inputs[2], .zero_point = node_input(n, 4)};
    quantized_value right = {
        .data = n->inputs[1], .scale = n->inputs[3], .zero_point = node_input(n, 5)};
    return build_replace(b, n, integer_matmul(b, left, right, node_input(n, 6)));
}

const op_definition op_mat_mul_integer_to_float = {
    .name = "MatMulIntegerToFloat",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {4, 7},
    .outputs = {1, 1},
    .expand = integer_to_float_expand,
};

static sard_status dynamic_mat_mul_expand(builder *b, node *n) {
    value *parts[3];
    build_node(b, &op_dynamic_quantize_linear, n->inputs, 1, NULL, parts, 3);
    quantized_value left = {.data = parts[0], .scale = parts[1], .zero_point = parts[2]};
    quantized_value right = {
        .data = n->inputs[1], .scale = n->inputs[2], .zero_point = node_input(n, 3)};
    return build_replace(b, n, integer_matmul(b, left, right, node_input(n, 4)));
}

const op_definition op_dynamic_quantize_mat_mul = {
    .name = "DynamicQuantizeMatMul",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {3, 5},
    .outputs = {1, 1},
    .expand = dynamic_mat_mul_expand,
};

typedef struct qgemm_parameters {
    int64_t transA, transB;
    float alpha;
} qgemm_parameters;

static const attribute_rule qgemm_attributes[] = {
    RULE(qgemm_parameters, transA, INT),
    RULE(qgemm_parameters, transB, INT),
    RULE(qgemm_parameters, alpha, FLOAT, .real = 1),
    {0},
};

static quantized_value qgemm_operand(builder *b, value *const *inputs, bool transposes) {
    compose_expect_rank(b, inputs[0], "an operand", 2, 2);
    value *data = transposes ? compose_transpose(b, inputs[0], LIST(1, 0)) : inputs[0];
    return (quantized_value){.data = data, .scale = inputs[1], .zero_point = inputs[2]};
}

/* The three scales make one multiplier, as in QLinearMatMul, so the sums are rounded alike. */
static sard_status qgemm_expand(builder *b, node *n) {
    const qgemm_parameters *given = n->parameters;
    quantized_value left = qgemm_operand(b, n->inputs, given->transA);
    quantized_value right = qgemm_operand(b, n->inputs + 3, given->transB);
    value *sums = integer_sums(b, left, right), *bias = node_input(n, 6);
    int64_t depth = fixed_size(n->inputs[3], given->transB ? 1 : 0);
    double largest_sum = depth < 0 ? INT32_MAX : (double)depth * LARGEST_BYTE_PRODUCT;
    if (bias)
        sums = build_biased_sums(b, sums, largest_sum, bias, bias);
    value *scale = BUILD(b, op_mul, left.scale, build_scalar(b, SARD_FLOAT32, given->alpha));
    scale = BUILD(b, op_mul, scale, right.scale);
    if (node_input(n, 7))
        scale = BUILD(b, op_div, scale, n->inputs[7]);
    value *y = BUILD(b, op_mul, compose_cast(b, sums, SARD_FLOAT32), scale);
    if (node_input(n, 7))
        y = BUILD(b, op_quantize_linear, y, build_scalar(b, SARD_FLOAT32, 1), node_input(n, 8));
    return build_replace(b, n, y);
}

const op_definition op_qgemm = {
    .name = "QGemm",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {6, 9},
    .outputs = {1, 1},
    .attributes = qgemm_attributes,
    .expand = qgemm_expand,
};
