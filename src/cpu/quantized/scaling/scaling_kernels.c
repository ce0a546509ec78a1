#include "cpu/quantized/scaling/scaling_kernels.h"

#include "cpu/quantized/quantize_vector.h"

typedef uint16_t vec_shorts __attribute__((vector_size(VEC_LANES * 2)));

ALWAYS_INLINE int64_t size_of(sard_type type) {
    return type == SARD_INT32 ? 4 : type == SARD_INT16 || type == SARD_UINT16 ? 2 : 1;
}

/* Up to VEC_LANES levels from element `at` on. */
ALWAYS_INLINE vec_int load_levels(sard_type type, const void *x, int64_t at, int64_t count) {
    char padded[sizeof(vec)] = {0};
    const void *from = (const char *)x + at * size_of(type);
    if (count < VEC_LANES)
        from = memcpy(padded, from, (size_t)(count * size_of(type)));
    if (size_of(type) == 1)
        return type == SARD_INT8 ? vec_load_signed(from) : vec_load_unsigned(from);
    if (type == SARD_INT32)
        return vec_load_int(from);
    return type == SARD_INT16 ? (vec_load_shorts(from) ^ 0x8000) - 0x8000 : vec_load_shorts(from);
}

ALWAYS_INLINE void convert_vector(sard_type type, bool quantizes, const scaled_run *run, int64_t at,
                                  int64_t count, vec scale, vec_int zero) {
    if (!quantizes) {
        vec levels = vec_from_int(load_levels(type, run->x, at, count) - zero);
        vec_store_some((float *)run->y + at, levels * scale, count);
        return;
    }
    int32_t steps = size_of(type) == 1 ? 256 : 65536;
    int32_t lowest = type == SARD_INT8 || type == SARD_INT16 ? -steps / 2 : 0;
    vec x = vec_load_some((const float *)run->x + at, count) / scale;
    x = vec_min(vec_max(x, vec_from_int(lowest - zero)), vec_from_int(lowest + steps - 1 - zero));
    vec_int levels = vec_nearest(x) + zero;
    if (size_of(type) == 1) {
        vec_store_some_bytes((uint8_t *)run->y + at, levels, count);
    } else {
        vec_shorts shorts = __builtin_convertvector(levels, vec_shorts);
        memcpy((uint16_t *)run->y + at, &shorts, (size_t)count * sizeof(uint16_t));
    }
}

/* Converts up to VEC_LANES elements that each have their own scale. */
ALWAYS_INLINE void convert_varying(sard_type type, bool quantizes, const scaled_run *run,
                                   int64_t at, int64_t count) {
    vec_int zero = run->zero_points ? load_levels(type, run->zero_points, at, count) : (vec_int){0};
    convert_vector(type, quantizes, run, at, count, vec_load_some(run->scales + at, count), zero);
}

ALWAYS_INLINE void convert_run(sard_type type, bool quantizes, scaled_run run) {
    int64_t at = 0;
    if (!run.shares_scale) {
        for (; at + VEC_LANES <= run.count; at += VEC_LANES)
            convert_varying(type, quantizes, &run, at, VEC_LANES);
        if (at < run.count)
            convert_varying(type, quantizes, &run, at, (run.count - at) % VEC_LANES);
        return;
    }
    vec scale = vec_broadcast(*run.scales);
    vec_int zero =
        vec_broadcast_int(run.zero_points ? (int32_t)element_int64(type, run.zero_points, 0) : 0);
    for (; at + VEC_LANES <= run.count; at += VEC_LANES)
        convert_vector(type, quantizes, &run, at, VEC_LANES, scale, zero);
    if (at < run.count)
        convert_vector(type, quantizes, &run, at, (run.count - at) % VEC_LANES, scale, zero);
}

ALWAYS_INLINE void convert_any(bool quantizes, const scaled_run *run) {
    if (run->type == SARD_INT8)
        convert_run(SARD_INT8, quantizes, *run);
    else if (run->type == SARD_UINT8)
        convert_run(SARD_UINT8, quantizes, *run);
    else if (run->type == SARD_INT16)
        convert_run(SARD_INT16, quantizes, *run);
    else if (run->type == SARD_UINT16 || quantizes)
        convert_run(SARD_UINT16, quantizes, *run);
    else
        convert_run(SARD_INT32, false, *run);
}

static void quantize_run(const scaled_run *run) {
    convert_any(true, run);
}

static void dequantize_run(const scaled_run *run) {
    convert_any(false, run);
}

ALWAYS_INLINE vec_int requantized(byte_operation operation, const vec_scale *scales,
                                  const uint8_t *a, const uint8_t *b, int64_t count) {
    vec x = vec_dequantize(&scales[0], a, count);
    if (operation == BYTES_ADD)
        x += vec_dequantize(&scales[1], b, count);
    if (operation == BYTES_MULTIPLY)
        x *= vec_dequantize(&scales[1], b, count);
    return vec_nearest(vec_bound(&scales[2], x / scales[2].scale));
}

ALWAYS_INLINE void requantize_all(byte_operation operation, const uint8_t *a, const uint8_t *b,
                                  uint8_t *y, int64_t count, const byte_scale *given) {
    const vec_scale scales[] = {vec_scale_of(given[0]), vec_scale_of(given[1]),
                                vec_scale_of(given[2])};
    int64_t i = 0, pair = 2 * (int64_t)VEC_LANES;
    for (; i + pair <= count; i += pair)
        vec_store_two_of_bytes(
            y + i, requantized(operation, scales, a + i, b + i, VEC_LANES),
            requantized(operation, scales, a + i + VEC_LANES, b + i + VEC_LANES, VEC_LANES),
            scales[2].stored_zero);
    for (; i < count; i += VEC_LANES)
        vec_store_some_bytes(
            y + i, requantized(operation, scales, a + i, b + i, count - i) + scales[2].stored_zero,
            count - i);
}

static void requantize(byte_operation operation, const uint8_t *a, const uint8_t *b, uint8_t *y,
                       int64_t count, const byte_scale *scales) {
    if (operation == BYTES_ADD)
        requantize_all(BYTES_ADD, a, b, y, count, scales);
    else if (operation == BYTES_MULTIPLY)
        requantize_all(BYTES_MULTIPLY, a, b, y, count, scales);
    else
        requantize_all(BYTES_KEEP, a, b, y, count, scales);
}

DEFINE_KERNELS(scaling) = {
    .quantize = quantize_run, .dequantize = dequantize_run, .requantize = requantize};
