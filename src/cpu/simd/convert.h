/* Moves VEC_LANES elements of 8 or 16 bits between memory and the lanes of a vector.
 *
 *   vec_load_unsigned, vec_load_signed   bytes, to a vec_int
 *   vec_load_shorts                      16 bits, zero-extended
 *   vec_store_bytes                      the low bits of each lane
 *   vec_load_halves                      float16
 *   vec_load_float8(x, shift, mask)      the float16 whose bits are (signed byte << shift) & mask
 *   vec_from_nibbles                     the low four bits of each lane, as a float
 *   vec_nearest                          to a vec_int, ties to even; for magnitudes below 2^22 */
#ifndef CPU_SIMD_CONVERT_H
#define CPU_SIMD_CONVERT_H

#include "cpu/simd/vector.h"

#include <string.h>

#define vec_from_int(x) __builtin_convertvector(x, vec)

ALWAYS_INLINE vec_int vec_load_int(const void *x) {
    return (vec_int)vec_load(x);
}

ALWAYS_INLINE vec_int vec_broadcast_int(int32_t x) {
    return (vec_int){0} + x;
}

#if defined(SIMD_AVX512)

#define load_128(x) _mm_loadu_si128((const void *)(x))
#define load_256(x) _mm256_loadu_si256((const void *)(x))
#define vec_load_unsigned(x) ((vec_int)_mm512_cvtepu8_epi32(load_128(x)))
#define vec_load_signed(x) ((vec_int)_mm512_cvtepi8_epi32(load_128(x)))
#define vec_load_shorts(x) ((vec_int)_mm512_cvtepu16_epi32(load_256(x)))
#define vec_store_bytes(y, v) _mm_storeu_si128((void *)(y), _mm512_cvtepi32_epi8((__m512i)(v)))
#define vec_load_halves(x) _mm512_cvtph_ps(load_256(x))
#define vec_nearest(x) ((vec_int)_mm512_cvtps_epi32(x))

ALWAYS_INLINE vec vec_load_float8(const void *x, int shift, int mask) {
    __m256i codes = _mm256_cvtepi8_epi16(load_128(x));
    return _mm512_cvtph_ps(_mm256_sllv_epi16(codes, _mm256_set1_epi16((short)shift)) &
                           _mm256_set1_epi16((short)mask));
}

ALWAYS_INLINE vec vec_from_nibbles(vec_bits x) {
    return _mm512_permutexvar_ps((__m512i)x,
                                 (vec){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
}

#elif defined(SIMD_AVX2)

#define load_64(x) _mm_loadl_epi64((const void *)(x))
#define load_128(x) _mm_loadu_si128((const void *)(x))
#define vec_load_unsigned(x) ((vec_int)_mm256_cvtepu8_epi32(load_64(x)))
#define vec_load_signed(x) ((vec_int)_mm256_cvtepi8_epi32(load_64(x)))
#define vec_load_shorts(x) ((vec_int)_mm256_cvtepu16_epi32(load_128(x)))
#define vec_load_halves(x) _mm256_cvtph_ps(load_128(x))
#define vec_nearest(x) ((vec_int)_mm256_cvtps_epi32(x))

ALWAYS_INLINE void vec_store_bytes(void *y, vec_int v) {
    __m256i lows = (__m256i)(v & 0xff);
    __m128i shorts =
        _mm_packus_epi32(_mm256_castsi256_si128(lows), _mm256_extracti128_si256(lows, 1));
    _mm_storel_epi64(y, _mm_packus_epi16(shorts, shorts));
}

ALWAYS_INLINE vec vec_load_float8(const void *x, int shift, int mask) {
    __m128i codes = _mm_cvtepi8_epi16(load_64(x));
    return _mm256_cvtph_ps(_mm_mullo_epi16(codes, _mm_set1_epi16((short)(1 << shift))) &
                           _mm_set1_epi16((short)mask));
}

#else

typedef uint8_t four_bytes __attribute__((vector_size(4)));
typedef uint16_t four_shorts __attribute__((vector_size(8)));

ALWAYS_INLINE vec_int vec_load_shorts(const void *x) {
    four_shorts shorts;
    memcpy(&shorts, x, sizeof shorts);
    return __builtin_convertvector(shorts, vec_int);
}

#if defined(SIMD_NEON)

#define vec_nearest(x) ((vec_int)vcvtnq_s32_f32(x))
#define vec_from_halves(v) vcvt_f32_f16(vreinterpret_f16_s16(vmovn_s32(v)))
#define vec_load_halves(x) vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8((const void *)(x))))

ALWAYS_INLINE vec_int vec_load_unsigned(const void *x) {
    uint32_t word;
    memcpy(&word, x, sizeof word);
    return (vec_int)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(word))));
}

