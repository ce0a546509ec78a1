/* Binds an attention operator, with its cache and any TensorScatter that writes that. */
#include "fuse/attention_operands.h"

#include "ops/core/registry.h"
#include "ops/transformer/attention.h"
#include "plan/bind/cache.h"

#include <math.h>

typedef struct operator_binding {
    binder *b;
    const step *s;
    const node *n;
    const attention_parameters *given;
    attention_geometry g;
    attention_problem *problem;
} operator_binding;

/* The node of this operator among those that lead to the keys or the values, or NULL. */
static const node *lead_node(const operator_binding *o, int role, const op_definition *op) {
    const attention_pattern *pattern = o->s->parameters;
    for (int i = pattern->starts[role]; i < pattern->starts[role + 1]; i++)
        if (o->s->nodes[i]->op == op)
            return o->s->nodes[i];
    return NULL;
}

static const tensor *read_rows(binder *b, const value *v) {
    const tensor *t = binder_peek(b, v);
    return t->strides[t->rank - 1] == 1 ? binder_read(b, v) : binder_read_dense(b, v);
}

static const tensor *heads_in(const operator_binding *o, const tensor *t, int role) {
    int64_t offset;
    tensor layout = attention_heads(t, &o->g, role, &offset);
    return binder_view(o->b, t, &layout, offset);
}

static const tensor *read_heads(const operator_binding *o, int role) {
    return heads_in(o, read_rows(o->b, o->n->inputs[o->g.is_packed ? 0 : role]), role);
}

static const tensor *scratch_heads(binder *b, const tensor *like, int64_t length) {
    tensor layout = *like;
    layout.shape[2] = length;
    tensor_set_dense_strides(&layout);
    return binder_view(b, binder_scratch(b, like->type, tensor_count(&layout)), &layout, 0);
}

static cache_half *half_of(const operator_binding *o, int role) {
    return role == ATTENTION_KEY ? &o->problem->update.keys : &o->problem->update.values;
}

/* Gives the keys or the values, with each head repeated for its group of queries. */
static matrices repeat_heads(const tensor *rows, const attention_geometry *g) {
    return (matrices){.source = rows,
                      .row_stride = rows->strides[2],
                      .column_stride = rows->strides[3],
                      .batch_shape = {1, g->batch, g->key_heads, g->query_heads / g->key_heads},
                      .batch_strides = {0, rows->strides[0], rows->strides[1], 0}};
}

/* ONNX's Attention and MultiHeadAttention ---------------------------------------------------- */

/* The Casts that widen the keys and values are left out if both can be read as they lie. */
static bool skips_casts(const operator_binding *o) {
    bool skips = true;
    for (int role = ATTENTION_KEY; role <= ATTENTION_VALUE; role++) {
        const node *cast = lead_node(o, role, &op_cast);
        skips &= !cast || stride_from_end(binder_peek(o->b, cast->inputs[0]), 1) == 1;
    }
    return skips;
}

static const tensor *bind_scattered(const operator_binding *o, int role) {
    const node *scatter = lead_node(o, role, &op_tensor_scatter);
    const tensor *cache = binder_write_over(o->b, scatter->outputs[0], scatter->inputs[0]);
    cache_half *half = half_of(o, role);
    half->recent = heads_in(o, read_rows(o->b, scatter->inputs[1]), role);
    o->problem->update.write_indices = binder_read_dense(o->b, node_input(scatter, 2));
    return half->cache = heads_in(o, cache, role);
}

static const tensor *bind_appended(const operator_binding *o, int role, const value *recent) {
    const value *past = attention_input(o->n, past_of(role));
    if (past) {
        cache_half *half = half_of(o, role);
        half->recent = read_heads(o, role);
        return half->cache = binder_extend(o->b, o->n->outputs[role], past, 2, NULL);
    }
    const tensor *rows = heads_in(o, binder_read(o->b, recent), role);
    if (role < o->n->output_count)
        binder_write_view(o->b, o->n->outputs[role], rows, rows->strides, 0);
    return rows;
}

static void bind_standard_cache(const operator_binding *o, const tensor *histories[3]) {
    attention_problem *p = o->problem;
    const attention_geometry *g = &o->g;
    bool scatters = lead_node(o, ATTENTION_KEY, &op_tensor_scatter) != NULL;
    bool skips = scatters || skips_casts(o);
    for (int i = 0; !skips && i < o->s->node_count - 1; i++)
        binder_bind_alone(o->b, o->s, i);
    for (int role = ATTENTION_KEY; role <= ATTENTION_VALUE; role++) {
        const node *cast = skips ? lead_node(o, role, &op_cast) : NULL;
        histories[role] = scatters
                              ? bind_scattered(o, role)
                              : bind_appended(o, role, cast ? cast->inputs[0] : o->n->inputs[role]);
    }
    const tensor *mask = binder_peek(o->b, attention_input(o->n, ATTENTION_MASK));
    if (mask && size_from_end(mask, 1) != 1)
        p->keys = size_from_end(mask, 1);
    p->lengths.past = binder_peek(o->b, attention_input(o->n, ATTENTION_PAST_KEY));
    p->key_counts = binder_read_dense(o->b, attention_input(o->n, ATTENTION_KEY_COUNTS));
    if (g->queries == 1 &&
        (g->new_keys == 1 || o->given->last_query_sees_all || (p->key_counts && !p->lengths.past)))
        p->is_causal = false;
    if (p->lengths.past && !mask && !p->key_counts && g->new_keys == g->queries)
        p->keys = max_i64(p->keys, binder_accept_longer_pasts(o->b, NULL));
}

