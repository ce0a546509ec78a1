#include "cpu/attention/blocks.h"

#include "base/walk.h"
#include "cpu/attention/few_queries_kernels.h"
#include "cpu/matmul/gemm.h"
#include "cpu/steps.h"

#include <string.h>

static bool is_widened(const attention_task *task, const matrices *m) {
    sard_type type = m->source->type;
    return type != SARD_FLOAT32 && (task->packs || !type_in(type, TYPES_HALF));
}

static float *take_floats(float *memory, int64_t *used, int64_t count) {
    float *start = memory ? memory + *used : NULL;
    *used += round_up(count, 16);
    return start;
}

workspace workspace_in(const attention_task *task, float *memory) {
    const attention_problem *p = &task->problem;
    int64_t keys = task->score_stride, rows = task->block_rows, total = sizeof(row_total) / 4;
    workspace space = {.part.stride = p->value_size};
    int64_t *used = &space.size;
    space.scores = take_floats(memory, used, rows * keys);
    space.spare = take_floats(memory, used, max_i64(rows * p->depth, keys));
    space.part.sums = take_floats(memory, used, rows * p->value_size);
    space.part.totals = (row_total *)take_floats(memory, used, rows * total);
    space.totals = (row_total *)take_floats(memory, used, task->group * task->item_rows * total);
    if (task->packs) {
        space.packed_keys = take_floats(memory, used, gemm_packed_size(task->cpu, p->depth, keys));
        space.packed_values =
            take_floats(memory, used, gemm_packed_size(task->cpu, keys, p->value_size));
    }
    if (is_widened(task, &p->key))
        space.widened_keys = take_floats(memory, used, keys * p->depth);
    if (is_widened(task, &p->value))
        space.widened_values = take_floats(memory, used, keys * p->value_size);
    return space;
}

static const float *floats_at(const matrices *m, int64_t batch, int64_t row) {
    return (const float *)m->source->data + matrices_offset(m, batch) + row * m->row_stride;
}

/* Where the keys of a query would end if the sample had enough of them. */
static int64_t causal_end(const attention_problem *p, const query_block *block, int64_t row) {
    return p->is_causal ? block->span.position + block->first + row + 1 : block->span.keys;
}

key_range visible_keys(const attention_problem *p, const query_block *block) {
    return (key_range){.first = p->has_window ? max_i64(causal_end(p, block, 0) - p->window, 0) : 0,
                       .end = min_i64(causal_end(p, block, block->rows - 1), block->span.keys)};
}

/* The keys or the values of a batch from slot `first` on, as they lie in the cache. */
static cached_rows rows_from(const attention_problem *p, bool are_keys, int64_t batch,
                             int64_t first) {
    const matrices *m = are_keys ? &p->key : &p->value;
    const tensor *scales = are_keys ? p->update.keys.scales : p->update.values.scales;
    int64_t bytes = (int64_t)type_size(m->source->type);
    cached_rows rows = {.type = m->source->type,
                        .size = are_keys ? p->depth : p->value_size,
                        .byte_stride = (are_keys ? m->column_stride : m->row_stride) * bytes};
    rows.data = (const char *)m->source->data + matrices_offset(m, batch) * bytes +
                first * rows.byte_stride;
    if (scales) {
        int64_t head = batch % p->heads * p->key_heads / p->heads;
        rows.scale_step = tensor_count(scales) > 1;
        rows.scales = (const float *)scales->data + head * rows.size * rows.scale_step;
    }
    return rows;
}

/* The same from the workspace, if they were widened into it. */
static cached_rows prepared_rows(const attention_problem *p, const workspace *space, bool are_keys,
                                 int64_t batch, key_range prepared, int64_t first) {
    const float *widened = are_keys ? space->widened_keys : space->widened_values;
    int64_t size = are_keys ? p->depth : p->value_size;
    if (!widened)
        return rows_from(p, are_keys, batch, first);
    return (cached_rows){.type = SARD_FLOAT32,
                         .data = (const char *)(widened + (first - prepared.first) * size),
                         .size = size,
                         .byte_stride = size * (int64_t)sizeof(float)};
}

/* Scores start at a whole panel, and so at a whole vector. */
static int64_t first_scored(const attention_task *task, int64_t key) {
    return key - key % KERNELS(gemm, task->cpu)->panel;
}

