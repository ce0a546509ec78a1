/* GroupQueryAttention, around ONNX's Attention.
 *
 * Each sample has seqlens_k + 1 keys, and the new ones are the last of them; in a prompt that is
 * padded on the right, they start at 0 all the same. The present is as long as the past or as
 * total_sequence_length, whichever is more, and holds zeros after the new keys. */
#include "ops/transformer/attention.h"
#include "ops/transformer/compose_heads.h"

#include <math.h>

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_KEYS, /* seqlens_k */
    TOTAL_LENGTH,
    COSINES,
    SINES,
    POSITIONS,
    BIAS,
    HEAD_SINK,
    KEY_SCALE,
    VALUE_SCALE,
    QUERY_NORM,
    KEY_NORM
};

typedef struct group_query_parameters {
    int64_t num_heads, kv_num_heads, causal, local_window_size, sliding_window_cache;
    int64_t do_rotary, rotary_interleaved, smooth_softmax, qk_output;
    float scale, softcap, qk_norm_epsilon;
} group_query_parameters;

static const attribute_rule group_query_attributes[] = {
    RULE(group_query_parameters, num_heads, INT, .is_required = true),
    RULE(group_query_parameters, kv_num_heads, INT, .is_required = true),
    RULE(group_query_parameters, causal, INT, .integer = 1),
    RULE(group_query_parameters, local_window_size, INT, .integer = -1),
    RULE(group_query_parameters, sliding_window_cache, INT),
    RULE(group_query_parameters, do_rotary, INT),
    RULE(group_query_parameters, rotary_interleaved, INT),
    RULE(group_query_parameters, smooth_softmax, INT, .integer = -1),
    RULE(group_query_parameters, qk_output, INT),
    RULE(group_query_parameters, scale, FLOAT),
    RULE(group_query_parameters, softcap, FLOAT),
    RULE(group_query_parameters, qk_norm_epsilon, FLOAT, .real = 1e-6F),
    {0},
};

static sard_status group_query_setup(const node *n, void *parameters, arena *memory,
                                     sard_error *error) {
    (void)memory;
    const group_query_parameters *given = parameters;
    TRY(check_head_count("num_heads", given->num_heads, error));
    TRY(check_head_count("kv_num_heads", given->kv_num_heads, error));
    if (!node_input(n, LAST_KEYS) || !node_input(n, TOTAL_LENGTH))
        return fail(error, SARD_INVALID_MODEL, "it needs seqlens_k and total_sequence_length");
    if (!n->inputs[KEY] != !n->inputs[VALUE] || !n->inputs[PAST_KEY] != !n->inputs[PAST_VALUE])
        return fail(error, SARD_INVALID_MODEL, "keys and values must be given together");
    if (given->do_rotary && (!node_input(n, COSINES) || !node_input(n, SINES)))
        return fail(error, SARD_INVALID_MODEL, "do_rotary needs cos_cache and sin_cache");
    if (given->sliding_window_cache || node_input(n, KEY_SCALE) || node_input(n, VALUE_SCALE))
        return fail(error, SARD_UNSUPPORTED, "a %s cache is not supported",
                    given->sliding_window_cache ? "sliding-window" : "quantised");
    return SARD_OK;
}

/* Where the new tokens go. Values with one number for each sample have the shape [batch, 1]. Only
 * the capacity depends on the layer's own past, so the optimiser shares the rest among layers. */
typedef struct placement {
    value *total, *capacity; /* sizes: total_sequence_length, and the length of the present */
    value *last, *start;     /* each sample's last key, and its first new one */
    value *positions;        /* [batch, tokens] */
    value *lowest, *highest; /* sizes: the extremes of `start` */
} placement;

