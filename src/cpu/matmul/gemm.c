#include "cpu/matmul/gemm.h"

#include "base/walk.h"
#include "cpu/matmul/gemv_kernels.h"
#include "cpu/movement/copy_kernels.h"
#include "cpu/steps.h"

#include <string.h>

enum {
    PIECE_A_FLOATS = 64 << 10, /* of A, so that it stays in the second-level cache */
    LEAST_PIECE_ROWS = 132,    /* so that B is worth fetching */
    MOST_PIECE_ROWS = 384,
    LEAST_COLD_FLOATS = 64 << 10, /* of a result that the second-level cache will not hold */
    LEAST_SHARED_WORK = 1 << 18,  /* multiply-adds */
    MOST_PIECE_WORK = 1 << 28
};

static void pack_panel(const provider *cpu, const gemm_source *source, const float *from,
                       int64_t columns, int64_t width, float *to) {
    const struct copy_kernels *copy = KERNELS(copy, cpu);
    int64_t depth = source->depth;
    if (columns < width)
        memset(to, 0, (size_t)(source->taps * depth * width) * sizeof *to);
    if (source->taps > 1 && source->tap_stride == 1) {
        for (int64_t k = 0; k < depth; k++)
            copy->transpose(to + k * width, depth * width, from + k * source->depth_stride,
                            source->column_stride, columns, source->taps);
        return;
    }
    for (int64_t tap = 0; tap < source->taps; tap++, to += depth * width) {
        const float *run = from + tap * source->tap_stride;
        if (source->depth_stride == 1 && source->column_stride != 1)
            copy->transpose(to, width, run, source->column_stride, columns, depth);
        else
            for (int64_t k = 0; k < depth; k++)
                copy_strided(to + k * width, 1, run + k * source->depth_stride,
                             source->column_stride, columns, sizeof *to);
    }
}

void gemm_pack(const provider *cpu, const gemm_source *source, float *packed) {
    const struct gemm_kernels *kernels = KERNELS(gemm, cpu);
    for (int64_t column = 0; column < source->columns; column += kernels->panel) {
        int64_t columns = min_i64(kernels->panel, source->columns - column);
        pack_panel(cpu, source, source->data + column * source->column_stride, columns,
                   round_up(columns, kernels->lanes),
                   packed + column * source->taps * source->depth);
    }
}

void gemm_pack_matrix(const provider *cpu, const float *data, int64_t depth, int64_t columns,
                      int64_t depth_stride, int64_t column_stride, float *packed) {
    gemm_source source = {.data = data,
                          .taps = 1,
                          .depth = depth,
                          .columns = columns,
                          .depth_stride = depth_stride,
                          .column_stride = column_stride};
    gemm_pack(cpu, &source, packed);
}

sard_status gemm_pack_constant(preparer *p, value *weights, bool flips, int32_t *number) {
    const int64_t *shape = weights->facts.shape, *strides = weights->facts.strides;
    int64_t size = gemm_packed_size(p->provider, shape[flips], shape[!flips]);
    void *packed;
    TRY(pack_float_weights(p, weights, flips ? "gemm_t" : "gemm_n", 6, size, number, &packed));
    if (packed)
        gemm_pack_matrix(p->provider, weights->facts.data, shape[flips], shape[!flips],
                         strides[flips], strides[!flips], packed);
    return SARD_OK;
}

void gemm_multiply(const provider *cpu, gemm_block block) {
    const struct gemm_kernels *kernels = KERNELS(gemm, cpu);
    if (block.rows == 1 && !block.a_runs) {
        gemm_block whole_panels = block;
        whole_panels.columns -= block.columns % kernels->panel;
        KERNELS(gemv, cpu)->multiply(&whole_panels);
        block.column += whole_panels.columns;
        block.columns -= whole_panels.columns;
        block.b += whole_panels.columns * block.depth;
        block.c += whole_panels.columns;
    }
    if (block.columns > 0)
        kernels->multiply(&block);
}

/* The first block fetches B itself, and the last the weights of the next step. */
void gemm_fetch_next_rows(gemm_block *block, const float *a, int64_t rows) {
    int64_t next_rows = min_i64(block->rows, rows - block->row - block->rows);
    bool fetches = block->row > 0 && next_rows > 0 && block->a_stride == block->depth &&
                   block->depth * block->columns <= GEMM_CACHED_FLOATS;
    block->next = fetches ? a + block->rows * block->depth : NULL;
    block->next_bytes = next_rows * block->depth * (int64_t)sizeof *a;
}

/* The size, a multiple of `unit`, that cuts `total` into at most `pieces` nearly equal ones. */
static int64_t even_size(int64_t total, int64_t pieces, int64_t unit) {
    return round_up(divide_up(total, max_i64(pieces, 1)), unit);
}

gemm_split gemm_split_work(const provider *cpu, int64_t batches, int64_t rows, int64_t columns,
                           int64_t depth, int threads) {
    const struct gemm_kernels *kernels = KERNELS(gemm, cpu);
    depth = max_i64(depth, 1);
    double work = (double)rows * (double)columns * (double)depth;
    int64_t tallest = clamp_i64(PIECE_A_FLOATS / depth, LEAST_PIECE_ROWS, MOST_PIECE_ROWS);
    int64_t row_pieces = divide_up(rows, tallest), panels = divide_up(columns, kernels->panel);
    int64_t column_pieces =
        min_i64(panels, 1 + (int64_t)(work / (double)row_pieces / MOST_PIECE_WORK));
    bool shares_by_rows = rows >= columns;

    /* Several pieces for each thread even out their ends. */
    double shared = work * (double)batches / LEAST_SHARED_WORK;
    int64_t wanted = threads == 1             ? 1
                     : shared < 8.0 * threads ? (int64_t)shared
                                              : 8 * (int64_t)threads;
    if (rows == 1 && threads > 1) /* each piece needs panels for its streams */
        wanted = min_i64(wanted, threads * max_i64(1, panels * batches / (GEMV_STREAMS * threads)));
    wanted = divide_up(wanted, batches);
    if (!shares_by_rows)
        column_pieces = clamp_i64(divide_up(wanted, row_pieces), column_pieces, panels);
    if (shares_by_rows || row_pieces * column_pieces < min_i64(wanted, 2 * (int64_t)threads)) {
        int64_t most = max_i64(row_pieces, rows / (4 * kernels->tile_rows));
        row_pieces = clamp_i64(divide_up(wanted, column_pieces), row_pieces, most);
        column_pieces = clamp_i64(wanted / row_pieces, column_pieces, panels);
    }

    gemm_split split = {.rows = rows,
                        .columns = columns,
                        .piece_rows = even_size(rows, row_pieces, kernels->tile_rows),
                        .piece_columns = even_size(columns, column_pieces, kernels->panel)};
    split.row_pieces = divide_up(rows, split.piece_rows);
    split.column_pieces = divide_up(columns, split.piece_columns);
    split.count = batches * split.row_pieces * split.column_pieces;
    split.shares_by_rows = shares_by_rows;
    split.is_cold = batches * rows * columns >= LEAST_COLD_FLOATS;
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
