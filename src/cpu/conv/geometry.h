/* Where the windows of a convolution or a pool lie in its input. */
#ifndef CPU_CONV_GEOMETRY_H
#define CPU_CONV_GEOMETRY_H

#include "ops/nn/window.h"

/* A window over three axes; one of fewer has leading axes of size 1. */
typedef struct conv_geometry {
    window_axis depth, height, width;
    int64_t batch, channels;
} conv_geometry;

/* An axis of this size, along which each output reads one input. */
static inline window_axis pointwise_axis(int64_t size) {
    return (window_axis){.input = size, .output = size, .kernel = 1, .stride = 1, .dilation = 1};
}

static inline bool is_pointwise_axis(const window_axis *axis) {
    return axis->kernel == 1 && axis->stride == 1 && axis->input == axis->output;
}

/* Whether the window has at most two axes. */
static inline bool is_flat(const conv_geometry *g) {
    return g->depth.input == 1 && is_pointwise_axis(&g->depth);
}

/* Whether each output pixel reads just the input pixel of its number. */
static inline bool reads_each_pixel(const conv_geometry *g) {
    return is_pointwise_axis(&g->depth) && is_pointwise_axis(&g->height) &&
           is_pointwise_axis(&g->width);
}

/* What one output position sees along one axis. */
typedef struct window_reach {
    int64_t first, count; /* in the input */
    int64_t skipped;      /* kernel positions before those */
    float divisor;        /* of an average */
} window_reach;

static inline window_reach window_reach_of(const window_axis *axis, int64_t position,
                                           bool counts_padding) {
    int64_t start = position * axis->stride - axis->pad_begin, first = 0, end = axis->kernel;
    if (start >= 0 && start + (end - 1) * axis->dilation < axis->input)
        return (window_reach){.first = start, .count = end, .divisor = (float)end};
    window_overlap(axis, position, &first, &end);
    /* With ceil_mode a window may also run past the padding, which never counts. */
    int64_t padded =
        min_i64(axis->kernel, divide_up(axis->input + axis->pad_end - start, axis->dilation));
    return (window_reach){.first = end > first ? start + first * axis->dilation : 0,
                          .count = end - first,
                          .skipped = first,
                          .divisor = (float)(counts_padding ? padded : end - first)};
}

#endif
