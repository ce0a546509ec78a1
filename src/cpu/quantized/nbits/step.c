/* Binds and runs the step that step.h describes. */
#include "cpu/quantized/nbits/step.h"

#include "base/os/machine.h"
#include "cpu/sharing.h"

enum {
    LINE = 64,
    LEAST_PIECE_ROWS = 48, /* so that unpacking the weights pays */
    MOST_PIECE_ROWS = 384,
    LEAST_SMALL_PAIRS_ROWS = 8,
    MOST_STREAMED_COLUMNS = 2048,
    MOST_STREAMED_SUMS = 8192,  /* so that they stay in a near cache */
    LEAST_SHARED_WORK = 1 << 15 /* multiply-adds */
};

typedef struct bound_matmul {
    const nbits_layout *layout;
    const uint8_t *packed;
    const tensor *y;
    bound_epilogue epilogue;
} bound_matmul;

/* An item of work is a piece of the rows by a range of one matmul's columns. */
typedef struct nbits_task {
    const struct nbits_kernels *kernels;
    const tensor *a, *rounded, *space;
    int64_t rows;
    int64_t tile_rows; /* that take turns in `rounded`: NBITS_TILE_ROWS, or all of a few */
    int64_t piece_rows, range_columns, ranges;
    bool is_gated; /* then the second matmul has no ranges, and follows the first in each of its */
    int count;
    bound_matmul *matmuls;
} nbits_task;

static nbits_span *rounded_row(const nbits_task *task, int64_t row) {
    int64_t place = row % task->tile_rows;
    return (nbits_span *)task->rounded->data + (row - place) * task->matmuls->layout->spans + place;
}

static void quantize_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const nbits_task *task = arguments;
    const nbits_layout *layout = task->matmuls->layout;
    /* The last row also fills the rest of its tile. */
    for (int64_t row = begin; row < end; row++)
        task->kernels->quantize_row(
            layout, (float *)task->a->data + min_i64(row, task->rows - 1) * layout->depth,
            rounded_row(task, row), task->tile_rows);
}

static void store_sums(const nbits_task *task, const bound_matmul *matmul, const nbits_sums *sums) {
    bool gates = task->is_gated && matmul != task->matmuls;
    (gates ? task->kernels->gate : task->kernels->store)(sums, &matmul->epilogue, matmul->y->data,
                                                         matmul->layout->columns);
}

/* Fetches the part of a result, or of its residual, that a tile's sums are for. */
static void fetch_tile(const tensor *whole, const nbits_sums *sums, int64_t width) {
    for (int64_t r = 0; whole && r < sums->rows; r++) {
        const float *row = (float *)whole->data + (sums->row + r) * width + sums->column;
        for (int64_t column = 0; column < sums->columns; column += LINE / sizeof *row)
            __builtin_prefetch(row + column, 0, 2);
    }
}

static void multiply_range(const nbits_task *task, const bound_matmul *matmul, int64_t row,
                           int64_t column, void *space) {
    const nbits_layout *layout = matmul->layout;
    const uint8_t *panels = matmul->packed + column / layout->panel * layout->panel_bytes;
    nbits_sums sums = {.data = space,
                       .stride = task->range_columns,
                       .column = column,
                       .rows = task->rows,
                       .columns = min_i64(task->range_columns, layout->columns - column)};
    if (task->rows <= task->kernels->few_rows) {
        task->kernels->multiply_rows(layout, task->rounded->data, panels, &sums);
        store_sums(task, matmul, &sums);
        return;
    }
    uint8_t *unpacked = (uint8_t *)(sums.data + (int64_t)NBITS_TILE_ROWS * NBITS_TILE_COLUMNS);
    task->kernels->unpack(layout, panels, sums.columns, unpacked);
    int64_t end = min_i64(row + task->piece_rows, task->rows);
    for (sums.row = row; sums.row < end; sums.row += NBITS_TILE_ROWS) {
        sums.rows = min_i64(NBITS_TILE_ROWS, end - sums.row);
        fetch_tile(matmul->y, &sums, layout->columns);
        fetch_tile(matmul->epilogue.residual, &sums, layout->columns);
        task->kernels->multiply_tile(layout, rounded_row(task, sums.row), unpacked, &sums);
        store_sums(task, matmul, &sums);
    }
}

static int64_t ranges_of(const nbits_task *task, const bound_matmul *matmul) {
    return divide_up(matmul->layout->columns, task->range_columns);
}

