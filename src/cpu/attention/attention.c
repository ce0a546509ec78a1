/* The attention step: it updates the cache, and shares blocks and chunks among the threads. */
#include "cpu/attention/blocks.h"

#include "cpu/attention/cache_update.h"
#include "cpu/matmul/gemm.h"
#include "cpu/sharing.h"
#include "cpu/steps.h"
#include "ops/transformer/attention.h"

#include <math.h>
#include <string.h>

enum {
    BLOCK_SCORES = 6 << 10,
    CAUSAL_BLOCK_ROWS = 24, /* a block computes some scores that only its last rows see */
    LEAST_BLOCK_ROWS = 48,
    MOST_BLOCK_ROWS = 192,
    /* The rows that share one packing of a chunk. */
    LEAST_ITEM_ROWS = 96,
    MOST_ITEM_ROWS = 1024,
    ITEMS_PER_THREAD = 4
};

typedef struct attention_run {
    const attention_task *task;
    thread_pool *pool;
    int64_t chunks; /* the most that any sample has */
} attention_run;

static query_block queries_of(const attention_problem *p, int64_t batch, int64_t first,
                              int64_t most) {
    return (query_block){.batch = batch,
                         .first = first,
                         .rows = min_i64(most, p->queries - first),
                         .span = attention_span(p, p->heads ? batch / p->heads : 0)};
}

static int64_t chunk_count(key_range keys) {
    return keys.first < keys.end ? divide_up(keys.end, CHUNK_KEYS) - keys.first / CHUNK_KEYS : 0;
}

/* Adds a chunk to the block's output. The call for its first chunk starts that. */
static void add_chunk(const attention_task *task, const workspace *space, const query_block *block,
                      key_range prepared, const weighted_sums *whole) {
    key_range all = visible_keys(&task->problem, block);
    key_range keys = keys_in_chunk(all, prepared.first / CHUNK_KEYS);
    if (keys.first >= keys.end)
        return;
    attend_chunk(task, space, block, prepared, keys,
                 keys.first == all.first ? whole : &space->part);
    if (keys.first != all.first)
        KERNELS(attention, task->cpu)
            ->merge(whole, &space->part, block->rows, task->problem.value_size);
}

/* Adds the prepared chunk to each block of the item, or without one finishes them. */
static void visit_blocks(const attention_task *task, const workspace *space,
                         const query_block *item, const key_range *prepared) {
    for (int64_t head = 0; head < task->group; head++) {
        for (int64_t row = 0; row < item->rows; row += task->block_rows) {
            query_block block = {.batch = item->batch + head,
                                 .first = item->first + row,
                                 .rows = min_i64(task->block_rows, item->rows - row),
                                 .span = item->span};
            weighted_sums whole =
                output_sums(&task->problem, &block, space->totals + head * task->item_rows + row);
            if (prepared)
                add_chunk(task, space, &block, *prepared, &whole);
            else
                finish_block(task, space, &block, &whole);
        }
    }
}

/* The items of a group go from its last queries to its first, so that the shortest come last. */
static void attend_items(const void *arguments, int64_t begin, int64_t end, int worker) {
    const attention_run *run = arguments;
    const attention_task *task = run->task;
    const attention_problem *p = &task->problem;
    workspace space = workspace_in(task, worker_memory(task->scratch, worker));
    int64_t items = divide_up(p->queries, task->item_rows);
    for (int64_t index = begin; index < end; index++) {
        query_block item =
            queries_of(p, index / items * task->group,
                       (items - 1 - index % items) * task->item_rows, task->item_rows);
        key_range keys = visible_keys(p, &item);
        for (int64_t i = 0; i < chunk_count(keys); i++) {
            if (i % 4 == 3 && task_should_stop(run->pool, worker))
                return;
            key_range prepared = prepare_chunk(task, &space, item.batch,
                                               keys_in_chunk(keys, keys.first / CHUNK_KEYS + i));
            visit_blocks(task, &space, &item, &prepared);
        }
        visit_blocks(task, &space, &item, NULL);
    }
}

/* In floats. Each takes whole cache lines, since different workers write them. */
static int64_t partial_size(const attention_problem *p) {
    return round_up(p->queries * (p->value_size + (int64_t)(sizeof(row_total) / 4)), 16);
}