key_range prepare_chunk(const attention_task *task, const workspace *space, int64_t batch,
                        key_range keys) {
    const attention_problem *p = &task->problem;
    keys.first = first_scored(task, keys.first);
    int64_t count = keys.end - keys.first;
    for (int are_keys = 0; are_keys < 2; are_keys++) {
        float *widened = are_keys ? space->widened_keys : space->widened_values;
        cached_rows rows = rows_from(p, are_keys, batch, keys.first);
        if (widened)
            KERNELS(cache, task->cpu)->widen(&rows, count, widened);
    }
    if (!task->packs)
        return keys;
    cached_rows rows = prepared_rows(p, space, true, batch, keys, keys.first);
    gemm_pack_matrix(task->cpu, (const float *)rows.data, p->depth, count,
                     space->widened_keys ? 1 : p->key.row_stride, rows.byte_stride / 4,
                     space->packed_keys);
    rows = prepared_rows(p, space, false, batch, keys, keys.first);
    gemm_pack_matrix(task->cpu, (const float *)rows.data, count, p->value_size,
                     rows.byte_stride / 4, space->widened_values ? 1 : p->value.column_stride,
                     space->packed_values);
    return keys;
}

/* A block and a chunk. The workspace's scores are those of the keys from `first` up to `keys.end`.
 */
typedef struct tile {
    const attention_task *task;
    const workspace *space;
    const query_block *block;
    key_range prepared, keys;
    int64_t first, count;
} tile;

/* Finds the operand of the tile's first score in one row. A mask has a column for each position. */
static int64_t operand_offset(const tile *t, const matrices *m, int64_t row) {
    return matrices_offset(m, t->block->batch) + (t->block->first + row) * m->row_stride +
           (t->block->span.origin + t->first) * m->column_stride;
}

static const float *operand_row(const tile *t, const matrices *m, int64_t row) {
    return (const float *)m->source->data + operand_offset(t, m, row);
}

static void keep_scores(const tile *t, const score_op *item, int64_t row, float *scores) {
    const matrices *condition = &item->condition;
    const uint8_t *holds =
        (const uint8_t *)condition->source->data + operand_offset(t, condition, row);
    const float *other =
        item->operand.source ? operand_row(t, &item->operand, row) : &item->op.alpha;
    KERNELS(attention, t->task->cpu)
        ->keep(item->kind == SCORE_KEEP_IF, holds, condition->column_stride, other,
               item->operand.column_stride, scores, t->count);
}

static void apply_score_op(const tile *t, const score_op *item) {
    const struct elementwise_kernels *kernels = KERNELS(elementwise, t->task->cpu);
    const matrices *operand = &item->operand;
    for (int64_t r = 0; r < t->block->rows; r++) {
        float *scores = t->space->scores + r * t->task->score_stride;
        if (item->kind != SCORE_EPILOGUE) {
            keep_scores(t, item, r, scores);
            continue;
        }
        tile_operand other = {.step = operand->column_stride};
        if (operand->source)
            other.data = operand_row(t, operand, r);
        if (other.step != 0 && other.step != 1) {
            copy_strided(t->space->spare, 1, other.data, other.step, t->count, sizeof(float));
            other = (tile_operand){.data = t->space->spare, .step = 1};
        }
        kernels->apply(&item->op, (tile_operand){.data = scores, .step = 1}, other, scores, 0, 1,
                       t->count);
    }
}

/* The scale and a last additive mask are applied in the pass that finds each row's largest. */
static void weigh_tile(const tile *t, row_total *totals) {
    const attention_problem *p = &t->task->problem;
    int64_t end = causal_end(p, t->block, 0) - t->first;
    score_rows rows = {.scores = t->space->scores,
                       .stride = t->task->score_stride,
                       .rows = t->block->rows,
                       .keys = t->count,
                       .first = p->has_window ? end - p->window : -t->block->rows,
                       .end = end,
                       .step = p->is_causal,
                       .scale = p->scale};
    int count = p->score_op_count;
    const score_op *last = &p->score_ops[max_i64(count - 1, 0)];
    if (count > 0 && last->kind == SCORE_EPILOGUE && last->op.code == EPILOGUE_ADD &&
        last->operand.column_stride == 1) {
        rows.mask = operand_row(t, &last->operand, 0);
        rows.mask_stride = last->operand.row_stride;
        count--;
    }
    if (count > 0 && rows.scale != 1) {
        score_op scaling = {.kind = SCORE_EPILOGUE,
                            .op = {.code = EPILOGUE_SCALE, .operand = -1, .alpha = rows.scale}};
        apply_score_op(t, &scaling);
        rows.scale = 1;
    }
    for (int i = 0; i < count; i++)
        apply_score_op(t, &p->score_ops[i]);
    KERNELS(attention, t->task->cpu)->weigh(&rows, totals);
}

static few_queries tile_in_place(const tile *t, int64_t first) {
    const attention_problem *p = &t->task->problem;
    const query_block *block = t->block;
    return (few_queries){
        .rows = block->rows,
        .count = t->keys.end - first,
        .keys = prepared_rows(p, t->space, true, block->batch, t->prepared, first),
        .values = prepared_rows(p, t->space, false, block->batch, t->prepared, first),
        .later_keys = t->space->widened_keys ? 0 : visible_keys(p, block).end - t->keys.end,
        .scores = t->space->scores + (first - t->first),
        .score_stride = t->task->score_stride};
}

