#include "cpu/conv/depthwise_kernels.h"

#include "cpu/elementwise/epilogue_vector.h"

/* Output pixels side by side. Common image widths are multiples of it. */
#define PIXELS 7
#define WIDEST 7
#define LINE_FLOATS 16                                 /* in a cache line */
#define PANEL ((int64_t)VEC_REGISTERS / 8 * VEC_LANES) /* as in gemm_kernels.c */
#define HOT_FLOATS 1024 /* results that are gathered before the rest of the epilogue runs */

/* A kernel with no dilation, over one tile. Bit i of `inside` says that the tile's input column i
 * exists, and `first` is the lowest that does. */
typedef struct tile_window {
    int kernel, stride;
    uint32_t inside;
    int64_t first;
} tile_window;

/* Adds one row of the kernel. Each input is loaded once: `lanes` of it, or one number for all
 * lanes. */
ALWAYS_INLINE void add_line(tile_window w, const vec *taps, const float *line, int64_t step,
                            bool broadcasts, int64_t lanes, vec *sums) {
    uintptr_t x = (uintptr_t)line;
    _Pragma("GCC unroll 32") for (int i = 0; i < (PIXELS - 1) * w.stride + w.kernel; i++) {
        if (!(w.inside >> i & 1))
            continue;
        vec pixel;
        if (broadcasts)
            pixel = vec_broadcast(*(const float *)x);
        else
            pixel = vec_load_some((const float *)x, lanes);
        /* A large window reads more streams than the processor follows. */
        if (!broadcasts && w.kernel > 3)
            fetch_element((const float *)x, LINE_FLOATS);
        x += (uintptr_t)step * sizeof(float);
        KEEP_WALKING(x);
        UNROLL
        for (int k = 0; k < w.kernel; k++)
            if (i >= k && (i - k) % w.stride == 0 && (i - k) / w.stride < PIXELS)
                sums[(i - k) / w.stride] = vec_fma(pixel, taps[k], sums[(i - k) / w.stride]);
    }
}

/* Returns the weights of the kernel's next row. */
ALWAYS_INLINE const float *add_dense_line(tile_window w, const float *weights, const float *line,
                                          int64_t step, int64_t lanes, vec *sums) {
    vec taps[WIDEST];
    UNROLL
    for (int k = 0; k < w.kernel; k++, weights += step) {
        KEEP_WALKING(weights);
        taps[k] = vec_load_some(weights, lanes);
    }
    add_line(w, taps, line, step, false, lanes, sums);
    return weights;
}

ALWAYS_INLINE void dense_tile(const depthwise_row *job, tile_window w, int64_t channel,
                              int64_t lanes, vec *sums) {
    int64_t step = job->channels;
    const float *weights = job->weights + job->first_row * w.kernel * step + channel;
    for (int64_t r = 0; r < job->kernel_rows; r++)
        weights =
            add_dense_line(w, weights, job->lines[r] + w.first * step + channel, step, lanes, sums);
}

/* For a vector of outputs from number `output` of the group that starts at `channel`. */
ALWAYS_INLINE void grouped_tile(const depthwise_row *job, tile_window w, const float *group,
                                int64_t channel, int64_t output, vec *sums) {
    int64_t size = job->group_size, step = job->channels, panel = output - output % PANEL;
    int64_t width = min_i64(PANEL, round_up(size, VEC_LANES) - panel), tap_size = size * width;
    const float *weights = group + panel * job->kernel_height * w.kernel * size + output % PANEL +
                           job->first_row * w.kernel * tap_size;
    for (int64_t r = 0; r < job->kernel_rows; r++, weights += (w.kernel - 1) * tap_size) {
        const float *x = job->lines[r] + w.first * step + channel;
        for (const float *end = x + size; x < end; x++, weights += width) {
            vec taps[WIDEST];
            UNROLL
            for (int k = 0; k < w.kernel; k++)
                taps[k] = vec_load(weights + k * tap_size);
            add_line(w, taps, x, step, true, VEC_LANES, sums);
        }
    }
}

