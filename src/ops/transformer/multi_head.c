#include "ops/transformer/multi_head.h"

#define SHARED(name, field, ...)                                                                   \
    RULE_NAMED(name, multi_head_parameters, shared.field, __VA_ARGS__, )

const attribute_rule multi_head_attributes[] = {
    SHARED("num_heads", q_num_heads, INT, .is_required = true),
    SHARED("unidirectional", is_causal, INT),
    SHARED("scale", scale, FLOAT),
    RULE(multi_head_parameters, do_rotary, INT),
    RULE(multi_head_parameters, rotary_embedding_dim, INT),
    RULE(multi_head_parameters, past_present_share_buffer, INT),
    RULE(multi_head_parameters, qkv_hidden_sizes, INTS),
    RULE(multi_head_parameters, mask_filter_value, FLOAT, .real = -10000),
    {0},
};

sard_status multi_head_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)n, (void)memory;
    multi_head_parameters *given = parameters;
    if (given->qkv_hidden_sizes.count != 0 && given->qkv_hidden_sizes.count != 3)
        return fail(error, SARD_INVALID_MODEL, "qkv_hidden_sizes must have 3 items");
    given->shared.kv_num_heads = given->shared.q_num_heads;
    given->shared.has_scale = given->shared.scale != 0;
    given->shared.qk_matmul_output_mode = SCORES_MASKED;
    given->shared.last_query_sees_all = true;
    return check_head_count("num_heads", given->shared.q_num_heads, error);
}

/* A list holds each sample's end, perhaps followed by each sample's start. The form with
 * 3 * batch + 2 items has running totals after the ends instead. */
static value *keys_in_bounds(builder *b, value *list, value *query, value *keys) {
    value *positions = compose_range(b, keys);
    value *bounds = compose_cast(b, list, SARD_INT64);
    if (query && query->facts.rank > 0 && list->facts.shape[0] == query->facts.shape[0])
        return BUILD(b, op_less, positions, BUILD(b, op_unsqueeze, bounds, INTS(b, 1, 2, 3)));

    value *batch = compose_size(b, query, 0), *count = compose_size(b, bounds, 0);
    value *longest = BUILD(b, op_add, BUILD(b, op_mul, batch, INTS(b, 3)), INTS(b, 2));
    count = BUILD(b, op_where, BUILD(b, op_equal, count, longest), batch, count);
    bounds = compose_slice(b, bounds, 0, INTS(b, 0), count);
    bounds = BUILD(b, op_reshape, bounds, SHAPE(b, INTS(b, -1), batch, INTS(b, 1, 1, 1)));
    bounds = compose_pad(b, bounds, 0, INTS(b, 1));
    value *ends = BUILD(b, op_gather, bounds, build_scalar(b, SARD_INT64, 0));
    value *starts = BUILD(b, op_gather, bounds, build_scalar(b, SARD_INT64, 1));
    value *before_end = BUILD(b, op_less, positions, ends);
    return BUILD(b, op_and, before_end, BUILD(b, op_less_or_equal, starts, positions));
}

/* A mask of rank 4 has a row and a column for every position that the model allows. */
static value *unpadded_keys(builder *b, const attention_inputs *in) {
    value *padding = in->padding;
    compose_expect_rank(b, padding, "the mask", 1, 4);
    int rank = compose_rank(b, padding, "the mask");
    if (rank == 1)
        return keys_in_bounds(b, padding, in->query, in->keys);
    if (rank == 4) {
        value *first = BUILD(b, op_sub, in->keys, compose_size(b, in->query, -2));
        padding = compose_slice(b, padding, 2, first, in->keys);
        padding = compose_slice(b, padding, 3, INTS(b, 0), in->keys);
    }
    value *kept = BUILD(b, op_greater, padding, compose_number(b, padding, 0));
    return rank == 4 ? kept : BUILD(b, op_unsqueeze, kept, rank == 2 ? INTS(b, 1, 2) : INTS(b, 1));
}

value *additive_mask(builder *b, const node *n, const attention_inputs *in) {
    if (!in->padding)
        return in->bias;
    const multi_head_parameters *given = n->parameters;
    value *kept = unpadded_keys(b, in), *zero = compose_number(b, in->query, 0);
    value *filter = compose_number(b, in->query, given->mask_filter_value);
    return compose_add(b, BUILD(b, op_where, kept, zero, filter), in->bias);
}

void attend_standard(builder *b, const node *n, const attention_inputs *in, value **outputs,
                     int count) {
    const attention_parameters *given = n->parameters;
    bool is_split = in->query && in->query->facts.rank == 4;
    attribute settings[6] = {SET_INT("is_causal", given->is_causal != 0)};
    attribute *next = settings + 1;
    if (!is_split) {
        *next++ = (attribute)SET_INT("q_num_heads", given->q_num_heads);
        *next++ = (attribute)SET_INT("kv_num_heads", given->q_num_heads);
    }
    if (given->has_scale)
        *next++ = (attribute)SET_FLOAT("scale", given->scale);
    if (count > ATTENTION_SCORES)
        *next = (attribute)SET_INT("qk_matmul_output_mode", SCORES_MASKED);
    value *mask = additive_mask(b, n, in);
    if (mask) /* ONNX's Attention would pad a mask that is too short; here that is an error. */
        mask = BUILD(b, op_expand, mask, in->keys);
    build_node(b, &op_attention,
               VALUES(in->query, in->key, in->value, mask, in->past_key, in->past_value), settings,
               outputs, count);
    if (is_split)
        outputs[0] = merge_heads(b, outputs[0]);
}

void attend_in_buffer(builder *b, const node *n, const attention_inputs *in, value **outputs,
                      int count) {
    const attention_parameters *given = n->parameters;
    value *last = BUILD(b, op_sub, in->keys, INTS(b, 1));
    last = BUILD(b, op_expand, compose_cast(b, last, SARD_INT32), compose_size(b, in->query, 0));
    /* Keys that do not fit in the buffer are then refused. */
    value *total = BUILD(b, op_min, in->keys, compose_size(b, in->past_key, 2));
    total = compose_cast(b, total, SARD_INT32);
    value *mask = additive_mask(b, n, in);
    build_node(b, &op_group_query_attention,
               VALUES(in->query, in->key, in->value, in->past_key, in->past_value, last, total,
                      NULL, NULL, NULL, mask),
               WITH(SET_INT("num_heads", given->q_num_heads),
                    SET_INT("kv_num_heads", given->q_num_heads),
                    SET_INT("causal", given->is_causal != 0), SET_FLOAT("scale", given->scale),
                    SET_INT("qk_output", count > ATTENTION_SCORES)),
               outputs, count);
}

value *past_length(builder *b, value *given) {
    return BUILD(b, op_reshape, compose_cast(b, given, SARD_INT64), INTS(b, 1));
}
