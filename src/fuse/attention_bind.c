/* Checks the guards of an attention step, and states its operands as strided matrices. */
#include "fuse/attention.h"

#include "ops/core/invoke.h"
#include "ops/core/registry.h"
#include "ops/shape/reshape.h"
#include "ops/transformer/attention.h"

#include <math.h>

static int64_t size_from_end(const tensor *t, int place) {
    return t->rank >= place ? t->shape[t->rank - place] : 1;
}

static int64_t stride_from_end(const tensor *t, int place) {
    return size_from_end(t, place) == 1 ? 0 : t->strides[t->rank - place];
}

static int64_t batch_count(const tensor *t) {
    return tensor_span(t, 0, t->rank - 2);
}

/* `t` broadcast over the batches of `whole`. */
static matrices matrices_over(const tensor *t, const tensor *whole) {
    if (!t)
        return (matrices){0};
    matrices result = {
        .source = t, .row_stride = stride_from_end(t, 2), .column_stride = stride_from_end(t, 1)};
    for (int axis = 0; axis < MAX_BATCH_RANK; axis++) {
        result.batch_shape[axis] = size_from_end(whole, MAX_BATCH_RANK + 2 - axis);
        result.batch_strides[axis] = stride_from_end(t, MAX_BATCH_RANK + 2 - axis);
    }
    return result;
}

static void flip(matrices *m) {
    int64_t row_stride = m->row_stride;
    m->row_stride = m->column_stride;
    m->column_stride = row_stride;
}

static bool holds_matrices(const tensor *t) {
    return t->rank >= 2 && t->rank <= MAX_BATCH_RANK + 2;
}

/* Whether only the batch axes are grouped differently. */
static bool same_matrices(const tensor *a, const tensor *b) {
    return holds_matrices(a) && holds_matrices(b) && size_from_end(a, 1) == size_from_end(b, 1) &&
           size_from_end(a, 2) == size_from_end(b, 2) && batch_count(a) == batch_count(b);
}

static const tensor *result_of(binder *b, const step *s, int index) {
    return binder_peek(b, s->nodes[index]->outputs[0]);
}

static const tensor *write_output(binder *b, const value *v) {
    const tensor *y = binder_peek(b, v);
    const node *reader = value_only_reader(v);
    int_list order = {0};
    if (reader && reader->op == &op_transpose)
        order = node_ints(reader, "perm");
    if (order.count != y->rank || order.items[y->rank - 1] != y->rank - 1)
        return binder_write(b, v, NULL);
    int64_t strides[MAX_RANK], stride = 1;
    for (int axis = y->rank - 1; axis >= 0; axis--) {
        strides[order.items[axis]] = stride;
        stride *= y->shape[order.items[axis]];
    }
    return binder_write(b, v, strides);
}

/* The spelled-out form ----------------------------------------------------------------------- */

/* Returns NULL when the shapes are those of attention. */
static const char *failed_guard(binder *b, const step *s) {
    const attention_pattern *pattern = s->parameters;
    const node *first = s->nodes[pattern->starts[3]], *second = s->nodes[pattern->second_matmul];
    const tensor *scores = result_of(b, s, pattern->starts[3]);
    const tensor *operands[] = {binder_peek(b, first->inputs[0]), binder_peek(b, first->inputs[1]),
                                binder_peek(b, second->inputs[1])};
    for (int role = 0; role < 3; role++)
        if (!holds_matrices(operands[role]) || tensor_count(operands[role]) == 0)
            return "an operand is empty, or has too few or too many axes";
    for (int i = pattern->starts[3]; i < pattern->second_matmul; i++) {
        const tensor *result = result_of(b, s, i);
        int64_t axis = i == pattern->softmax ? node_int(s->nodes[i], "axis") : -1;
        if (!same_matrices(result, scores))
            return "a node between the two MatMuls changes the shape of the scores";
        if (axis != -1 && axis != result->rank - 1)
            return "the Softmax is not over the last axis";
    }
    if (batch_count(result_of(b, s, pattern->second_matmul)) != batch_count(scores))
        return "the values have more batches than the scores";
    return NULL;
}