static placement place_tokens(builder *b, const node *n) {
    value *query = n->inputs[QUERY], *past = n->inputs[PAST_KEY];
    value *tokens = compose_size(b, query, 1), *zero = INTS(b, 0);
    value *total = compose_cast(b, n->inputs[TOTAL_LENGTH], SARD_INT64);
    total = BUILD(b, op_reshape, total, INTS(b, 1));
    placement where = {.total = total,
                       .capacity =
                           past ? BUILD(b, op_max, total, compose_size(b, past, 2)) : total};
    /* Looking each sample's last key up refuses one that is negative, or not below the total. */
    value *last = compose_cast(b, n->inputs[LAST_KEYS], SARD_INT64);
    value *is_negative = BUILD(b, op_less, last, zero);
    last = BUILD(b, op_where, is_negative, BUILD(b, op_sub, last, total), last);
    last = BUILD(b, op_gather, compose_range(b, total), last);
    where.last = BUILD(b, op_reshape, last, SHAPE(b, compose_size(b, query, 0), INTS(b, 1)));
    value *start = BUILD(b, op_sub, BUILD(b, op_add, where.last, INTS(b, 1)), tokens);
    where.start = BUILD(b, op_max, start, zero);
    where.positions = BUILD(b, op_add, where.start, compose_range(b, tokens));
    if (past) {
        where.lowest =
            build(b, &op_reduce_min, VALUES(where.start, zero), WITH(SET_INT("keepdims", 0)));
        where.highest =
            build(b, &op_reduce_max, VALUES(where.start, zero), WITH(SET_INT("keepdims", 0)));
    }
    return where;
}

/* The part of the past that every sample keeps is joined to the rest by a Concat. When all samples
 * keep all of their past, that is a plain append, which can grow in place. */
static value *update_cache(builder *b, const placement *where, value *past, value *recent) {
    if (!past) {
        value *spare = BUILD(b, op_sub, where->capacity, compose_size(b, recent, 2));
        return compose_pad(b, recent, 2, spare);
    }
    value *shared = compose_slice(b, past, 2, INTS(b, 0), where->lowest);
    value *uneven = compose_slice(b, past, 2, where->lowest, where->highest);
    value *kept_counts = BUILD(b, op_sub, where->start, where->lowest);
    value *rows = compose_range(b, BUILD(b, op_sub, where->highest, where->lowest));
    value *is_kept = BUILD(b, op_unsqueeze, BUILD(b, op_less, rows, kept_counts), INTS(b, 1, 3));
    value *tail = BUILD(b, op_where, is_kept, uneven, compose_number(b, recent, 0));
    tail = compose_pad(b, tail, 2, BUILD(b, op_sub, where->capacity, where->highest));
    tail = BUILD(b, op_tensor_scatter, tail, recent, BUILD(b, op_squeeze, kept_counts, INTS(b, 1)));
    return compose_concat(b, 2, shared, tail);
}

static void read_heads(builder *b, const node *n, value *parts[3]) {
    const group_query_parameters *given = n->parameters;
    int64_t heads[] = {given->num_heads, given->kv_num_heads, given->kv_num_heads};
    compose_expect_rank(b, n->inputs[QUERY], "the query", 3, 3);
    if (n->inputs[KEY]) {
        for (int i = 0; i < 3; i++)
            parts[i] = split_heads(b, n->inputs[i], heads[i]);
        return;
    }
    value *all = split_heads(b, n->inputs[QUERY], heads[0] + heads[1] + heads[2]);
    build_node(b, &op_split, VALUES(all, build_ints(b, heads, 3)), WITH(SET_INT("axis", 1)), parts,
               3);
}

/* In a first prompt, only the first of position_ids counts, and the others follow on from it. */
static value *rotary_positions(builder *b, const node *n, const placement *where) {
    value *ids = node_input(n, POSITIONS);
    if (!ids)
        return where->positions;
    value *is_prompt = BUILD(b, op_equal, compose_size(b, n->inputs[QUERY], 1), where->total);
    value *first = BUILD(b, op_slice, ids, INTS(b, 0, 0), INTS(b, 1, 1));
    return BUILD(b, op_where, is_prompt, BUILD(b, op_add, where->positions, first), ids);
}

/* Normalises and turns the queries or the keys. */
static value *encode(builder *b, const node *n, value *positions, value *x, value *norm) {
    const group_query_parameters *given = n->parameters;
    if (norm)
        x = build(b, &op_rms_normalization, VALUES(x, norm),
                  WITH(SET_FLOAT("epsilon", given->qk_norm_epsilon)));
    if (!given->do_rotary)
        return x;
    int64_t pairs = max_i64(fixed_size(n->inputs[COSINES], 1), 0);
    return build(b, &op_rotary_embedding,
                 VALUES(x, n->inputs[COSINES], n->inputs[SINES], positions),
                 WITH(SET_INT("interleaved", given->rotary_interleaved),
                      SET_INT("rotary_embedding_dim", 2 * pairs)));
}

