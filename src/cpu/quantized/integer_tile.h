/* What the two ways of multiplying a tile of bytes share. Each of them defines:
 *
 *   DEPTH_UNIT      to which B's rows are padded with zeros
 *   left_rows       A as its tiles take it, with at least `a`, `stride`, `offset` and `tallest`
 *   spare_bytes     the scratch memory that it needs for that, beside the rows of patches
 *   ready_rows      makes it, and leaves the sums of the rows if they are wanted
 *   ready_strip     may point at another form of a strip of B; returns the bytes of its columns
 *   multiply_band   some rows by one panel
 *   finish_band     adds what that left out. A strip's bands come in order, and count from row 0.
 *
 * What is multiplied, and summed by rows, is each byte less `offset`. */
#ifndef CPU_QUANTIZED_INTEGER_TILE_H
#define CPU_QUANTIZED_INTEGER_TILE_H

#include "cpu/quantized/integer_patches.h"
#include "cpu/quantized/integer_sums.h"

#define STEP_BYTES ((int64_t)VEC_LANES * DOT_GROUP) /* of one vector of B */

/* The rows of B whose bytes lie together for each column. */
#if defined(SIMD_NEON) && defined(__ARM_FEATURE_MATMUL_INT8)
#define PACKED_GROUP 8
#else
#define PACKED_GROUP DOT_GROUP
#endif

/* Whole cache lines. */
static inline int64_t row_stride(int64_t depth) {
    return round_up(depth, 64);
}

#define ROWS 6

/* Some tiles of one height, each below the last, times a panel. Each tile advances the job. */
typedef struct tile_job {
    const dot_input *a;
    int64_t a_stride, tiles, steps;
    int64_t chain; /* see integer_chains.h */
    const uint8_t *b;
    const int32_t *offsets;
    float *sums;
    const uint32_t *row_sums;
    uintptr_t ahead, ahead_step; /* the tiles share the fetching of the next strip of B */
} tile_job;

typedef void tile_function(tile_job *job);

#define EACH_SUM                                                                                   \
    UNROLL                                                                                         \
    for (int64_t r = 0; r < rows; r++)                                                             \
        UNROLL                                                                                     \
    for (int64_t v = 0; v < vectors; v++)

ALWAYS_INLINE bool next_tile(tile_job *job, int64_t rows) {
    job->a += rows * job->a_stride;
    job->sums += rows * STRIP;
    job->row_sums += rows;
    return --job->tiles > 0;
}

/* Defines `name##_RxV` from `name##_tile`, and lists them. */
#define TILE(name, rows, vectors)                                                                  \
    static void name##_##rows##x##vectors(tile_job *job) {                                         \
        do                                                                                         \
            name##_tile(job, rows, vectors);                                                       \
        while (next_tile(job, rows));                                                              \
    }
#define FOUR_TILES(name, v) TILE(name, 1, v) TILE(name, 2, v) TILE(name, 3, v) TILE(name, 4, v)
#define SIX_TILES(name, v) FOUR_TILES(name, v) TILE(name, 5, v) TILE(name, 6, v)
#define FOUR_NAMES(name, v) name##_1x##v, name##_2x##v, name##_3x##v, name##_4x##v
#define SIX_NAMES(name, v) FOUR_NAMES(name, v), name##_5x##v, name##_6x##v

/* The tiles are of nearly equal height, since a short one cannot keep the multipliers busy. */
ALWAYS_INLINE void run_tiles(tile_function *const by_height[ROWS], int64_t tallest, tile_job *job,
                             int64_t rows) {
    int64_t tiles = divide_up(rows, tallest), height = tallest;
    while (tiles * (height - 1) >= rows)
        height--;
    int64_t tall_tiles = rows - tiles * (height - 1);
    job->tiles = tall_tiles;
    by_height[height - 1](job);
    job->tiles = tiles - tall_tiles;
    if (job->tiles > 0)
        by_height[height - 2](job);
}

#endif
