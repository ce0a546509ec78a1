/* MatMulNBits in integers: weights of 4 or 8 bits, by an input that is rounded to 8 bits.
 *
 * The depth is cut into spans of 32, or of 16 for blocks of 16. A span's products are summed
 * exactly, and the spans' sums are then scaled and added in order. Every kernel does just that, so
 * the bits do not depend on which one ran.
 *
 * The weights are cut into panels of `panel` columns, padded with zeros. For each block, a panel
 * holds a scale for each column; then a zero point for each, if there are any; then the block's
 * codes, in words of 32 bits, a word for each column in turn. A word holds four consecutive bytes,
 * or eight nibbles: the first four in the low halves of its bytes, and the others in the high.
 *
 * One byte follows the panels, and is 1 if the weights have small pairs: they have 8 bits, spans of
 * 32 and no zero points, and each even code and the next add up to at most 128 in magnitude. Such a
 * pair cannot saturate AVX2's 16-bit sum of two products, whatever the input. */
#ifndef CPU_QUANTIZED_NBITS_NBITS_KERNELS_H
#define CPU_QUANTIZED_NBITS_NBITS_KERNELS_H

#include "cpu/elementwise/epilogue.h"

#define NBITS_SPAN 32
#define NBITS_TILE_ROWS 6
#define NBITS_TILE_COLUMNS 64 /* a multiple of every panel */

typedef struct nbits_layout {
    int64_t depth, columns, block_size;
    int64_t panel, panel_bytes;
    int64_t span, spans;
    int32_t bits;
    sard_type scale_type; /* float32, or a type of 16 bits that holds every scale exactly */
    /* The bytes of a zero point: 1 for an int8, 4 for a float, or 0 if there are none. Zero points
     * count from the middle of the codes' range. */
    int32_t zero_size;
} nbits_layout;

static inline int64_t nbits_scale_size(const nbits_layout *layout) {
    return layout->scale_type == SARD_FLOAT32 ? 4 : 2;
}

static inline int64_t nbits_header_bytes(const nbits_layout *layout) {
    return layout->panel * (nbits_scale_size(layout) + layout->zero_size);
}

/* The size of a column after `unpack`. Each span has a scale, perhaps a zero point or the start of
 * its sums, and bytes. */
static inline int64_t nbits_unpacked_column_bytes(const nbits_layout *layout) {
    return layout->spans * ((layout->zero_size || layout->bits == 8 ? 8 : 4) + layout->span);
}

/* One span of one row of the input. The rows that are multiplied together take turns: a span of
 * each, and then the next span. */
typedef struct nbits_span {
    int8_t codes[NBITS_SPAN];
    int32_t start;    /* of its integer sums, which takes the middle of the range off the weights */
    float scale, sum; /* the sum is of its codes */
} nbits_span;

/* Sums in memory, and their place in a result. */
typedef struct nbits_sums {
    float *data;
    int64_t stride; /* a multiple of the panel, and at least `columns` */
    int64_t row, column, rows, columns;
} nbits_sums;

struct nbits_kernels {
    int64_t panel;
    int64_t few_rows; /* up to which `multiply_rows` beats `unpack` and `multiply_tile` */
    /* NULL, or faster kernels for weights with small pairs. */
    const struct nbits_kernels *for_small_pairs;
    /* Rounds a row of the input. Its spans are written `stride` apart. */
    void (*quantize_row)(const nbits_layout *layout, const float *a, nbits_span *spans,
                         int64_t stride);
    /* Multiplies `sums->rows` rows by the packed panels, straight from memory. */
    void (*multiply_rows)(const nbits_layout *layout, const nbits_span *a, const uint8_t *panels,
                          const nbits_sums *sums);
    /* Gives each code of some panels a byte, and each span its scales in float32. */
    void (*unpack)(const nbits_layout *layout, const uint8_t *panels, int64_t columns,
                   uint8_t *unpacked);
    /* Multiplies NBITS_TILE_ROWS rows by unpacked panels. The stride is NBITS_TILE_COLUMNS. */
    void (*multiply_tile)(const nbits_layout *layout, const nbits_span *a, const uint8_t *unpacked,
                          const nbits_sums *sums);
    /* Applies the epilogue to the sums, and stores them in `y`, which has `width` columns. */
    void (*store)(const nbits_sums *sums, const bound_epilogue *epilogue, float *y, int64_t width);
    /* Multiplies `y` by the sums. Of the epilogue, only the bias is applied. */
    void (*gate)(const nbits_sums *sums, const bound_epilogue *epilogue, float *y, int64_t width);
};

DECLARE_KERNELS(nbits);

#endif
