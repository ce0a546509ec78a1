#ifndef CPU_CONV_DEPTHWISE_KERNELS_H
#define CPU_CONV_DEPTHWISE_KERNELS_H

#include "cpu/elementwise/epilogue.h"
#include "ops/nn/window.h"

#define DEPTHWISE_MOST_ROWS 32

/* Part of one output row of a channels-last convolution whose groups are single channels, or a few.
 * Taps are summed row by row, and within a row input by input. */
typedef struct depthwise_row {
    const window_axis *width;
    int64_t begin, end; /* the output columns */
    int64_t channels;
    int64_t first_channel, end_channel; /* those to compute; with groups, all of them */
    /* A group's inputs, which are as many as its outputs. With more than one, the window is 3 wide
     * and not dilated, and its stride is 1 or 2. */
    int64_t group_size;
    /* The kernel's rows that fall inside the input, and the line of the input that each reads. */
    int64_t first_row, kernel_rows, kernel_height;
    const float *lines[DEPTHWISE_MOST_ROWS];
    const float *weights; /* by tap, then by channel; or for groups, as pack_filters has them */
    /* The result, and the row in it of the pixel in column 0. */
    float *y;
    int64_t first_pixel;
    const bound_epilogue *epilogue;
} depthwise_row;

struct depthwise_kernels {
    int64_t lanes;
    void (*row)(const depthwise_row *job);
    void (*grouped_row)(const depthwise_row *job); /* for a group_size above 1 */
    /* For squeeze-and-excitation. The first adds up each of `count` channels in order, and divides
     * its sum. */
    void (*sum_pixels)(const float *x, int64_t pixels, int64_t channels, int64_t count,
                       float divisor, float *y);
    void (*scale_pixels)(const float *x, int64_t pixels, int64_t channels, const float *scales,
                         float *y);
};

DECLARE_KERNELS(depthwise);

static inline void depthwise_run_row(const struct depthwise_kernels *kernels,
                                     const depthwise_row *job) {
    (job->group_size > 1 ? kernels->grouped_row : kernels->row)(job);
}

/* Sets the kernel rows for an output row, and returns the input line of the first. */
static inline int64_t depthwise_row_start(depthwise_row *job, const window_axis *height,
                                          int64_t row) {
    int64_t first, end;
    window_overlap(height, row, &first, &end);
    job->kernel_rows = end - first;
    job->first_row = end > first ? first : 0;
    job->kernel_height = height->kernel;
    return row * height->stride - height->pad_begin + first * height->dilation;
}

#endif
