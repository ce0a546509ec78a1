#include "cpu/quantized/quantize_vector.h"

static void quantize(const float *x, uint8_t *y, int64_t count, byte_scale to) {
    vec_scale s = vec_scale_of(to);
    for (; count > 0; count -= VEC_LANES, x += VEC_LANES, y += VEC_LANES)
        vec_store_bounded(&s, y, vec_load_some(x, count) / s.scale, count);
}

static void dequantize(const uint8_t *x, float *y, int64_t count, byte_scale from) {
    vec_scale s = vec_scale_of(from);
    for (; count > 0; count -= VEC_LANES, x += VEC_LANES, y += VEC_LANES)
        vec_store_some(y, vec_dequantize(&s, x, count), count);
}

/* The range holds 0, so the lanes past the end change nothing. */
static void measure(const float *x, int64_t count, float *extremes) {
    vec lowest[2], highest[2];
    lowest[0] = lowest[1] = vec_broadcast(extremes[0]);
    highest[0] = highest[1] = vec_broadcast(extremes[1]);
    for (int64_t i = 0; i < count;) {
        UNROLL
        for (int half = 0; half < 2; half++, i += VEC_LANES) {
            vec v = i < count ? vec_load_some(x + i, count - i) : vec_zero();
            lowest[half] = vec_min(v, lowest[half]);
            highest[half] = vec_max(v, highest[half]);
        }
    }
    extremes[0] = -vec_largest(-vec_min(lowest[0], lowest[1]));
    extremes[1] = vec_largest(vec_max(highest[0], highest[1]));
}

DEFINE_KERNELS(quantize) = {.quantize = quantize, .dequantize = dequantize, .measure = measure};
