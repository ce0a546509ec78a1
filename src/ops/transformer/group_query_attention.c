/* GroupQueryAttention. cache_lengths.h says where its keys go.
 *
 * The present is as long as the past or as total_sequence_length, whichever is more. It holds zeros
 * after the new keys, unless it is the past's own memory. */
#include "ops/core/resolve.h"
#include "ops/transformer/attention.h"
#include "ops/transformer/compose_heads.h"

#include <math.h>

typedef struct group_query_parameters {
    attention_parameters shared;
    int64_t qk_output, kv_cache_bit_width;
    int k_quant_type, v_quant_type; /* the shapes of the scales say as much */
    float qk_norm_epsilon;
} group_query_parameters;

#define SHARED(name, field, ...)                                                                   \
    RULE_NAMED(name, group_query_parameters, shared.field, __VA_ARGS__, )

static const attribute_rule group_query_attributes[] = {
    SHARED("num_heads", q_num_heads, INT, .is_required = true),
    SHARED("kv_num_heads", kv_num_heads, INT, .is_required = true),
    SHARED("causal", is_causal, INT, .integer = 1),
    SHARED("local_window_size", window, INT, .integer = -1),
    SHARED("sliding_window_cache", evicts, INT),
    SHARED("do_rotary", do_rotary, INT),
    SHARED("rotary_interleaved", rotary_interleaved, INT),
    SHARED("smooth_softmax", smooth_softmax, INT, .integer = -1),
    SHARED("scale", scale, FLOAT),
    SHARED("softcap", softcap, FLOAT),
    SHARED("q_norm_epsilon", norm_epsilons[ATTENTION_QUERY], FLOAT, .real = NAN),
    SHARED("k_norm_epsilon", norm_epsilons[ATTENTION_KEY], FLOAT, .real = NAN),
    RULE(group_query_parameters, qk_norm_epsilon, FLOAT, .real = 1e-6F),
    RULE(group_query_parameters, qk_output, INT),
    RULE(group_query_parameters, kv_cache_bit_width, INT),
    RULE(group_query_parameters, k_quant_type, STRING, .choices = "NONE|PER_TENSOR|PER_CHANNEL"),
    RULE(group_query_parameters, v_quant_type, STRING, .choices = "NONE|PER_TENSOR|PER_CHANNEL"),
    {0},
};

static bool has(const node *n, attention_role role) {
    return attention_input(n, role) != NULL;
}

static sard_status group_query_setup(const node *n, void *parameters, arena *memory,
                                     sard_error *error) {
    (void)memory;
    group_query_parameters *own = parameters;
    attention_parameters *given = &own->shared;
    TRY(check_head_count("num_heads", given->q_num_heads, error));
    TRY(check_head_count("kv_num_heads", given->kv_num_heads, error));
    if (!has(n, ATTENTION_LAST_KEYS) || !has(n, ATTENTION_TOTAL))
        return fail(error, SARD_INVALID_MODEL, "it needs seqlens_k and total_sequence_length");
    if (has(n, ATTENTION_KEY) != has(n, ATTENTION_VALUE) ||
        has(n, ATTENTION_PAST_KEY) != has(n, ATTENTION_PAST_VALUE))
        return fail(error, SARD_INVALID_MODEL, "keys and values must be given together");
    if (given->do_rotary && (!has(n, ATTENTION_COSINES) || !has(n, ATTENTION_SINES)))
        return fail(error, SARD_INVALID_MODEL, "do_rotary needs cos_cache and sin_cache");
    if (given->evicts && (given->window < 1 || !has(n, ATTENTION_PAST_KEY)))
        return fail(error, SARD_INVALID_MODEL,
                    "sliding_window_cache needs a past, and a local_window_size above 0");
    given->has_scale = given->scale != 0;
    given->has_window = given->window >= 0;
    given->window = min_i64(given->window, INT32_MAX);
    given->qk_matmul_output_mode = own->qk_output == 2 ? SCORES_NORMALIZED : SCORES_MASKED;
    for (int role = ATTENTION_QUERY; role <= ATTENTION_KEY; role++)
        if (isnan(given->norm_epsilons[role]))
            given->norm_epsilons[role] = own->qk_norm_epsilon;
    return SARD_OK;
}

