#ifndef CPU_MOVEMENT_COPY_KERNELS_H
#define CPU_MOVEMENT_COPY_KERNELS_H

#include "cpu/kernels.h"

struct copy_kernels {
    /* to[c * to_stride + r] = from[r * from_stride + c], for any elements of four bytes. */
    void (*transpose)(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                      int64_t rows, int64_t columns);
    /* The same for elements of 1 or 2 bytes. */
    void (*transpose_small)(void *to, int64_t to_stride, const void *from, int64_t from_stride,
                            int64_t rows, int64_t columns, int64_t size);
    /* Zeroes the numbers whose size is below `tiny`. */
    void (*drop_tiny)(float *x, int64_t count, float tiny);
};

DECLARE_KERNELS(copy);

#endif
