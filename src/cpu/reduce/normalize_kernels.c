#include "cpu/reduce/normalize_kernels.h"

#include "cpu/elementwise/epilogue_vector.h"
#include "cpu/reduce/reduction_vector.h"
#include "cpu/simd/functions.h"

#include <string.h>

enum {
    ROWS = 8 /* whose statistics are found together, since each is a long chain of dependences */
};

ALWAYS_INLINE void rescale(const layer_rows *rows, bool has_epilogue, int64_t row, int64_t column,
                           int64_t lanes, float mean, float factor) {
    int64_t offset = row * rows->length + column;
    vec y = (vec_load_some(rows->x + offset, lanes) - mean) * factor;
    vec scale = vec_load_some(rows->scale + row * rows->scale_stride + column, lanes);
    vec bias = rows->bias ? vec_load_some(rows->bias + row * rows->bias_stride + column, lanes)
                          : -vec_zero();
    y = vec_fma(y, scale, bias);
    if (has_epilogue) {
        vec_epilogue epilogue = vec_epilogue_start(rows->epilogue, column, lanes);
        vec_epilogue_store(&epilogue, y, rows->y, offset, lanes);
    } else {
        vec_store_some(rows->y + offset, y, lanes);
    }
}

ALWAYS_INLINE void rescale_row(layer_rows rows, bool has_epilogue, int64_t row, float mean,
                               float factor) {
    int64_t i = 0;
    for (; i + VEC_LANES <= rows.length; i += VEC_LANES)
        rescale(&rows, has_epilogue, row, i, VEC_LANES, mean, factor);
    if (i < rows.length)
        rescale(&rows, has_epilogue, row, i, rows.length - i, mean, factor);
}

static void add_residual(const layer_rows *rows, int64_t first, int64_t end) {
    const float *x = rows->x, *residual = rows->residual;
    float *sum = rows->sum;
    for (int64_t i = first; i < end; i += VEC_LANES)
        vec_store_some(
            sum + i, vec_load_some(x + i, end - i) + vec_load_some(residual + i, end - i), end - i);
}

static void normalize_layer(const layer_rows *given) {
    layer_rows summed = *given;
    const layer_rows *rows = &summed;
    if (given->residual)
        summed.x = given->sum;
    const bound_epilogue *bound = rows->epilogue;
    int64_t length = rows->length;
    for (int64_t row = rows->first; row < rows->end; row += ROWS) {
        int64_t count = min_i64(ROWS, rows->end - row);
        if (given->residual)
            add_residual(given, row * length, (row + count) * length);
        const float *x = rows->x + row * length;
        float means[ROWS] = {0}, factors[ROWS];
        for (int64_t r = 0; rows->centers && r < count; r++)
            means[r] = (float)(reduction_long_row(REDUCTION_SUM, x + r * length, length, 0) /
                               (double)length);
        for (int64_t r = 0; r < count; r++) {
            double squares =
                reduction_long_row(REDUCTION_SUM_SQUARE, x + r * length, length, means[r]);
            factors[r] = 1 / sqrtf((float)squares / (float)length + rows->epsilon);
        }
        for (int64_t r = 0; r < count; r++) {
            if (bound->bias || bound->residual || bound->clamps)
                rescale_row(*rows, true, row + r, means[r], factors[r]);
            else
                rescale_row(*rows, false, row + r, means[r], factors[r]);
        }
        epilogue_apply_rest(bound, rows->y + row * length, length, row, 0, count, length);
    }
}

/* A NaN may be passed over, since it reaches the sum anyway. */
ALWAYS_INLINE float largest_of(const float *x, int64_t length) {
    vec best = vec_broadcast(-INFINITY);
    for (; length >= VEC_LANES; length -= VEC_LANES, x += VEC_LANES)
        best = vec_max(vec_load(x), best);
    if (length > 0)
        best = vec_max(vec_keep_first(vec_load_first(x, length), length, best), best);
    return vec_largest(best);
}