static void multiply_item(const void *arguments, int64_t index, int worker) {
    const nbits_task *task = arguments;
    const bound_matmul *matmul = task->matmuls;
    int64_t row = index / task->ranges * task->piece_rows, range = index % task->ranges;
    for (; range >= ranges_of(task, matmul); matmul++)
        range -= ranges_of(task, matmul);
    for (int i = 0; i <= task->is_gated; i++)
        multiply_range(task, matmul + i, row, range * task->range_columns,
                       worker_memory(task->space, worker));
}

static sard_status run_nbits(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const nbits_task *task = arguments;
    thread_pool *pool = runtime->pool;
    int64_t rows = round_up(task->rows, task->tile_rows);
    int64_t grain = grain_for(rows, task->matmuls->layout->depth, pool->threads);
    parallel_ranges(pool, rows, round_up(grain, task->tile_rows), quantize_rows, task);
    parallel_for(pool, divide_up(task->rows, task->piece_rows) * task->ranges, multiply_item, task);
    return SARD_OK;
}

static double time_of_ranges(const nbits_task *task, int64_t width, int threads) {
    const int64_t start_columns = 4; /* that cost as much as starting a range */
    int64_t count = 0;
    for (int i = 0; i < task->count; i++)
        count += divide_up(task->matmuls[i].layout->columns, width);
    return loop_time(count, (double)(width + start_columns), threads);
}

/* Each matmul's last range may be short, so the widest ranges may need a round more. */
static void narrow_ranges(nbits_task *task, int threads) {
    const nbits_layout *layout = task->matmuls->layout;
    int64_t least = LEAST_SHARED_WORK / 4 / (task->rows * layout->depth);
    for (int64_t width = task->range_columns; width > least; width -= layout->panel)
        if (time_of_ranges(task, width, threads) <
            time_of_ranges(task, task->range_columns, threads))
            task->range_columns = width;
}

/* A few rows wait for memory, which long ranges read fastest. Returns a worker's bytes. */
static int64_t split_few_rows(nbits_task *task, int threads) {
    const nbits_layout *layout = task->matmuls->layout;
    int64_t columns = 0;
    for (int i = 0; i < task->count; i++)
        columns += task->matmuls[i].layout->columns;
    int64_t widest = min_i64(MOST_STREAMED_COLUMNS, MOST_STREAMED_SUMS / task->rows);
    int64_t ranges = round_up(divide_up(columns, widest), threads);
    task->tile_rows = task->piece_rows = task->rows;
    task->range_columns = round_up(
        max_i64(divide_up(columns, ranges), LEAST_SHARED_WORK / (task->rows * layout->depth)),
        layout->panel);
    if (threads >= MANY_THREADS)
        narrow_ranges(task, threads);
    return task->rows * task->range_columns * (int64_t)sizeof(float);
}

/* With rows enough, each thread has pieces of its own. Returns a worker's bytes. */
static int64_t split_many_rows(nbits_task *task, int threads) {
    int64_t row_bytes = task->matmuls->layout->spans * (int64_t)sizeof(nbits_span);
    int64_t cached_bytes = machine_cache_size() / 2; /* of the rounded input */
    int64_t tallest =
        clamp_i64(cached_bytes / row_bytes, 2 * (int64_t)LEAST_PIECE_ROWS, MOST_PIECE_ROWS);
    int64_t pieces = divide_up(task->rows, tallest);
    pieces = max_i64(pieces, min_i64(round_up(pieces, threads), task->rows / LEAST_PIECE_ROWS));
    task->tile_rows = NBITS_TILE_ROWS;
    task->piece_rows = round_up(divide_up(task->rows, pieces), NBITS_TILE_ROWS);
    task->range_columns = NBITS_TILE_COLUMNS;
    int64_t column_bytes = 0;
    for (int i = 0; i < task->count + task->is_gated; i++)
        column_bytes = max_i64(column_bytes, nbits_unpacked_column_bytes(task->matmuls[i].layout));
    return NBITS_TILE_COLUMNS * (NBITS_TILE_ROWS * (int64_t)sizeof(float) + column_bytes);
}

/* The matmuls share one rounded input, so they must all take the same kernels. */
static bool suits_small_pairs(const nbits_task *task, const struct nbits_kernels *kernels) {
    bool suits = kernels && task->rows >= LEAST_SMALL_PAIRS_ROWS;
    for (int i = 0; suits && i < task->count + task->is_gated; i++)
        suits = task->matmuls[i].packed[nbits_matrix_bytes(task->matmuls[i].layout)] == 1 &&
                task->matmuls[i].layout->bits == 8 && task->matmuls[i].layout->span == NBITS_SPAN;
    return suits;
}

