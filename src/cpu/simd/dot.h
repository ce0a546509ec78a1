/* Exact integer products, for the kernels that are compiled with VNNI on x86 and with the dot
 * product on NEON.
 *
 * A lane multiplies DOT_GROUP inputs, which fill 32 bits, by as many signed weights of 8 bits:
 *   dot_input           an input: its value as an unsigned byte, less DOT_OFFSET
 *   dot_add             adds the products to the sums
 *   dot_add_short       the same for two inputs by two weights, all of 16 bits; x86 only
 *   dot_add_taps        the same for two weights of 16 bits by a byte from each of two places
 *
 * AVX2 alone has no dot_add. It defines DOT_SATURATES, and the parts to build one from. */
#ifndef CPU_SIMD_DOT_H
#define CPU_SIMD_DOT_H

#include "cpu/simd/convert.h"

#define DOT_GROUP 4

typedef int16_t vec_shorts __attribute__((vector_size(VEC_LANES * 4)));
typedef uint16_t vec_short_bits __attribute__((vector_size(VEC_LANES * 4)));

ALWAYS_INLINE vec_shorts even_bytes(vec_int v) {
    return (vec_shorts)((vec_short_bits)v << 8) >> 8;
}

ALWAYS_INLINE vec_shorts odd_bytes(vec_int v) {
    return (vec_shorts)v >> 8;
}

#if defined(SIMD_AVX512) || defined(SIMD_AVX2) && (defined(__AVXVNNI__) || defined(EMULATES_VNNI))

#define DOT_VNNI
#define DOT_OFFSET 0
typedef uint8_t dot_input;

