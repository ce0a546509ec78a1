/* Convolution with so few channels in a group that a vector of outputs spans several groups. All
 * their inputs are within one vector too, which is permuted once for each input of a group. */
#ifndef CPU_CONV_GROUPED_KERNELS_H
#define CPU_CONV_GROUPED_KERNELS_H

#include "cpu/elementwise/epilogue.h"

/* One kernel position. It falls inside the input for the pixels from `begin` up to `end`, of which
 * the first reads at `x`. */
typedef struct grouped_tap {
    const float *x;
    const float *weights; /* by vector of outputs, then by input of the group, then by lane */
    int64_t begin, end;
} grouped_tap;

/* Evenly spaced pixels of one line of a channels-last result. Steps count floats. */
typedef struct grouped_run {
    const grouped_tap *taps;
    int64_t tap_count, pixels, x_step, y_step;
    int64_t groups, inputs, outputs; /* the channels are those of one group */
    float *y;                        /* the whole result */
    int64_t y_offset;                /* of the first pixel */
    const bound_epilogue *epilogue;  /* of which only the part in registers is applied */
} grouped_run;

struct grouped_kernels {
    int64_t lanes;
    void (*convolve)(const grouped_run *run);
};

DECLARE_KERNELS(grouped);

#endif
