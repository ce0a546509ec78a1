/* What the two ways of multiplying a tile of bytes share. Each of them defines:
 *
 *   DEPTH_UNIT      to which B's rows are padded with zeros
 *   left_rows       A as its tiles take it, with at least `offset` and `tallest`
 *   spare_bytes     the scratch memory that it needs for that
 *   ready_rows      makes it from the rows of patches, and leaves their sums if they are wanted
 *   multiply_rows   one tile. The tiles of a panel come in order.
 *
 * What is multiplied, and summed by rows, is each byte less `offset`. */
#ifndef CPU_QUANTIZED_INTEGER_TILE_H
#define CPU_QUANTIZED_INTEGER_TILE_H

#include "cpu/quantized/integer_sums.h"

#define STEP_BYTES ((int64_t)VEC_LANES * DOT_GROUP) /* of one vector of B */

/* Whole cache lines. */
static inline int64_t row_stride(int64_t depth) {
    return round_up(depth, 64);
}

typedef struct tile_job {
    const dot_input *a;
    int64_t a_stride, steps;
    const uint8_t *b;
    float *sums;
    const uint32_t *row_sums;
    uintptr_t ahead, ahead_step; /* the tiles share the fetching of the next panel */
} tile_job;

typedef void tile_function(const tile_job *job);

#define EACH_SUM                                                                                   \
    UNROLL                                                                                         \
    for (int64_t r = 0; r < rows; r++)                                                             \
        UNROLL                                                                                     \
    for (int64_t v = 0; v < vectors; v++)

/* Defines `name##_RxV` from `name##_tile`, and lists them. */
#define TILE(name, rows, vectors)                                                                  \
    static void name##_##rows##x##vectors(const tile_job *job) {                                   \
        name##_tile(job, rows, vectors);                                                           \
    }
#define FOUR_TILES(name, v) TILE(name, 1, v) TILE(name, 2, v) TILE(name, 3, v) TILE(name, 4, v)
#define SIX_TILES(name, v) FOUR_TILES(name, v) TILE(name, 5, v) TILE(name, 6, v)
#define FOUR_NAMES(name, v) name##_1x##v, name##_2x##v, name##_3x##v, name##_4x##v
#define SIX_NAMES(name, v) FOUR_NAMES(name, v), name##_5x##v, name##_6x##v

#define ROWS 6

#endif
