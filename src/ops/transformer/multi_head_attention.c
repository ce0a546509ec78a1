/* ONNX Runtime's Attention, QAttention and MultiHeadAttention, around ONNX's Attention. */
#include "ops/quantized/integer_matmul.h"
#include "ops/transformer/attention.h"
#include "ops/transformer/compose_heads.h"

#include <math.h>

typedef struct multi_head_parameters {
    int64_t num_heads, unidirectional, do_rotary, past_present_share_buffer;
    int_list qkv_hidden_sizes;
    float scale, mask_filter_value;
} multi_head_parameters;

static const attribute_rule multi_head_attributes[] = {
    RULE(multi_head_parameters, num_heads, INT, .is_required = true),
    RULE(multi_head_parameters, unidirectional, INT),
    RULE(multi_head_parameters, do_rotary, INT),
    RULE(multi_head_parameters, past_present_share_buffer, INT),
    RULE(multi_head_parameters, qkv_hidden_sizes, INTS),
    RULE(multi_head_parameters, scale, FLOAT),
    RULE(multi_head_parameters, mask_filter_value, FLOAT, .real = -10000),
    {0},
};

static sard_status multi_head_setup(const node *n, void *parameters, arena *memory,
                                    sard_error *error) {
    (void)n, (void)memory;
    const multi_head_parameters *given = parameters;
    if (given->do_rotary || given->past_present_share_buffer)
        return fail(error, SARD_UNSUPPORTED, "%s is not supported",
                    given->do_rotary ? "do_rotary" : "past_present_share_buffer");
    if (given->qkv_hidden_sizes.count != 0 && given->qkv_hidden_sizes.count != 3)
        return fail(error, SARD_INVALID_MODEL, "qkv_hidden_sizes must have 3 items");
    return check_head_count("num_heads", given->num_heads, error);
}

/* The inputs of attention, which each operator prepares in its own way. The keys and values include
 * the past ones. */
typedef struct attention_inputs {
    value *query, *key, *value; /* all of rank 4, or all of rank 3 */
    value *padding, *bias;      /* may be NULL */
    bool has_past;
} attention_inputs;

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

static value *unpadded_keys(builder *b, const attention_inputs *in, value *keys) {
    value *padding = in->padding;
    int rank = compose_rank(b, padding, "the mask");
    if (rank == 1)
        return keys_in_bounds(b, padding, in->query, keys);
    if (rank != 2 && rank != 3)
        return compose_fail(b, SARD_UNSUPPORTED, "a mask of rank %d is not supported", rank);
    value *kept = BUILD(b, op_greater, padding, compose_number(b, padding, 0));
    return BUILD(b, op_unsqueeze, kept, rank == 2 ? INTS(b, 1, 2) : INTS(b, 1));
}

/* The queries are the last of the keys. */
static value *earlier_keys(builder *b, value *query, value *keys) {
    value *queries = compose_size(b, query, -2), *tokens = compose_range(b, queries);
    value *own = BUILD(b, op_add, tokens, BUILD(b, op_sub, keys, queries));
    own = BUILD(b, op_unsqueeze, own, INTS(b, 1));
    return BUILD(b, op_less_or_equal, compose_range(b, keys), own);
}

static value *combined_mask(builder *b, const multi_head_parameters *given,
                            const attention_inputs *in) {
    bool hides_later = given->unidirectional && in->has_past;
    if (!in->padding && !in->bias && !hides_later)
        return NULL;
    value *keys = compose_size(b, in->key, -2), *mask = in->bias;
    if (in->padding) {
        value *kept = unpadded_keys(b, in, keys), *zero = compose_number(b, in->query, 0);
        value *filter = compose_number(b, in->query, given->mask_filter_value);
        mask = compose_add(b, BUILD(b, op_where, kept, zero, filter), mask);
    }
    if (hides_later) {
        value *kept = earlier_keys(b, in->query, keys);
        return mask ? BUILD(b, op_where, kept, mask, compose_number(b, mask, -INFINITY)) : kept;
    }
    /* ONNX's Attention would pad a mask that is too short; here that is an error. */
    return BUILD(b, op_expand, mask, keys);
}