static sard_status expect_shape(const op_call *call, attention_role role, int rank,
                                const dim *shape) {
    return op_expect_shape(call, attention_place(call->node, role), rank, shape);
}

static sard_status expect_rank(const op_call *call, attention_role role, int rank) {
    return op_expect_rank(call, attention_place(call->node, role), rank, rank);
}

static sard_status measure_heads(const op_call *call, attention_geometry *g) {
    const attention_parameters *given = call->parameters;
    const tensor *key = attention_operand(call, ATTENTION_KEY);
    dim q[4];
    TRY(expect_rank(call, ATTENTION_QUERY, 3));
    TRY(heads_shape(call, ATTENTION_QUERY, "num_heads",
                    given->q_num_heads + (key ? 0 : 2 * given->kv_num_heads), q));
    TRY(expect_rank(call, ATTENTION_KEY, 3));
    *g = (attention_geometry){.batch = q[0],
                              .query_heads = given->q_num_heads,
                              .key_heads = given->kv_num_heads,
                              .queries = q[2],
                              .new_keys = key ? key->shape[1] : q[2],
                              .head_size = q[3],
                              .value_size = q[3],
                              .is_packed = !key};
    TRY(finish_geometry(call, g));
    const dim recent[] = {q[0],
                          dim_is_constant(g->new_keys) && g->new_keys > 0 ? q[2] : g->new_keys,
                          dim_multiply(call->dims, g->key_heads, q[3])};
    TRY(expect_shape(call, ATTENTION_KEY, 3, recent));
    return expect_shape(call, ATTENTION_VALUE, 3, recent);
}

static sard_status check_past(const op_call *call, const attention_geometry *g, int role) {
    const tensor *past = attention_operand(call, past_of(role));
    const tensor *scales = attention_operand(call, role == ATTENTION_KEY ? ATTENTION_KEY_SCALE
                                                                         : ATTENTION_VALUE_SCALE);
    bool is_quantized = past && !type_in(past->type, TYPES_FLOAT);
    if (is_quantized != (scales != NULL))
        return op_fail(call, "k_scale and v_scale must be given for a quantised cache, and for no "
                             "other");
    if (!past)
        return SARD_OK;
    int64_t packing = numbers_per_element(past->type);
    int64_t bits = ((const group_query_parameters *)call->parameters)->kv_cache_bit_width;
    if (is_quantized && bits != 0 && bits != 8 / packing)
        return op_fail(call, "kv_cache_bit_width is %" PRId64 ", but a cache of %s has %" PRId64,
                       bits, sard_type_name(past->type), 8 / packing);
    if (dim_is_constant(g->head_size) && g->head_size % packing != 0)
        return op_fail(call, "a 4-bit cache needs an even head size, not %" PRId64, g->head_size);
    int64_t count = scales ? facts_count(scales) : 1;
    if (count != 1 && count >= 0 && dim_is_constant(g->head_size) &&
        count != g->key_heads * g->head_size)
        return op_fail(call, "the scales of shape %s are neither one nor one for each channel",
                       SHAPE_OF(scales));
    return expect_shape(call, past_of(role), 4,
                        (dim[]){g->batch, g->key_heads, g->past_keys,
                                dim_divide(call->dims, g->head_size, packing)});
}

static bool is_less(dim a, dim b) {
    return dim_is_constant(a) && dim_is_constant(b) && a < b;
}