static void score_tile(const tile *t) {
    const attention_task *task = t->task;
    const attention_problem *p = &task->problem;
    const struct gemm_kernels *gemm = KERNELS(gemm, task->cpu);
    const float *queries = floats_at(&p->query, t->block->batch, t->block->first);
    int64_t stride = p->query.row_stride;
    if (p->query.column_stride != 1) {
        for (int64_t r = 0; r < t->block->rows; r++)
            copy_strided(t->space->spare + r * p->depth, 1, queries + r * stride,
                         p->query.column_stride, p->depth, sizeof(float));
        queries = t->space->spare;
        stride = p->depth;
    }
    if (!task->packs) {
        few_queries few = tile_in_place(t, t->first);
        KERNELS(few_queries, task->cpu)->score(&few, queries, stride);
        return;
    }
    /* A panel is multiplied as wide as it was packed. */
    int64_t columns = round_up(t->prepared.end - t->first, gemm->lanes);
    gemm->multiply(
        &(gemm_block){.rows = t->block->rows,
                      .columns = min_i64(columns, round_up(t->count, gemm->panel)),
                      .taps = 1,
                      .depth = p->depth,
                      .a = queries,
                      .a_stride = stride,
                      .b = t->space->packed_keys + (t->first - t->prepared.first) * p->depth,
                      .c = t->space->scores,
                      .c_stride = task->score_stride,
                      .next = t->space->packed_keys});
}

static void mix_tile(const tile *t, const weighted_sums *result) {
    const attention_task *task = t->task;
    const struct gemm_kernels *gemm = KERNELS(gemm, task->cpu);
    int64_t size = task->problem.value_size, packed_rows = t->prepared.end - t->prepared.first;
    if (!task->packs) {
        few_queries few = tile_in_place(t, t->keys.first);
        KERNELS(few_queries, task->cpu)->mix(&few, result->sums, result->stride);
    }
    /* Panel by panel, since the block may see fewer rows of each than were packed. */
    for (int64_t column = 0; task->packs && column < size; column += gemm->panel) {
        int64_t columns = min_i64(gemm->panel, size - column);
        int64_t skipped = (t->keys.first - t->prepared.first) * round_up(columns, gemm->lanes);
        gemm->multiply(&(gemm_block){.rows = t->block->rows,
                                     .columns = columns,
                                     .taps = 1,
                                     .depth = t->keys.end - t->keys.first,
                                     .a = t->space->scores + (t->keys.first - t->first),
                                     .a_stride = task->score_stride,
                                     .b = t->space->packed_values + column * packed_rows + skipped,
                                     .c = result->sums + column,
                                     .c_stride = result->stride,
                                     .next = t->space->packed_keys});
    }
}

void attend_chunk(const attention_task *task, const workspace *space, const query_block *block,
                  key_range prepared, key_range keys, const weighted_sums *result) {
    tile t = {.task = task,
              .space = space,
              .block = block,
              .prepared = prepared,
              .keys = keys,
              .first = first_scored(task, keys.first)};
    t.count = keys.end - t.first;
    score_tile(&t);
    weigh_tile(&t, result->totals);
    mix_tile(&t, result);
}

weighted_sums output_sums(const attention_problem *p, const query_block *block, row_total *totals) {
    return (weighted_sums){.sums = (float *)floats_at(&p->output, block->batch, block->first),
                           .stride = p->output.row_stride,
                           .totals = totals};
}

static float normalizing_factor(const attention_problem *p, const query_block *block, int64_t row,
                                row_total total) {
    float factors[2] = {1};
    if (p->has_sinks) {
        float sink = p->sinks.source ? *floats_at(&p->sinks, block->batch, block->first + row) : 0;
        join_totals(&total, (row_total){.largest = sink, .sum = sink > -INFINITY}, factors);
    }
    if (total.sum == 0)
        return p->zeroes == ZEROES_NO_ROWS ? NAN : 1;
    return p->zeroes == ZEROES_NAN_ROWS && isnan(total.sum) ? 0 : factors[0] / total.sum;
}

void finish_block(const attention_task *task, const workspace *space, const query_block *block,
                  const weighted_sums *whole) {
    const attention_problem *p = &task->problem;
    key_range keys = visible_keys(p, block);
    if (keys.first >= keys.end) {
        for (int64_t row = 0; row < block->rows; row++)
            memset(whole->sums + row * whole->stride, 0, (size_t)p->value_size * sizeof(float));
        return;
    }
    for (int64_t row = 0; row < block->rows; row++)
        space->spare[row] = normalizing_factor(p, block, row, whole->totals[row]);
    KERNELS(elementwise, task->cpu)
        ->apply(&(epilogue_op){.code = EPILOGUE_MULTIPLY},
                (tile_operand){.data = whole->sums, .stride = whole->stride, .step = 1},
                (tile_operand){.data = space->spare, .stride = 1}, whole->sums, whole->stride,
                block->rows, p->value_size);
}
