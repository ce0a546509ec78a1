#include "cpu/conv/winograd_outliers_kernels.h"

#include "cpu/elementwise/epilogue_vector.h"

/* How many times the mean energy of a window the tile's may be. Just below this ratio, the error is
 * under 1e-4 of the deviation of outputs with such a window. */
#define LARGEST_RATIO 16.0F

/* Keeps energies normal, since many processors are slow on subnormal numbers. */
#define LEAST_ENERGY 0x1p-120F

enum {
    PASS_PIXELS = 8
};

/* The square of WINOGRAD_SMALL is taken as exactly a half. */
static float tap_scale(const direct_filters *filters, int64_t y, int64_t x) {
    static const float powers[] = {1, WINOGRAD_SMALL, 0.5F, WINOGRAD_SMALL / 2, 0.25F};
    return filters->is_scaled ? powers[y + x] : 1;
}

/* Up to a vector of filters, each of `length` weights, become `length` vectors. */
static void interleave(const float *weights, int64_t count, int64_t length, float *packed) {
    for (int64_t first = 0; first < length; first += VEC_LANES) {
        vec square[VEC_LANES];
        UNROLL
        for (int64_t i = 0; i < VEC_LANES; i++)
            square[i] = i < count ? vec_load_some(weights + i * length + first, length - first)
                                  : vec_zero();
        vec_transpose(square);
        for (int64_t i = 0; i < min_i64(VEC_LANES, length - first); i++)
            vec_store(packed + (first + i) * VEC_LANES, square[i]);
    }
}

static void pack(const direct_filters *filters, const float *weights, float *packed, float *gains) {
    int64_t kernel = filters->kernel, length = filters->channels * kernel * kernel;
    for (int64_t output = 0; output < filters->outputs; output += VEC_LANES) {
        interleave(weights + output * length, filters->outputs - output, length, packed);
        for (int64_t channel = 0; channel < filters->channels; channel++) {
            vec magnitude = vec_zero();
            for (int64_t y = 0; y < kernel; y++) {
                for (int64_t x = 0; x < kernel; x++, packed += VEC_LANES) {
                    magnitude += vec_abs(vec_load(packed));
                    vec_store(packed, vec_load(packed) * tap_scale(filters, y, x));
                }
            }
            gains[channel] += vec_total(magnitude);
        }
    }
}

static void winograd_measure(const float *pixels, int64_t count, int64_t channels,
                             const float *gains, float *energies) {
    for (int64_t i = 0; i < count; i++, pixels += channels) {
        vec sum = vec_broadcast(LEAST_ENERGY);
        int64_t c = 0;
        for (; c + VEC_LANES <= channels; c += VEC_LANES) {
            vec x = vec_load(pixels + c) * vec_load(gains + c);
            sum = vec_fma(x, x, sum);
        }
        if (c < channels) {
            vec x = vec_load_first(pixels + c, channels - c) * vec_load(gains + c);
            sum = vec_fma(x, x, sum);
        }
        energies[i] = vec_total(sum);
    }
}

/* Lane x stands for the outputs of column x. Over phases, the kernel may cover only a part of its
 * last tap, so a window counts only the taps that are whole. */
static bool has_outlier(const winograd_form *form, const direct_filters *filters,
                        const tile_energies *tile) {
    int64_t whole_taps = filters->kernel / filters->stride;
    int64_t size = form->side + 1 - form->taps;
    vec lines[WINOGRAD_SIDE], strips = vec_zero(), weakest = vec_broadcast(INFINITY);
    const float *row = tile->first;
    for (int64_t y = 0; y < form->side; y++, row += tile->row_stride) {
        vec line = vec_load(row) + vec_load(row + 1);
        for (int64_t x = 2; x < whole_taps; x++)
            line += vec_load(row + x);
        lines[y] = line;
        if (whole_taps < form->taps)
            line += vec_load(row + whole_taps);
        strips += line;
    }
    for (int64_t y = 0; y < tile->rows; y++) {
        vec window = lines[y] + lines[y + 1];
        for (int64_t i = 2; i < whole_taps; i++)
            window += lines[y + i];
        weakest = vec_min(weakest, window);
    }
    float total = vec_total(vec_keep_first(strips, size, vec_zero()));
    float least = -vec_largest(vec_keep_first(-weakest, tile->columns, vec_broadcast(-INFINITY)));
    float excess = total * (float)(whole_taps * whole_taps) -
                   least * (LARGEST_RATIO * (float)(size * form->side * form->taps));
    return !(excess <= 0); /* NaN too */
}

