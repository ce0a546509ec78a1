/* Checks the guards of attention that is spelled out in nodes, and states its operands as strided
 * matrices. */
#include "fuse/attention_operands.h"

#include "ops/core/registry.h"
#include "ops/shape/reshape.h"
#include "ops/transformer/attention.h"

static int64_t batch_count(const tensor *t) {
    return tensor_span(t, 0, t->rank - 2);
}

matrices matrices_over(const tensor *t, const tensor *whole) {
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

/* The output is a mean of the values, so it is narrow only if they are, and then it fits. */
const tensor *write_attention_output(binder *b, const value *v, const tensor *values) {
    const tensor *y = binder_peek(b, v);
    sard_type type = binder_storage_type(b, v) == values->type ? values->type : y->type;
    const node *reader = value_only_reader(v);
    int_list order = {0};
    if (reader && reader->op == &op_transpose)
        order = node_ints(reader, "perm");
    if (order.count != y->rank || order.items[y->rank - 1] != y->rank - 1)
        return binder_write_as(b, v, NULL, type);
    int64_t strides[MAX_RANK], stride = 1;
    for (int axis = y->rank - 1; axis >= 0; axis--) {
        strides[order.items[axis]] = stride;
        stride *= y->shape[order.items[axis]];
    }
    return binder_write_as(b, v, strides, type);
}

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

/* Whether the keys and the values are known to be contiguous each, so that their Casts can go. */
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

static void bind_leads(binder *b, const step *s, lead leads[3]) {
    const attention_pattern *pattern = s->parameters;
    for (int role = 0; role < 3; role++)
        leads[role] = follow_lead(b, s, role, true);
    bool passes_casts = can_read_in_place(b, s, leads);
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
    bind_leads(b, s, leads);
    matrices *operands[] = {&problem->query, &problem->key, &problem->value};
    for (int role = 0; role < 3; role++) {
        const lead *found = &leads[role];
        *operands[role] = matrices_over(binder_read(b, found->source), found->whole);
        if (found->flips)
            matrices_flip(operands[role]);
        if (found->scaling)
            add_op(b, found->scaling, scaled_input(found->scaling), scores, problem, score_ops);
    }
    for (int i = pattern->starts[3] + 1; i < pattern->softmax; i++)
        add_score_op(b, s->nodes[i], s->nodes[i - 1]->outputs[0], problem, score_ops);

    if (!same_matrices(result_of(b, s, s->node_count - 1), result))
        problem->fused_nodes = pattern->second_matmul + 1;
    result = write_attention_output(b, s->nodes[problem->fused_nodes - 1]->outputs[0],
                                    problem->value.source);
    problem->output = matrices_over(result, result);
    return true;
}

bool attention_bind(binder *b, const step *s, attention_problem *problem) {
    problem->fused_nodes = 0;
    return is_attention(step_last_node(s)) ? bind_attention_operator(b, s, problem)
                                           : bind_spelled_out(b, s, problem);
}
