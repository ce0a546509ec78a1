#ifndef CPU_ELEMENTWISE_ROTARY_KERNELS_H
#define CPU_ELEMENTWISE_ROTARY_KERNELS_H

#include "cpu/kernels.h"

/* The heads of one token. The first `2 * pairs` elements of each turn, and the rest are copied. */
typedef struct rotary_heads {
    const float *x, *cosines, *sines;
    float *y; /* does not overlap `x` */
    int64_t heads, size, pairs;
    int64_t x_stride, y_stride; /* between heads */
    bool interleaved;           /* see rotary_parameters */
} rotary_heads;

struct rotary_kernels {
    void (*rotate)(const rotary_heads *token);
};

DECLARE_KERNELS(rotary);

#endif
