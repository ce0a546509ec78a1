/* ONNX Runtime's RotaryEmbedding, which expands into ONNX's. */
#include "ops/core/compose.h"

typedef struct rotary_parameters {
    int64_t interleaved, num_heads, rotary_embedding_dim, is_packed_batching;
} rotary_parameters;

static const attribute_rule rotary_attributes[] = {
    RULE(rotary_parameters, interleaved, INT),
    RULE(rotary_parameters, num_heads, INT),
    RULE(rotary_parameters, rotary_embedding_dim, INT),
    RULE(rotary_parameters, is_packed_batching, INT),
    {0},
};

/* A single number is the position of every sample's first token. */
static value *token_positions(builder *b, value *x, value *ids) {
    if (ids->facts.rank == 2)
        return ids;
    value *tokens = compose_size(b, x, -2), *offsets = compose_range(b, tokens);
    if (ids->facts.rank < 0) {
        value *is_single = BUILD(b, op_equal, BUILD(b, op_size, ids), INTS(b, 1));
        offsets = BUILD(b, op_where, is_single, offsets, INTS(b, 0));
    } else {
        ids = BUILD(b, op_reshape, ids, INTS(b, 1));
    }
    value *shape = SHAPE(b, compose_size(b, x, 0), tokens);
    return BUILD(b, op_expand, BUILD(b, op_add, offsets, ids), shape);
}

static value *rotate(builder *b, const node *n, value *x, value *positions, int64_t heads) {
    const rotary_parameters *given = n->parameters;
    return build(b, &op_rotary_embedding, VALUES(x, n->inputs[2], n->inputs[3], positions),
                 WITH(SET_INT("interleaved", given->interleaved), SET_INT("num_heads", heads),
                      SET_INT("rotary_embedding_dim", given->rotary_embedding_dim)));
}

/* For sizes that only a run knows. An input of either rank is [batch, heads before the tokens,
 * tokens, heads after them, size], with one of the two counts 1. */
static value *rotate_any_heads(builder *b, const node *n, value *x, value *positions) {
    value *size = BUILD(b, op_mul, compose_size(b, n->inputs[2], 1), INTS(b, 2));
    value *after = BUILD(b, op_div, compose_size(b, x, -1), size), *tokens = compose_size(b, x, -2);
    value *heads = BUILD(b, op_reshape, x, SHAPE(b, INTS(b, 0, -1), tokens, after, size));
    heads = compose_transpose(b, heads, LIST(0, 1, 3, 2, 4));
    value *y = BUILD(b, op_reshape, heads, SHAPE(b, INTS(b, 0, -1), tokens, size));
    y = BUILD(b, op_reshape, rotate(b, n, y, positions, 0), BUILD(b, op_shape, heads));
    y = compose_transpose(b, y, LIST(0, 1, 3, 2, 4));
    return BUILD(b, op_reshape, y, BUILD(b, op_shape, x));
}

static sard_status rotary_expand(builder *b, node *n) {
    const rotary_parameters *given = n->parameters;
    if (given->is_packed_batching)
        return fail(b->error, SARD_UNSUPPORTED, "is_packed_batching is not supported");
    value *x = n->inputs[0], *positions = token_positions(b, x, n->inputs[1]);
    if (given->rotary_embedding_dim != 0 || x->facts.rank == 4)
        return build_replace(b, n, rotate(b, n, x, positions, given->num_heads));
    /* Where whole heads turn, their size is the tables', and num_heads may be missing. */
    int64_t width = fixed_size(x, -1), pairs = fixed_size(n->inputs[2], 1);
    if (width < 0 || pairs <= 0)
        return build_replace(b, n, rotate_any_heads(b, n, x, positions));
    return build_replace(b, n, rotate(b, n, x, positions, width / (2 * pairs)));
}

const op_definition op_microsoft_rotary_embedding = {
    .name = "RotaryEmbedding",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {4, 4},
    .outputs = {1, 1},
    .attributes = rotary_attributes,
    .expand = rotary_expand,
};
