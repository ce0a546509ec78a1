#ifndef CPU_ELEMENTWISE_ELEMENTWISE_KERNELS_H
#define CPU_ELEMENTWISE_ELEMENTWISE_KERNELS_H

#include "cpu/kernels.h"
#include "fuse/epilogue_code.h"

/* Element (row, column) is data[row * stride + column * step], and `step` is 0 or 1. */
typedef struct tile_operand {
    const float *data;
    int64_t stride, step;
} tile_operand;

struct elementwise_kernels {
    /* Applies one operation to a tile. `y` may be `x`. */
    void (*apply)(const epilogue_op *op, tile_operand x, tile_operand operand, float *y,
                  int64_t y_stride, int64_t rows, int64_t columns);
};

DECLARE_KERNELS(elementwise);

#endif
