/* Attention, a block of queries at a time. The block's scores stay in cache from the first matmul
 * to the second, so memory grows with the keys and not with their square. */
#include "cpu/attention/attention_kernels.h"

#include "base/walk.h"
#include "cpu/attention/few_queries_kernels.h"
#include "cpu/matmul/gemm.h"
#include "cpu/steps.h"
#include "fuse/attention.h"

enum {
    BLOCK_SCORES = 6 << 10,
    LEAST_BLOCK_ROWS = 48,
    MOST_BLOCK_ROWS = 192
};

typedef struct attention_task {
    const provider *cpu;
    attention_problem problem;
    bool packs;
    /* With few batches for the threads, all are packed first and each block is a piece of work. */
    bool shares_packs;
    int64_t block_rows, blocks, score_stride;
    int64_t packed_keys_size, pack_size, block_size; /* in floats */
    const tensor *packed, *scratch;
} attention_task;

/* Some queries of one batch. */
typedef struct query_block {
    int64_t batch, first, rows;
    int64_t keys; /* how many keys the last of them sees */
    float *scores, *spare;
} query_block;

static const float *floats_at(const matrices *m, int64_t batch, int64_t row) {
    return (const float *)m->source->data + matrices_offset(m, batch) + row * m->row_stride;
}

static int64_t keys_of_batch(const attention_problem *p, int64_t batch) {
    int64_t keys = p->is_causal ? min_i64(p->keys, p->past_keys + p->queries) : p->keys;
    return p->key_counts ? min_i64(keys, ((const int64_t *)p->key_counts->data)[batch / p->heads])
                         : keys;
}

static void pack_batch(const attention_task *task, int64_t batch, float *to) {
    const attention_problem *p = &task->problem;
    int64_t keys = keys_of_batch(p, batch);
    gemm_pack_matrix(task->cpu, floats_at(&p->key, batch, 0), p->depth, keys, p->key.row_stride,
                     p->key.column_stride, to);
    gemm_pack_matrix(task->cpu, floats_at(&p->value, batch, 0), keys, p->value_size,
                     p->value.row_stride, p->value.column_stride, to + task->packed_keys_size);
}

static void keep_scores(const attention_task *task, const score_op *item, const query_block *block,
                        int64_t row, float *scores) {
    const matrices *condition = &item->condition;
    const uint8_t *holds = (const uint8_t *)condition->source->data +
                           matrices_offset(condition, block->batch) + row * condition->row_stride;
    const float *other =
        item->operand.source ? floats_at(&item->operand, block->batch, row) : &item->op.alpha;
    KERNELS(attention, task->cpu)
        ->keep(item->kind == SCORE_KEEP_IF, holds, condition->column_stride, other,
               item->operand.column_stride, scores, block->keys);
}

static void apply_score_op(const attention_task *task, const score_op *item,
                           const query_block *block) {
    const struct elementwise_kernels *kernels = KERNELS(elementwise, task->cpu);
    const matrices *operand = &item->operand;
    for (int64_t r = 0; r < block->rows; r++) {
        float *scores = block->scores + r * task->score_stride;
        if (item->kind != SCORE_EPILOGUE) {
            keep_scores(task, item, block, block->first + r, scores);
            continue;
        }
        tile_operand other = {.step = operand->column_stride};
        if (operand->source)
            other.data = floats_at(operand, block->batch, block->first + r);
        if (other.step != 0 && other.step != 1) {
            copy_strided(block->spare, 1, other.data, other.step, block->keys, sizeof(float));
            other = (tile_operand){.data = block->spare, .step = 1};
        }
        kernels->apply(&item->op, (tile_operand){.data = scores, .step = 1}, other, scores, 0, 1,
                       block->keys);
    }
}

/* The scale and a last additive mask are applied in the pass that finds each row's largest. */
static void weigh_block(const attention_task *task, const query_block *block, float *factors) {
    const attention_problem *p = &task->problem;
    score_rows rows = {.scores = block->scores,
                       .stride = task->score_stride,
                       .rows = block->rows,
                       .keys = block->keys,
                       .visible = p->is_causal ? p->past_keys + block->first + 1 : block->keys,
                       .visible_step = p->is_causal,
                       .scale = p->scale,
                       .zeroes = p->zeroes};
    int count = p->score_op_count;
    const score_op *last = &p->score_ops[max_i64(count - 1, 0)];
    if (count > 0 && last->kind == SCORE_EPILOGUE && last->op.code == EPILOGUE_ADD &&
        last->operand.column_stride == 1) {
        rows.mask = floats_at(&last->operand, block->batch, block->first);
        rows.mask_stride = last->operand.row_stride;
        count--;
    }
    if (count > 0 && rows.scale != 1) {
        score_op scaling = {.kind = SCORE_EPILOGUE,
                            .op = {.code = EPILOGUE_SCALE, .operand = -1, .alpha = rows.scale}};
        apply_score_op(task, &scaling, block);
        rows.scale = 1;
    }
    for (int i = 0; i < count; i++)
        apply_score_op(task, &p->score_ops[i], block);
    KERNELS(attention, task->cpu)->weigh(&rows, factors);
}

