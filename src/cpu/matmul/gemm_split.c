/* Cuts matmuls into pieces for the threads. No split changes the order of a sum. */
#include "base/os/machine.h"
#include "cpu/matmul/gemm.h"
#include "cpu/matmul/gemv_kernels.h"
#include "cpu/sharing.h"

#include <math.h>

enum {
    LEAST_PIECE_ROWS = 132, /* so that B is worth fetching */
    MOST_PIECE_ROWS = 384,
    LEAST_SHARED_WORK = 1 << 18, /* multiply-adds */
    MOST_PIECE_WORK = 1 << 28,
    /* What a piece costs beside its multiply-adds: fetching B counts as some more rows, fetching A
     * as some more columns, and starting as some more work. */
    FETCH_ROWS = 3,
    FETCH_COLUMNS = 2,
    START_WORK = 1 << 13,
    MOST_ROUNDS = 4
};

/* `batches` matmuls of one size, and the kernel's tile. */
typedef struct matmul_sizes {
    int64_t batches, rows, columns, depth;
    int64_t tile_rows, panel;
} matmul_sizes;

/* At most so many nearly equal pieces, whose heights are multiples of `row_unit`. */
static gemm_split cut(const matmul_sizes *sizes, int64_t row_pieces, int64_t column_pieces,
                      int64_t row_unit) {
    gemm_split split = {
        .rows = sizes->rows,
        .columns = sizes->columns,
        .piece_rows = round_up(divide_up(sizes->rows, max_i64(row_pieces, 1)), row_unit),
        .piece_columns =
            round_up(divide_up(sizes->columns, max_i64(column_pieces, 1)), sizes->panel)};
    split.row_pieces = divide_up(split.rows, split.piece_rows);
    split.column_pieces = divide_up(split.columns, split.piece_columns);
    split.count = sizes->batches * split.row_pieces * split.column_pieces;
    return split;
}

static double work_of(const matmul_sizes *sizes) {
    return (double)sizes->rows * (double)sizes->columns * (double)sizes->depth;
}

/* Several pieces for each thread even out their ends. */
static gemm_split cut_for_few(const matmul_sizes *sizes, int64_t row_pieces, int64_t column_pieces,
                              int threads) {
    int64_t batches = sizes->batches, panels = divide_up(sizes->columns, sizes->panel);
    bool shares_by_rows = sizes->rows >= sizes->columns;
    double shared = work_of(sizes) * (double)batches / LEAST_SHARED_WORK;
    int64_t wanted = threads == 1             ? 1
                     : shared < 8.0 * threads ? (int64_t)shared
                                              : 8 * (int64_t)threads;
    if (sizes->rows == 1 && threads > 1) /* each piece needs panels for its streams */
        wanted = min_i64(wanted, threads * max_i64(1, panels * batches / (GEMV_STREAMS * threads)));
    wanted = divide_up(wanted, batches);
    if (!shares_by_rows)
        column_pieces = clamp_i64(divide_up(wanted, row_pieces), column_pieces, panels);
    if (shares_by_rows || row_pieces * column_pieces < min_i64(wanted, 2 * (int64_t)threads)) {
        int64_t most = max_i64(row_pieces, sizes->rows / (4 * sizes->tile_rows));
        row_pieces = clamp_i64(divide_up(wanted, column_pieces), row_pieces, most);
        column_pieces = clamp_i64(wanted / row_pieces, column_pieces, panels);
    }
    return cut(sizes, row_pieces, column_pieces, sizes->tile_rows);
}

static double time_of(const gemm_split *split, int64_t depth, int threads) {
    double area = (double)(split->piece_rows + FETCH_ROWS) *
                  (double)(min_i64(split->piece_columns, split->columns) + FETCH_COLUMNS);
    return loop_time(split->count, area * (double)depth + START_WORK, threads);
}

/* For each height of a piece, tries the widths that just fill some whole rounds of the threads. */
static gemm_split cut_for_many(const matmul_sizes *sizes, int64_t least_row_pieces,
                               int64_t least_column_pieces, int threads) {
    int64_t most_row_pieces =
        clamp_i64(sizes->rows / sizes->tile_rows, least_row_pieces, least_row_pieces + threads);
    gemm_split best = {0};
    double least = INFINITY;
    for (int64_t row_pieces = least_row_pieces; row_pieces <= most_row_pieces; row_pieces++) {
        int64_t strips = sizes->batches * row_pieces;
        int64_t first_round = divide_up(strips * least_column_pieces, threads);
        for (int64_t round = first_round; round < first_round + MOST_ROUNDS; round++) {
            gemm_split split = cut(sizes, row_pieces, round * threads / strips, 1);
            double time = time_of(&split, sizes->depth, threads);
            if (time < least) {
                best = split;
                least = time;
            }
        }
    }
    return best;
}

gemm_split gemm_split_work(const provider *cpu, int64_t batches, int64_t rows, int64_t columns,
                           int64_t depth, int threads) {
    matmul_sizes sizes = {.batches = batches,
                          .rows = rows,
                          .columns = columns,
                          .depth = max_i64(depth, 1),
                          .tile_rows = KERNELS(gemm, cpu)->tile_rows,
                          .panel = KERNELS(gemm, cpu)->panel};
    /* A piece of A stays in half of the second-level cache, and so does its result, over which the
     * epilogue may pass again. */
    int64_t cached_floats = machine_cache_size() / 2 / (int64_t)sizeof(float);
    int64_t tallest =
        clamp_i64(cached_floats / max_i64(sizes.depth, columns), LEAST_PIECE_ROWS, MOST_PIECE_ROWS);
    int64_t row_pieces = divide_up(rows, tallest);
    int64_t column_pieces =
        min_i64(divide_up(columns, sizes.panel),
                1 + (int64_t)(work_of(&sizes) / (double)row_pieces / MOST_PIECE_WORK));
    double work_with_fetching =
        work_of(&sizes) * (double)batches * (1 + (double)FETCH_ROWS / (double)rows);
    gemm_split split = threads >= MANY_THREADS && work_with_fetching >= 2 * LEAST_SHARED_WORK
                           ? cut_for_many(&sizes, row_pieces, column_pieces, threads)
                           : cut_for_few(&sizes, row_pieces, column_pieces, threads);
    split.shares_by_rows = rows >= columns;
    split.is_cold = batches * rows * columns >= cached_floats;
    return split;
}

int64_t gemm_piece(const gemm_split *split, int64_t index, gemm_block *block) {
    int64_t pieces = split->row_pieces * split->column_pieces, piece = index % pieces;
    bool by_rows = split->shares_by_rows;
    block->row =
        (by_rows ? piece / split->column_pieces : piece % split->row_pieces) * split->piece_rows;
    block->column =
        (by_rows ? piece % split->column_pieces : piece / split->row_pieces) * split->piece_columns;
    block->rows = min_i64(split->piece_rows, split->rows - block->row);
    block->columns = min_i64(split->piece_columns, split->columns - block->column);
    block->is_cold = split->is_cold;
    return index / pieces;
}
