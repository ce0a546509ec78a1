#ifndef CPU_IMAGE_POOL_KERNELS_H
#define CPU_IMAGE_POOL_KERNELS_H

#include "cpu/kernels.h"

/* The part of one window that lies inside a channels-last input. Steps count elements. */
typedef struct pool_window {
    const void *x;
    int64_t counts[3], steps[3];
} pool_window;

struct pool_kernels {
    /* NaN if any element is. */
    void (*maximum)(const pool_window *window, float *y, int64_t channels);
    void (*average)(const pool_window *window, float *y, int64_t channels, float divisor);
    /* Bytes compare as unsigned after an exclusive-or with `flip`. */
    void (*maximum_bytes)(const pool_window *window, uint8_t *y, int64_t channels, int flip);
};

DECLARE_KERNELS(pool);

#endif
