/* ONNX Runtime's normalisations, with the sums and embeddings that it joins to them. */
#include "ops/core/compose.h"

typedef struct norm_parameters {
    float epsilon;
    int64_t axis;
} norm_parameters;

static const attribute_rule simplified_attributes[] = {
    RULE(norm_parameters, epsilon, FLOAT, .real = 1e-5F),
    RULE(norm_parameters, axis, INT, .integer = -1),
    {0},
};

static const attribute_rule epsilon_attributes[] = {
    RULE(norm_parameters, epsilon, FLOAT, .real = 1e-12F),
    {0},
};

static value *root_mean_square_norm(builder *b, value *x, value *scale, int64_t axis,
                                    float epsilon) {
    return build(b, &op_rms_normalization, VALUES(x, scale),
                 WITH(SET_INT("axis", axis), SET_FLOAT("epsilon", epsilon)));
}

/* The statistic that RMSNormalization does not give, over the axes from `axis` on. */
static value *inverse_root_mean_square(builder *b, value *x, int64_t axis, float epsilon) {
    int64_t axes[MAX_RANK], count = 0;
    if (b->status == SARD_OK && axis >= 0)
        axis -= compose_rank(b, x, "the input");
    for (; axis < 0 && count < MAX_RANK; axis++)
        axes[count++] = axis;
    x = compose_cast(b, x, SARD_FLOAT32);
    value *squares = BUILD(b, op_mul, x, x);
    value *mean = BUILD(b, op_reduce_mean, squares, build_ints(b, axes, count));
    value *root = BUILD(b, op_sqrt, BUILD(b, op_add, mean, compose_number(b, x, epsilon)));
    return BUILD(b, op_reciprocal, root);
}

static sard_status simplified_expand(builder *b, node *n) {
    const norm_parameters *given = n->parameters;
    value *outputs[2] = {
        root_mean_square_norm(b, n->inputs[0], n->inputs[1], given->axis, given->epsilon)};
    if (output_is_read(n, 1))
        outputs[1] = inverse_root_mean_square(b, n->inputs[0], given->axis, given->epsilon);
    return compose_replace(b, n, outputs, 2);
}

const op_definition op_simplified_layer_normalization = {
    .name = "SimplifiedLayerNormalization",
    .inputs = {2, 2},
    .outputs = {1, 2},
    .attributes = simplified_attributes,
    .expand = simplified_expand,
};

/* The bias comes first, next to the matmul that it belongs to. */
static value *skip_sum(builder *b, const node *n, int bias) {
    return BUILD(b, op_add, compose_add(b, n->inputs[0], node_input(n, bias)), n->inputs[1]);
}

static sard_status skip_expand(builder *b, node *n) {
    float epsilon = ((const norm_parameters *)n->parameters)->epsilon;
    value *outputs[4] = {[3] = skip_sum(b, n, 4)};
    build_node(b, &op_layer_normalization, VALUES(outputs[3], n->inputs[2], node_input(n, 3)),
               WITH(SET_FLOAT("epsilon", epsilon)), outputs,
               output_is_read(n, 1) || output_is_read(n, 2) ? 3 : 1);
    return compose_replace(b, n, outputs, 4);
}

const op_definition op_skip_layer_normalization = {
    .name = "SkipLayerNormalization",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {3, 5},
    .outputs = {1, 4},
    .attributes = epsilon_attributes,
    .expand = skip_expand,
};

static sard_status skip_simplified_expand(builder *b, node *n) {
    float epsilon = ((const norm_parameters *)n->parameters)->epsilon;
    value *outputs[4] = {[3] = skip_sum(b, n, 3)};
    outputs[0] = root_mean_square_norm(b, outputs[3], n->inputs[2], -1, epsilon);
    if (output_is_read(n, 1) || output_is_read(n, 2))
        outputs[2] = inverse_root_mean_square(b, outputs[3], -1, epsilon);
    if (output_is_read(n, 1)) /* it takes the mean to be 0 */
        outputs[1] = BUILD(b, op_constant_of_shape, BUILD(b, op_shape, outputs[2]));
    return compose_replace(b, n, outputs, 4);
}