static cached_rows rows_in_place(const matrices *m, int64_t batch, int64_t size, int64_t stride) {
    int64_t bytes = (int64_t)type_size(m->source->type);
    return (cached_rows){.type = m->source->type,
                         .data = (char *)m->source->data + matrices_offset(m, batch) * bytes,
                         .size = size,
                         .byte_stride = stride * bytes};
}

static few_queries block_in_place(const attention_task *task, const query_block *block) {
    const attention_problem *p = &task->problem;
    return (few_queries){
        .rows = block->rows,
        .count = block->keys,
        .keys = rows_in_place(&p->key, block->batch, p->depth, p->key.column_stride),
        .values = rows_in_place(&p->value, block->batch, p->value_size, p->value.row_stride),
        .scores = block->scores,
        .score_stride = task->score_stride};
}

static void score_block(const attention_task *task, const query_block *block, const float *packed) {
    const attention_problem *p = &task->problem;
    const struct gemm_kernels *gemm = KERNELS(gemm, task->cpu);
    const float *queries = floats_at(&p->query, block->batch, block->first);
    int64_t stride = p->query.row_stride;
    if (p->query.column_stride != 1) {
        for (int64_t r = 0; r < block->rows; r++)
            copy_strided(block->spare + r * p->depth, 1, queries + r * stride,
                         p->query.column_stride, p->depth, sizeof(float));
        queries = block->spare;
        stride = p->depth;
    }
    if (packed) {
        /* A panel is multiplied as wide as it was packed. */
        int64_t columns = round_up(keys_of_batch(p, block->batch), gemm->lanes);
        gemm->multiply(
            &(gemm_block){.rows = block->rows,
                          .columns = min_i64(columns, round_up(block->keys, gemm->panel)),
                          .taps = 1,
                          .depth = p->depth,
                          .a = queries,
                          .a_stride = stride,
                          .b = packed,
                          .c = block->scores,
                          .c_stride = task->score_stride,
                          .next = packed});
        return;
    }
    few_queries few = block_in_place(task, block);
    KERNELS(few_queries, task->cpu)->score(&few, queries, stride);
}

static void mix_block(const attention_task *task, const query_block *block, const float *packed,
                      float *output) {
    const attention_problem *p = &task->problem;
    const struct gemm_kernels *gemm = KERNELS(gemm, task->cpu);
    if (!packed) {
        few_queries few = block_in_place(task, block);
        KERNELS(few_queries, task->cpu)->mix(&few, output, p->output.row_stride);
    }
    /* Panel by panel, since the block may see fewer rows of each than were packed. */
    for (int64_t column = 0; packed && column < p->value_size; column += gemm->panel)
        gemm->multiply(&(gemm_block){.rows = block->rows,
                                     .columns = min_i64(gemm->panel, p->value_size - column),
                                     .taps = 1,
                                     .depth = block->keys,
                                     .a = block->scores,
                                     .a_stride = task->score_stride,
                                     .b = packed + task->packed_keys_size +
                                          column * keys_of_batch(p, block->batch),
                                     .c = output + column,
                                     .c_stride = p->output.row_stride,
                                     .next = packed});
}

static void attend_block(const attention_task *task, int64_t batch, int64_t index,
                         const float *packed, int worker) {
    const attention_problem *p = &task->problem;
    query_block block = {
        .batch = batch, .first = index * task->block_rows, .keys = keys_of_batch(p, batch)};
    block.rows = min_i64(task->block_rows, p->queries - block.first);
    if (p->is_causal)
        block.keys = min_i64(block.keys, p->past_keys + block.first + block.rows);
    block.scores = worker_memory(task->scratch, worker);
    block.spare = block.scores + task->block_rows * task->score_stride;
    float factors[MOST_BLOCK_ROWS], *output = (float *)floats_at(&p->output, batch, block.first);
    score_block(task, &block, packed);
    weigh_block(task, &block, factors);
    mix_block(task, &block, packed, output);
    int64_t stride = p->output.row_stride;
    KERNELS(elementwise, task->cpu)
        ->apply(&(epilogue_op){.code = EPILOGUE_MULTIPLY},
                (tile_operand){.data = output, .stride = stride, .step = 1},
                (tile_operand){.data = factors, .stride = 1}, output, stride, block.rows,
                p->value_size);
}

