#include "ops/linear/multiply.h"

#include "base/os/machine.h"

#include <string.h>

/* Columns whose sums stay in registers together. It divides TILE_SIZE. */
#define STRIP 8
#define MOST_STRIP_ROWS 4

void tile_load(tile *part, const tensor *source, int64_t offset, int64_t pitch, bool transposed) {
    int64_t lines = transposed ? part->columns : part->rows;
    int64_t length = transposed ? part->rows : part->columns;
    offset += transposed ? part->column * pitch + part->row : part->row * pitch + part->column;
    for (int64_t line = 0; line < lines; line++, offset += pitch) {
        union {
            double reals[TILE_SIZE];
            int64_t integers[TILE_SIZE];
        } column;
        if (type_is_float(source->type))
            elements_read_float64(source->type, source->data, offset, length,
                                  transposed ? column.reals : part->reals[line]);
        else
            elements_read_int64(source->type, source->data, offset, length,
                                transposed ? column.integers : part->integers[line]);
        for (int64_t i = 0; transposed && i < length; i++)
            memcpy(&part->reals[i][line], &column.reals[i], sizeof(double));
    }
}

void matmul_store(const tiled_matmul *job, tile *sums) {
    const tensor *y = job->call->outputs[0];
    for (int64_t i = 0; i < sums->rows; i++) {
        int64_t first = (sums->batch * job->rows + sums->row + i) * job->columns + sums->column;
        if (type_is_float(y->type))
            elements_write_float64(y->type, y->data, first, sums->columns, sums->reals[i]);
        else
            elements_write_int64(y->type, y->data, first, sums->columns, sums->integers[i]);
    }
}

/* Adds to `height` rows of a strip. Each sum takes its products in the order of the depth. */
static inline __attribute__((always_inline)) void add_to_strip(tile *sums, const tile *left,
                                                               const tile *right, int64_t row,
                                                               int64_t column, int height) {
    double strip[MOST_STRIP_ROWS][STRIP];
#pragma GCC unroll 32
    for (int n = 0; n < height * STRIP; n++)
        strip[n / STRIP][n % STRIP] = sums->reals[row + n / STRIP][column + n % STRIP];
    for (int64_t k = 0; k < left->columns; k++) {
#pragma GCC unroll 4
        for (int i = 0; i < height; i++) {
#pragma GCC unroll 8
            for (int j = 0; j < STRIP; j++)
                strip[i][j] += left->reals[row + i][k] * right->reals[k][column + j];
        }
    }
#pragma GCC unroll 32
    for (int n = 0; n < height * STRIP; n++)
        sums->reals[row + n / STRIP][column + n % STRIP] = strip[n / STRIP][n % STRIP];
}

static inline __attribute__((always_inline)) void add_strips(tile *sums, const tile *left,
                                                             const tile *right, int height) {
    for (int64_t column = 0; column < sums->columns; column += STRIP) {
        int64_t row = 0;
        for (; row + height <= sums->rows; row += height)
            add_to_strip(sums, left, right, row, column, height);
        for (; row < sums->rows; row++)
            add_to_strip(sums, left, right, row, column, 1);
    }
}

#ifdef __x86_64__
/* The same loops in wider registers. Without FMA, they give the same bits. */
__attribute__((target("avx2"))) static void add_reals_avx2(tile *sums, const tile *left,
                                                           const tile *right) {
    add_strips(sums, left, right, MOST_STRIP_ROWS);
}
#endif

static void add_reals(tile *sums, const tile *left, const tile *right) {
    add_strips(sums, left, right, 2);
}

static void add_integers(tile *sums, const tile *left, const tile *right) {
    for (int64_t column = 0; column < sums->columns; column += STRIP) {
        for (int64_t i = 0; i < sums->rows; i++) {
            uint64_t strip[STRIP];
            memcpy(strip, &sums->integers[i][column], sizeof strip);
            for (int64_t k = 0; k < left->columns; k++) {
#pragma GCC unroll 8
                for (int j = 0; j < STRIP; j++)
                    strip[j] +=
                        (uint64_t)left->integers[i][k] * (uint64_t)right->integers[k][column + j];
            }
            memcpy(&sums->integers[i][column], strip, sizeof strip);
        }
    }
}

static void place(tile *part, int64_t batch, int64_t row, int64_t column, int64_t all_rows,
                  int64_t all_columns) {
    part->batch = batch;
    part->row = row;
    part->column = column;
    part->rows = min_i64(TILE_SIZE, all_rows - row);
    part->columns = min_i64(TILE_SIZE, all_columns - column);
}

/* Zeroes each row from column `first` to the end of the last strip. */
static void clear_from(tile *part, int64_t first) {
    size_t size = (size_t)(round_up(part->columns, STRIP) - first) * sizeof(double);
    for (int64_t i = 0; size > 0 && i < part->rows; i++)
        memset(&part->reals[i][first], 0, size);
}

typedef struct matmul_work {
    const tiled_matmul *job;
    void (*add_products)(tile *sums, const tile *left, const tile *right);
    tile (*tiles)[3];
    bool tiles_by_task; /* there are fewer tasks than threads */
} matmul_work;

static void multiply_tile(const void *arguments, int64_t index, int worker) {
    const matmul_work *work = arguments;
    const tiled_matmul *job = work->job;
    tile *sums = work->tiles[work->tiles_by_task ? index : worker], *left = sums + 1;
    tile *right = sums + 2;
    int64_t across = divide_up(job->columns, TILE_SIZE), down = divide_up(job->rows, TILE_SIZE);
    place(sums, index / across / down, index / across % down * TILE_SIZE,
          index % across * TILE_SIZE, job->rows, job->columns);
    clear_from(sums, 0);
    for (int64_t k = 0; k < job->depth; k += TILE_SIZE) {
        if (k % 4096 == 4096 - TILE_SIZE && task_should_stop(job->call->runtime->pool, worker))
            return;
        place(left, sums->batch, sums->row, k, job->rows, job->depth);
        place(right, sums->batch, k, sums->column, job->depth, job->columns);
        job->load_left(job, left);
        job->load_right(job, right);
        clear_from(right, right->columns);
        work->add_products(sums, left, right);
    }
    job->store(job, sums);
}

sard_status matmul_run(const tiled_matmul *job) {
    const op_runtime *runtime = job->call->runtime;
    int64_t tasks =
        job->batches * divide_up(job->rows, TILE_SIZE) * divide_up(job->columns, TILE_SIZE);
    matmul_work work = {.job = job, .tiles_by_task = tasks < runtime->pool->threads};
    bool holds_reals = job->holds_reals || type_is_float(job->call->outputs[0]->type);
    work.add_products = holds_reals ? add_reals : add_integers;
#ifdef __x86_64__
    if (holds_reals && machine_features() & FEATURE_AVX2)
        work.add_products = add_reals_avx2;
#endif
    size_t sets = (size_t)min_i64(tasks, runtime->pool->threads);
    if (!(work.tiles = memory_allocate(runtime->account, sets * sizeof *work.tiles)))
        return fail_memory(job->call->error);
    parallel_for(runtime->pool, tasks, multiply_tile, &work);
    memory_free(work.tiles);
    return SARD_OK;
}