ALWAYS_INLINE void vec_store_bytes(void *y, vec_int v) {
    uint8x16_t bytes = vuzp1q_u8((uint8x16_t)v, (uint8x16_t)v);
    uint32_t word = vgetq_lane_u32((uint32x4_t)vuzp1q_u8(bytes, bytes), 0);
    memcpy(y, &word, sizeof word);
}

#else

#define vec_nearest(x) ((vec_int)((x) + 0x1.8p23F) - 0x4b400000)
#define vec_load_halves(x) vec_from_halves(vec_load_shorts(x))

static inline vec vec_from_halves(vec_int v) {
    vec_int magnitude = v & 0x7fff, special = magnitude >= 0x7c00;
    vec normal = (vec)(((magnitude << 13) + ((127 - 15) << 23)) | (special & 0x7f800000));
    vec number = vec_select(magnitude < 0x400, vec_from_int(magnitude) * 0x1p-24F, normal);
    return vec_with_sign(number, (vec)((vec_bits)v << 16));
}

ALWAYS_INLINE vec_int vec_load_unsigned(const void *x) {
    const uint8_t *bytes = x;
    return (vec_int){bytes[0], bytes[1], bytes[2], bytes[3]};
}

ALWAYS_INLINE void vec_store_bytes(void *y, vec_int v) {
    four_bytes bytes = __builtin_convertvector(v, four_bytes);
    memcpy(y, &bytes, sizeof bytes);
}

#endif

ALWAYS_INLINE vec_int vec_load_signed(const void *x) {
    return (vec_load_unsigned(x) ^ 0x80) - 0x80;
}

ALWAYS_INLINE vec vec_load_float8(const void *x, int shift, int mask) {
    return vec_from_halves((vec_int)((vec_bits)vec_load_signed(x) << shift) & mask);
}

#endif

#if !defined(SIMD_AVX512)
ALWAYS_INLINE vec vec_from_nibbles(vec_bits x) {
    return vec_from_int((vec_int)(x & 15));
}
#endif

/* The low bytes of two vectors whose lanes fit 16 bits, with the same `offset` added to each. */
ALWAYS_INLINE void vec_store_two_of_bytes(uint8_t *y, vec_int a, vec_int b, vec_int offset) {
#if defined(SIMD_AVX2)
    __m256i lows = _mm256_shuffle_epi8(_mm256_packs_epi32((__m256i)a, (__m256i)b),
                                       _mm256_set1_epi64x(0x0e0c0a0806040200));
    __m128i bytes =
        _mm_unpacklo_epi32(_mm256_castsi256_si128(lows), _mm256_extracti128_si256(lows, 1));
    __m128i offsets = _mm_broadcastb_epi8(_mm256_castsi256_si128((__m256i)offset));
    _mm_storeu_si128((void *)y, _mm_add_epi8(bytes, offsets));
#else
    vec_store_bytes(y, a + offset);
    vec_store_bytes(y + VEC_LANES, b + offset);
#endif
}

ALWAYS_INLINE vec vec_load_bfloat16(const void *x) {
    return (vec)((vec_bits)vec_load_shorts(x) << 16);
}

/* For any `count` above 0: a whole vector where there is one. */
ALWAYS_INLINE vec_int vec_load_some_bytes(const uint8_t *x, int64_t count) {
    if (count >= VEC_LANES)
        return vec_load_unsigned(x);
#if defined(SIMD_AVX512)
    return (vec_int)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8((vec_mask)((1U << count) - 1), x));
#else
    uint8_t bytes[VEC_LANES] = {0};
    memcpy(bytes, x, (size_t)count);
    return vec_load_unsigned(bytes);
#endif
}

ALWAYS_INLINE void vec_store_some_bytes(uint8_t *y, vec_int v, int64_t count) {
    if (count >= VEC_LANES) {
        vec_store_bytes(y, v);
        return;
    }
#if defined(SIMD_AVX512)
    _mm512_mask_cvtepi32_storeu_epi8(y, (vec_mask)((1U << count) - 1), (__m512i)v);
#else
    uint8_t bytes[VEC_LANES];
    vec_store_bytes(bytes, v);
    memcpy(y, bytes, (size_t)count);
#endif
}

#endif