static float *pack_number(const attention_task *task, int64_t number) {
    return task->packs ? (float *)task->packed->data + number * task->pack_size : NULL;
}

static void pack_shared(const void *arguments, int64_t batch, int worker) {
    (void)worker;
    pack_batch(arguments, batch, pack_number(arguments, batch));
}

static void attend_shared(const void *arguments, int64_t index, int worker) {
    const attention_task *task = arguments;
    int64_t batch = index / task->blocks;
    attend_block(task, batch, index % task->blocks, pack_number(task, batch), worker);
}

typedef struct attention_run {
    const attention_task *task;
    thread_pool *pool;
} attention_run;

static void attend_batches(const void *arguments, int64_t begin, int64_t end, int worker) {
    const attention_run *run = arguments;
    const attention_task *task = run->task;
    float *packed = pack_number(task, worker);
    for (int64_t batch = begin; batch < end; batch++) {
        if (packed)
            pack_batch(task, batch, packed);
        for (int64_t index = 0; index < task->blocks; index++) {
            if (index % 8 == 7 && task_should_stop(run->pool, worker))
                return;
            attend_block(task, batch, index, packed, worker);
        }
    }
}

static sard_status run_attention(const void *arguments, op_runtime *runtime, sard_error *error) {
    const attention_task *task = arguments;
    const attention_problem *p = &task->problem;
    TRY(attention_check_counts(p, error));
    if (task->shares_packs) {
        parallel_for(runtime->pool, p->batches, pack_shared, task);
        parallel_for(runtime->pool, p->batches * task->blocks, attend_shared, task);
        return SARD_OK;
    }
    int64_t cost = min_i64(p->keys * (p->depth + p->value_size), 1 << 20) *
                   min_i64(1 + p->queries / 8, 1 << 20);
    parallel_ranges(runtime->pool, p->batches,
                    grain_for(p->batches, cost, 4 * runtime->pool->threads), attend_batches,
                    &(attention_run){.task = task, .pool = runtime->pool});
    return SARD_OK;
}

static void plan_blocks(attention_task *task, int threads) {
    const attention_problem *p = &task->problem;
    const struct gemm_kernels *gemm = KERNELS(gemm, task->cpu);
    task->packs = p->queries > FEW_QUERIES || p->key.row_stride != 1 || p->value.column_stride != 1;
    /* An odd number of cache lines keeps the rows out of each other's cache sets. */
    task->score_stride = (divide_up(p->keys, 16) | 1) * 16;
    int64_t tallest =
        clamp_i64(max_i64(BLOCK_SCORES / p->keys, p->depth / 4), LEAST_BLOCK_ROWS, MOST_BLOCK_ROWS);
    task->block_rows =
        round_up(divide_up(p->queries, divide_up(p->queries, tallest)), gemm->tile_rows);
    task->blocks = divide_up(p->queries, task->block_rows);
    task->block_size = task->block_rows * task->score_stride +
                       round_up(max_i64(task->block_rows * p->depth, p->keys), 16);
    task->packed_keys_size = round_up(gemm_packed_size(task->cpu, p->depth, p->keys), 16);
    task->pack_size =
        task->packed_keys_size + round_up(gemm_packed_size(task->cpu, p->keys, p->value_size), 16);
    task->shares_packs = task->packs && task->blocks > 1 && p->batches % threads != 0 &&
                         p->batches < 4 * (int64_t)threads;
}

static sard_status attention_step_bind(binder *b, const step *s) {
    attention_task task = {.cpu = s->provider};
    const attention_problem *p = &task.problem;
    if (attention_bind(b, s, &task.problem)) {
        int threads = binder_threads(b);
        attention_join_heads(&task.problem, threads);
        plan_blocks(&task, threads);
        task.scratch = binder_worker_space(b, (size_t)task.block_size * sizeof(float));
        if (task.packs)
            task.packed = binder_scratch(
                b, SARD_FLOAT32, (task.shares_packs ? p->batches : threads) * task.pack_size);
        binder_emit(b, "attention", run_attention, &task, sizeof task,
                    2 * (double)(p->batches * p->queries) * (double)p->keys *
                        (double)(p->depth + p->value_size));
    }
    return binder_bind_unfused(b, s, p->fused_nodes);
}

static sard_status attention_step_claim(preparer *p, node *n) {
    return attention_claim(p, &cpu_attention, n);
}

const step_kind cpu_attention = {
    .name = "attention", .bind = attention_step_bind, .claim_ahead = attention_step_claim};
