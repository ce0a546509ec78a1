/* ONNX's Attention, and the shape rule that the other attention operators share with it. */
#include "ops/transformer/attention.h"

#include <math.h>

static const attribute_rule attention_attributes[] = {
    RULE(attention_parameters, is_causal, INT),
    RULE(attention_parameters, q_num_heads, INT),
    RULE(attention_parameters, kv_num_heads, INT),
    RULE(attention_parameters, qk_matmul_output_mode, INT),
    RULE(attention_parameters, softmax_precision, INT),
    RULE(attention_parameters, scale, FLOAT),
    RULE(attention_parameters, softcap, FLOAT),
    {0},
};

static sard_status attention_setup(const node *n, void *parameters, arena *memory,
                                   sard_error *error) {
    (void)memory;
    attention_parameters *given = parameters;
    given->has_scale = node_attribute(n, "scale") != NULL;
    if (given->qk_matmul_output_mode < 0 || given->qk_matmul_output_mode > SCORES_NORMALIZED)
        return fail(error, SARD_INVALID_MODEL,
                    "qk_matmul_output_mode is %" PRId64 ", but must be from 0 to 3",
                    given->qk_matmul_output_mode);
    if (!node_input(n, ATTENTION_PAST_KEY) != !node_input(n, ATTENTION_PAST_VALUE))
        return fail(error, SARD_INVALID_MODEL, "past_key and past_value must be given together");
    return SARD_OK;
}

bool is_attention(const node *n) {
    return n->op->compute == attention_compute;
}

int attention_place(const node *n, attention_role role) {
    const attention_form *form = n->op->detail;
    int place = 0;
    while (place < n->input_count && form->roles[place] != role)
        place++;
    return place;
}

tensor attention_heads(const tensor *t, const attention_geometry *g, int role, int64_t *offset) {
    int64_t heads = role == ATTENTION_QUERY ? g->query_heads : g->key_heads;
    *offset = 0;
    if (!g->is_packed)
        return heads_view(t, heads);
    tensor view = heads_view(t, g->query_heads + 2 * g->key_heads);
    view.shape[1] = heads;
    if (role != ATTENTION_QUERY)
        *offset = (g->query_heads + (role - ATTENTION_KEY) * g->key_heads) * view.strides[1];
    return view;
}

sard_status finish_geometry(const op_call *call, attention_geometry *g) {
    const attention_parameters *given = call->parameters;
    if (dim_is_constant(g->query_heads) && dim_is_constant(g->key_heads) &&
        (g->key_heads ? g->query_heads % g->key_heads : g->query_heads) != 0)
        return op_fail(call, "%" PRId64 " query heads do not split among %" PRId64 " key heads",
                       g->query_heads, g->key_heads);
    g->scale = given->has_scale ? given->scale : 1 / sqrt((double)max_i64(g->head_size, 1));
    return SARD_OK;
}

static sard_status check_mask(const op_call *call, const attention_geometry *g) {
    const tensor *mask = attention_operand(call, ATTENTION_MASK);
    if (!mask || mask->rank == 0)
        return SARD_OK;
    tensor scores;
    tensor_set_shape(&scores, 4, (dim[]){g->batch, g->query_heads, g->queries, g->keys});
    dim width = mask->shape[mask->rank - 1];
    if (!call->node->op->domain && dim_is_constant(width) && width < g->keys)
        scores.shape[3] = width;
    return op_expect_broadcast(call, mask, &scores);
}

