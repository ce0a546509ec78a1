#ifndef CPU_IMAGE_RESIZE_KERNELS_H
#define CPU_IMAGE_RESIZE_KERNELS_H

#include "cpu/kernels.h"

/* Along one axis: a dense [input, inner] becomes [output, inner]. Tap t of output position p is
 * item `t * output + p` of both tables. */
typedef struct resize_pass {
    int64_t input, output, inner, taps;
    const int64_t *offsets; /* in elements */
    const float *weights;
} resize_pass;

struct resize_kernels {
    /* Writes `width` elements at each position from `begin` up to `end`. Each is one chain of
     * multiply-adds over its taps, whatever `inner` is. */
    void (*interpolate)(const resize_pass *pass, const float *x, float *y, int64_t begin,
                        int64_t end, int64_t width);
    /* y[i] = x[places[i]], for any elements of four bytes. From one place to the next is a step of
     * 0 or 1, and all are below `length`. */
    void (*stretch)(const float *x, int64_t length, const int32_t *places, float *y, int64_t count);
};

DECLARE_KERNELS(resize);

/* Writes to `y` the weighted sum of the `taps` pixels at these offsets in a channels-last image. */
static inline void blend_pixels(const struct resize_kernels *kernels, const float *image,
                                int64_t channels, int64_t taps, const int64_t *offsets,
                                const float *weights, float *y) {
    resize_pass pass = {
        .output = 1, .inner = channels, .taps = taps, .offsets = offsets, .weights = weights};
    kernels->interpolate(&pass, image, y, 0, 1, channels);
}

#endif
