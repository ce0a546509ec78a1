/* Tiles for an instruction set whose dot product of bytes is exact. See integer_tile.h. */
#ifndef CPU_QUANTIZED_INTEGER_DOT_H
#define CPU_QUANTIZED_INTEGER_DOT_H

#include "cpu/quantized/integer_tile.h"

#define DEPTH_UNIT PACKED_GROUP

typedef struct left_rows {
    const dot_input *a;
    int64_t stride;
    int32_t offset, tallest;
} left_rows;

#if PACKED_GROUP == 8
#include "cpu/quantized/integer_mmla.h"
#else
ALWAYS_INLINE void integer_gemm_tile(tile_job *job, int rows, int vectors) {
    vec_bits sums[ROWS][VECTORS];
    EACH_SUM sums[r][v] = (vec_bits)vec_load_int(job->offsets + v * VEC_LANES);
    const dot_input *a = job->a;
    const uint8_t *b = job->b;
    int64_t a_stride = job->a_stride;
    uintptr_t ahead = job->ahead, ahead_step = job->ahead_step;
    for (int64_t left = job->steps; left > 0; left--, a += DOT_GROUP) {
        vec_int weights[VECTORS];
        UNROLL
        for (int64_t v = 0; v < vectors; v++, b += STEP_BYTES)
            weights[v] = vec_load_int(b);
        __builtin_prefetch((const void *)ahead, 0, 2);
        ahead += ahead_step;
        EACH_SUM sums[r][v] = dot_add(sums[r][v], dot_broadcast(a + r * a_stride), weights[v]);
    }
    job->ahead = ahead;
    float *out = job->sums;
    EACH_SUM vec_store(out + r * STRIP + v * VEC_LANES, (vec)sums[r][v]);
}
#endif

SIX_TILES(integer_gemm, 1)
SIX_TILES(integer_gemm, 2)
#if VECTORS == 4
SIX_TILES(integer_gemm, 3)
SIX_TILES(integer_gemm, 4)
#endif

static tile_function *const tile_functions[VECTORS][ROWS] = {
    {SIX_NAMES(integer_gemm, 1)},
    {SIX_NAMES(integer_gemm, 2)},
#if VECTORS == 4
    {SIX_NAMES(integer_gemm, 3)},
    {SIX_NAMES(integer_gemm, 4)},
#endif
};

static int64_t spare_bytes(int64_t rows, int64_t depth) {
    (void)rows, (void)depth;
    return 0;
}

static uint32_t sum_row(const dot_input *row, int64_t depth) {
    vec_bits sums = {0};
    int64_t k = 0;
    for (; k + STEP_BYTES <= depth; k += STEP_BYTES)
        sums = dot_add(sums, vec_load_int(row + k), vec_broadcast_int(0x01010101));
    uint32_t sum = 0;
    for (int i = 0; i < VEC_LANES; i++)
        sum += sums[i];
    for (; k < depth; k++)
        sum += (uint32_t)row[k];
    return sum;
}

static left_rows ready_rows(const integer_block *block, dot_input *rows, void *spare,
                            uint32_t *row_sums) {
    (void)spare;
    int64_t stride = row_stride(block->depth);
    pack_patches(block, rows, stride);
    for (int64_t r = 0; block->b_has_zero_points && r < block->rows; r++)
        row_sums[r] = sum_row(rows + r * stride, block->depth);
    return (left_rows){.a = rows, .stride = stride, .offset = DOT_OFFSET, .tallest = ROWS};
}

ALWAYS_INLINE int64_t ready_strip(const left_rows *left, const sum_strip *strip, int64_t depth,
                                  const uint8_t **b) {
    (void)left, (void)strip, (void)b;
    return depth;
}

ALWAYS_INLINE void multiply_band(const left_rows *left, tile_job *job, int64_t rows,
                                 int64_t vectors) {
    (void)left;
    run_tiles(tile_functions[vectors - 1], ROWS, job, rows);
}

ALWAYS_INLINE void finish_band(left_rows *left, const uint8_t *b, int64_t depth, int64_t columns,
                               sum_band band) {
    (void)left, (void)b, (void)depth, (void)columns, (void)band;
}

#endif