static value *visible_keys(builder *b, const group_query_parameters *given,
                           const placement *where) {
    value *keys = compose_range(b, where->capacity);
    value *newest = given->causal ? BUILD(b, op_min, where->positions, where->last) : where->last;
    newest = BUILD(b, op_unsqueeze, newest, INTS(b, 1, 3));
    value *visible = BUILD(b, op_less_or_equal, keys, newest);
    if (given->local_window_size < 0)
        return visible;
    value *too_old =
        BUILD(b, op_sub, newest, INTS(b, min_i64(given->local_window_size, INT32_MAX)));
    return BUILD(b, op_and, visible, BUILD(b, op_less, too_old, keys));
}

/* A sink is one more key whose score is fixed and whose value is zero. `mask` holds numbers. */
static value *add_sink(builder *b, const node *n, value *parts[3], value *mask) {
    value *sink = node_input(n, HEAD_SINK);
    sink = sink ? BUILD(b, op_unsqueeze, sink, INTS(b, 1, 2)) : compose_number(b, mask, 0);
    value *column = compose_slice(b, BUILD(b, op_shape, parts[0]), 0, INTS(b, 0), INTS(b, 3));
    column = SHAPE(b, column, INTS(b, 1));
    for (int i = 1; i < 3; i++)
        parts[i] = compose_pad(b, parts[i], 2, INTS(b, 1));
    mask = BUILD(b, op_expand, mask, column);
    return compose_concat(b, 3, mask, BUILD(b, op_expand, sink, column));
}

static sard_status group_query_expand(builder *b, node *n) {
    const group_query_parameters *given = n->parameters;
    value *parts[3], *bias = node_input(n, BIAS);
    read_heads(b, n, parts);
    placement where = place_tokens(b, n);
    value *positions = rotary_positions(b, n, &where);
    parts[0] = encode(b, n, positions, parts[0], node_input(n, QUERY_NORM));
    parts[1] = encode(b, n, positions, parts[1], node_input(n, KEY_NORM));
    value *present_key = parts[1] = update_cache(b, &where, n->inputs[PAST_KEY], parts[1]);
    value *present_value = parts[2] = update_cache(b, &where, n->inputs[PAST_VALUE], parts[2]);

    value *visible = visible_keys(b, given, &where), *mask = visible;
    bool has_sink = given->smooth_softmax == 1 || node_input(n, HEAD_SINK);
    if (bias)
        bias = compose_pad(b, bias, 3, BUILD(b, op_sub, where.capacity, compose_size(b, bias, 3)));
    else if (has_sink)
        bias = compose_number(b, parts[0], 0);
    if (bias)
        mask = BUILD(b, op_where, mask, bias, compose_number(b, bias, -INFINITY));
    if (has_sink)
        mask = add_sink(b, n, parts, mask);

    bool gives_scores = given->qk_output && output_is_read(n, 3);
    score_stage stage = !gives_scores           ? SCORES_SCALED
                        : given->qk_output == 1 ? SCORES_MASKED
                                                : SCORES_NORMALIZED;
    attribute settings[4] = {SET_FLOAT("softcap", given->softcap),
                             SET_INT("qk_matmul_output_mode", stage)};
    if (given->scale != 0)
        settings[2] = (attribute)SET_FLOAT("scale", given->scale);
    value *outputs[4] = {0};
    build_node(b, &op_attention, VALUES(parts[0], parts[1], parts[2], mask), settings, outputs,
               gives_scores ? 4 : 1);
    if (gives_scores) { /* hidden keys are reported as 0 */
        value *scores = compose_slice(b, outputs[3], 3, INTS(b, 0), where.capacity);
        scores = BUILD(b, op_where, visible, scores, compose_number(b, scores, 0));
        outputs[3] = compose_slice(b, scores, 3, INTS(b, 0), where.total);
    }
    return compose_replace(
        b, n, VALUES(merge_heads(b, outputs[0]), present_key, present_value, outputs[3]));
}

const op_definition op_group_query_attention = {
    .name = "GroupQueryAttention",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {1, 16},
    .outputs = {1, 4},
    .attributes = group_query_attributes,
    .setup = group_query_setup,
    .expand = group_query_expand,
};