/* A lead is the nodes that scale, widen, transpose or reshape an operand. This is where the operand
 * comes from once those are fused. */
typedef struct lead {
    const value *source;
    const tensor *whole;
    bool flips;
    const node *scaling;
    int end; /* the lead's nodes before this one run by themselves */
} lead;

/* Walks back from the MatMul, to the first node that it cannot pass. */
static lead follow_lead(binder *b, const step *s, int role, bool passes_cast) {
    const attention_pattern *pattern = s->parameters;
    const node *matmul = s->nodes[role < 2 ? pattern->starts[3] : pattern->second_matmul];
    lead found = {.source = matmul->inputs[role > 0], .whole = binder_peek(b, matmul->outputs[0])};
    for (found.end = pattern->starts[role + 1]; found.end > pattern->starts[role]; found.end--) {
        const node *n = s->nodes[found.end - 1];
        int scaled = scaled_input(n);
        const value *input = n->inputs[scaled == 1];
        const tensor *from = binder_peek(b, input), *to = binder_peek(b, n->outputs[0]);
        if (n->op == &op_transpose) {
            found.flips = !found.flips;
        } else if (!same_matrices(from, to) || (n->op == &op_cast && !passes_cast)) {
            break;
        } else if (scaled >= 0) {
            found.scaling = n;
        } else if (n->op != &op_cast) {
            if (batch_count(to) != batch_count(found.whole))
                break;
            found.whole = from;
        }
        found.source = input;
    }
    return found;
}

/* Whether the keys and the values are known to lie as FEW_QUERIES asks. */
static bool can_read_in_place(binder *b, const step *s, const lead leads[3]) {
    const attention_pattern *pattern = s->parameters;
    for (int role = 1; role < 3; role++) {
        int inner = leads[role].flips == (role == 1) ? 1 : 2;
        if (leads[role].end > pattern->starts[role] ||
            stride_from_end(binder_peek(b, leads[role].source), inner) != 1)
            return false;
    }
    return true;
}

static void bind_leads(binder *b, const step *s, int64_t queries, lead leads[3]) {
    const attention_pattern *pattern = s->parameters;
    for (int role = 0; role < 3; role++)
        leads[role] = follow_lead(b, s, role, true);
    bool passes_casts = queries <= FEW_QUERIES && can_read_in_place(b, s, leads);
    for (int role = 0; role < 3; role++) {
        if (!passes_casts)
            leads[role] = follow_lead(b, s, role, false);
        for (int i = pattern->starts[role]; i < leads[role].end; i++)
            binder_bind_alone(b, s, i);
    }
}

static void add_op(binder *b, const node *n, int running, const tensor *whole,
                   attention_problem *problem, score_op *score_ops) {
    score_op item = {.kind = SCORE_EPILOGUE};
    epilogue_describe_in(whole->type, n, running, &item.op);
    const value *operand = item.op.operand < 0 ? NULL : n->inputs[item.op.operand];
    bool divides = item.op.code == EPILOGUE_DIVIDE;
    if ((divides || item.op.code == EPILOGUE_MULTIPLY) && problem->score_op_count == 0 && operand &&
        operand->is_constant && tensor_count(&operand->facts) == 1) {
        float number = (float)element_float64(whole->type, operand->facts.data, 0);
        problem->scale = divides ? problem->scale / number : problem->scale * number;
        return;
    }
    item.operand = matrices_over(binder_read(b, operand), whole);
    score_ops[problem->score_op_count++] = item;
}

static void add_score_op(binder *b, const node *n, const value *scores, attention_problem *problem,
                         score_op *score_ops) {
    const tensor *whole = binder_peek(b, n->outputs[0]);
    int running = (int)(scores->uses - n->uses);
    if (n->op == &op_where)
        score_ops[problem->score_op_count++] =
            (score_op){.kind = running == 1 ? SCORE_KEEP_IF : SCORE_KEEP_UNLESS,
                       .operand = matrices_over(binder_read(b, n->inputs[3 - running]), whole),
                       .condition = matrices_over(binder_read(b, n->inputs[0]), whole)};
    else if (n->op->view != reshape_view)
        add_op(b, n, running, whole, problem, score_ops);
}

