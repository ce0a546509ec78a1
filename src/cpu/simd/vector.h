/* The vector header: VEC_LANES floats in a `vec`, for the instruction set being compiled.
 *
 * Each instruction set's file supplies:
 *   vec_load, vec_store, vec_broadcast, vec_zero
 *   vec_load_first, vec_store_first   `count` lanes, 0 to VEC_LANES; the rest read as 0, untouched
 *   vec_fma(a, b, c)                  a * b + c; fused, except in the portable build
 *   vec_max(a, b), vec_min(a, b)      b when either is NaN
 *   vec_sqrt, vec_round               to the nearest integer, ties to even
 *   vec_less, vec_equal               a vec_mask; false for NaN
 *   vec_select(mask, a, b)            a where the mask is set
 *   vec_transpose(rows)               a square of VEC_LANES vectors, in place
 *   vec_permute(v, indices)           lane i is v[indices[i]], for a vec_int
 *   vec_total, vec_largest            of the lanes, by halves: lane i meets lane i + count / 2
 *   VEC_REGISTERS
 * and, where single instructions do them, both of:
 *   vec_scale_any(x, n)               x * 2^floor(n), for any n
 *   vec_fraction(x)                   x - floor(x), rounded down; 0 for an infinity
 * A `vec` is a compiler vector type, so + - * / and indexing work on it. A cast to `vec_int` gives
 * its bits, and __builtin_convertvector converts. */
#ifndef CPU_SIMD_VECTOR_H
#define CPU_SIMD_VECTOR_H

#include <stdbool.h>
#include <stdint.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#ifndef UNROLL
#define UNROLL _Pragma("GCC unroll 16")
#endif

/* Hides how a pointer was computed. Left alone, the compiler keeps the address of every load of an
 * unrolled tile in a variable of its own, and most of those end up on the stack. */
#define KEEP_WALKING(pointer) __asm__("" : "+r"(pointer))

#if defined(SIMD_AVX512)
#include "cpu/simd/avx512.h"
#elif defined(SIMD_AVX2)
#include "cpu/simd/avx2.h"
#elif defined(SIMD_NEON)
#include "cpu/simd/neon.h"
#else
#include "cpu/simd/portable.h"
#endif

typedef int32_t vec_int __attribute__((vector_size(VEC_LANES * 4)));
typedef uint32_t vec_bits __attribute__((vector_size(VEC_LANES * 4)));

/* For any `count` above 0: a whole vector where there is one. */
ALWAYS_INLINE vec vec_load_some(const float *x, int64_t count) {
    return count >= VEC_LANES ? vec_load(x) : vec_load_first(x, count);
}

ALWAYS_INLINE void vec_store_some(float *y, vec v, int64_t count) {
    if (count >= VEC_LANES)
        vec_store(y, v);
    else
        vec_store_first(y, v, count);
}

/* Fetches x[index] into the nearest cache. It may lie outside any array. */
ALWAYS_INLINE void fetch_element(const float *x, int64_t index) {
    __builtin_prefetch((const void *)((uintptr_t)x + (uintptr_t)index * sizeof *x));
}

ALWAYS_INLINE vec vec_abs(vec x) {
    return (vec)((vec_bits)x & 0x7fffffffU);
}

/* `magnitude`, which is not negative, with the sign of `x`. */
ALWAYS_INLINE vec vec_with_sign(vec magnitude, vec x) {
    return (vec)((vec_bits)magnitude | ((vec_bits)x & 0x80000000U));
}

/* Keeps NaN. */
ALWAYS_INLINE vec vec_clamp(vec x, vec low, vec high) {
    return vec_min(high, vec_max(low, x));
}

/* NaN when either is. */
ALWAYS_INLINE vec vec_max_or_nan(vec a, vec b) {
    return vec_select(vec_equal(a, a), vec_max(a, b), a);
}

ALWAYS_INLINE vec vec_min_or_nan(vec a, vec b) {
    return vec_select(vec_equal(a, a), vec_min(a, b), a);
}

/* The lanes of `v` below `count`, and those of `rest` from there on. */
ALWAYS_INLINE vec vec_keep_first(vec v, int64_t count, vec rest) {
    static const float lanes[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vec_select(vec_less(vec_load(lanes), vec_broadcast((float)count)), v, rest);
}

#endif
