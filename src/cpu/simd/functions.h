/* Elementary functions of vectors. Each is within a few units in the last place, or for GELU within
 * 2e-7, and keeps NaN. The polynomials are minimax fits on the stated ranges, or else Taylor
 * series. */
#ifndef CPU_SIMD_FUNCTIONS_H
#define CPU_SIMD_FUNCTIONS_H

#include "cpu/simd/vector.h"

#include <math.h>

/* For the few steps that float32 is too coarse for. It is never passed to a function. */
typedef double vec_wide __attribute__((vector_size(VEC_LANES * 8)));

#define TO_FLOAT64(x) __builtin_convertvector(x, vec_wide)
#define TO_FLOAT32(x) __builtin_convertvector(x, vec)

#define POLYNOMIAL(x, ...)                                                                         \
    vec_horner(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

/* The highest power first. */
ALWAYS_INLINE vec vec_horner(vec x, const float *coefficients, int count) {
    vec sum = vec_fma(vec_broadcast(coefficients[0]), x, vec_broadcast(coefficients[1]));
    if (coefficients[0] == 1)
        sum = x + coefficients[1];
    UNROLL
    for (int i = 2; i < count; i++)
        sum = vec_fma(sum, x, vec_broadcast(coefficients[i]));
    return sum;
}

/* x * 2^n, for a whole n from -126 to 127. */
ALWAYS_INLINE vec vec_scale(vec x, vec n) {
#ifdef vec_scale_any
    return vec_scale_any(x, n);
#else
    return x * (vec)((vec_bits)(n + (0x1p23F + 127)) << 23);
#endif
}

ALWAYS_INLINE vec vec_exp(vec x) {
    x = vec_clamp(x, vec_broadcast(-104), vec_broadcast(89));
    vec n = vec_round(x * 1.44269504F);
    vec r = vec_fma(n, vec_broadcast(-0.693145752F), x); /* exact: ln 2 is split in two */
    r = vec_fma(n, vec_broadcast(-1.42860677e-6F), r);
    /* |r| <= ln 2 / 2 */
    vec power =
        POLYNOMIAL(r, 0.00138145592F, 0.0083687352F, 0.041668389F, 0.166665211F, 0.49999994F, 1, 1);
#ifdef vec_scale_any
    return vec_scale_any(power, n);
#else
    vec half = vec_round(n * 0.5F);
    return vec_scale(vec_scale(power, half), n - half);
#endif
}

/* Adding it rounds a number, and leaves in the lowest bits the exponent of that power of two. */
#define EXPONENT_ROUNDER (0x1.8p23F + 127)

#ifndef vec_scale_any
/* 2^x for x from `least` to `least` + 255. It is 0 where x rounds to `least`, since the power of
 * two is built with that bias, and the polynomial makes up for it. */
ALWAYS_INLINE vec vec_exp2_from(vec x, int least) {
    const float rounder = 0x1.8p23F - (float)least, s = (float)(1 << (127 + least));
    vec shifted = x + rounder;
    return POLYNOMIAL(x - (shifted - rounder), 0.00132647261F * s, 0.00967151206F * s,
                      0.0555073358F * s, 0.240222424F * s, 0.693147004F * s, s) *
           (vec)((vec_bits)shifted << 23);
}
#endif

/* For x from -126 to 128, or with vec_scale_any for any x. */
ALWAYS_INLINE vec vec_exp2_within(vec x) {
#ifdef vec_scale_any
    /* From 0 to 1. */
    return vec_scale_any(POLYNOMIAL(vec_fraction(x), 0.00186713052F, 0.00901702885F, 0.0557999127F,
                                    0.240164444F, 0.693151295F, 1),
                         x);
#else
    return vec_exp2_from(x, -127);
#endif
}

/* For x up to 0. It is 0 below about 2^-100, so that no product with it is subnormal and slow. */
ALWAYS_INLINE vec vec_exp2_or_zero(vec x) {
    vec least = vec_broadcast(-100);
#ifdef vec_scale_any
    return vec_select(vec_less(x, least), vec_zero(), vec_exp2_within(vec_max(least, x)));
#else
    return vec_exp2_from(vec_max(least, x), -100);
#endif
}

ALWAYS_INLINE vec vec_sigmoid(vec x) {
    return 1 / (1 + vec_exp(-x));
}

#define MINUS_LOG2_E (-1.44269504F)

/* A function named `each` takes up to this many vectors through its stages side by side, since one
 * alone would mostly wait for its own results. */
#define MOST_VECTORS 6

/* Multiplies each x by sigmoid(gate), given gate * MINUS_LOG2_E. That product is rounded, so the
 * relative error grows as the result vanishes; the absolute error does not. */
ALWAYS_INLINE void vec_gate_each(vec *x, const vec *exponents, int count) {
#ifdef vec_scale_any
    UNROLL
    for (int i = 0; i < count; i++)
        x[i] /= vec_exp2_within(exponents[i]) + 1;
#else
    /* From -1/2 to 1/2, 2^f is (e + f) / (e - f) for an even e. That shares the one division. */
    vec wholes[MOST_VECTORS], fractions[MOST_VECTORS], evens[MOST_VECTORS];
    UNROLL
    for (int i = 0; i < count; i++)
        fractions[i] = vec_clamp(exponents[i], vec_broadcast(-126), vec_broadcast(128));
    UNROLL
    for (int i = 0; i < count; i++) {
        wholes[i] = vec_round(fractions[i]);
        fractions[i] -= wholes[i];
    }
    UNROLL
    for (int i = 0; i < count; i++)
        evens[i] =
            POLYNOMIAL(fractions[i] * fractions[i], -0.000920454971F, 0.115523957F, 2.88539004F);
    UNROLL
    for (int i = 0; i < count; i++) {
        vec power = (vec)((vec_bits)(wholes[i] + EXPONENT_ROUNDER) << 23);
        vec below = evens[i] - fractions[i];
        x[i] *= below / vec_fma(evens[i] + fractions[i], power, below);
    }
#endif
}

/* h / (h + 1) for h = expm1(2 |x|) / 2. */
ALWAYS_INLINE vec vec_tanh(vec x) {
    vec size = vec_min(vec_broadcast(10), vec_abs(x)), rounder = vec_broadcast(EXPONENT_ROUNDER);
    vec shifted = vec_fma(size, vec_broadcast(2.88539008F), rounder);
    vec power = (vec)((vec_bits)shifted << 23);
    vec r = vec_fma(shifted - rounder, vec_broadcast(-0.346573591F), size);
    /* |r| <= ln 2 / 4 */
    vec near =
        vec_fma(r * r, POLYNOMIAL(r, 0.044628838F, 0.133865935F, 0.33333025F, 0.666661709F, 1), r);
    vec h = vec_fma(power, near, vec_fma(power, vec_broadcast(0.5F), vec_broadcast(-0.5F)));
    return vec_with_sign(h / (h + 1), x);
}

ALWAYS_INLINE vec vec_erf(vec x) {
    vec size = vec_min(vec_broadcast(4), vec_abs(x));
    /* |x| < 1 */
    vec near = size * POLYNOMIAL(size * size, 7.88912294e-05F, -0.000802084222F, 0.00518953521F,
                                 -0.0268544443F, 0.112836003F, -0.37612626F, 1.12837911F);
    /* log2 erfc, from 1 to 4 */
    vec far = 1 - vec_exp2_within(POLYNOMIAL(size, 0.000240468769F, -0.00398269435F, 0.0304602571F,
                                             -0.146635622F, -0.923010647F, -1.62466562F,
                                             -0.000822908129F));
    return vec_with_sign(vec_select(vec_less(size, vec_broadcast(1)), near, far), x);
}

/* max(x, 0) less |x| times the normal distribution's tail, whose root is fitted from 0 to 5.75. A
 * ratio's two polynomials are independent, where an exponential's would follow each other. */
ALWAYS_INLINE void vec_gelu_each(vec *x, int count) {
    vec sizes[MOST_VECTORS], roots[MOST_VECTORS];
    UNROLL
    for (int i = 0; i < count; i++)
        sizes[i] = vec_min(vec_abs(x[i]), vec_broadcast(5.75F));
    UNROLL
    for (int i = 0; i < count; i++)
        roots[i] = POLYNOMIAL(sizes[i], 1, -2.14014316F, 21.3665848F, 48.8714561F, 13.6291876F,
                              1950.89441F, -1721.90295F, 15769.5664F);
    UNROLL
    for (int i = 0; i < count; i++)
        roots[i] =
            POLYNOMIAL(sizes[i], -57.3230362F, 978.077454F, -5666.0957F, 11150.7676F) / roots[i];
    /* Written as a difference, the maximum is NaN for minus infinity, as the definition is. */
    UNROLL
    for (int i = 0; i < count; i++)
        x[i] = vec_fma(-sizes[i], roots[i] * roots[i], x[i] - vec_min(vec_zero(), x[i]));
}

ALWAYS_INLINE vec vec_floor(vec x) {
    vec nearest = vec_round(x);
    return vec_select(vec_less(x, nearest), nearest - 1, nearest);
}

ALWAYS_INLINE vec vec_expm1(vec x) {
    vec near = x * POLYNOMIAL(x, 1.0F / 40320, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24,
                              1.0F / 6, 0.5F, 1);
    return vec_select(vec_less(vec_abs(x), vec_broadcast(0.5F)), near, vec_exp(x) - 1);
}

/* For a finite x above 0: m, between the roots of 1/2 and 2, such that x is m * 2^exponent. */
ALWAYS_INLINE vec vec_split(vec x, vec *exponent) {
    vec_mask is_subnormal = vec_less(x, vec_broadcast(0x1p-126F));
    vec_bits bits = (vec_bits)vec_select(is_subnormal, x * 0x1p23F, x) - 0x3f3504f3U;
    *exponent = __builtin_convertvector((vec_int)bits >> 23, vec) -
                vec_select(is_subnormal, vec_broadcast(23), vec_zero());
    return (vec)((bits & 0x7fffffU) + 0x3f3504f3U);
}

/* log((1 + s) / (1 - s)) less 2s, for |s| up to 1/3. */
ALWAYS_INLINE vec vec_log_ratio_rest(vec s) {
    vec square = s * s;
    return s * square *
           POLYNOMIAL(square, 2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3);
}

ALWAYS_INLINE vec vec_log(vec x) {
    vec exponent, f = vec_split(x, &exponent) - 1, s = f / (f + 2);
    /* 2s is f - sf, whose larger part is exact. */
    vec y = vec_fma(exponent, vec_broadcast(0.693147182F), f + (vec_log_ratio_rest(s) - s * f));
    y = vec_select(vec_less(x, vec_broadcast(INFINITY)), y, x);
    y = vec_select(vec_less(x, vec_zero()), vec_broadcast(NAN), y);
    return vec_select(vec_equal(x, vec_zero()), vec_broadcast(-INFINITY), y);
}

ALWAYS_INLINE vec vec_softplus(vec x) {
    vec small = vec_exp(-vec_abs(x)), s = small / (small + 2);
    return vec_max(vec_zero(), x) + (small + (vec_log_ratio_rest(s) - s * small));
}

/* With e = exp x, tanh(log(1 + e)) is n / (n + 2) for n = e (e + 2). */
ALWAYS_INLINE vec vec_mish(vec x) {
    vec e = vec_exp(vec_min(vec_broadcast(20), x)), n = e * (e + 2);
    return x * (n / (n + 2));
}

/* Whether every lane's size is below `limit`, which NaN's is not. */
ALWAYS_INLINE bool vec_all_within(vec x, float limit) {
    vec_mask is_within = vec_less(vec_abs(x), vec_broadcast(limit));
    return vec_total(vec_select(is_within, vec_zero(), vec_broadcast(1))) == 0;
}

/* The sine, or the cosine. Pi is split in two, and a multiple of its first part is exact. */
ALWAYS_INLINE vec vec_sine(vec x, bool is_cosine) {
    const double whole = 0x1.8p52, shift = is_cosine ? 0.5 : 0;
    vec_wide turns = TO_FLOAT64(x) * M_1_PI + shift + whole - whole;
    vec r = TO_FLOAT32(TO_FLOAT64(x) - (turns - shift) * 0x1.921fb544p1 -
                       (turns - shift) * 0x1.0b4611a626331p-33);
    vec y = r * POLYNOMIAL(r * r, 1.0F / 6227020800.0F, -1.0F / 39916800, 1.0F / 362880,
                           -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1);
    y = vec_clamp(y, vec_broadcast(-1), vec_broadcast(1));
    y = (vec)((vec_bits)y ^ (vec_bits)(TO_FLOAT32(turns) + 0x1.8p23F) << 31);
    if (!vec_all_within(x, 0x1p20F))
        for (int i = 0; i < VEC_LANES; i++)
            if (!(fabsf(x[i]) < 0x1p20F))
                y[i] = is_cosine ? cosf(x[i]) : sinf(x[i]);
    return y;
}

/* For a finite x above 0 and a finite y. The power magnifies the logarithm's error, so that is
 * found in float64. */
ALWAYS_INLINE vec vec_pow_positive(vec x, vec y) {
    vec exponent, m = vec_split(x, &exponent);
    vec_wide s = (TO_FLOAT64(m) - 1) / (TO_FLOAT64(m) + 1), square = s * s;
    vec rest = POLYNOMIAL(TO_FLOAT32(square), 1.0F / 11, 1.0F / 9, 1.0F / 7, 1.0F / 5);
    vec_wide series = 1 + square * (1.0 / 3 + square * TO_FLOAT64(rest));
    vec_wide power = TO_FLOAT64(y) * (TO_FLOAT64(exponent) + s * series * (2 * M_LOG2E));
    vec n = vec_round(vec_clamp(TO_FLOAT32(power), vec_broadcast(-160), vec_broadcast(160)));
    vec fraction =
        vec_clamp(TO_FLOAT32(power - TO_FLOAT64(n)), vec_broadcast(-1), vec_broadcast(1));
    vec half = vec_round(n * 0.5F);
    return vec_scale(vec_scale(vec_exp2_within(fraction), half), n - half);
}

ALWAYS_INLINE vec vec_pow(vec x, vec y) {
    vec zero = vec_zero(), one = vec_broadcast(1);
    vec of_zero = vec_select(vec_less(y, zero), vec_broadcast(INFINITY), zero);
    vec size = vec_select(vec_equal(x, zero), of_zero, vec_pow_positive(vec_abs(x), y));
    size = vec_select(vec_equal(y, zero), one, size);
    vec of_whole =
        vec_select(vec_equal(vec_round(y * 0.5F), y * 0.5F), size, vec_with_sign(size, x));
    vec of_fraction = vec_select(vec_less(x, zero), vec_broadcast(NAN), size);
    vec result = vec_select(vec_equal(vec_round(y), y), of_whole, of_fraction);
    if (!vec_all_within(x * 0 + y, INFINITY))
        for (int i = 0; i < VEC_LANES; i++)
            if (!isfinite(x[i]) || !isfinite(y[i]))
                result[i] = powf(x[i], y[i]);
    return result;
}

#endif