static weighted_sums partial_sums(const attention_task *task, int64_t index) {
    const attention_problem *p = &task->problem;
    float *sums = (float *)task->partials->data + index * partial_size(p);
    return (weighted_sums){.sums = sums,
                           .stride = p->value_size,
                           .totals = (row_total *)(sums + p->queries * p->value_size)};
}

static void attend_chunks(const void *arguments, int64_t begin, int64_t end, int worker) {
    const attention_run *run = arguments;
    const attention_task *task = run->task;
    const attention_problem *p = &task->problem;
    workspace space = workspace_in(task, worker_memory(task->scratch, worker));
    for (int64_t index = begin; index < end; index++) {
        query_block block = queries_of(p, index / run->chunks, 0, p->queries);
        key_range keys = visible_keys(p, &block);
        keys = keys_in_chunk(keys, keys.first / CHUNK_KEYS + index % run->chunks);
        weighted_sums part = partial_sums(task, index);
        if (keys.first < keys.end)
            attend_chunk(task, &space, &block, prepare_chunk(task, &space, block.batch, keys), keys,
                         &part);
    }
}

static void merge_chunks(const void *arguments, int64_t begin, int64_t end, int worker) {
    const attention_run *run = arguments;
    const attention_task *task = run->task;
    const attention_problem *p = &task->problem;
    workspace space = workspace_in(task, worker_memory(task->scratch, worker));
    for (int64_t batch = begin; batch < end; batch++) {
        query_block block = queries_of(p, batch, 0, p->queries);
        int64_t chunks = chunk_count(visible_keys(p, &block));
        weighted_sums first = partial_sums(task, batch * run->chunks);
        weighted_sums whole = output_sums(p, &block, first.totals);
        for (int64_t row = 0; chunks > 0 && row < block.rows; row++)
            memcpy(whole.sums + row * whole.stride, first.sums + row * first.stride,
                   (size_t)p->value_size * sizeof(float));
        for (int64_t i = 1; i < chunks; i++) {
            weighted_sums part = partial_sums(task, batch * run->chunks + i);
            KERNELS(attention, task->cpu)->merge(&whole, &part, block.rows, p->value_size);
        }
        finish_block(task, &space, &block, &whole);
    }
}

static void attend(const attention_task *task, thread_pool *pool) {
    const attention_problem *p = &task->problem;
    attention_run run = {.task = task, .pool = pool};
    int64_t longest = 0, width = min_i64(p->depth + p->value_size, 1 << 20);
    for (int64_t batch = 0; batch < p->batches; batch += p->heads ? p->heads : p->batches) {
        query_block block = queries_of(p, batch, 0, p->queries);
        key_range keys = visible_keys(p, &block);
        run.chunks = max_i64(run.chunks, chunk_count(keys));
        longest = max_i64(longest, keys.end - keys.first);
    }
    if (task->partials && run.chunks > 1) {
        int64_t count = p->batches * run.chunks;
        parallel_ranges(pool, count,
                        grain_for(count, CHUNK_KEYS * width, ITEMS_PER_THREAD * pool->threads),
                        attend_chunks, &run);
        parallel_ranges(pool, p->batches,
                        grain_for(p->batches, run.chunks * partial_size(p), pool->threads),
                        merge_chunks, &run);
        return;
    }
    int64_t count = p->batches / task->group * divide_up(p->queries, task->item_rows);
    int64_t cost = min_i64(min_i64(longest, 1 << 20) * width, 1 << 20) *
                   min_i64(1 + task->group * task->item_rows / 8, 1 << 20);
    parallel_ranges(pool, count, grain_for(count, cost, ITEMS_PER_THREAD * pool->threads),
                    attend_items, &run);
}

static sard_status run_attention(const void *arguments, op_runtime *runtime, sard_error *error) {
    const attention_task *task = arguments;
    TRY(attention_check_lengths(&task->problem, error));
    update_cache(task, runtime->pool);
    attend(task, runtime->pool);
    retain_cache(task, runtime->pool);
    return SARD_OK;
}

/* Cuts `count` into equal parts of at most `most`, which are multiples of `unit`. */
static int64_t even_part(int64_t count, int64_t most, int64_t unit) {
    return round_up(divide_up(count, divide_up(count, most)), unit);
}