/* Stores the exponentials, or for the logarithm their arguments, and returns their sum. */
ALWAYS_INLINE float exponentiate(const float *x, float *y, int64_t length, float largest,
                                 bool takes_log) {
    vec sum = vec_zero();
    for (; length >= VEC_LANES; length -= VEC_LANES, x += VEC_LANES, y += VEC_LANES) {
        vec shifted = vec_load(x) - largest, weight = vec_exp(shifted);
        vec_store(y, takes_log ? shifted : weight);
        sum += weight;
    }
    if (length > 0) {
        vec shifted = vec_keep_first(vec_load_first(x, length) - largest, length, vec_zero());
        vec weight = vec_exp(shifted);
        vec_store_first(y, takes_log ? shifted : weight, length);
        sum += vec_keep_first(weight, length, vec_zero());
    }
    return vec_total(sum);
}

ALWAYS_INLINE void divide_row(float *y, int64_t length, float sum, bool takes_log) {
    float correction = takes_log ? logf(sum) : 1 / sum;
    for (; length > 0; length -= VEC_LANES, y += VEC_LANES) {
        vec weight = vec_load_some(y, length);
        vec_store_some(y, takes_log ? weight - correction : weight * correction, length);
    }
}

ALWAYS_INLINE void softmax_rows(const float *x, float *y, int64_t rows, int64_t length,
                                bool takes_log) {
    for (int64_t row = 0; row < rows; row += ROWS) {
        int64_t count = min_i64(ROWS, rows - row);
        float largest[ROWS];
        double sums[ROWS] = {0};
        for (int64_t r = 0; r < count; r++)
            largest[r] = largest_of(x + (row + r) * length, length);
        for (int64_t r = 0; r < count; r++)
            for (int64_t i = 0, start = (row + r) * length; i < length; i += REDUCTION_CHUNK)
                sums[r] +=
                    exponentiate(x + start + i, y + start + i, min_i64(REDUCTION_CHUNK, length - i),
                                 largest[r], takes_log);
        for (int64_t r = 0; r < count; r++)
            divide_row(y + (row + r) * length, length, (float)sums[r], takes_log);
    }
}

static void softmax(const float *x, float *y, int64_t rows, int64_t length, bool takes_log) {
    if (takes_log)
        softmax_rows(x, y, rows, length, true);
    else
        softmax_rows(x, y, rows, length, false);
}

static void softmax_columns(const float *x, float *y, int64_t columns, int64_t length,
                            int64_t stride, bool takes_log) {
    for (; columns > 0; columns -= VEC_LANES, x += VEC_LANES, y += VEC_LANES) {
        vec largest = vec_broadcast(-INFINITY), sum = vec_zero();
        for (int64_t i = 0; i < length * stride; i += stride)
            largest = vec_max(vec_load_some(x + i, columns), largest);
        for (int64_t i = 0; i < length * stride; i += stride) {
            vec shifted = vec_load_some(x + i, columns) - largest, weight = vec_exp(shifted);
            vec_store_some(y + i, takes_log ? shifted : weight, columns);
            sum += weight;
        }
        vec correction = 1 / sum;
        if (takes_log)
            correction = vec_log(sum);
        for (int64_t i = 0; i < length * stride; i += stride) {
            vec weight = vec_load_some(y + i, columns);
            vec_store_some(y + i, takes_log ? weight - correction : weight * correction, columns);
        }
    }
}

static void lrn(const lrn_window *window, const float *x, float *y, int64_t pixels,
                float *squares) {
    int64_t channels = window->channels, taps = window->before + 1 + window->after;
    memset(squares, 0, (size_t)(channels + taps - 1) * sizeof *squares);
    for (; pixels > 0; pixels--, x += channels, y += channels) {
        for (int64_t c = 0; c < channels; c += VEC_LANES) {
            vec some = vec_load_some(x + c, channels - c);
            vec_store_some(squares + window->before + c, some * some, channels - c);
        }
        for (int64_t c = 0; c < channels; c += VEC_LANES) {
            vec sum = vec_zero();
            for (int64_t tap = 0; tap < taps; tap++)
                sum += vec_load_some(squares + c + tap, channels - c);
            vec base = sum * window->scale + window->bias, power;
            if (window->beta == 0.75F)
                power = vec_sqrt(base) * vec_sqrt(vec_sqrt(base));
            else
                power = vec_pow(base, vec_broadcast(window->beta));
            vec_store_some(y + c, vec_load_some(x + c, channels - c) / power, channels - c);
        }
    }
}

DEFINE_KERNELS(normalize) = {
    .layer = normalize_layer, .softmax = softmax, .softmax_columns = softmax_columns, .lrn = lrn};