ALWAYS_INLINE void general_tile(const depthwise_row *job, int64_t start, int64_t channel,
                                int64_t lanes, vec *sums) {
    const window_axis *width = job->width;
    const float *weights = job->weights + job->first_row * width->kernel * job->channels + channel;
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
    /* It pays to leave out a clamp that does nothing. */
    bool only_biases = !epilogue.residual && !job->epilogue->clamps;
    if (only_biases && pixels >= PIXELS && lanes >= VEC_LANES) {
        UNROLL
        for (int p = 0; p < PIXELS; p++, offset += step) {
            KEEP_WALKING(offset);
            vec_store(y + offset, sums[p] + epilogue.bias);
        }
        return;
    }
    UNROLL
    for (int p = 0; p < PIXELS; p++, offset += step) {
        KEEP_WALKING(offset);
        if (p < pixels)
            vec_epilogue_store(&epilogue, sums[p], y, offset, lanes);
    }
}

static void general_channels(const depthwise_row *job, int64_t column) {
    int64_t start = column * job->width->stride - job->width->pad_begin;
    for (int64_t channel = job->first_channel; channel < job->end_channel; channel += VEC_LANES) {
        vec sums[PIXELS] = {0};
        if (channel + VEC_LANES <= job->end_channel)
            general_tile(job, start, channel, VEC_LANES, sums);
        else
            general_tile(job, start, channel, job->end_channel - channel, sums);
        store_tile(job, sums, column, job->end - column, channel, job->end_channel - channel);
    }
}

/* The commonest tiles: 3x3, with all their rows and pixels, a bias and no residual. They are so
 * short that reading the job again after each store would cost an eighth. Returns the first channel
 * that is left. */
ALWAYS_INLINE int64_t square_channels(const depthwise_row *job, tile_window w, int64_t column) {
    const bound_epilogue *bound = job->epilogue;
    if (w.kernel != 3 || job->kernel_rows != 3 || !bound->bias || bound->residual)
        return job->first_channel;
    int64_t step = job->channels, channel = job->first_channel, end = job->end_channel;
    const float *lines[] = {job->lines[0] + w.first * step, job->lines[1] + w.first * step,
                            job->lines[2] + w.first * step};
    const float *first_weights = job->weights + job->first_row * 3 * step,
                *bias = bound->bias->data;
    float *y = job->y + (job->first_pixel + column) * step;
    vec_epilogue epilogue = vec_epilogue_start(bound, 0, 1);
    for (; channel + VEC_LANES <= end; channel += VEC_LANES) {
        vec sums[PIXELS] = {0};
        const float *weights = first_weights + channel;
        UNROLL
        for (int r = 0; r < 3; r++)
            weights = add_dense_line(w, weights, lines[r] + channel, step, VEC_LANES, sums);
        epilogue.bias = vec_load(bias + channel);
        epilogue.residual = NULL;
        int64_t offset = channel;
        UNROLL
        for (int p = 0; p < PIXELS; p++, offset += step) {
            KEEP_WALKING(offset);
            vec_epilogue_store(&epilogue, sums[p], y, offset, VEC_LANES);
        }
    }
    return channel;
}

ALWAYS_INLINE void dense_channels(const depthwise_row *job, tile_window w, int64_t column,
                                  int64_t pixels, int64_t channel) {
    for (; channel + VEC_LANES <= job->end_channel; channel += VEC_LANES) {
        vec sums[PIXELS] = {0};
        dense_tile(job, w, channel, VEC_LANES, sums);
        store_tile(job, sums, column, pixels, channel, VEC_LANES);
    }
    int64_t lanes = (job->end_channel - channel) & (VEC_LANES - 1);
    if (lanes > 0) {
        vec sums[PIXELS] = {0};
        dense_tile(job, w, channel, lanes, sums);
        store_tile(job, sums, column, pixels, channel, lanes);
    }
}

ALWAYS_INLINE void grouped_channels(const depthwise_row *job, tile_window w, int64_t column,
                                    int64_t pixels) {
    int64_t size = job->group_size;
    const float *group = job->weights;
    for (int64_t channel = 0; channel < job->channels; channel += size) {
        for (int64_t output = 0; output < size; output += VEC_LANES) {
            vec sums[PIXELS] = {0};
            grouped_tile(job, w, group, channel, output, sums);
            store_tile(job, sums, column, pixels, channel + output, size - output);
        }
        group += job->kernel_height * w.kernel * size * round_up(size, VEC_LANES);
    }
}