const op_definition op_skip_simplified_layer_normalization = {
    .name = "SkipSimplifiedLayerNormalization",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {3, 4},
    .outputs = {1, 4},
    .attributes = epsilon_attributes,
    .expand = skip_simplified_expand,
};

enum {
    EMBED_WORD_IDS,
    EMBED_SEGMENT_IDS,
    EMBED_WORDS,
    EMBED_POSITIONS,
    EMBED_SEGMENTS,
    EMBED_GAMMA,
    EMBED_BETA,
    EMBED_MASK,
    EMBED_POSITION_IDS,
    /* In the quantised operator, how far a table's scale and zero point lie after the table. */
    EMBED_TO_SCALE = 6,
    EMBED_TO_ZERO_POINT = 11
};

/* A table in floating point: the rows that `ids` name, or without those, all of it. */
static value *embedding_table(builder *b, const node *n, int input, value *ids) {
    value *rows = ids ? BUILD(b, op_gather, n->inputs[input], ids) : n->inputs[input];
    if (n->op != &op_qembed_layer_normalization)
        return rows;
    return BUILD(b, op_dequantize_linear, rows, node_input(n, input + EMBED_TO_SCALE),
                 node_input(n, input + EMBED_TO_ZERO_POINT));
}

/* The number of ones in each row of the mask; zeros without one. */
static value *mask_index(builder *b, const node *n) {
    value *mask = node_input(n, EMBED_MASK), *ids = n->inputs[EMBED_WORD_IDS];
    if (!mask)
        return BUILD(b, op_expand, build_scalar(b, SARD_INT32, 0), compose_size(b, ids, 0));
    value *ones = compose_cast(b, BUILD(b, op_equal, mask, compose_number(b, mask, 1)), SARD_INT32);
    return build(b, &op_reduce_sum, VALUES(ones, INTS(b, 1)), WITH(SET_INT("keepdims", 0)));
}

static sard_status embed_expand(builder *b, node *n) {
    value *ids = n->inputs[EMBED_WORD_IDS], *segment_ids = node_input(n, EMBED_SEGMENT_IDS);
    if (!node_input(n, EMBED_WORDS) || !node_input(n, EMBED_POSITIONS) ||
        !node_input(n, EMBED_GAMMA) || !node_input(n, EMBED_BETA))
        return fail(b->error, SARD_INVALID_MODEL,
                    "it needs word_embedding, position_embedding, gamma and beta");
    if (!segment_ids != !n->inputs[EMBED_SEGMENTS])
        return fail(b->error, SARD_INVALID_MODEL,
                    "segment_ids and segment_embedding must be given together");
    compose_expect_rank(b, ids, "input_ids", 2, 2);
    value *positions =
        n->op == &op_embed_layer_normalization ? node_input(n, EMBED_POSITION_IDS) : NULL;
    if (!positions)
        positions = compose_range(b, compose_size(b, ids, 1));
    value *sum = embedding_table(b, n, EMBED_WORDS, ids);
    sum = BUILD(b, op_add, sum, embedding_table(b, n, EMBED_POSITIONS, positions));
    if (segment_ids)
        sum = BUILD(b, op_add, sum, embedding_table(b, n, EMBED_SEGMENTS, segment_ids));
    value *gamma = embedding_table(b, n, EMBED_GAMMA, NULL);
    value *beta = embedding_table(b, n, EMBED_BETA, NULL);
    float epsilon = ((const norm_parameters *)n->parameters)->epsilon;
    value *y = build(b, &op_layer_normalization, VALUES(sum, gamma, beta),
                     WITH(SET_FLOAT("epsilon", epsilon)));
    return compose_replace(b, n, VALUES(y, output_is_read(n, 1) ? mask_index(b, n) : NULL, sum));
}

const op_definition op_embed_layer_normalization = {
    .name = "EmbedLayerNormalization",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {1, 9},
    .outputs = {1, 3},
    .attributes = epsilon_attributes,
    .expand = embed_expand,
};

const op_definition op_qembed_layer_normalization = {
    .name = "QEmbedLayerNormalization",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {1, 18},
    .outputs = {1, 2},
    .attributes = epsilon_attributes,
    .expand = embed_expand,
};