static sard_status measure_cache(const op_call *call, attention_geometry *g) {
    const attention_parameters *given = call->parameters;
    const tensor *past = attention_operand(call, ATTENTION_PAST_KEY);
    int place = attention_place(call->node, ATTENTION_TOTAL);
    dim_list total;
    TRY(op_expect_scalar(call, place));
    TRY(op_dims(call, place, &total));
    TRY(expect_rank(call, ATTENTION_PAST_KEY, 4));
    g->past_keys = past ? past->shape[2] : 0;
    g->score_keys = total.items[0];
    if (is_less(g->score_keys, 0) || (!given->evicts && is_less(g->score_keys, g->new_keys)))
        return op_fail(call,
                       "total_sequence_length is %" PRId64
                       ", which is out of range for a query of shape %s",
                       g->score_keys, SHAPE_OF(call->inputs[0]));
    if (given->evicts && is_less(g->past_keys, given->window))
        return op_fail(call, "a cache of shape %s is shorter than its window of %" PRId64,
                       SHAPE_OF(call->inputs[attention_place(call->node, ATTENTION_PAST_KEY)]),
                       given->window);
    if (given->evicts)
        g->keys = g->past_keys;
    else if (g->past_keys == 0)
        g->keys = g->score_keys;
    else if (total.is_constant && dim_is_constant(g->past_keys))
        g->keys = max_i64(g->score_keys, g->past_keys);
    else
        g->keys = dim_fresh(call->dims);
    TRY(check_past(call, g, ATTENTION_KEY));
    return check_past(call, g, ATTENTION_VALUE);
}

/* A list with an int32 for each sample, which may have further axes of size 1. */
static sard_status check_lengths(const op_call *call, const attention_geometry *g,
                                 attention_role role, const char *name) {
    const tensor *list = attention_operand(call, role);
    if (list && list->type != SARD_INT32)
        return op_fail(call, "%s is %s, but must be int32", name, sard_type_name(list->type));
    if (list && facts_count(list) >= 0 && dim_differs(facts_count(list), g->batch))
        return op_fail(call, "%s has shape %s, but there are %" PRId64 " samples", name,
                       SHAPE_OF(list), g->batch);
    return SARD_OK;
}

/* In a first prompt, only the first of position_ids counts, and the others follow on from it. */
static bool is_first_prompt(const attention_geometry *g, const tensor *query_counts) {
    return g->queries == g->score_keys && !query_counts;
}

static sard_status check_rotary(const op_call *call, const attention_geometry *g) {
    const tensor *cosines = attention_operand(call, ATTENTION_COSINES);
    const tensor *positions = attention_operand(call, ATTENTION_POSITIONS);
    TRY(expect_rank(call, ATTENTION_COSINES, 2));
    TRY(expect_shape(call, ATTENTION_SINES, 2, cosines->shape));
    if (is_less(dim_divide(call->dims, g->head_size, 2), cosines->shape[1]))
        return op_fail(call, "cos_cache has shape %s, but a head has only %" PRId64 " elements",
                       SHAPE_OF(cosines), g->head_size);
    TRY(expect_rank(call, ATTENTION_POSITIONS, 2));
    if (!positions || !dim_is_constant(g->score_keys))
        return SARD_OK;
    bool follows = is_first_prompt(g, attention_operand(call, ATTENTION_QUERY_COUNTS));
    if ((positions->shape[0] != 1 && dim_differs(positions->shape[0], g->batch)) ||
        is_less(positions->shape[1], follows ? min_i64(g->queries, 1) : g->queries))
        return op_fail(call, "position_ids has shape %s, but the query has shape %s",
                       SHAPE_OF(positions), SHAPE_OF(call->inputs[0]));
    return SARD_OK;
}

/* Its columns stand for positions, so it may be wider than the keys. */
static sard_status check_bias(const op_call *call, const attention_geometry *g) {
    const tensor *bias = attention_operand(call, ATTENTION_MASK);
    if (!bias)
        return SARD_OK;
    TRY(expect_rank(call, ATTENTION_MASK, 4));
    if (is_less(bias->shape[3], g->score_keys))
        return op_fail(call, "attention_bias has shape %s, but total_sequence_length is %" PRId64,
                       SHAPE_OF(bias), g->score_keys);
    tensor scores;
    tensor_set_shape(&scores, 4, (dim[]){g->batch, g->query_heads, g->queries, bias->shape[3]});
    return op_expect_broadcast(call, bias, &scores);
}

