/* What a fast path needs of GridSample's linear and cubic modes. */
#ifndef OPS_IMAGE_GRID_SAMPLE_H
#define OPS_IMAGE_GRID_SAMPLE_H

#include "ops/core/op.h"

/* The choices of `mode`. */
enum {
    SAMPLE_LINEAR,
    SAMPLE_NEAREST,
    SAMPLE_CUBIC
};

/* For up to three spatial axes. */
#define GRID_MOST_TAPS 64

/* Lists the pixels of its sample that a point of the dense grid reads, and their weights. Returns
 * how many there are, or -1 where the result is NaN. */
int64_t grid_sample_weigh(const op_call *call, int64_t point, int64_t *pixels, float *weights);

#endif