/* GCC 12 copies the sums between registers around the intrinsics, which only SIMDe needs. */
#if !defined(SIMD_AVX512) && defined(__AVXVNNI__)
#define ACCUMULATE(name, sums, a, b)                                                               \
    __asm__("%{vex%} vp" #name " %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b))
#elif !defined(SIMD_AVX512)
#define ACCUMULATE(name, sums, a, b)                                                               \
    ((sums) = (vec_bits)_mm256_##name##_epi32((__m256i)(sums), (__m256i)(a), (__m256i)(b)))
#elif defined(__AVX512VNNI__)
#define ACCUMULATE(name, sums, a, b) __asm__("vp" #name " %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b))
#else
#define ACCUMULATE(name, sums, a, b)                                                               \
    ((sums) = (vec_bits)_mm512_##name##_epi32((__m512i)(sums), (__m512i)(a), (__m512i)(b)))
#endif

ALWAYS_INLINE vec_bits dot_add(vec_bits sums, vec_int inputs, vec_int weights) {
    ACCUMULATE(dpbusd, sums, inputs, weights);
    return sums;
}

ALWAYS_INLINE vec_bits dot_add_short(vec_bits sums, vec_int inputs, vec_int weights) {
    ACCUMULATE(dpwssd, sums, inputs, weights);
    return sums;
}

#elif defined(SIMD_AVX2)

#define DOT_SATURATES
#define DOT_OFFSET 0
typedef uint8_t dot_input;

/* Left alone, the compiler takes every product before the first sum, for which there are too few
 * registers, and copies the sums between them. */
ALWAYS_INLINE vec_bits dot_add_short(vec_bits sums, vec_int inputs, vec_int weights) {
    __m256i products = _mm256_madd_epi16((__m256i)inputs, (__m256i)weights);
    __asm__ volatile("vpaddd %1, %0, %0" : "+x"(sums) : "x"(products));
    return sums;
}

/* Unsigned bytes by signed ones, added in pairs. The sums saturate at 16 bits. */
ALWAYS_INLINE vec_shorts dot_pairs(vec_int unsigned_bytes, vec_int signed_bytes) {
    return (vec_shorts)_mm256_maddubs_epi16((__m256i)unsigned_bytes, (__m256i)signed_bytes);
}

/* Adds the dot_pairs of two vectors to sums of 16 bits, which may wrap. dot_join_pairs then adds
 * the two of each lane. A Zen 3 is fastest with both products first. */
ALWAYS_INLINE void dot_add_pairs(vec_bits sums[2], const vec_int unsigned_bytes[2],
                                 vec_int signed_bytes) {
    vec_int pairs;
    __asm__ volatile("vpmaddubsw %2, %4, %3\n\t"
                     "vpmaddubsw %2, %5, %2\n\t"
                     "vpaddw %3, %0, %0\n\t"
                     "vpaddw %2, %1, %1"
                     : "+x"(sums[0]), "+x"(sums[1]), "+&x"(signed_bytes), "=&x"(pairs)
                     : "x"(unsigned_bytes[0]), "x"(unsigned_bytes[1]));
}

ALWAYS_INLINE vec_int dot_join_pairs(vec_bits sums) {
    return (vec_int)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
}

/* Signed bytes by signed ones. It is exact unless `narrow` holds -128. */
ALWAYS_INLINE vec_bits dot_add_signed(vec_bits sums, vec_int any, vec_int narrow) {
    vec_shorts pairs = dot_pairs((vec_int)_mm256_abs_epi8((__m256i)any),
                                 (vec_int)_mm256_sign_epi8((__m256i)narrow, (__m256i)any));
    return dot_add_short(sums, (vec_int)pairs, vec_broadcast_int(0x10001));
}

/* Exact for any unsigned `low` and `high` with which the four products of each half of a lane fit
 * 16 bits together, as with codes below 16. */
ALWAYS_INLINE vec_bits dot_add_nibbles(vec_bits sums, vec_int low, vec_int first, vec_int high,
                                       vec_int second) {
    vec_short_bits quads =
        (vec_short_bits)dot_pairs(low, first) + (vec_short_bits)dot_pairs(high, second);
    return dot_add_short(sums, (vec_int)quads, vec_broadcast_int(0x10001));
}

/* By how much each unsigned byte of `a` exceeds that of `b`, or 0. */
#define bytes_above(a, b) ((vec_int)_mm256_subs_epu8((__m256i)(a), (__m256i)(b)))
#define bytes_subtract(a, b) ((vec_int)_mm256_sub_epi8((__m256i)(a), (__m256i)(b)))
#define bytes_signs(v) ((uint32_t)_mm256_movemask_epi8((__m256i)(v)))
#define lanes_swap_pairs(v) _mm256_shuffle_epi32((__m256i)(v), 0xb1)

/* The bytes of each lane as two lanes of 16-bit inputs: the even ones, then the odd ones. */
ALWAYS_INLINE void store_even_and_odd(int16_t *to, vec_int bytes) {
    __m256i order = _mm256_set_epi32(0x0f0d0e0c, 0x0b090a08, 0x07050604, 0x03010200, 0x0f0d0e0c,
                                     0x0b090a08, 0x07050604, 0x03010200);
    __m256i sorted = _mm256_shuffle_epi8((__m256i)bytes, order);
    _mm256_storeu_si256((void *)to, _mm256_cvtepu8_epi16(_mm256_castsi256_si128(sorted)));
    _mm256_storeu_si256((void *)(to + 16),
                        _mm256_cvtepu8_epi16(_mm256_extracti128_si256(sorted, 1)));
}

#else

#define DOT_OFFSET 128
typedef int8_t dot_input;

#if defined(SIMD_NEON)
ALWAYS_INLINE vec_bits dot_add(vec_bits sums, vec_int inputs, vec_int weights) {
    return (vec_bits)vdotq_s32((int32x4_t)sums, (int8x16_t)inputs, (int8x16_t)weights);
}
#else
ALWAYS_INLINE vec_bits add_pairs(vec_shorts products) {
    return (vec_bits)(((vec_int)((vec_bits)products << 16) >> 16) + ((vec_int)products >> 16));
}

/* A product of two signed bytes fits 16 bits. */
ALWAYS_INLINE vec_bits dot_add(vec_bits sums, vec_int inputs, vec_int weights) {
    return sums + add_pairs(even_bytes(inputs) * even_bytes(weights)) +
           add_pairs(odd_bytes(inputs) * odd_bytes(weights));
}
#endif

ALWAYS_INLINE vec_bits dot_add_taps(vec_bits sums, const uint8_t *first, const uint8_t *second,
                                    int64_t count, int32_t flip, vec_int weights) {
    vec_int low = (vec_int)((vec_bits)weights << 16) >> 16, high = weights >> 16;
    return sums + (vec_bits)((vec_load_some_bytes(first, count) ^ flip) * low) +
           (vec_bits)((vec_load_some_bytes(second, count) ^ flip) * high);
}

#endif

#if defined(SIMD_AVX512)
ALWAYS_INLINE vec_int interleave_bytes(const uint8_t *first, const uint8_t *second) {
    vec_bits lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    __m512i lows =
        _mm512_shuffle_epi8(_mm512_broadcast_i32x4(load_128(first)), (__m512i)(lanes | 0x80808000));
    return (vec_int)_mm512_mask_shuffle_epi8(
        lows, 0x4444444444444444, _mm512_broadcast_i32x4(load_128(second)), (__m512i)(lanes << 16));
}
#elif defined(SIMD_AVX2)
ALWAYS_INLINE vec_int interleave_bytes(const uint8_t *first, const uint8_t *second) {
    vec_bits lanes = {0, 1, 2, 3, 4, 5, 6, 7};
    __m256i both = _mm256_blend_epi32(_mm256_broadcastq_epi64(load_64(first)),
                                      _mm256_broadcastq_epi64(load_64(second)), 0xcc);
    return (vec_int)_mm256_shuffle_epi8(both, (__m256i)(lanes * 0x10001 + 0x80088000));
}
#endif

#if defined(SIMD_AVX512) || defined(SIMD_AVX2)
ALWAYS_INLINE vec_bits dot_add_taps(vec_bits sums, const uint8_t *first, const uint8_t *second,
                                    int64_t count, int32_t flip, vec_int weights) {
    vec_int pairs;
    if (count >= VEC_LANES)
        pairs = interleave_bytes(first, second);
    else
        pairs = vec_load_some_bytes(first, count) | vec_load_some_bytes(second, count) << 16;
    return dot_add_short(sums, pairs ^ flip * 0x10001, weights);
}
#endif

ALWAYS_INLINE vec_int dot_broadcast(const void *inputs) {
    int32_t word;
    memcpy(&word, inputs, sizeof word);
    return vec_broadcast_int(word);
}

#endif
