#include "cpu/quantized/quantize_vector.h"

static void quantize(const float *x, uint8_t *y, int64_t count, byte_scale to) {
    vec_scale s = vec_scale_of(to);
    for (; count >= FOUR_VECTORS; count -= FOUR_VECTORS, y += FOUR_VECTORS) {
        vec levels[4];
        UNROLL
        for (int v = 0; v < 4; v++, x += VEC_LANES)
            levels[v] = vec_load(x) / s.scale;
        vec_store_four_bounded(&s, y, levels);
    }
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
    vec lowest[4], highest[4];
    UNROLL
    for (int v = 0; v < 4; v++) {
        lowest[v] = vec_broadcast(extremes[0]);
        highest[v] = vec_broadcast(extremes[1]);
    }
    for (; count >= FOUR_VECTORS; count -= FOUR_VECTORS) {
        UNROLL
        for (int v = 0; v < 4; v++, x += VEC_LANES) {
            lowest[v] = vec_min(vec_load(x), lowest[v]);
            highest[v] = vec_max(vec_load(x), highest[v]);
        }
    }
    vec low = vec_min(vec_min(lowest[0], lowest[1]), vec_min(lowest[2], lowest[3]));
    vec high = vec_max(vec_max(highest[0], highest[1]), vec_max(highest[2], highest[3]));
    for (int64_t i = 0; i < count; i += VEC_LANES) {
        low = vec_min(vec_load_some(x + i, count - i), low);
        high = vec_max(vec_load_some(x + i, count - i), high);
    }
    extremes[0] = -vec_largest(-low);
    extremes[1] = vec_largest(high);
}

DEFINE_KERNELS(quantize) = {.quantize = quantize, .dequantize = dequantize, .measure = measure};