static bool bind_spelled_out(binder *b, const step *s, attention_problem *problem) {
    const attention_pattern *pattern = s->parameters;
    const node *first = s->nodes[pattern->starts[3]], *second = s->nodes[pattern->second_matmul];
    const char *reason = failed_guard(b, s);
    if (reason) {
        decline_fusion("attention", first, reason);
        return false;
    }
    size_t most_ops = (size_t)(pattern->softmax - pattern->starts[3]) + 1;
    score_op *score_ops = binder_allocate(b, most_ops, sizeof *score_ops);
    if (!score_ops)
        return false;
    const tensor *scores = binder_peek(b, first->outputs[0]);
    const tensor *result = binder_peek(b, second->outputs[0]);
    *problem = (attention_problem){.batches = batch_count(scores),
                                   .queries = size_from_end(scores, 2),
                                   .keys = size_from_end(scores, 1),
                                   .depth = size_from_end(binder_peek(b, first->inputs[0]), 1),
                                   .value_size = size_from_end(result, 1),
                                   .scale = 1,
                                   .score_ops = score_ops,
                                   .zeroes = (zeroed_rows)pattern->zeroes,
                                   .fused_nodes = s->node_count};

    /* Nothing is read until every node that runs by itself has been bound. */
    lead leads[3];
    bind_leads(b, s, problem->queries, leads);
    matrices *operands[] = {&problem->query, &problem->key, &problem->value};
    for (int role = 0; role < 3; role++) {
        const lead *found = &leads[role];
        *operands[role] = matrices_over(binder_read(b, found->source), found->whole);
        if (found->flips)
            flip(operands[role]);
        if (found->scaling)
            add_op(b, found->scaling, scaled_input(found->scaling), scores, problem, score_ops);
    }
    for (int i = pattern->starts[3] + 1; i < pattern->softmax; i++)
        add_score_op(b, s->nodes[i], s->nodes[i - 1]->outputs[0], problem, score_ops);

    if (!same_matrices(result_of(b, s, s->node_count - 1), result))
        problem->fused_nodes = pattern->second_matmul + 1;
    result = write_output(b, s->nodes[problem->fused_nodes - 1]->outputs[0]);
    problem->output = matrices_over(result, result);
    return true;
}

/* ONNX's operator ---------------------------------------------------------------------------- */

static const tensor *split_heads(binder *b, const tensor *t, int64_t heads) {
    tensor layout = heads_view(t, heads);
    return binder_view(b, t, &layout, 0);
}

/* The keys or the values, past and new, with each head repeated for its group of queries. */
static matrices bind_history(binder *b, const node *n, int role, const value *recent,
                             const attention_geometry *g) {
    const tensor *rows = split_heads(b, binder_read(b, recent), g->key_heads);
    const value *past = node_input(n, role - ATTENTION_KEY + ATTENTION_PAST_KEY);
    if (past)
        rows = binder_join(b, n->outputs[role], past, rows, 2);
    else if (n->output_count > role)
        binder_write_view(b, n->outputs[role], rows, rows->strides, 0);
    return (matrices){.source = rows,
                      .row_stride = rows->strides[2],
                      .column_stride = rows->strides[3],
                      .batch_shape = {1, g->batch, g->key_heads, g->query_heads / g->key_heads},
                      .batch_strides = {0, rows->strides[0], rows->strides[1], 0}};
}

