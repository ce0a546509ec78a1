/* Matmuls with a B of 16 bits or fewer, which is widened to float32 on its way from memory.
 *
 * B is cut into panels of WEIGHT_ONLY_PANEL columns, padded with zeros, and a panel into blocks of
 * rows. A block holds a scale for each column, if the format has scales; then a zero point for
 * each, if they differ; then its rows in order. Each element of C is the float GEMM's chain of
 * multiply-adds, so the bits do not depend on which of the two kernels ran. */
#ifndef CPU_QUANTIZED_WEIGHT_ONLY_KERNELS_H
#define CPU_QUANTIZED_WEIGHT_ONLY_KERNELS_H

#include "cpu/matmul/gemm_kernels.h"

#define WEIGHT_ONLY_PANEL GEMM_COLUMN_UNIT
#define WEIGHT_ONLY_STREAMS 4

typedef enum weight_only_format {
    WEIGHT_ONLY_FLOAT16,
    WEIGHT_ONLY_BFLOAT16,
    /* From here on there are scales. */
    WEIGHT_ONLY_FLOAT8,
    WEIGHT_ONLY_BYTES, /* unsigned */
    /* Unsigned. Eight rows share 32 bits for each column: the first four in the low halves of its
     * bytes, and the others in the high halves. */
    WEIGHT_ONLY_NIBBLES,
    WEIGHT_ONLY_FORMATS
} weight_only_format;

typedef struct weight_only_layout {
    int32_t format;
    int32_t shift, mask; /* for vec_load_float8 */
    int32_t zero_size;   /* the bytes of a zero point: 1, 4 for a float, or 0 if all are `zero` */
    float zero;
    int32_t bits;
    int64_t depth, columns, block_size;
} weight_only_layout;

static inline int64_t weight_only_header_bytes(const weight_only_layout *layout) {
    return layout->format < WEIGHT_ONLY_FLOAT8
               ? 0
               : WEIGHT_ONLY_PANEL * (4 + (int64_t)layout->zero_size);
}

static inline int64_t weight_only_panel_bytes(const weight_only_layout *layout) {
    return divide_up(layout->depth, layout->block_size) * weight_only_header_bytes(layout) +
           layout->depth * WEIGHT_ONLY_PANEL * layout->bits / 8;
}

/* Some rows of A by one panel, or one row by up to WEIGHT_ONLY_STREAMS. The rest is as in
 * gemm_block. */
typedef struct weight_only_block {
    const weight_only_layout *layout;
    const uint8_t *panel;
    int64_t rows, columns;
    const float *a;
    float *c;
    const bound_epilogue *epilogue;
    int64_t row, column;
} weight_only_block;

struct weight_only_kernels {
    int64_t few_rows; /* up to which `multiply` beats `widen` and the float GEMM */
    void (*multiply)(const weight_only_block *block);
    /* Writes the panel as the float GEMM's panels of `panel` columns. Meanwhile, since that waits
     * for memory, it multiplies the first rows, and returns how many. */
    int64_t (*widen)(const weight_only_block *block, int64_t panel, float *packed);
};

DECLARE_KERNELS(weight_only);

#endif