/* GroupQueryAttention ------------------------------------------------------------------------ */

/* Gives the memory of the present, or NULL if there is none. It holds the past if `is_filled`. */
static const tensor *write_present(const operator_binding *o, int role, bool is_filled) {
    const cache_lengths *lengths = &o->problem->lengths;
    const value *past = attention_input(o->n, past_of(role));
    const value *present = role < o->n->output_count ? o->n->outputs[role] : NULL;
    if (!present || present->use_count == 0)
        return NULL;
    const tensor *memory = past ? binder_write_in_place(o->b, present, past) : NULL;
    if (memory)
        return memory;
    half_of(o, role)->clears_rest = true;
    if (past && o->g.new_keys > 0 && o->g.keys == o->g.past_keys + o->g.new_keys &&
        !lengths->query_counts)
        return binder_extend(o->b, present, past, 2, lengths->last_keys);
    memory = binder_write(o->b, present, NULL);
    if (past && is_filled)
        binder_copy_part(o->b, memory, binder_read(o->b, past), 2, 0);
    return memory;
}

static const tensor *bind_grouped_half(const operator_binding *o, int role) {
    const attention_geometry *g = &o->g;
    const value *past = attention_input(o->n, past_of(role));
    cache_half *half = half_of(o, role);
    half->recent = g->new_keys > 0 ? read_heads(o, role) : NULL;
    half->scales = binder_read_dense(
        o->b,
        attention_input(o->n, role == ATTENTION_KEY ? ATTENTION_KEY_SCALE : ATTENTION_VALUE_SCALE));
    bool is_staged = o->given->evicts && g->new_keys > 1;
    const tensor *present = write_present(o, role, !is_staged);
    if (present && !is_staged)
        return half->cache = present;
    if (!half->recent)
        return half->cache = half->scales ? binder_read_dense(o->b, past) : read_rows(o->b, past);
    half->retained = present;
    half->cache = scratch_heads(o->b, past ? binder_peek(o->b, past) : half->recent,
                                g->keys + (is_staged ? g->new_keys : 0));
    if (past)
        binder_copy_part(o->b, half->cache, binder_read(o->b, past), 2, 0);
    return half->cache;
}

/* total_sequence_length changes with every token, but decides only the length of the presents. */
static void accept_other_lengths(const operator_binding *o) {
    attention_problem *p = o->problem;
    const attention_geometry *g = &o->g;
    const value *total = attention_input(o->n, ATTENTION_TOTAL);
    const tensor *bias = binder_peek(o->b, attention_input(o->n, ATTENTION_MASK));
    int64_t least = p->update.encoding.positions ? g->queries + 1 : g->new_keys;
    int64_t most = o->given->evicts ? INT32_MAX : g->past_keys;
    if (bias)
        most = min_i64(most, bias->shape[3]);
    if (g->score_keys >= least && g->score_keys <= most)
        binder_accept_range(o->b, total, least, most);
    else if (!bias)
        p->keys = max_i64(p->keys, binder_accept_longer_pasts(o->b, total));
}

static void bind_grouped_cache(const operator_binding *o, const tensor *histories[3]) {
    static const attention_role dense[] = {
        ATTENTION_LAST_KEYS, ATTENTION_QUERY_COUNTS, ATTENTION_COSINES,    ATTENTION_SINES,
        ATTENTION_POSITIONS, ATTENTION_SINKS,        ATTENTION_QUERY_NORM, ATTENTION_KEY_NORM};
    attention_problem *p = o->problem;
    const attention_geometry *g = &o->g;
    const tensor *operands[ATTENTION_ROLE_COUNT] = {
        [ATTENTION_TOTAL] = binder_peek(o->b, attention_input(o->n, ATTENTION_TOTAL)),
        [ATTENTION_PAST_KEY] = binder_peek(o->b, attention_input(o->n, ATTENTION_PAST_KEY))};
    for (size_t i = 0; i < COUNT_OF(dense); i++)
        operands[dense[i]] = binder_read_dense(o->b, attention_input(o->n, dense[i]));
    describe_cache(o->given, g, operands, &p->lengths, &p->update.encoding);
    for (int role = ATTENTION_KEY; role <= ATTENTION_VALUE; role++)
        histories[role] = bind_grouped_half(o, role);
    p->keys = histories[ATTENTION_KEY]->shape[2];
    p->is_causal &= g->queries > 1;
    p->has_window = o->given->has_window;
    p->window = o->given->window;
    p->has_sinks = operands[ATTENTION_SINKS] || o->given->smooth_softmax == 1;
    if (operands[ATTENTION_SINKS])
        p->sinks = (matrices){.source = operands[ATTENTION_SINKS],
                              .batch_shape = {1, 1, g->batch, g->query_heads},
                              .batch_strides = {0, 0, 0, 1}};
    accept_other_lengths(o);
}