/* Where the new keys and values come from: before their Casts, unless those must run. */
static void bind_casts(binder *b, const step *s, const attention_geometry *g,
                       const value *sources[3]) {
    const attention_pattern *pattern = s->parameters;
    bool passes = g->queries <= FEW_QUERIES && g->head_size > 1 && g->value_size > 1;
    for (int role = ATTENTION_KEY; role <= ATTENTION_VALUE; role++) {
        const node *first = s->nodes[pattern->starts[role]];
        sources[role] = pattern->starts[role] < pattern->starts[role + 1]
                            ? first->inputs[0]
                            : step_last_node(s)->inputs[role];
        passes &= stride_from_end(binder_peek(b, sources[role]), 1) == 1;
    }
    for (int i = 0; !passes && i < pattern->starts[3]; i++)
        binder_bind_alone(b, s, i);
    for (int role = ATTENTION_KEY; !passes && role <= ATTENTION_VALUE; role++)
        sources[role] = step_last_node(s)->inputs[role];
}

static bool bind_operator(binder *b, const step *s, attention_problem *problem) {
    const node *n = step_last_node(s);
    const attention_parameters *given = n->parameters;
    op_call call = binder_call(b, n);
    attention_geometry g;
    const tensor *mask = binder_peek(b, node_input(n, ATTENTION_MASK));
    score_op *score_ops = binder_allocate(b, 3, sizeof *score_ops);
    if (!score_ops || attention_measure(&call, &g) != SARD_OK)
        return false;
    if (tensor_count(call.outputs[0]) == 0 || g.keys == 0 || g.head_size == 0 ||
        (mask && tensor_count(mask) == 0)) {
        decline_fusion("attention", n, "an operand is empty");
        return false;
    }
    int64_t width = mask ? size_from_end(mask, 1) : 1;
    *problem = (attention_problem){
        .batches = g.batch * g.query_heads,
        .queries = g.queries,
        .keys = width == 1 ? g.keys : width,
        .depth = g.head_size,
        .value_size = g.value_size,
        .scale = (float)(given->softcap > 0 ? g.scale / given->softcap : g.scale),
        .score_ops = score_ops,
        .zeroes = ZEROES_HIDDEN_ROWS,
        .is_causal = given->is_causal != 0,
        .past_keys = g.past_keys,
        .key_counts = binder_read_dense(b, node_input(n, ATTENTION_KEY_COUNTS)),
        .heads = g.query_heads,
        .all_keys = g.keys,
        .source = n,
        .fused_nodes = s->node_count};
    const value *sources[3];
    bind_casts(b, s, &g, sources);
    const tensor *query = split_heads(b, binder_read(b, n->inputs[0]), g.query_heads);
    problem->query = matrices_over(query, query);
    problem->key = bind_history(b, n, ATTENTION_KEY, sources[ATTENTION_KEY], &g);
    flip(&problem->key);
    problem->value = bind_history(b, n, ATTENTION_VALUE, sources[ATTENTION_VALUE], &g);
    const tensor *output = split_heads(b, write_output(b, n->outputs[0]), g.query_heads);
    problem->output = matrices_over(output, output);

    if (given->softcap > 0) {
        score_ops[problem->score_op_count++].op = (epilogue_op){.code = EPILOGUE_TANH};
        score_ops[problem->score_op_count++].op =
            (epilogue_op){.code = EPILOGUE_SCALE, .operand = -1, .alpha = given->softcap};
    }
    if (mask) {
        matrices entries = matrices_over(binder_read(b, n->inputs[ATTENTION_MASK]), query);
        score_op hides = {.kind = SCORE_KEEP_IF, .op.alpha = -INFINITY, .condition = entries};
        score_op adds = {.kind = SCORE_EPILOGUE, .op.code = EPILOGUE_ADD, .operand = entries};
        score_ops[problem->score_op_count++] = mask->type == SARD_BOOL ? hides : adds;
    }
    return true;
}

bool attention_bind(binder *b, const step *s, attention_problem *problem) {
    problem->fused_nodes = 0;
    return step_last_node(s)->op == &op_attention ? bind_operator(b, s, problem)
                                                  : bind_spelled_out(b, s, problem);
}

sard_status attention_check_counts(const attention_problem *problem, sard_error *error) {
    const tensor *counts = problem->key_counts;
    return counts ? op_blame(problem->source, check_key_counts(counts, problem->all_keys, error),
                             error)
                  : SARD_OK;
}
