#include "cpu/image/pool_kernels.h"

#include "cpu/simd/vector.h"

#include <math.h>

#define VECTORS 4

ALWAYS_INLINE void pool_vectors(const pool_window *window, float *y, int64_t channel, int vectors,
                                int64_t lanes, bool is_maximum, float divisor) {
    vec results[VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        results[v] = vec_broadcast(is_maximum ? -INFINITY : 0);
    for (int64_t d = 0; d < window->counts[0]; d++) {
        for (int64_t h = 0; h < window->counts[1]; h++) {
            int64_t offset = d * window->steps[0] + h * window->steps[1] + channel;
            for (int64_t w = 0; w < window->counts[2]; w++, offset += window->steps[2]) {
                UNROLL
                for (int64_t v = 0; v < vectors; v++) {
                    vec x = vec_load_some((const float *)window->x + offset + v * VEC_LANES, lanes);
                    if (is_maximum)
                        results[v] = vec_max_or_nan(x, results[v]);
                    else
                        results[v] += x;
                }
            }
        }
    }
    UNROLL
    for (int64_t v = 0; v < vectors; v++)
        vec_store_some(y + channel + v * VEC_LANES, results[v] / divisor, lanes);
}

ALWAYS_INLINE void pool_pixel(const pool_window *window, float *y, int64_t channels,
                              bool is_maximum, float divisor) {
    int64_t channel = 0, block = (int64_t)VECTORS * VEC_LANES;
    for (; channel + block <= channels; channel += block)
        pool_vectors(window, y, channel, VECTORS, VEC_LANES, is_maximum, divisor);
    for (; channel < channels; channel += VEC_LANES)
        pool_vectors(window, y, channel, 1, channels - channel, is_maximum, divisor);
}

static void pool_maximum(const pool_window *window, float *y, int64_t channels) {
    pool_pixel(window, y, channels, true, 1);
}

static void pool_average(const pool_window *window, float *y, int64_t channels, float divisor) {
    pool_pixel(window, y, channels, false, divisor);
}

/* The compiler makes vectors of these loops, since `count` is a constant. */
ALWAYS_INLINE void pool_bytes(const pool_window *window, uint8_t *y, int64_t channel, int count,
                              uint8_t flip) {
    uint8_t results[sizeof(vec)] = {0};
    for (int64_t d = 0; d < window->counts[0]; d++) {
        for (int64_t h = 0; h < window->counts[1]; h++) {
            int64_t offset = d * window->steps[0] + h * window->steps[1] + channel;
            for (int64_t w = 0; w < window->counts[2]; w++, offset += window->steps[2]) {
                for (int i = 0; i < count; i++) {
                    uint8_t x = ((const uint8_t *)window->x)[offset + i] ^ flip;
                    results[i] = x > results[i] ? x : results[i];
                }
            }
        }
    }
    for (int i = 0; i < count; i++)
        y[channel + i] = results[i] ^ flip;
}

/* The last vector may overlap the one before it. */
static void pool_maximum_bytes(const pool_window *window, uint8_t *y, int64_t channels, int flip) {
    int64_t whole = sizeof(vec);
    if (channels >= whole)
        for (int64_t channel = 0; channel < channels; channel += whole)
            pool_bytes(window, y, min_i64(channel, channels - whole), sizeof(vec), (uint8_t)flip);
    else if (channels >= 16)
        for (int64_t channel = 0; channel < channels; channel += 16)
            pool_bytes(window, y, min_i64(channel, channels - 16), 16, (uint8_t)flip);
    else
        for (int64_t channel = 0; channel < channels; channel++)
            pool_bytes(window, y, channel, 1, (uint8_t)flip);
}

DEFINE_KERNELS(pool) = {
    .maximum = pool_maximum, .average = pool_average, .maximum_bytes = pool_maximum_bytes};
