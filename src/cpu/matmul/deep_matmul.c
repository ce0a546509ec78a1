#include "cpu/matmul/deep_matmul.h"

#include "cpu/matmul/gemm.h"

enum {
    CHUNK_DEPTH = 1024, /* at most; the sums of all chunks take less than a third of A's memory */
    LINE_FLOATS = 16
};

typedef struct deep_task {
    deep_matmul matmul;
    const tensor *sums; /* of each chunk after the first, whose own lie in the result */
    int64_t chunks, chunk_depth, chunk_floats;
    gemm_split split;
} deep_task;

static float *sums_of(const deep_task *task, int64_t chunk) {
    return chunk == 0 ? task->matmul.y->data
                      : (float *)task->sums->data + (chunk - 1) * task->chunk_floats;
}

static void multiply_piece(const void *arguments, int64_t index, int worker) {
    (void)worker;
    const deep_task *task = arguments;
    const deep_matmul *matmul = &task->matmul;
    const struct gemm_kernels *kernels = KERNELS(gemm, matmul->cpu);
    const mat_mul_geometry *geometry = &matmul->geometry;
    gemm_block block = {.taps = 1, .a_stride = matmul->a_stride, .c_stride = geometry->columns};
    int64_t place = gemm_piece(&task->split, index, &block);
    int64_t batch = place / task->chunks, chunk = place % task->chunks;
    int64_t first = chunk * task->chunk_depth;
    block.depth = min_i64(task->chunk_depth, geometry->depth - first);
    block.a = (float *)matmul->a->data + mat_mul_offset(geometry, 0, batch) +
              block.row * block.a_stride + first;
    block.row += batch * geometry->rows;
    for (int64_t end = block.column + block.columns; block.column < end;) {
        block.columns = min_i64(kernels->panel, end - block.column);
        block.b = matmul->packed + block.column * geometry->depth +
                  first * round_up(block.columns, kernels->lanes);
        block.c = sums_of(task, chunk) + block.row * block.c_stride + block.column;
        kernels->multiply(&block);
        block.column += block.columns;
    }
}

static void add_chunks(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const deep_task *task = arguments;
    int64_t columns = task->matmul.geometry.columns;
    float *totals = sums_of(task, 0) + begin * columns;
    for (int64_t chunk = 1; chunk < task->chunks; chunk++) {
        const float *sums = sums_of(task, chunk) + begin * columns;
        for (int64_t i = 0; i < (end - begin) * columns; i++)
            totals[i] += sums[i];
    }
    epilogue_apply(&task->matmul.epilogue, totals, columns, begin, 0, end - begin, columns);
}

static sard_status run_deep(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const deep_task *task = arguments;
    thread_pool *pool = runtime->pool;
    const mat_mul_geometry *geometry = &task->matmul.geometry;
    int64_t rows = geometry->batches * geometry->rows, cost = 4 * task->chunks * geometry->columns;
    parallel_for(pool, task->split.count, multiply_piece, task);
    parallel_ranges(pool, rows, grain_for(rows, cost, pool->threads), add_chunks, task);
    return SARD_OK;
}

void deep_matmul_emit(binder *b, const deep_matmul *given) {
    const mat_mul_geometry *geometry = &given->geometry;
    deep_task task = {.matmul = *given,
                      .chunks = divide_up(geometry->depth, CHUNK_DEPTH),
                      .chunk_floats = round_up(tensor_count(given->y), LINE_FLOATS)};
    task.chunk_depth = round_up(divide_up(geometry->depth, task.chunks), LINE_FLOATS);
    task.sums = binder_scratch(b, SARD_FLOAT32, (task.chunks - 1) * task.chunk_floats);
    task.split = gemm_split_work(given->cpu, geometry->batches * task.chunks, geometry->rows,
                                 geometry->columns, task.chunk_depth, binder_threads(b));
    binder_emit(b, "gemm_deep", run_deep, &task, sizeof task,
                2 * (double)tensor_count(given->y) * (double)geometry->depth);
}
