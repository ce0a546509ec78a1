/* Winograd's matmuls for a 3x3 kernel whose nine weights are stored as they are, and taken to the
 * 36 points in registers. On a small image that costs less than fetching four times the bytes. */
#ifndef CPU_CONV_WINOGRAD_DERIVED_KERNELS_H
#define CPU_CONV_WINOGRAD_DERIVED_KERNELS_H

#include "cpu/conv/winograd_kernels.h"

#define WINOGRAD_QUAD 4 /* tiles that share each derived weight */

/* The products of some tiles, for one vector of output channels. */
typedef struct derived_block {
    int64_t tiles, depth;
    const float *inputs;  /* by quad, vector of channels, point, tile of the quad, and lane */
    const float *weights; /* as in direct_filters, and scaled */
    float *products;
    int64_t point_stride, tile_stride;
} derived_block;

/* The function is NULL in the portable build, where deriving costs more than it saves. */
struct winograd_derived_kernels {
    void (*multiply)(const derived_block *block);
    /* The cost of a tile in a quad and of one left over, relative to one with stored points. */
    double cost, lone_cost;
};

DECLARE_KERNELS(winograd_derived);

#endif
