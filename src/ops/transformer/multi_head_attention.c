/* MultiHeadAttention. It becomes ONNX's Attention wherever that means the same. */
#include "ops/transformer/multi_head.h"

enum {
    BIAS = 3,
    PADDING,
    SCORE_BIAS,
    PAST_KEY,
    PAST_VALUE,
    PAST_LENGTH,
    INDIRECTION
};

/* One of the parts of [batch, tokens, heads, parts, size], with its heads merged. */
static value *packed_part(builder *b, value *packed, int index) {
    compose_expect_rank(b, packed, "a packed input", 5, 5);
    value *part = build(b, &op_gather, VALUES(packed, build_scalar(b, SARD_INT64, index)),
                        WITH(SET_INT("axis", 3)));
    return BUILD(b, op_reshape, part, INTS(b, 0, 0, -1));
}

static void unpack_inputs(builder *b, const node *n, value *parts[3]) {
    int packed = !node_input(n, 1) ? 0 : !node_input(n, 2) ? 1 : 3;
    for (int i = 0; i < 3; i++)
        parts[i] = i < packed ? n->inputs[i] : packed_part(b, n->inputs[packed], i - packed);
    compose_expect_rank(b, parts[0], "the query", 3, 3);
}

/* Keys and values that come split into heads already have their bias. */
static void add_biases(builder *b, value *bias, bool are_keys_split, value *parts[3]) {
    value *width = compose_size(b, parts[0], 2), *biases[3];
    value *rest = BUILD(b, op_sub, compose_size(b, bias, 0), BUILD(b, op_add, width, width));
    split_projections(b, bias, SHAPE(b, width, width, rest), biases);
    for (int i = 0; i < (are_keys_split ? 1 : 3); i++)
        parts[i] = BUILD(b, op_add, parts[i], biases[i]);
}

/* In beam search, the indirection says from which beam of its sample each past token comes. It is
 * [samples, beams, slots], and the batch has a row for each beam. */
static value *follow_beams(builder *b, value *past, value *indirection, value *length) {
    value *zero = INTS(b, 0), *beams = compose_size(b, indirection, 1);
    value *rows = compose_cast(b, compose_slice(b, indirection, 2, zero, length), SARD_INT64);
    value *firsts = BUILD(b, op_mul, compose_range(b, compose_size(b, indirection, 0)), beams);
    /* Looking each beam up refuses one that its sample does not have. */
    rows = BUILD(b, op_gather, compose_range(b, beams), rows);
    rows = BUILD(b, op_add, rows, BUILD(b, op_unsqueeze, firsts, INTS(b, 1, 2)));
    rows = compose_reshape(b, rows,
                           SHAPE(b, compose_size(b, past, 0), INTS(b, 1), length, INTS(b, 1)));
    past = compose_slice(b, past, 2, zero, length);
    return BUILD(b, op_gather_elements, past, BUILD(b, op_expand, rows, BUILD(b, op_shape, past)));
}

static void attend_to_beams(builder *b, const node *n, attention_inputs in, value *length,
                            value **outputs, int count) {
    int64_t heads = ((const attention_parameters *)n->parameters)->q_num_heads;
    compose_expect_rank(b, n->inputs[INDIRECTION], "cache_indirection", 3, 3);
    in.past_key = follow_beams(b, in.past_key, n->inputs[INDIRECTION], length);
    in.past_value = follow_beams(b, in.past_value, n->inputs[INDIRECTION], length);
    attend_standard(b, n, &in, outputs, count);
    value *starts = BUILD(b, op_expand, length, compose_size(b, in.query, 0));
    outputs[ATTENTION_KEY] =
        BUILD(b, op_tensor_scatter, n->inputs[PAST_KEY], split_heads(b, in.key, heads), starts);
    outputs[ATTENTION_VALUE] =
        BUILD(b, op_tensor_scatter, n->inputs[PAST_VALUE], split_heads(b, in.value, heads), starts);
}

/* With `unidirectional`, the last query sees every key. ONNX's is_causal says the same only if
 * there are as many new keys as queries. */
static bool may_differ_from_standard(const node *n, const value *query, const value *key) {
    return ((const attention_parameters *)n->parameters)->is_causal && query && key &&
           (query->facts.rank != 3 || key->facts.rank < 3 ||
            query->facts.shape[1] != key->facts.shape[key->facts.rank - 2]);
}

