#include "cpu/image/resize_kernels.h"

#include "cpu/simd/vector.h"

#include <string.h>

#define VECTORS 4

/* The lanes are neighbours at one position. */
ALWAYS_INLINE void blend(const resize_pass *pass, int64_t taps, const float *x, float *y,
                         int64_t position, int vectors, int64_t lanes) {
    vec sums[VECTORS] = {0};
    for (int64_t tap = 0; tap < taps; tap++, position += pass->output) {
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            sums[v] =
                vec_fma(vec_broadcast(pass->weights[position]),
                        vec_load_some(x + pass->offsets[position] + v * VEC_LANES, lanes), sums[v]);
    }
    UNROLL
    for (int64_t v = 0; v < vectors; v++)
        vec_store_some(y + v * VEC_LANES, sums[v], lanes);
}

/* The lanes are positions. */
ALWAYS_INLINE void blend_gathered(const resize_pass *pass, const float *x, float *y,
                                  int64_t position, int64_t lanes) {
    vec sum = vec_zero();
    for (int64_t tap = 0; tap < pass->taps; tap++, position += pass->output) {
        vec gathered = vec_zero();
        UNROLL
        for (int i = 0; i < VEC_LANES; i++)
            gathered[i] = x[pass->offsets[position + (i < lanes ? i : 0)]];
        sum = vec_fma(vec_load_some(pass->weights + position, lanes), gathered, sum);
    }
    vec_store_some(y, sum, lanes);
}

ALWAYS_INLINE void blend_positions(resize_pass pass, int64_t taps, const float *x, float *y,
                                   int64_t begin, int64_t end, int64_t width) {
    for (; begin < end; begin++) {
        int64_t i = 0, block = (int64_t)VECTORS * VEC_LANES;
        for (; i + block <= width; i += block)
            blend(&pass, taps, x + i, y + begin * pass.inner + i, begin, VECTORS, VEC_LANES);
        for (; i < width; i += VEC_LANES)
            blend(&pass, taps, x + i, y + begin * pass.inner + i, begin, 1, width - i);
    }
}

static void interpolate(const resize_pass *pass, const float *x, float *y, int64_t begin,
                        int64_t end, int64_t width) {
    if (pass->inner == 1) {
        for (; begin + VEC_LANES <= end; begin += VEC_LANES)
            blend_gathered(pass, x, y + begin, begin, VEC_LANES);
        if (begin < end)
            blend_gathered(pass, x, y + begin, begin, end - begin);
    } else if (pass->taps == 2) {
        blend_positions(*pass, 2, x, y, begin, end, width);
    } else {
        blend_positions(*pass, pass->taps, x, y, begin, end, width);
    }
}

static void stretch(const float *x, int64_t length, const int32_t *places, float *y,
                    int64_t count) {
    int64_t i = 0;
    for (; length >= VEC_LANES && i + VEC_LANES <= count; i += VEC_LANES) {
        int32_t first = (int32_t)min_i64(places[i], length - VEC_LANES);
        vec_int lanes = (vec_int)vec_load((const void *)(places + i)) - first;
        vec near = vec_load(x + first);
        vec_store(y + i, vec_permute(near, lanes));
    }
    for (; i < count; i++)
        memcpy(y + i, x + places[i], sizeof *y);
}

DEFINE_KERNELS(resize) = {.interpolate = interpolate, .stretch = stretch};
