#ifndef CPU_CONV_DEPTHWISE_KERNELS_H
#define CPU_CONV_DEPTHWISE_KERNELS_H

#include "cpu/elementwise/epilogue.h"
#include "ops/nn/window.h"

#define DEPTHWISE_MOST_ROWS 32

/* Part of one output row of a channels-last depthwise convolution. Taps are summed row by row. */
typedef struct depthwise_row {
    const window_axis *width;
    int64_t begin, end; /* the output columns */
    int64_t channels;
    /* The kernel's rows that fall inside the input, and the line of the input that each reads. */
    int64_t kernel_rows;
    const float *lines[DEPTHWISE_MOST_ROWS];
    const float *weights; /* from the first of those rows: by tap, then by channel */
    /* The result, and the row in it of the pixel in column 0. */
    float *y;
    int64_t first_pixel;
    const bound_epilogue *epilogue;
} depthwise_row;

struct depthwise_kernels {
    void (*row)(const depthwise_row *job);
};

DECLARE_KERNELS(depthwise);

/* Sets the kernel rows and weights for an output row, and returns the input line of the first. */
static inline int64_t depthwise_row_start(depthwise_row *job, const window_axis *height,
                                          const float *weights, int64_t row) {
    int64_t first, end;
    window_overlap(height, row, &first, &end);
    job->kernel_rows = end - first;
    job->weights = weights + (end > first ? first : 0) * job->width->kernel * job->channels;
    return row * height->stride - height->pad_begin + first * height->dilation;
}

#endif
