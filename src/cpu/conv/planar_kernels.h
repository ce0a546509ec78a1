/* Sliding windows with their vectors along a line of one plane, for inputs of few channels. */
#ifndef CPU_CONV_PLANAR_KERNELS_H
#define CPU_CONV_PLANAR_KERNELS_H

#include "cpu/kernels.h"
#include "ops/nn/window.h"

#define PLANAR_COLUMNS 512
#define PLANAR_MOST_STRIDE 4
#define PLANAR_MOST_REACH 1024
#define PLANAR_NO_PLACE INT32_MIN

typedef enum planar_code {
    PLANAR_WEIGHTED_SUM,
    PLANAR_SUM,
    PLANAR_MAXIMUM,       /* NaN if any element is */
    PLANAR_PLACED_MAXIMUM /* the first of the largest or the first NaN, and its place */
} planar_code;

/* Up to PLANAR_COLUMNS results side by side, which take in the lines under them one at a time. */
typedef struct planar_run {
    planar_code code;
    const window_axis *width;
    int64_t begin, count;
    _Alignas(64) float results[PLANAR_COLUMNS];
    /* The line's `place` plus the distance from the window's first column. PLANAR_NO_PLACE until
     * something beats minus infinity. */
    int32_t places[PLANAR_COLUMNS];
} planar_run;

struct planar_kernels {
    void (*start)(planar_run *run, float result);
    void (*take_line)(planar_run *run, const float *line, const float *weights, int32_t place);
    void (*store)(const planar_run *run, float *y, float divisor);
};

DECLARE_KERNELS(planar);

static inline bool planar_fits(int64_t kernel, int64_t stride, int64_t dilation) {
    return stride <= PLANAR_MOST_STRIDE && kernel - 1 <= PLANAR_MOST_REACH / dilation;
}

#endif
