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

/* The operands of x * cosines + Concat(-second, first) * sines. The last two are half as long. */
enum {
    ROTATE_HALF_X,
    ROTATE_HALF_COSINES,
    ROTATE_HALF_SINES,
    ROTATE_HALF_FIRST,
    ROTATE_HALF_SECOND,
    ROTATE_HALF_OPERANDS
};

/* The heads of one token, of `2 * pairs` elements each. The strides are between heads. */
typedef struct rotate_half_heads {
    const float *operands[ROTATE_HALF_OPERANDS];
    float *y;
    int64_t strides[ROTATE_HALF_OPERANDS], y_stride;
    int64_t heads, pairs;
} rotate_half_heads;

struct rotary_kernels {
    void (*rotate)(const rotary_heads *token);
    void (*rotate_half)(const rotate_half_heads *token);
};

DECLARE_KERNELS(rotary);

#endif