/* Chooses among equal items, down to a few tiles each, for a problem that is too small to give
 * every thread several. */
static void split_for_many(attention_task *task, int64_t tallest, int threads) {
    const int64_t packing_rows = 12; /* that cost as much as packing the keys and values does */
    const attention_problem *p = &task->problem;
    int64_t tile = KERNELS(gemm, task->cpu)->tile_rows;
    double least = INFINITY;
    for (int64_t rows = round_up(task->item_rows, tile); rows > 0; rows -= tile) {
        int64_t count = p->batches / task->group * divide_up(p->queries, rows);
        double time = loop_time(count, (double)(task->group * rows + packing_rows), threads);
        if (time < least) {
            least = time;
            task->item_rows = rows;
        }
    }
    task->block_rows = even_part(task->item_rows, tallest, tile);
}

static void plan_blocks(attention_task *task, int threads) {
    const attention_problem *p = &task->problem;
    int64_t keys = min_i64(p->keys, CHUNK_KEYS);
    task->packs = p->queries > FEW_QUERIES || p->key.row_stride != 1 || p->value.column_stride != 1;
    /* An odd number of cache lines keeps the rows out of each other's cache sets. */
    task->score_stride = ((divide_up(keys, 16) + 1) | 1) * 16;
    task->group = 1;
    task->block_rows = task->item_rows = p->queries;
    if (!task->packs)
        return;
    int64_t tallest = p->is_causal ? CAUSAL_BLOCK_ROWS
                                   : clamp_i64(max_i64(BLOCK_SCORES / keys, p->depth / 4),
                                               LEAST_BLOCK_ROWS, MOST_BLOCK_ROWS);
    task->block_rows = even_part(p->queries, tallest, KERNELS(gemm, task->cpu)->tile_rows);
    task->group = attention_group_size(p);
    int64_t rows = MOST_ITEM_ROWS, all_rows = p->batches * p->queries;
    if (threads > 1)
        rows = clamp_i64(all_rows / (ITEMS_PER_THREAD * (int64_t)threads), LEAST_ITEM_ROWS, rows);
    task->item_rows = even_part(p->queries, divide_up(rows, task->group), task->block_rows);
    if (threads >= MANY_THREADS && rows == LEAST_ITEM_ROWS && !p->is_causal)
        split_for_many(task, tallest, threads);
}

static sard_status attention_step_bind(binder *b, const step *s) {
    attention_task task = {.cpu = s->provider};
    const attention_problem *p = &task.problem;
    if (!attention_bind(b, s, &task.problem))
        return binder_bind_unfused(b, s, 0);
    int threads = binder_threads(b);
    int64_t chunks = divide_up(p->keys, CHUNK_KEYS);
    /* Chunks give the threads work too. */
    attention_join_heads(&task.problem, (int)divide_up(threads, chunks));
    plan_blocks(&task, threads);
    size_t bytes = (size_t)workspace_in(&task, NULL).size * sizeof(float);
    task.scratch = binder_worker_space(b, size_add(bytes, cache_update_space(p)));
    if (!task.packs && threads > 1 && chunks > 1 && p->batches < 8 * (int64_t)threads)
        task.partials = binder_scratch(b, SARD_FLOAT32, p->batches * chunks * partial_size(p));
    int64_t keys = p->lengths.total ? *(const int32_t *)p->lengths.total->data : p->all_keys;
    binder_emit(b, "attention", run_attention, &task, sizeof task,
                2 * (double)(p->batches * p->queries) * (double)(keys ? keys : p->keys) *
                    (double)(p->depth + p->value_size));
    return binder_bind_unfused(b, s, p->fused_nodes);
}

static sard_status attention_step_claim(preparer *p, node *n) {
    return attention_claim(p, &cpu_attention, n);
}

/* Behind a GPU, the CPU is offered only single nodes. */
static sard_status attention_operator_claim(preparer *p, node *n) {
    return is_attention(n) && p->options->providers[0] != p->provider ? attention_step_claim(p, n)
                                                                      : SARD_OK;
}

const step_kind cpu_attention = {.name = "attention",
                                 .claim = attention_operator_claim,
                                 .bind = attention_step_bind,
                                 .claim_ahead = attention_step_claim};
