#include "cpu/attention/cache_kernels.h"

#include "cpu/attention/cached_vectors.h"

#include <math.h>

/* The quotients from number `first` of a quantised row on, for any `count` above 0. */
ALWAYS_INLINE vec load_quotients(sard_type type, const uint8_t *row, int64_t first, int64_t count) {
    uint8_t codes[VEC_LANES] = {0};
    const uint8_t *whole = row + first;
    if (type == SARD_UINT8) {
        for (int64_t i = 0; i < VEC_LANES && i < count; i += 2) {
            codes[i] = row[(first + i) / 2] & 15;
            codes[i + 1] = row[(first + i) / 2] >> 4;
        }
        return vec_from_int(vec_load_unsigned(codes) - 8);
    }
    if (count < VEC_LANES)
        whole = memcpy(codes, whole, (size_t)count);
    if (type == SARD_INT8)
        return vec_from_int(vec_load_signed(whole));
    /* The code of NaN reads as 480, which is above every number. */
    vec x = vec_load_float8(whole, 7, 0xbf80) * 256;
    return vec_select(vec_less(vec_abs(x), vec_broadcast(480)), x, vec_broadcast(NAN));
}

ALWAYS_INLINE void widen_rows(const cached_rows *rows, sard_type type, int64_t count, float *to) {
    const cached_rows from = *rows;
    for (int64_t key = 0; key < count; key++, to += from.size) {
        const char *row = from.data + key * from.byte_stride;
        for (int64_t i = 0; i < from.size; i += VEC_LANES) {
            int64_t rest = from.size - i;
            if (type_in(type, TYPES_HALF))
                vec_store(to + i, load_some(type, row + 2 * i, rest));
            else
                vec_store(to + i, load_quotients(type, (const uint8_t *)row, i, rest) *
                                      (from.scale_step ? vec_load_some(from.scales + i, rest)
                                                       : vec_broadcast(*from.scales)));
        }
    }
}

static void widen(const cached_rows *rows, int64_t count, float *to) {
    if (rows->type == SARD_FLOAT16)
        widen_rows(rows, SARD_FLOAT16, count, to);
    else if (rows->type == SARD_BFLOAT16)
        widen_rows(rows, SARD_BFLOAT16, count, to);
    else if (rows->type == SARD_INT8)
        widen_rows(rows, SARD_INT8, count, to);
    else if (rows->type == SARD_UINT8)
        widen_rows(rows, SARD_UINT8, count, to);
    else
        widen_rows(rows, SARD_FLOAT8_E4M3FN, count, to);
}

static void normalize(const float *x, int64_t size, const float *weights, float epsilon, float *y) {
    vec squares = vec_zero();
    for (int64_t i = 0; i < size; i += VEC_LANES) {
        vec part = vec_load_some(x + i, size - i);
        squares = vec_fma(part, part, squares);
    }
    float factor = 1 / sqrtf(vec_total(squares) / (float)size + epsilon);
    for (int64_t i = 0; i < size; i += VEC_LANES)
        vec_store_some(
            y + i, vec_load_some(x + i, size - i) * factor * vec_load_some(weights + i, size - i),
            size - i);
}

static void rotate(const float *x, const float *cosines, const float *sines, int64_t pairs,
                   bool is_interleaved, float *y) {
    for (int64_t i = 0; is_interleaved && i < pairs; i++) {
        float real = x[2 * i], imaginary = x[2 * i + 1];
        y[2 * i] = cosines[i] * real - sines[i] * imaginary;
        y[2 * i + 1] = sines[i] * real + cosines[i] * imaginary;
    }
    for (int64_t i = 0; !is_interleaved && i < pairs; i += VEC_LANES) {
        int64_t rest = pairs - i;
        vec real = vec_load_some(x + i, rest), imaginary = vec_load_some(x + pairs + i, rest);
        vec cosine = vec_load_some(cosines + i, rest), sine = vec_load_some(sines + i, rest);
        vec_store_some(y + i, cosine * real - sine * imaginary, rest);
        vec_store_some(y + pairs + i, sine * real + cosine * imaginary, rest);
    }
}

DEFINE_KERNELS(cache) = {.widen = widen, .normalize = normalize, .rotate = rotate};
