/* Attention in one kernel, as the planner's matcher finds it. */
#include "fuse/attention.h"

#include "gpu/steps/steps.h"
#include "gpu/tactics/attention.h"
#include "ops/transformer/attention.h"

_Static_assert(GPU_MAX_SCORE_OPS >= MAX_SCORE_OPS && SPACE_RANK >= MAX_BATCH_RANK,
               "the kernel takes what the matcher gives");

/* Gives the matrices the task's first free pointer from `first` on. Returns its number, or -1. */
static int add_matrices(const matrices *m, int first, attention_arguments *arguments,
                        gpu_task *work) {
    if (!m->source)
        return -1;
    while (work->tensors[first])
        first++;
    work->tensors[first] = m->source;
    gpu_matrices *added = &arguments->matrices[first];
    *added = (gpu_matrices){.type = gpu_type_of(m->source),
                            .row_stride = (int)m->row_stride,
                            .column_stride = (int)m->column_stride};
    for (int axis = 0; axis < MAX_BATCH_RANK; axis++) {
        if (m->batch_shape[axis] > 1) {
            added->batches.shape[added->batches.rank] = (int)m->batch_shape[axis];
            added->batch_strides[added->batches.rank++] = (int)m->batch_strides[axis];
        }
    }
    return first;
}

/* An upper bound on the pointers that the score operations need, in a step that was matched from
 * separate nodes. Scaling by a constant needs none if it comes before all other operations. */
static int count_score_pointers(const step *s) {
    const attention_pattern *pattern = s->parameters;
    int count = 0;
    bool has_score_ops = false;
    for (int i = 0; i < pattern->softmax; i++) {
        const node *n = s->nodes[i];
        int scaled = scaled_input(n);
        if (i == pattern->starts[3] || n->op->view ||
            (scaled >= 0 && n->inputs[1 - scaled]->is_constant && !has_score_ops))
            continue;
        has_score_ops = true;
        count += n->input_count - 1;
    }
    return count;
}

static sard_status attention_bind_step(binder *b, const step *s) {
    attention_problem problem;
    if (count_score_pointers(s) > MAX_POINTERS - FIRST_SCORE_POINTER)
        return gpu_bind_elsewhere(b, s, "the operations on its scores have too many operands");
    if (!attention_bind(b, s, &problem))
        return gpu_bind_elsewhere(b, s, NULL);
    attention_arguments arguments = {.queries = (int)problem.queries,
                                     .keys = (int)problem.keys,
                                     .depth = (int)problem.depth,
                                     .value_size = (int)problem.value_size,
                                     .scale = problem.scale,
                                     .is_causal = problem.is_causal,
                                     .past_keys = (int)problem.past_keys,
                                     .zeroes_hidden_rows = problem.zeroes != ZEROES_NO_ROWS,
                                     .zeroes_nan_rows = problem.zeroes == ZEROES_NAN_ROWS,
                                     .score_op_count = problem.score_op_count};
    gpu_task work = {.flops = 2 * (double)(problem.batches * problem.queries) *
                              (double)problem.keys * (double)(problem.depth + problem.value_size)};
    const matrices *roles[] = {&problem.output, &problem.query, &problem.key, &problem.value};
    for (int role = 0; role < FIRST_SCORE_POINTER; role++)
        add_matrices(roles[role], role, &arguments, &work);
    for (int i = 0; i < problem.score_op_count; i++) {
        const score_op *score = &problem.score_ops[i];
        int operand = add_matrices(&score->operand, FIRST_SCORE_POINTER, &arguments, &work);
        arguments.score_ops[i] = (gpu_score_op){
            .op = {.code = score->op.code,
                   .operand = operand,
                   .alpha = score->op.alpha,
                   .beta = score->op.beta},
            .condition = add_matrices(&score->condition, FIRST_SCORE_POINTER, &arguments, &work),
            .keeps_if = score->kind == SCORE_KEEP_IF};
    }
    gpu_matmul whole = {
        .attention = arguments, .is_attention = true, .attention_batches = (int)problem.batches};
    if (!gpu_emit_tactic(b, s, &work, &whole)) {
        gpu_launch tiled = attention_tiled_launch(&whole);
        work.kernel = tiled.kernel;
        work.groups = tiled.groups;
        gpu_emit(b, &work, &arguments, sizeof arguments);
    }
    return binder_bind_unfused(b, s, problem.fused_nodes);
}

static sard_status claim_ahead(preparer *p, node *n) {
    if (n->op == &op_attention && node_input(n, ATTENTION_KEY_COUNTS))
        return decline_fusion("attention", n, "the GPU kernel takes no counts of keys");
    return attention_claim(p, &gpu_attention.base, n);
}

const gpu_step_kind gpu_attention = {.base = {.name = "attention",
                                              .bind = gpu_bind,
                                              .claim_ahead = claim_ahead,
                                              .reads_narrow = true},
                                     .bind = attention_bind_step,
                                     .ops = {&op_attention}};
