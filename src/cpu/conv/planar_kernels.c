#include "cpu/conv/planar_kernels.h"

#include "cpu/simd/vector.h"

#include <math.h>
#include <string.h>

#define VECTORS 4
#define MOST_SPAN (PLANAR_COLUMNS * PLANAR_MOST_STRIDE + PLANAR_MOST_REACH)

static void start(planar_run *run, float result) {
    for (int64_t i = 0; i < run->count; i += VEC_LANES) {
        vec_store(run->results + i, vec_broadcast(result));
        if (run->code == PLANAR_PLACED_MAXIMUM)
            *(vec_int *)(run->places + i) = (vec_int){0} + PLANAR_NO_PLACE;
    }
}

/* May read all of `stride` vectors. */
ALWAYS_INLINE vec load_strided(const float *x, int64_t stride) {
    static const int32_t doubled[16] = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    vec result = vec_load(x);
    if (stride == 2) {
        vec_int evens;
        memcpy(&evens, doubled, sizeof evens);
        evens &= VEC_LANES - 1;
        return vec_keep_first(vec_permute(result, evens), VEC_LANES / 2,
                              vec_permute(vec_load(x + VEC_LANES), evens));
    }
    if (stride != 1) {
        UNROLL
        for (int i = 1; i < VEC_LANES; i++)
            result[i] = x[i * stride];
    }
    return result;
}

/* `taken` where x replaces `best`, else `kept`. */
ALWAYS_INLINE vec if_better(vec x, vec best, vec taken, vec kept) {
    vec result = vec_select(vec_equal(x, x), vec_select(vec_less(best, x), taken, kept), taken);
    return vec_select(vec_equal(best, best), result, kept);
}

ALWAYS_INLINE void take_vectors(planar_run *run, planar_code code, int64_t stride, const float *x,
                                const float *weights, int32_t place, int64_t first, int vectors) {
    vec results[VECTORS];
    vec_int *places = (vec_int *)(run->places + first);
    UNROLL
    for (int64_t v = 0; v < vectors; v++)
        results[v] = vec_load(run->results + first + v * VEC_LANES);
    for (int64_t k = 0, taps = run->width->kernel, step = run->width->dilation; k < taps; k++) {
        UNROLL
        for (int64_t v = 0; v < vectors; v++) {
            vec next = load_strided(x + (first + v * VEC_LANES) * stride + k * step, stride);
            if (code == PLANAR_WEIGHTED_SUM) {
                results[v] = vec_fma(next, vec_broadcast(weights[k]), results[v]);
            } else if (code == PLANAR_SUM) {
                results[v] += next;
            } else if (code == PLANAR_MAXIMUM) {
                results[v] = vec_max_or_nan(next, results[v]);
            } else {
                vec_int here = (vec_int){0} + (place + (int32_t)(k * step));
                places[v] = (vec_int)if_better(next, results[v], (vec)here, (vec)places[v]);
                results[v] = if_better(next, results[v], next, results[v]);
            }
        }
    }
    UNROLL
    for (int64_t v = 0; v < vectors; v++)
        vec_store(run->results + first + v * VEC_LANES, results[v]);
}

ALWAYS_INLINE void take_windows(planar_run *run, planar_code code, const float *x,
                                const float *weights, int32_t place) {
    int64_t first = 0, block = (int64_t)VECTORS * VEC_LANES, stride = run->width->stride;
    for (; stride == 1 && first + block <= run->count; first += block)
        take_vectors(run, code, 1, x, weights, place, first, VECTORS);
    for (; stride == 2 && first + block <= run->count; first += block)
        take_vectors(run, code, 2, x, weights, place, first, VECTORS);
    for (; first < run->count; first += VEC_LANES)
        take_vectors(run, code, stride, x, weights, place, first, 1);
}

static void fill(float *y, int64_t count, float number) {
    for (; count > 0; count -= VEC_LANES, y += VEC_LANES)
        vec_store_some(y, vec_broadcast(number), count);
}

static void take_line(planar_run *run, const float *line, const float *weights, int32_t place) {
    const window_axis *width = run->width;
    int64_t first = run->begin * width->stride - width->pad_begin;
    int64_t span =
        round_up(run->count, VEC_LANES) * width->stride + (width->kernel - 1) * width->dilation;
    int64_t low = clamp_i64(-first, 0, span), high = clamp_i64(width->input - first, low, span);
    float padded[MOST_SPAN];
    const float *x = high - low == span ? line + first : padded;
    if (x == padded) {
        float outside = run->code < PLANAR_MAXIMUM ? 0 : -INFINITY;
        fill(padded, low, outside);
        if (high > low)
            memcpy(padded + low, line + (first + low), (size_t)(high - low) * sizeof *line);
        fill(padded + high, span - high, outside);
    }
    if (run->code == PLANAR_WEIGHTED_SUM)
        take_windows(run, PLANAR_WEIGHTED_SUM, x, weights, place);
    else if (run->code == PLANAR_SUM)
        take_windows(run, PLANAR_SUM, x, weights, place);
    else if (run->code == PLANAR_MAXIMUM)
        take_windows(run, PLANAR_MAXIMUM, x, weights, place);
    else
        take_windows(run, PLANAR_PLACED_MAXIMUM, x, weights, place);
}

static void store(const planar_run *run, float *y, float divisor) {
    for (int64_t i = 0; i < run->count; i += VEC_LANES)
        vec_store_some(y + i, vec_load(run->results + i) / divisor, run->count - i);
}

DEFINE_KERNELS(planar) = {.start = start, .take_line = take_line, .store = store};
