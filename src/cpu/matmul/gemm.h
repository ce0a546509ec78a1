/* What the steps that multiply matrices share: packing B, and splitting the work. */
#ifndef CPU_MATMUL_GEMM_H
#define CPU_MATMUL_GEMM_H

#include "cpu/dispatch.h"
#include "cpu/matmul/gemm_kernels.h"

/* The floats that a packed B takes. Its columns from a multiple of the panel on start
 * `column * depth` floats in. */
static inline int64_t gemm_packed_size(const provider *cpu, int64_t depth, int64_t columns) {
    return depth * round_up(columns, KERNELS(gemm, cpu)->lanes);
}

/* B before packing. Row `tap * depth + k` of column n is at
 * data[tap * tap_stride + k * depth_stride + n * column_stride]. */
typedef struct gemm_source {
    const float *data;
    int64_t taps, depth, columns;
    int64_t tap_stride, depth_stride, column_stride;
} gemm_source;

void gemm_pack(const provider *cpu, const gemm_source *source, float *packed);
void gemm_pack_in_parallel(const provider *cpu, thread_pool *pool, const gemm_source *source,
                           float *packed);

/* gemm_pack for a B of one tap, which is a plain matrix with these strides. */
void gemm_pack_matrix(const provider *cpu, const float *data, int64_t depth, int64_t columns,
                      int64_t depth_stride, int64_t column_stride, float *packed);

/* Packs a constant matrix, or with `flips` its transpose, unless that has been done. */
sard_status gemm_pack_constant(preparer *p, value *weights, bool flips, int32_t *number);

/* The block must have an epilogue. One row takes the kernel that reads several panels at once. */
void gemm_multiply(const provider *cpu, gemm_block block);

/* The largest B that stays in the second-level cache while blocks of A pass through. */
#define GEMM_CACHED_FLOATS ((int64_t)32 << 10)

/* If B stays in cache, has the tiles fetch the rows of A that follow the block's. `a` is the
 * block's first row in a matrix of `rows`, which may be the source of the block's own A. */
void gemm_fetch_next_rows(gemm_block *block, const float *a, int64_t rows);

/* `batches` matmuls of one size, cut into pieces for parallel_for. */
typedef struct gemm_split {
    int64_t rows, columns;
    int64_t piece_rows, piece_columns, row_pieces, column_pieces;
    int64_t count;
    bool shares_by_rows; /* each thread reads its own part of A, rather than of B */
    bool is_cold;        /* see gemm_block */
} gemm_split;

gemm_split gemm_split_work(const provider *cpu, int64_t batches, int64_t rows, int64_t columns,
                           int64_t depth, int threads);

/* Sets the block's place, size and `is_cold`, and returns its batch. */
int64_t gemm_piece(const gemm_split *split, int64_t index, gemm_block *block);

#endif
