/* AVX-512 and AVX-VNNI on a processor with only AVX2, for `make test-simde`. It is included before
 * each kernel. Here are the intrinsics that SIMDe 0.7 lacks. */
#ifndef TESTS_SIMDE_INTRINSICS_H
#define TESTS_SIMDE_INTRINSICS_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define VECTOR(type, lanes) type __attribute__((vector_size(sizeof(type) * (lanes))))
#define CONVERT(x, from, to) __builtin_convertvector((VECTOR(from, 16))(x), VECTOR(to, 16))

#define _mm512_cvtepi32_epi16(x) ((__m256i)CONVERT(x, int32_t, int16_t))
#define _mm512_cvtepi32_epi8(x) ((__m128i)CONVERT(x, int32_t, int8_t))
#define _mm512_cvtepi8_epi32(x) ((__m512i)CONVERT(x, int8_t, int32_t))
#define _mm512_cvtepu16_epi32(x) ((__m512i)CONVERT(x, uint16_t, int32_t))
#define _mm512_cvtepu8_epi32(x) ((__m512i)CONVERT(x, uint8_t, int32_t))

#define _mm256_sllv_epi16(x, by)                                                                   \
    ((__m256i)((VECTOR(uint16_t, 16))(x) << (VECTOR(uint16_t, 16))(by)))

typedef union halves {
    __m512 whole;
    __m256 parts[2];
    __m128 quarters[4];
} halves;

#define HALF(x, i) ((halves){x}.parts[i])
#define JOIN(low, high) ((halves){.parts = {(__m256)(low), (__m256)(high)}}.whole)

#define _mm512_cvtph_ps(x)                                                                         \
    JOIN(_mm256_cvtph_ps(_mm256_castsi256_si128(x)),                                               \
         _mm256_cvtph_ps(_mm256_extracti128_si256(x, 1)))
#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(x, mode)                                                                   \
    _mm256_setr_m128i(_mm256_cvtps_ph(HALF(x, 0), mode), _mm256_cvtps_ph(HALF(x, 1), mode))
#define _mm512_cvtps_epi32(x)                                                                      \
    ((__m512i)JOIN(_mm256_cvtps_epi32(HALF(x, 0)), _mm256_cvtps_epi32(HALF(x, 1))))

#define _mm512_shuffle_f32x4 simde_mm512_shuffle_f32x4

/* As a function, it takes an argument that holds commas. */
#undef _mm512_permutexvar_ps
#define _mm512_permutexvar_ps simde_mm512_permutexvar_ps

/* SIMDe rounds the product first. */
#undef _mm512_fmadd_ps
#define _mm512_fmadd_ps fused_multiply_add
static inline __m512 fused_multiply_add(__m512 a, __m512 b, __m512 c) {
    return JOIN(_mm256_fmadd_ps(HALF(a, 0), HALF(b, 0), HALF(c, 0)),
                _mm256_fmadd_ps(HALF(a, 1), HALF(b, 1), HALF(c, 1)));
}

static inline float reduce_by_halves(__m512 x, int takes_largest) {
    for (int count = 8; count > 0; count /= 2)
        for (int i = 0; i < count; i++)
            x[i] = !takes_largest ? x[i] + x[i + count] : x[i] > x[i + count] ? x[i] : x[i + count];
    return x[0];
}

/* Only for rounding down. */
#define _mm512_reduce_ps(x, mode) fraction_of(x)
static inline __m512 fraction_of(__m512 x) {
    for (int i = 0; i < 16; i++) {
        float fraction = __builtin_isinf(x[i]) ? 0 : x[i] - __builtin_floorf(x[i]);
        x[i] = fraction == 1 ? 0x1.fffffep-1F : fraction;
    }
    return x;
}

#define _mm512_reduce_add_ps(x) reduce_by_halves(x, 0)
#define _mm512_reduce_max_ps(x) reduce_by_halves(x, 1)

static __attribute__((noinline, unused)) void *copy_masked(void *to, const void *from,
                                                           uint64_t mask, size_t size) {
    for (size_t i = 0; mask; mask >>= 1, i += size)
        if (mask & 1)
            __builtin_memcpy((char *)to + i, (const char *)from + i, size);
    return to;
}

#define LOAD_MASKED(type, mask, from, size) (*(type *)copy_masked(&(type){0}, from, mask, size))
#define _mm512_maskz_loadu_ps(mask, from) LOAD_MASKED(__m512, mask, from, 4)
#define _mm512_maskz_loadu_epi8(mask, from) LOAD_MASKED(__m512i, mask, from, 1)
#define _mm_maskz_loadu_epi8(mask, from) LOAD_MASKED(__m128i, mask, from, 1)
#define _mm512_mask_storeu_ps(to, mask, x) copy_masked(to, (__m512[]){x}, mask, 4)
#define _mm512_mask_storeu_epi8(to, mask, x) copy_masked(to, (__m512i[]){x}, mask, 1)
#define _mm512_mask_cvtepi32_storeu_epi8(to, mask, x)                                              \
    copy_masked(to, (__m128i[]){_mm512_cvtepi32_epi8(x)}, mask, 1)

#endif
