/* What the kernels that read a panel of compressed weights share. */
#ifndef CPU_QUANTIZED_WEIGHT_ONLY_PANEL_H
#define CPU_QUANTIZED_WEIGHT_ONLY_PANEL_H

#include "cpu/elementwise/epilogue_vector.h"
#include "cpu/quantized/weight_only_kernels.h"
#include "cpu/simd/convert.h"
#include "cpu/simd/streaming.h"

#define PANEL_VECTORS (WEIGHT_ONLY_PANEL / VEC_LANES)

/* The lead for the block's panels, which are read side by side, at `offset` bytes into each. From
 * their ends, the streams go on to the panels that follow the block. */
ALWAYS_INLINE int64_t lead_at(const weight_only_block *block, int64_t panel_bytes, int64_t offset) {
    bool ends = offset + STREAM_LEAD >= panel_bytes;
    return STREAM_LEAD + (ends ? (block->columns - 1) / WEIGHT_ONLY_PANEL * panel_bytes : 0);
}

ALWAYS_INLINE vec block_scales(const uint8_t *header, int64_t column) {
    return vec_load((const float *)header + column);
}

ALWAYS_INLINE vec block_zero_points(const weight_only_layout *layout, const uint8_t *header,
                                    int64_t column) {
    const uint8_t *zeros = header + WEIGHT_ONLY_PANEL * sizeof(float);
    if (layout->zero_size == 0)
        return vec_broadcast(layout->zero);
    return layout->zero_size == 1 ? vec_from_int(vec_load_unsigned(zeros + column))
                                  : vec_load((const float *)zeros + column);
}

/* Applies the epilogue to `rows` rows of sums, WEIGHT_ONLY_PANEL apart, and stores them from row
 * `first` of the block on. */
static inline void store_panel_sums(const weight_only_block *block, const float *sums,
                                    int64_t first, int64_t rows) {
    int64_t stride = block->layout->columns, row = block->row + first;
    for (int64_t column = 0; column < block->columns; column += VEC_LANES) {
        int64_t lanes = block->columns - column;
        vec_epilogue epilogue = vec_epilogue_start(block->epilogue, block->column + column, lanes);
        for (int64_t r = 0; r < rows; r++)
            vec_epilogue_store(&epilogue, vec_load(sums + r * WEIGHT_ONLY_PANEL + column), block->c,
                               (row + r) * stride + block->column + column, lanes);
    }
    epilogue_apply_rest(block->epilogue, block->c + row * stride + block->column, stride, row,
                        block->column, rows, block->columns);
}

#endif
