#include "cpu/conv/depthwise_kernels.h"

#include "cpu/elementwise/epilogue_vector.h"

/* Output pixels side by side. Common image widths are multiples of it. */
#define PIXELS 7
#define WIDEST 7
#define HOT_FLOATS 1024 /* results that are gathered before the rest of the epilogue runs */

/* For a kernel of this width and stride, with no dilation. Each input vector is loaded once. Bit i
 * of `inside` says that the tile's input column i exists, and `first` is the lowest that does. */
ALWAYS_INLINE void dense_tile(const depthwise_row *job, int kernel, int stride, uint32_t inside,
                              int64_t first, int64_t channel, int64_t lanes, vec *sums) {
    int64_t step = job->channels;
    const float *weights = job->weights + channel;
    for (int64_t r = 0; r < job->kernel_rows; r++) {
        uintptr_t x = (uintptr_t)(job->lines[r] + first * step + channel);
        vec taps[WIDEST];
        UNROLL
        for (int k = 0; k < kernel; k++, weights += step) {
            KEEP_WALKING(weights);
            taps[k] = vec_load_some(weights, lanes);
        }
        _Pragma("GCC unroll 32") for (int i = 0; i < (PIXELS - 1) * stride + kernel; i++) {
            if (!(inside >> i & 1))
                continue;
            vec pixel = vec_load_some((const float *)x, lanes);
            x += (uintptr_t)step * sizeof(float);
            KEEP_WALKING(x);
            UNROLL
            for (int k = 0; k < kernel; k++)
                if (i >= k && (i - k) % stride == 0 && (i - k) / stride < PIXELS)
                    sums[(i - k) / stride] = vec_fma(pixel, taps[k], sums[(i - k) / stride]);
        }
    }
}

ALWAYS_INLINE void general_tile(const depthwise_row *job, int64_t start, int64_t channel,
                                int64_t lanes, vec *sums) {
    const window_axis *width = job->width;
    const float *weights = job->weights + channel;
    for (int64_t r = 0; r < job->kernel_rows; r++) {
        const float *x = job->lines[r] + channel;
        for (int64_t k = 0; k < width->kernel; k++, weights += job->channels) {
            vec tap = vec_load_some(weights, lanes);
            UNROLL
            for (int p = 0; p < PIXELS; p++) {
                int64_t i = start + p * width->stride + k * width->dilation;
                if ((uint64_t)i < (uint64_t)width->input)
                    sums[p] = vec_fma(vec_load_some(x + i * job->channels, lanes), tap, sums[p]);
            }
        }
    }
}

ALWAYS_INLINE void store_tile(const depthwise_row *job, const vec *sums, int64_t column,
                              int64_t pixels, int64_t channel, int64_t lanes) {
    vec_epilogue epilogue = vec_epilogue_start(job->epilogue, channel, lanes);
    float *y = job->y;
    int64_t step = job->channels, offset = (job->first_pixel + column) * step + channel;
    UNROLL
    for (int p = 0; p < PIXELS; p++, offset += step) {
        KEEP_WALKING(offset);
        if (p < pixels)
            vec_epilogue_store(&epilogue, sums[p], y, offset, lanes);
    }
}

static void general_channels(const depthwise_row *job, int64_t column) {
    int64_t start = column * job->width->stride - job->width->pad_begin;
    for (int64_t channel = 0; channel < job->channels; channel += VEC_LANES) {
        vec sums[PIXELS] = {0};
        if (channel + VEC_LANES <= job->channels)
            general_tile(job, start, channel, VEC_LANES, sums);
        else
            general_tile(job, start, channel, job->channels - channel, sums);
        store_tile(job, sums, column, job->end - column, channel, job->channels - channel);
    }
}

ALWAYS_INLINE void dense_channels(const depthwise_row *job, int kernel, int stride, uint32_t inside,
                                  int64_t first, int64_t column, int64_t pixels) {
    int64_t channel = 0;
    for (; channel + VEC_LANES <= job->channels; channel += VEC_LANES) {
        vec sums[PIXELS] = {0};
        dense_tile(job, kernel, stride, inside, first, channel, VEC_LANES, sums);
        store_tile(job, sums, column, pixels, channel, VEC_LANES);
    }
    int64_t lanes = job->channels & (VEC_LANES - 1);
    if (lanes > 0) {
        vec sums[PIXELS] = {0};
        dense_tile(job, kernel, stride, inside, first, channel, lanes, sums);
        store_tile(job, sums, column, pixels, channel, lanes);
    }
}

/* A `kernel` of 0 means any. */
ALWAYS_INLINE void run_row(const depthwise_row *job, int kernel, int stride) {
    int64_t span = (int64_t)(PIXELS - 1) * stride + kernel, done = job->begin;
    for (int64_t column = job->begin; column < job->end; column += PIXELS) {
        int64_t start = column * stride - job->width->pad_begin;
        int64_t low = clamp_i64(-start, 0, span);
        int64_t high = clamp_i64(job->width->input - start, low, span);
        int64_t pixels = min_i64(PIXELS, job->end - column);
        if (kernel && high - low == span && pixels == PIXELS)
            dense_channels(job, kernel, stride, UINT32_MAX, start, column, PIXELS);
        else if (kernel && high > low)
            dense_channels(job, kernel, stride, (1U << high) - (1U << low), start + low, column,
                           pixels);
        else
            general_channels(job, column);
        int64_t pixel = job->first_pixel + done, waiting = column + pixels - done;
        if (waiting * job->channels < HOT_FLOATS && column + pixels < job->end)
            continue;
        epilogue_apply_rest(job->epilogue, job->y + pixel * job->channels, job->channels, pixel, 0,
                            waiting, job->channels);
        done += waiting;
    }
}

static void depthwise(const depthwise_row *job) {
    const window_axis *width = job->width;
    int64_t kernel = width->dilation == 1 ? width->kernel : 0;
    if (kernel == 3 && width->stride == 1)
        run_row(job, 3, 1);
    else if (kernel == 3 && width->stride == 2)
        run_row(job, 3, 2);
    else if (kernel == 5 && width->stride == 1)
        run_row(job, 5, 1);
    else if (kernel == 5 && width->stride == 2)
        run_row(job, 5, 2);
    else if (kernel == 7 && width->stride == 1)
        run_row(job, 7, 1);
    else
        run_row(job, 0, 0);
}

DEFINE_KERNELS(depthwise) = {.row = depthwise};
