/* Attention, as the planner's matcher finds it. A prompt is one kernel after the update of the
 * cache. A token is split over the keys, and a second kernel combines the parts. */
#include "gpu/tactics/attention.h"
#include "gpu/steps/attention/cache.h"
#include "ops/transformer/attention.h"

/* This is three times as many as a multiprocessor holds. It bounds the work-groups that find no
 * keys. */
#define SPLIT_GROUPS_PER_PROCESSOR 6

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

/* GroupQueryAttention's bias may be narrower than its cache, though never than its keys. */
static int64_t readable_keys(binder *b, const attention_problem *problem) {
    const tensor *bias = problem->lengths.last_keys
                             ? binder_peek(b, attention_input(problem->source, ATTENTION_MASK))
                             : NULL;
    return bias ? min_i64(problem->keys, bias->shape[3]) : problem->keys;
}

/* Gives the task all its tensors. `spans` may be NULL. */
static attention_arguments describe(const attention_problem *problem, int64_t keys,
                                    const tensor *spans, gpu_task *work) {
    attention_arguments arguments = {.queries = (int)problem->queries,
                                     .keys = (int)keys,
                                     .depth = (int)problem->depth,
                                     .value_size = (int)problem->value_size,
                                     .scale = problem->scale,
                                     .is_causal = problem->is_causal,
                                     .past_keys = (int)problem->past_keys,
                                     .has_spans = spans != NULL,
                                     .heads = (int)problem->heads,
                                     .has_window = problem->has_window,
                                     .window = (int)problem->window,
                                     .has_sinks = problem->has_sinks,
                                     .reads_sinks = problem->sinks.source != NULL,
                                     .zeroes_hidden_rows = problem->zeroes != ZEROES_NO_ROWS,
                                     .zeroes_nan_rows = problem->zeroes == ZEROES_NAN_ROWS,
                                     .score_op_count = problem->score_op_count};
    const matrices *roles[] = {&problem->output, &problem->query, &problem->key, &problem->value};
    for (int role = 0; role < FIRST_SCORE_POINTER; role++)
        add_matrices(roles[role], role, &arguments, work);
    add_matrices(&problem->sinks, SINKS_POINTER, &arguments, work);
    work->tensors[SPANS_POINTER] = spans;
    for (int i = 0; i < problem->score_op_count; i++) {
        const score_op *score = &problem->score_ops[i];
        int operand = add_matrices(&score->operand, FIRST_SCORE_POINTER, &arguments, work);
        arguments.score_ops[i] = (gpu_score_op){
            .op = {.code = score->op.code,
                   .operand = operand,
                   .alpha = score->op.alpha,
                   .beta = score->op.beta},
            .condition = add_matrices(&score->condition, FIRST_SCORE_POINTER, &arguments, work),
            .keeps_if = score->kind == SCORE_KEEP_IF};
    }
    return arguments;
}

/* One query, or a few that continue a cache, would leave most of a tile of queries empty. */
static bool suits_split(const attention_problem *problem) {
    bool has_cache = problem->update.keys.cache || problem->key_counts;
    return problem->queries <= (has_cache ? FEW_QUERIES : 1) && problem->key.row_stride == 1 &&
           problem->value.column_stride == 1;
}

/* Emits attention that is split over the keys. Returns false if its parts would be too large. */
static bool emit_split(binder *b, const gpu_device *gpu, const attention_problem *problem,
                       const attention_arguments *attention, gpu_task work) {
    int64_t rows = problem->batches * problem->queries;
    int64_t chunks = divide_up(attention->keys, SPLIT_KEYS);
    int64_t pitch = round_up(problem->value_size, 4) + 4;
    if (rows * chunks > GPU_MAX_ELEMENTS / pitch)
        return false;
    int64_t shared_rows = attention_group_size(problem) * problem->queries;
    int64_t units = rows / shared_rows * divide_up(shared_rows, SPLIT_ROWS);
    int64_t splits = divide_up(SPLIT_GROUPS_PER_PROCESSOR * (int64_t)gpu->processors, units);
    split_arguments arguments = {.attention = *attention,
                                 .shared_rows = (int)shared_rows,
                                 .units = (int)units,
                                 .splits = (int)min_i64(splits, chunks),
                                 .chunks = (int)chunks,
                                 .pitch = (int)pitch};
    const tensor *parts = binder_scratch(b, SARD_FLOAT32, rows * chunks * pitch);
    gpu_task combining = {.kernel = KERNEL_combine_attention,
                          .groups = rows * divide_up(problem->value_size, SPLIT_COLUMNS),
                          .tensors = {work.tensors[0],
                                      parts, [SINKS_POINTER] = work.tensors[SINKS_POINTER],
                                      [SPANS_POINTER] = work.tensors[SPANS_POINTER]}};
    work.kernel = KERNEL_split_attention;
    work.groups = units * arguments.splits;
    work.tensors[0] = parts;
    gpu_emit(b, &work, &arguments, sizeof arguments);
    gpu_emit(b, &combining, &arguments, sizeof arguments);
    return true;
}

static void emit_in_tiles(binder *b, const step *s, const attention_problem *problem,
                          const attention_arguments *attention, gpu_task work) {
    gpu_matmul whole = {
        .attention = *attention, .is_attention = true, .attention_batches = (int)problem->batches};
    if (gpu_emit_tactic(b, s, &work, &whole))
        return;
    gpu_launch tiled = attention_tiled_launch(&whole);
    work.kernel = tiled.kernel;
    work.groups = tiled.groups;
    gpu_emit(b, &work, attention, sizeof *attention);
}

static sard_status attention_bind_step(binder *b, const step *s) {
    attention_problem problem;
    if (count_score_pointers(s) > MAX_POINTERS - FIRST_SCORE_POINTER)
        return gpu_bind_elsewhere(b, s, "the operations on its scores have too many operands");
    if (!attention_bind(b, s, &problem))
        return gpu_bind_elsewhere(b, s, NULL);
    int64_t keys = readable_keys(b, &problem);
    const tensor *spans = gpu_bind_cache(b, s, &problem, keys);
    gpu_task work = {.flops = 2 * (double)(problem.batches * problem.queries) * (double)keys *
                              (double)(problem.depth + problem.value_size)};
    attention_arguments arguments = describe(&problem, keys, spans, &work);
    if (!suits_split(&problem) || !emit_split(b, gpu_of(s->provider), &problem, &arguments, work))
        emit_in_tiles(b, s, &problem, &arguments, work);
    return binder_bind_unfused(b, s, problem.fused_nodes);
}

static sard_status claim_ahead(preparer *p, node *n) {
    return attention_claim(p, &gpu_attention.base, n);
}

const gpu_step_kind gpu_attention = {.base = {.name = "attention",
                                              .bind = gpu_bind,
                                              .claim_ahead = claim_ahead,
                                              .reads_narrow = true},
                                     .bind = attention_bind_step,
                                     .ops = {&op_attention, &op_group_query_attention}};