static sard_status group_query_measure(const op_call *call, attention_geometry *g) {
    TRY(measure_heads(call, g));
    TRY(measure_cache(call, g));
    TRY(check_lengths(call, g, ATTENTION_LAST_KEYS, "seqlens_k"));
    TRY(check_lengths(call, g, ATTENTION_QUERY_COUNTS, "query_seqlens"));
    TRY(expect_shape(call, ATTENTION_SINKS, 1, &g->query_heads));
    TRY(expect_shape(call, ATTENTION_QUERY_NORM, 1, &g->head_size));
    TRY(expect_shape(call, ATTENTION_KEY_NORM, 1, &g->head_size));
    const tensor *norm = attention_operand(call, ATTENTION_KEY_NORM);
    if (norm && norm->type != call->inputs[0]->type)
        return op_fail(call, "k_norm_weight is %s, but the query is %s", sard_type_name(norm->type),
                       sard_type_name(call->inputs[0]->type));
    if (((const attention_parameters *)call->parameters)->do_rotary)
        TRY(check_rotary(call, g));
    return check_bias(call, g);
}

void describe_cache(const attention_parameters *given, const attention_geometry *g,
                    const tensor *const *operands, cache_lengths *lengths,
                    head_encoding *encoding) {
    *lengths = (cache_lengths){.last_keys = operands[ATTENTION_LAST_KEYS],
                               .query_counts = operands[ATTENTION_QUERY_COUNTS],
                               .tokens = g->queries,
                               .new_keys = g->new_keys,
                               .evicting_window = given->evicts ? given->window : 0,
                               .total = operands[ATTENTION_TOTAL],
                               .past = operands[ATTENTION_PAST_KEY]};
    *encoding = (head_encoding){
        .norms = {operands[ATTENTION_QUERY_NORM], operands[ATTENTION_KEY_NORM]},
        .epsilons = {given->norm_epsilons[ATTENTION_QUERY], given->norm_epsilons[ATTENTION_KEY]}};
    if (!given->do_rotary)
        return;
    encoding->cosines = operands[ATTENTION_COSINES];
    encoding->sines = operands[ATTENTION_SINES];
    encoding->is_interleaved = given->rotary_interleaved != 0;
    encoding->positions = operands[ATTENTION_POSITIONS];
    encoding->follows_first_position =
        encoding->positions && is_first_prompt(g, lengths->query_counts);
}

static const attention_form group_query_form = {
    .roles =
        (const attention_role[]){ATTENTION_QUERY, ATTENTION_KEY, ATTENTION_VALUE,
                                 ATTENTION_PAST_KEY, ATTENTION_PAST_VALUE, ATTENTION_LAST_KEYS,
                                 ATTENTION_TOTAL, ATTENTION_COSINES, ATTENTION_SINES,
                                 ATTENTION_POSITIONS, ATTENTION_MASK, ATTENTION_SINKS,
                                 ATTENTION_KEY_SCALE, ATTENTION_VALUE_SCALE, ATTENTION_QUERY_NORM,
                                 ATTENTION_KEY_NORM, ATTENTION_QUERY_COUNTS},
    .measure = group_query_measure};

#define CACHE_TYPES (TYPES_FLOAT | TYPE(INT8) | TYPE(UINT8) | TYPE(FLOAT8_E4M3FN))

const op_definition op_group_query_attention = {
    .name = "GroupQueryAttention",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {1, 17},
    .outputs = {1, 4},
    /* The last rule serves two inputs, which `measure` tells apart. */
    .input_types = {TYPES_FLOAT, LIKE(0), LIKE(0), CACHE_TYPES, CACHE_TYPES, TYPE(INT32),
                    TYPE(INT32), LIKE(0), LIKE(0), TYPE(INT64), LIKE(0), LIKE(0), TYPE(FLOAT32),
                    TYPE(FLOAT32), LIKE(0), TYPES_FLOAT | TYPE(INT32)},
    .output_types = {LIKE(0), LIKE(3), LIKE(4), LIKE(0)},
    .host_inputs = INPUT(6),
    .attributes = group_query_attributes,
    .setup = group_query_setup,
    ATTENTION_FIELDS(group_query_form),
};