/* What output number `i` of the tile reads at tap (y, x) of the kernel. */
static const float *tap_input(const direct_tile *tile, int64_t i, int64_t y, int64_t x) {
    const winograd_tile *input = &tile->input;
    int64_t stride = tile->filters->stride;
    int64_t row = input->top + i / tile->columns + y / stride;
    int64_t column = input->left + i % tile->columns + x / stride;
    if (row < 0 || row >= input->height || column < 0 || column >= input->width)
        return tile->zeros;
    return input->image + (row * input->width + column) * input->channels +
           (y % stride * stride + x % stride) * tile->filters->channels;
}

/* Computes up to PASS_PIXELS outputs from number `first` on, for one vector of channels. */
static void convolve_pass(const direct_tile *tile, int64_t first, int64_t channel, int64_t lanes) {
    const direct_filters *filters = tile->filters;
    int64_t area = filters->kernel * filters->kernel, pixels = tile->rows * tile->columns;
    vec sums[PASS_PIXELS] = {0};
    for (int64_t tap = 0; tap < area; tap++) {
        int64_t y = tap / filters->kernel, x = tap % filters->kernel;
        const float *inputs[PASS_PIXELS];
        for (int i = 0; i < PASS_PIXELS; i++)
            inputs[i] = tap_input(tile, min_i64(first + i, pixels - 1), y, x);
        float unscale = 1 / tap_scale(filters, y, x);
        const float *weights =
            filters->packed + channel * filters->channels * area + tap * VEC_LANES;
        for (int64_t c = 0; c < filters->channels; c++, weights += area * VEC_LANES) {
            vec weight = vec_load(weights) * unscale;
            UNROLL
            for (int i = 0; i < PASS_PIXELS; i++)
                sums[i] = vec_fma(vec_broadcast(inputs[i][c]), weight, sums[i]);
        }
    }
    const winograd_tile *output = &tile->output;
    vec_epilogue epilogue = vec_epilogue_start(tile->epilogue, channel, lanes);
    UNROLL
    for (int i = 0; i < PASS_PIXELS; i++) {
        int64_t row = output->top + (first + i) / tile->columns;
        int64_t column = output->left + (first + i) % tile->columns;
        int64_t pixel = tile->first_pixel + row * output->width + column;
        if (first + i < pixels)
            vec_epilogue_store(&epilogue, sums[i], output->image,
                               pixel * output->channels + channel, lanes);
    }
}

static void winograd_direct(const direct_tile *tile) {
    for (int64_t c = 0; c < tile->count; c += VEC_LANES)
        for (int64_t first = 0; first < tile->rows * tile->columns; first += PASS_PIXELS)
            convolve_pass(tile, first, tile->channel + c, tile->count - c);
    const winograd_tile *output = &tile->output;
    int64_t pixel = tile->first_pixel + output->top * output->width + output->left;
    for (int64_t y = 0; y < tile->rows; y++, pixel += output->width)
        epilogue_apply_rest(tile->epilogue,
                            output->image + pixel * output->channels + tile->channel,
                            output->channels, pixel, tile->channel, tile->columns, tile->count);
}

DEFINE_KERNELS(winograd_outliers) = {.pack = pack,
                                     .measure = winograd_measure,
                                     .has_outlier = has_outlier,
                                     .convolve = winograd_direct};