/* Gives the output with its heads merged, and the masked scores if `scores` is not NULL. */
static value *attend(builder *b, const node *n, const attention_inputs *in, value **scores) {
    const multi_head_parameters *given = n->parameters;
    bool is_split = in->query && in->query->facts.rank == 4;
    attribute settings[6] = {SET_INT("is_causal", given->unidirectional && !in->has_past)};
    int count = 1;
    if (!is_split) {
        settings[count++] = (attribute)SET_INT("q_num_heads", given->num_heads);
        settings[count++] = (attribute)SET_INT("kv_num_heads", given->num_heads);
    }
    if (given->scale != 0)
        settings[count++] = (attribute)SET_FLOAT("scale", given->scale);
    if (scores)
        settings[count++] = (attribute)SET_INT("qk_matmul_output_mode", SCORES_MASKED);
    value *mask = combined_mask(b, given, in), *outputs[4] = {0};
    build_node(b, &op_attention, VALUES(in->query, in->key, in->value, mask), settings, outputs,
               scores ? 4 : 1);
    if (scores)
        *scores = outputs[3];
    return is_split ? merge_heads(b, outputs[0]) : outputs[0];
}

static value *after_past(builder *b, value *past, value *recent) {
    return past ? compose_concat(b, 2, past, recent) : recent;
}

/* The rest of Attention and QAttention, whose past and present stack the keys on the values. */
static sard_status attend_projected(builder *b, node *n, value *projected, value *past,
                                    attention_inputs in) {
    const multi_head_parameters *given = n->parameters;
    int_list sizes = given->qkv_hidden_sizes;
    value *widths = sizes.count
                        ? build_ints(b, sizes.items, 3)
                        : BUILD(b, op_div, compose_size(b, projected, -1), INTS(b, 3, 3, 3));
    value *parts[3], *present = NULL;
    split_projections(b, projected, widths, parts);
    for (int i = 0; (past || output_is_read(n, 1)) && i < 3; i++) {
        parts[i] = split_heads(b, parts[i], given->num_heads);
        if (past && i > 0)
            parts[i] = after_past(b, BUILD(b, op_gather, past, build_scalar(b, SARD_INT64, i - 1)),
                                  parts[i]);
    }
    if (output_is_read(n, 1)) {
        value *keys = BUILD(b, op_unsqueeze, parts[1], INTS(b, 0));
        present = compose_concat(b, 0, keys, BUILD(b, op_unsqueeze, parts[2], INTS(b, 0)));
    }
    in.query = parts[0];
    in.key = parts[1];
    in.value = parts[2];
    in.has_past = past != NULL;
    return compose_replace(b, n, VALUES(attend(b, n, &in, NULL), present));
}

static sard_status attention_expand(builder *b, node *n) {
    compose_expect_rank(b, n->inputs[0], "the input", 3, 3);
    value *projected = BUILD(b, op_mat_mul, n->inputs[0], n->inputs[1]);
    return attend_projected(
        b, n, compose_add(b, projected, node_input(n, 2)), node_input(n, 4),
        (attention_inputs){.padding = node_input(n, 3), .bias = node_input(n, 5)});
}

#define MULTI_HEAD_FIELDS                                                                          \
    .domain = DOMAIN_MICROSOFT, .attributes = multi_head_attributes, .setup = multi_head_setup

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
    return attend_projected(b, n, projected, node_input(n, 8),
                            (attention_inputs){.padding = node_input(n, 5)});
}

const op_definition op_qattention = {
    .name = "QAttention",
    MULTI_HEAD_FIELDS,
    .inputs = {5, 9},
    .outputs = {1, 2},
    .expand = qattention_expand,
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

static sard_status multi_head_expand(builder *b, node *n) {
    const multi_head_parameters *given = n->parameters;
    value *past_key = node_input(n, 6), *past_value = node_input(n, 7), *parts[3], *scores = NULL;
    if (n->input_count > 8)
        return fail(b->error, SARD_UNSUPPORTED,
                    "past_sequence_length and cache_indirection are not supported");
    if (!past_key != !past_value)
        return fail(b->error, SARD_INVALID_MODEL, "past_key and past_value must be given together");
    unpack_inputs(b, n, parts);
    bool are_keys_split = parts[1] && parts[1]->facts.rank == 4;
    if (node_input(n, 3))
        add_biases(b, n->inputs[3], are_keys_split, parts);
    if (are_keys_split || past_key || output_is_read(n, 1) || output_is_read(n, 2))
        for (int i = 0; i < (are_keys_split ? 1 : 3); i++)
            parts[i] = split_heads(b, parts[i], given->num_heads);
    attention_inputs in = {.query = parts[0],
                           .padding = node_input(n, 4),
                           .bias = node_input(n, 5),
                           .has_past = past_key != NULL};
    in.key = after_past(b, past_key, parts[1]);
    in.value = after_past(b, past_value, parts[2]);
    value *y = attend(b, n, &in, output_is_read(n, 3) ? &scores : NULL);
    return compose_replace(b, n, VALUES(y, in.key, in.value, scores));
}

const op_definition op_multi_head_attention = {
    .name = "MultiHeadAttention",
    MULTI_HEAD_FIELDS,
    .inputs = {1, 10},
    .outputs = {1, 4},
    .expand = multi_head_expand,
};
