/* ONNX Runtime's Attention and QAttention. They project their input themselves, and their past and
 * present stack the keys on the values. */
#include "ops/quantized/integer_matmul.h"
#include "ops/transformer/multi_head.h"

/* Pair i of the token at position p turns by p / 10000^(i / pairs). */
static void rotate_heads(builder *b, const node *n, value *first, value *end, value *parts[3]) {
    const multi_head_parameters *given = n->parameters;
    int64_t heads = given->shared.q_num_heads, turned = given->rotary_embedding_dim;
    value *pairs = turned ? INTS(b, turned / 2)
                          : BUILD(b, op_div, compose_size(b, parts[0], 2), INTS(b, 2 * heads));
    value *shares = BUILD(b, op_div, compose_cast(b, compose_range(b, pairs), SARD_FLOAT32),
                          compose_cast(b, pairs, SARD_FLOAT32));
    value *periods = BUILD(b, op_pow, build_scalar(b, SARD_FLOAT32, 10000), shares);
    value *positions = BUILD(b, op_add, compose_range(b, BUILD(b, op_sub, end, first)), first);
    positions = BUILD(b, op_unsqueeze, compose_cast(b, positions, SARD_FLOAT32), INTS(b, 0, 2));
    value *angles = BUILD(b, op_div, positions, periods);
    sard_type type = parts[0] ? parts[0]->facts.type : SARD_FLOAT32;
    value *cosines = compose_cast(b, BUILD(b, op_cos, angles), type);
    value *sines = compose_cast(b, BUILD(b, op_sin, angles), type);
    for (int role = ATTENTION_QUERY; role <= ATTENTION_KEY; role++)
        parts[role] =
            build(b, &op_rotary_embedding, VALUES(parts[role], cosines, sines),
                  WITH(SET_INT("num_heads", heads), SET_INT("rotary_embedding_dim", turned)));
}

static value *stack_heads(builder *b, int64_t heads, value *keys, value *values) {
    keys = BUILD(b, op_unsqueeze, split_heads(b, keys, heads), INTS(b, 0));
    return compose_concat(b, 0, keys,
                          BUILD(b, op_unsqueeze, split_heads(b, values, heads), INTS(b, 0)));
}

static value *unstack(builder *b, value *stacked, int64_t index) {
    value *half = compose_slice(b, stacked, 0, INTS(b, index), INTS(b, index + 1));
    return BUILD(b, op_squeeze, half, INTS(b, 0));
}

/* The whole stack is extended by one node, so it grows or is written in place as any cache is. The
 * attention then reads it, and adds no keys of its own. `filled` is NULL unless the past is a
 * buffer with room for the new keys. */
static sard_status attend_projected(builder *b, node *n, value *projected, value *past,
                                    value *filled, attention_inputs in) {
    const multi_head_parameters *given = n->parameters;
    int_list sizes = given->qkv_hidden_sizes;
    value *widths = sizes.count
                        ? build_ints(b, sizes.items, 3)
                        : BUILD(b, op_div, compose_size(b, projected, -1), INTS(b, 3, 3, 3));
    value *parts[3], *y, *present = NULL, *zero = INTS(b, 0);
    split_projections(b, projected, widths, parts);
    compose_expect_rank(b, past, "the past", 5, 5);
    value *first = filled ? filled : past ? compose_size(b, past, 3) : zero;
    in.keys = compose_size(b, projected, 1);
    if (past)
        in.keys = BUILD(b, op_add, first, in.keys);
    if (given->do_rotary)
        rotate_heads(b, n, first, in.keys, parts);
    if (past || output_is_read(n, 1))
        present = stack_heads(b, given->shared.q_num_heads, parts[1], parts[2]);
    in.query = parts[0];
    if (!past) {
        in.key = parts[1];
        in.value = parts[2];
        attend_standard(b, n, &in, &y, 1);
        return compose_replace(b, n, VALUES(y, present));
    }
    present = filled ? build(b, &op_tensor_scatter, VALUES(past, present, SHAPE(b, filled, filled)),
                             WITH(SET_INT("axis", 3)))
                     : compose_concat(b, 3, past, present);
    in.key = in.value = compose_slice(b, parts[1], 1, zero, zero);
    in.past_key = unstack(b, present, 0);
    in.past_value = unstack(b, present, 1);
    attend_in_buffer(b, n, &in, &y, 1);
    return compose_replace(b, n, VALUES(y, present));
}

static sard_status attention_expand(builder *b, node *n) {
    bool shares = ((const multi_head_parameters *)n->parameters)->past_present_share_buffer;
    if (shares && (!node_input(n, 4) || !node_input(n, 6)))
        return fail(b->error, SARD_INVALID_MODEL,
                    "past_present_share_buffer needs past and past_sequence_length");
    compose_expect_rank(b, n->inputs[0], "the input", 3, 3);
    value *projected = BUILD(b, op_mat_mul, n->inputs[0], n->inputs[1]);
    return attend_projected(
        b, n, compose_add(b, projected, node_input(n, 2)), node_input(n, 4),
        shares ? past_length(b, n->inputs[6]) : NULL,
        (attention_inputs){.padding = node_input(n, 3), .bias = node_input(n, 5)});
}

const op_definition op_microsoft_attention = {
    .name = "Attention",
    MULTI_HEAD_FIELDS,
    .inputs = {2, 7},
    .outputs = {1, 2},
    .expand = attention_expand,
};

static sard_status qattention_expand(builder *b, node *n) {
    compose_expect_rank(b, n->inputs[0], "the input", 3, 3);
    value *projected = integer_matmul(
        b,
        (quantized_value){
            .data = n->inputs[0], .scale = n->inputs[3], .zero_point = node_input(n, 6)},
        (quantized_value){
            .data = n->inputs[1], .scale = n->inputs[4], .zero_point = node_input(n, 7)},
        n->inputs[2]);
    return attend_projected(b, n, projected, node_input(n, 8), NULL,
                            (attention_inputs){.padding = node_input(n, 5)});
}

const op_definition op_qattention = {
    .name = "QAttention",
    MULTI_HEAD_FIELDS,
    .inputs = {5, 9},
    .outputs = {1, 2},
    .expand = qattention_expand,
};