static void attend_appended(builder *b, const node *n, attention_inputs in, value **outputs,
                            int count) {
    int64_t heads = ((const attention_parameters *)n->parameters)->q_num_heads;
    if (may_differ_from_standard(n, in.query, in.key)) {
        value *mask = additive_mask(b, n, &in);
        compose_like(
            b, n, &op_multi_head_attention,
            VALUES(in.query, in.key, in.value, NULL, NULL, mask, in.past_key, in.past_value),
            outputs, count);
        return;
    }
    bool are_keys_split = in.key && in.key->facts.rank == 4;
    bool reports_keys = !in.past_key && (output_is_read(n, 1) || output_is_read(n, 2));
    if (are_keys_split || reports_keys)
        in.query = split_heads(b, in.query, heads);
    if (reports_keys && !are_keys_split) {
        in.key = split_heads(b, in.key, heads);
        in.value = split_heads(b, in.value, heads);
    }
    attend_standard(b, n, &in, outputs, in.past_key || count > ATTENTION_SCORES ? count : 1);
    if (reports_keys) {
        outputs[ATTENTION_KEY] = in.key;
        outputs[ATTENTION_VALUE] = in.value;
    }
}

static sard_status multi_head_expand(builder *b, node *n) {
    value *parts[3], *outputs[4] = {0}, *length = node_input(n, PAST_LENGTH);
    attention_inputs in = {.past_key = node_input(n, PAST_KEY),
                           .past_value = node_input(n, PAST_VALUE),
                           .padding = node_input(n, PADDING),
                           .bias = node_input(n, SCORE_BIAS)};
    if (!in.past_key != !in.past_value)
        return fail(b->error, SARD_INVALID_MODEL, "past_key and past_value must be given together");
    if (n->input_count > PAST_LENGTH && (!length || !in.past_key))
        return fail(b->error, SARD_INVALID_MODEL,
                    "a shared buffer needs past_key, past_value and past_sequence_length");
    compose_expect_rank(b, node_input(n, 2) ? n->inputs[0] : NULL, "the query", 3, 3);
    if (!length && !in.padding && !node_input(n, BIAS) && node_input(n, 2) &&
        may_differ_from_standard(n, n->inputs[0], n->inputs[1]))
        return b->status;
    unpack_inputs(b, n, parts);
    if (node_input(n, BIAS))
        add_biases(b, n->inputs[BIAS], parts[1] && parts[1]->facts.rank == 4, parts);
    in.query = parts[0];
    in.key = parts[1];
    in.value = parts[2];
    length = length ? past_length(b, length) : in.past_key ? compose_size(b, in.past_key, 2) : NULL;
    in.keys = compose_add(b, compose_size(b, in.key, -2), length);
    bool has_presents = in.past_key || output_is_read(n, 1) || output_is_read(n, 2);
    int count = output_is_read(n, ATTENTION_SCORES) ? 4 : has_presents ? 3 : 1;
    if (node_input(n, INDIRECTION))
        attend_to_beams(b, n, in, length, outputs, count);
    else if (node_input(n, PAST_LENGTH))
        attend_in_buffer(b, n, &in, outputs, count);
    else
        attend_appended(b, n, in, outputs, count);
    return compose_replace(b, n, outputs, 4);
}

/* The inputs that `expand` removes repeat the role of the query, which is found first. */
static const attention_form multi_head_form = {
    .roles =
        (const attention_role[]){ATTENTION_QUERY, ATTENTION_KEY, ATTENTION_VALUE, ATTENTION_QUERY,
                                 ATTENTION_QUERY, ATTENTION_MASK, ATTENTION_PAST_KEY,
                                 ATTENTION_PAST_VALUE, ATTENTION_QUERY, ATTENTION_QUERY},
    .measure = measure_appended};

const op_definition op_multi_head_attention = {
    .name = "MultiHeadAttention",
    MULTI_HEAD_FIELDS,
    .inputs = {1, 10},
    .outputs = {1, 4},
    .input_types = {TYPES_FLOAT, LIKE(0), LIKE(0), LIKE(0), TYPE(INT32), LIKE(0), TYPES_FLOAT},
    .output_types = {LIKE(0), LIKE(6), LIKE(7), LIKE(0)},
    .rows = ROWS_ATTENTION,
    .expand = multi_head_expand,
    ATTENTION_FIELDS(multi_head_form),
};