sard_status measure_appended(const op_call *call, attention_geometry *geometry) {
    const attention_parameters *given = call->parameters;
    const node *n = call->node;
    dim q[4], k[4], v[4];
    TRY(heads_shape(call, ATTENTION_QUERY, "q_num_heads", given->q_num_heads, q));
    TRY(heads_shape(call, ATTENTION_KEY, "kv_num_heads", given->kv_num_heads, k));
    TRY(heads_shape(call, ATTENTION_VALUE, "kv_num_heads", given->kv_num_heads, v));
    if (dim_differs(q[0], k[0]) || dim_differs(q[3], k[3]) || dim_differs(k[0], v[0]) ||
        dim_differs(k[1], v[1]) || dim_differs(k[2], v[2]))
        return op_fail(call, "the query %s, key %s and value %s do not match",
                       SHAPE_OF(call->inputs[0]), SHAPE_OF(call->inputs[1]),
                       SHAPE_OF(call->inputs[2]));
    int past_key = attention_place(n, ATTENTION_PAST_KEY);
    TRY(op_expect_rank(call, past_key, 4, 4));
    dim past_keys = op_input(call, past_key) ? call->inputs[past_key]->shape[2] : 0;
    TRY(op_expect_shape(call, past_key, 4, (dim[]){k[0], k[1], past_keys, k[3]}));
    TRY(op_expect_shape(call, attention_place(n, ATTENTION_PAST_VALUE), 4,
                        (dim[]){k[0], k[1], past_keys, v[3]}));
    TRY(op_expect_shape(call, attention_place(n, ATTENTION_KEY_COUNTS), 1, q));
    dim keys = dim_add(call->dims, past_keys, k[2]);
    *geometry = (attention_geometry){.batch = q[0],
                                     .query_heads = q[1],
                                     .key_heads = k[1],
                                     .queries = q[2],
                                     .past_keys = past_keys,
                                     .new_keys = k[2],
                                     .keys = keys,
                                     .score_keys = keys,
                                     .head_size = dim_merge(q[3], k[3]),
                                     .value_size = v[3]};
    TRY(finish_geometry(call, geometry));
    return check_mask(call, geometry);
}

sard_status attention_measure(const op_call *call, attention_geometry *geometry) {
    return ((const attention_form *)call->node->op->detail)->measure(call, geometry);
}

sard_status attention_infer(const op_call *call) {
    attention_geometry g;
    TRY(attention_measure(call, &g));
    const dim shapes[4][4] = {
        {g.batch, g.query_heads, g.queries, g.value_size},
        {g.batch, g.key_heads, g.keys, g.head_size},
        {g.batch, g.key_heads, g.keys, g.value_size},
        {g.batch, g.query_heads, g.queries, g.score_keys},
    };
    for (int i = 0; i < call->output_count; i++)
        tensor_set_shape(call->outputs[i], 4, shapes[i]);
    if (call->inputs[ATTENTION_QUERY]->rank == 3)
        tensor_set_shape(
            call->outputs[0], 3,
            (dim[]){g.batch, g.queries, dim_multiply(call->dims, g.query_heads, g.value_size)});
    /* A present has the type of its past, which may be narrower than the new keys. */
    for (int role = ATTENTION_KEY; role <= ATTENTION_VALUE && role < call->output_count; role++) {
        const tensor *past = attention_operand(call, past_of(role));
        tensor *present = call->outputs[role];
        present->type = past ? past->type : call->inputs[g.is_packed ? 0 : role]->type;
        if (past && numbers_per_element(past->type) > 1)
            present->shape[3] = past->shape[3];
    }
    return SARD_OK;
}

sard_status check_key_counts(const tensor *counts, int64_t keys, sard_error *error) {
    for (int64_t sample = 0; sample < counts->shape[0]; sample++) {
        int64_t count = ((const int64_t *)counts->data)[sample];
        if (count < 0 || count > keys)
            return fail(error, SARD_INVALID_ARGUMENT,
                        "nonpad_kv_seqlen holds %" PRId64 ", but there are %" PRId64 " keys", count,
                        keys);
    }
    return SARD_OK;
}

double attention_work(const op_call *call) {
    attention_geometry g;
    if (attention_measure(call, &g) != SARD_OK || !dim_is_constant(g.keys))
        return op_work_unbounded(call);
    double rows = (double)g.batch * (double)g.query_heads * (double)g.queries;
    return rows * (double)(g.keys + g.new_keys + 1) * (double)(g.head_size + g.value_size + 8);
}

static const attention_form standard_form = {
    .roles =
        (const attention_role[]){ATTENTION_QUERY, ATTENTION_KEY, ATTENTION_VALUE, ATTENTION_MASK,
                                 ATTENTION_PAST_KEY, ATTENTION_PAST_VALUE, ATTENTION_KEY_COUNTS},
    .measure = measure_appended};

const op_definition op_attention = {
    .name = "Attention",
    .since = 23,
    .inputs = {3, 7},
    .outputs = {1, 4},
    .input_types = {TYPES_FLOAT, LIKE(0), TYPES_FLOAT, TYPES_NUMERIC | TYPE(BOOL), TYPES_FLOAT,
                    TYPES_FLOAT, TYPE(INT64)},
    .output_types = {LIKE(0), LIKE(4), LIKE(5), LIKE(0)},
    .rows = ROWS_ATTENTION,
    .attributes = attention_attributes,
    .setup = attention_setup,
    ATTENTION_FIELDS(standard_form),
};
