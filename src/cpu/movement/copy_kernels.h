#ifndef CPU_MOVEMENT_COPY_KERNELS_H
#define CPU_MOVEMENT_COPY_KERNELS_H

#include "cpu/kernels.h"

struct copy_kernels {
    /* to[c * to_stride + r] = from[r * from_stride + c], for any elements of four bytes. */
    void (*transpose)(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                      int64_t rows, int64_t columns);
    /* Zeroes the numbers whose size is below `tiny`, if that of some number is above `ordinary`. */
    void (*drop_tiny)(float *x, int64_t count, float tiny, float ordinary);
};

DECLARE_KERNELS(copy);

#endif
