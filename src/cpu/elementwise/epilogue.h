/* An epilogue bound to a result that is a dense matrix: for a convolution, pixels by channels.
 *
 * Kernels add a bias and a residual and clamp while the sums are in registers, and the remaining
 * operations then pass over the tile. The arithmetic is that of the unfused nodes, bit for bit. */
#ifndef CPU_ELEMENTWISE_EPILOGUE_H
#define CPU_ELEMENTWISE_EPILOGUE_H

#include "cpu/elementwise/elementwise_kernels.h"

typedef struct bound_epilogue_op {
    epilogue_op op;
    const tensor *operand;
    int64_t stride, step; /* see tile_operand */
} bound_epilogue_op;

typedef struct bound_epilogue {
    const struct elementwise_kernels *kernels;
    const tensor *bias;     /* one for each column; may be NULL */
    const tensor *residual; /* lies as the result does; may be NULL */
    bool clamps;
    float low, high;
    int rest_count;
    bound_epilogue_op rest[MAX_EPILOGUE];
} bound_epilogue;

/* Applies the whole epilogue to sums that are in memory. They lie as the whole result does. */
void epilogue_apply(const bound_epilogue *bound, float *tile, int64_t stride, int64_t row,
                    int64_t column, int64_t rows, int64_t columns);

/* Applies the operations that are not done in registers to the tile at (row, column). */
static inline void epilogue_apply_rest(const bound_epilogue *bound, float *tile, int64_t stride,
                                       int64_t row, int64_t column, int64_t rows, int64_t columns) {
    for (const bound_epilogue_op *item = bound->rest; item < bound->rest + bound->rest_count;
         item++) {
        tile_operand operand = {.stride = item->stride, .step = item->step};
        if (item->operand)
            operand.data = (float *)item->operand->data + row * item->stride + column * item->step;
        bound->kernels->apply(&item->op, (tile_operand){.data = tile, .stride = stride, .step = 1},
                              operand, tile, stride, rows, columns);
    }
}

#endif