/* All of them -------------------------------------------------------------------------------- */

/* Returns NULL if the step can take these shapes. */
static const char *failed_guard(const operator_binding *o) {
    const attention_geometry *g = &o->g;
    const tensor *mask = binder_peek(o->b, attention_input(o->n, ATTENTION_MASK));
    if (tensor_count(binder_peek(o->b, o->n->outputs[0])) == 0 || g->keys == 0 ||
        g->head_size == 0 || g->past_keys + g->new_keys == 0 || (mask && tensor_count(mask) == 0))
        return "an operand is empty";
    if (o->given->is_causal && o->given->last_query_sees_all && g->queries > 1 &&
        g->new_keys > g->queries)
        return "it is unidirectional, but has more new keys than queries";
    const node *keys = lead_node(o, ATTENTION_KEY, &op_tensor_scatter);
    const node *values = lead_node(o, ATTENTION_VALUE, &op_tensor_scatter);
    if (keys && size_from_end(binder_peek(o->b, keys->inputs[1]), 2) !=
                    size_from_end(binder_peek(o->b, values->inputs[1]), 2))
        return "its cache gets different numbers of keys and values";
    return NULL;
}

static const tensor *bind_query(const operator_binding *o) {
    cache_update *update = &o->problem->update;
    if (!update->encoding.cosines && !update->encoding.norms[ATTENTION_QUERY])
        return heads_in(o, binder_read(o->b, o->n->inputs[0]), ATTENTION_QUERY);
    update->query = read_heads(o, ATTENTION_QUERY);
    return update->encoded_query = scratch_heads(o->b, update->query, o->g.queries);
}

static void bind_score_ops(const operator_binding *o, const tensor *query) {
    attention_problem *p = o->problem;
    float softcap = o->given->softcap;
    if (softcap > 0) {
        p->score_ops[p->score_op_count++].op = (epilogue_op){.code = EPILOGUE_TANH};
        p->score_ops[p->score_op_count++].op =
            (epilogue_op){.code = EPILOGUE_SCALE, .operand = -1, .alpha = softcap};
    }
    const tensor *mask = binder_read(o->b, attention_input(o->n, ATTENTION_MASK));
    if (mask) {
        matrices entries = matrices_over(mask, query);
        score_op hides = {.kind = SCORE_KEEP_IF, .op.alpha = -INFINITY, .condition = entries};
        score_op adds = {.kind = SCORE_EPILOGUE, .op.code = EPILOGUE_ADD, .operand = entries};
        p->score_ops[p->score_op_count++] = mask->type == SARD_BOOL ? hides : adds;
    }
}

bool bind_attention_operator(binder *b, const step *s, attention_problem *problem) {
    const node *n = step_last_node(s);
    operator_binding o = {.b = b, .s = s, .n = n, .given = n->parameters, .problem = problem};
    const attention_geometry *g = &o.g;
    op_call call = binder_call(b, n);
    score_op *score_ops = binder_allocate(b, 3, sizeof *score_ops);
    if (!score_ops || attention_measure(&call, &o.g) != SARD_OK)
        return false;
    const char *reason = failed_guard(&o);
    if (reason) {
        decline_fusion("attention", n, reason);
        return false;
    }
    *problem = (attention_problem){
        .batches = g->batch * g->query_heads,
        .queries = g->queries,
        .keys = g->keys,
        .depth = g->head_size,
        .value_size = g->value_size,
        .scale = (float)(o.given->softcap > 0 ? g->scale / o.given->softcap : g->scale),
        .score_ops = score_ops,
        .zeroes = ZEROES_HIDDEN_ROWS,
        .is_causal = o.given->is_causal != 0,
        .past_keys = g->past_keys,
        .heads = g->query_heads,
        .key_heads = g->key_heads,
        .all_keys = g->keys,
        .lengths = {.tokens = g->queries},
        .source = n,
        .fused_nodes = s->node_count};
    const tensor *histories[3];
    if (n->op == &op_group_query_attention)
        bind_grouped_cache(&o, histories);
    else
        bind_standard_cache(&o, histories);
    const tensor *query = bind_query(&o);
    problem->query = matrices_over(query, query);
    problem->key = repeat_heads(histories[ATTENTION_KEY], g);
    matrices_flip(&problem->key);
    problem->value = repeat_heads(histories[ATTENTION_VALUE], g);
    const tensor *output = write_attention_output(b, n->outputs[0], problem->value.source);
    tensor layout = heads_view(output, g->query_heads);
    output = binder_view(b, output, &layout, 0);
    problem->output = matrices_over(output, output);
    bind_score_ops(&o, query);
    return true;
}