/* A `kernel` of 0 means any. */
ALWAYS_INLINE void run_row(const depthwise_row *job, int kernel, int stride, bool is_grouped) {
    int64_t span = (int64_t)(PIXELS - 1) * stride + kernel, done = job->begin;
    for (int64_t column = job->begin; column < job->end; column += PIXELS) {
        int64_t start = column * stride - job->width->pad_begin;
        int64_t low = clamp_i64(-start, 0, span);
        int64_t high = clamp_i64(job->width->input - start, low, span);
        int64_t pixels = min_i64(PIXELS, job->end - column);
        tile_window w = {.kernel = kernel,
                         .stride = stride,
                         .inside = (1U << high) - (1U << low),
                         .first = high > low ? start + low : 0};
        /* Most tiles lack only the usual padding, and need no branch for their other columns. */
        uint32_t middle = (1U << (span - kernel / 2)) - (1U << kernel / 2);
        bool is_usual = kernel && (w.inside & middle) == middle && pixels == PIXELS;
        tile_window usual = w;
        KEEP_WALKING(usual.inside); /* or the compiler puts the equal mask in its place */
        usual.inside |= middle;
        if (is_grouped && is_usual)
            grouped_channels(job, usual, column, PIXELS);
        else if (is_grouped)
            grouped_channels(job, w, column, pixels);
        else if (is_usual)
            dense_channels(job, usual, column, PIXELS, square_channels(job, usual, column));
        else if (kernel && high > low)
            dense_channels(job, w, column, pixels, job->first_channel);
        else
            general_channels(job, column);
        int64_t pixel = job->first_pixel + done, waiting = column + pixels - done;
        if (waiting * job->channels < HOT_FLOATS && column + pixels < job->end)
            continue;
        epilogue_apply_rest(job->epilogue, job->y + pixel * job->channels + job->first_channel,
                            job->channels, pixel, job->first_channel, waiting,
                            job->end_channel - job->first_channel);
        done += waiting;
    }
}

static void grouped(const depthwise_row *job) {
    if (job->width->stride == 1)
        run_row(job, 3, 1, true);
    else
        run_row(job, 3, 2, true);
}

static void depthwise(const depthwise_row *job) {
    const window_axis *width = job->width;
    int64_t kernel = width->dilation == 1 ? width->kernel : 0;
    if (kernel == 3 && width->stride == 1)
        run_row(job, 3, 1, false);
    else if (kernel == 3 && width->stride == 2)
        run_row(job, 3, 2, false);
    else if (kernel == 5 && width->stride == 1)
        run_row(job, 5, 1, false);
    else if (kernel == 5 && width->stride == 2)
        run_row(job, 5, 2, false);
    else if (kernel == 7 && width->stride == 1)
        run_row(job, 7, 1, false);
    else
        run_row(job, 0, 0, false);
}

ALWAYS_INLINE void sum_vectors(const float *x, int64_t pixels, int64_t channels, float divisor,
                               float *y, int64_t vectors, int64_t lanes) {
    vec sums[4] = {0};
    for (int64_t p = 0; p < pixels; p++) {
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            sums[v] += vec_load_some(x + p * channels + v * VEC_LANES, lanes);
    }
    UNROLL
    for (int64_t v = 0; v < vectors; v++)
        vec_store_some(y + v * VEC_LANES, sums[v] / divisor, lanes);
}

static void sum_pixels(const float *x, int64_t pixels, int64_t channels, int64_t count,
                       float divisor, float *y) {
    int64_t n = 0, four = 4 * (int64_t)VEC_LANES;
    for (; n + four <= count; n += four)
        sum_vectors(x + n, pixels, channels, divisor, y + n, 4, VEC_LANES);
    for (; n < count; n += VEC_LANES)
        sum_vectors(x + n, pixels, channels, divisor, y + n, 1, count - n);
}

static void scale_pixels(const float *x, int64_t pixels, int64_t channels, const float *scales,
                         float *y) {
    int64_t two = 2 * (int64_t)VEC_LANES;
    for (; pixels > 0; pixels--, x += channels, y += channels) {
        int64_t n = 0;
        for (; n + two <= channels; n += two) {
            UNROLL
            for (int64_t v = 0; v < two; v += VEC_LANES)
                vec_store(y + n + v, vec_load(x + n + v) * vec_load(scales + n + v));
        }
        for (int64_t lanes; (lanes = channels - n) > 0; n += VEC_LANES)
            vec_store_some(y + n, vec_load_some(x + n, lanes) * vec_load_some(scales + n, lanes),
                           lanes);
    }
}

DEFINE_KERNELS(depthwise) = {.lanes = VEC_LANES,
                             .row = depthwise,
                             .grouped_row = grouped,
                             .sum_pixels = sum_pixels,
                             .scale_pixels = scale_pixels};