static void emit(binder *b, const step *s, nbits_task *task) {
    const nbits_layout *layout = task->matmuls->layout;
    task->kernels = KERNELS(nbits, s->provider);
    bool has_small_pairs = suits_small_pairs(task, task->kernels->for_small_pairs);
    if (has_small_pairs)
        task->kernels = task->kernels->for_small_pairs;
    task->a = binder_read_dense(b, s->nodes[0]->inputs[NBITS_INPUT]);
    int64_t bytes = task->rows <= task->kernels->few_rows
                        ? split_few_rows(task, binder_threads(b))
                        : split_many_rows(task, binder_threads(b));
    task->space = binder_worker_space(b, (size_t)bytes);
    task->rounded = binder_scratch(b, SARD_UINT8,
                                   round_up(task->rows, task->tile_rows) * layout->spans *
                                       (int64_t)sizeof(nbits_span));
    double columns = 0;
    for (int i = 0; i < task->count; i++) {
        task->ranges += ranges_of(task, &task->matmuls[i]);
        columns += (double)task->matmuls[i].layout->columns * (1 + task->is_gated);
    }
    const char *name = layout->bits == 4 ? "gemm_nibbles" : "gemm_bytes";
    binder_emit(b, has_small_pairs ? "gemm_small_pairs" : name, run_nbits, task, sizeof *task,
                2 * (double)task->rows * columns * (double)layout->depth);
}

/* One matmul and its epilogue, as a step of their own. */
static step part_of(const step *whole, const nbits_matmul *matmul) {
    step part = *whole;
    part.nodes += matmul->first_node;
    part.node_count = 1 + matmul->chain.count;
    return part;
}

static bound_matmul bind_weights(binder *b, const nbits_matmul *matmul) {
    return (bound_matmul){.layout = &matmul->layout, .packed = binder_weights(b, matmul->weights)};
}

static const tensor *read_bias(binder *b, const step *part) {
    return binder_read_dense(b, node_input(part->nodes[0], NBITS_BIAS));
}

/* Both matmuls work on the Mul's result, the gate first. */
static void bind_gated(binder *b, const step *s, nbits_task *task) {
    const nbits_step *parameters = s->parameters;
    const tensor *y = binder_write(b, step_last_node(s)->outputs[0], NULL);
    for (int i = 0; i < 2; i++) {
        const nbits_matmul *matmul = &parameters->matmuls[i ^ parameters->gate];
        step part = part_of(s, matmul);
        task->matmuls[i] = bind_weights(b, matmul);
        task->matmuls[i].y = y;
        task->matmuls[i].epilogue = epilogue_bind_ops(b, &part, &matmul->chain, matmul->chain.count,
                                                      read_bias(b, &part), y, y->rank - 1);
    }
    task->is_gated = true;
    task->count = 1;
    emit(b, s, task);
}

static sard_status nbits_bind(binder *b, const step *s) {
    const nbits_step *parameters = s->parameters;
    const tensor *first = binder_peek(b, s->nodes[0]->outputs[0]);
    int axis = first->rank - 1, fused_nodes[NBITS_MOST_MATMULS];
    nbits_task task = {.rows = tensor_count(first) / parameters->matmuls->layout.columns,
                       .count = parameters->count,
                       .matmuls =
                           binder_allocate(b, (size_t)parameters->count, sizeof(bound_matmul))};
    if (!task.matmuls)
        return SARD_OK;
    const nbits_matmul *gate = &parameters->matmuls[parameters->gate];
    step part = part_of(s, gate);
    if (parameters->is_gated && task.rows > 0 &&
        epilogue_fitting_ops(b, &part, &gate->chain, axis) == gate->chain.count) {
        bind_gated(b, s, &task);
        return SARD_OK;
    }
    for (int i = 0; i < parameters->count; i++) {
        const nbits_matmul *matmul = &parameters->matmuls[i];
        part = part_of(s, matmul);
        task.matmuls[i] = bind_weights(b, matmul);
        task.matmuls[i].y = epilogue_bind(b, &part, &matmul->chain, read_bias(b, &part), NULL, axis,
                                          &task.matmuls[i].epilogue, &fused_nodes[i]);
    }
    if (task.rows > 0)
        emit(b, s, &task);
    for (int i = 0; i < parameters->count; i++) {
        part = part_of(s, &parameters->matmuls[i]);
        TRY(binder_bind_unfused(b, &part, fused_nodes[i]));
    }
    return binder_bind_unfused(b, s, s->node_count - parameters->is_gated);
}

const step_kind cpu_nbits = {.name = "mat_mul_nbits", .claim = nbits_claim, .bind = nbits_bind};
