/* Elementary functions that are worked out in float64. Each keeps NaN. The polynomials are minimax
 * fits, or else Taylor series. */
#ifndef CPU_SIMD_DOUBLE_FUNCTIONS_H
#define CPU_SIMD_DOUBLE_FUNCTIONS_H

#include "cpu/simd/doubles.h"

#define DOUBLES_POLYNOMIAL(x, ...)                                                                 \
    doubles_horner(x, (const double[]){__VA_ARGS__},                                               \
                   sizeof((double[]){__VA_ARGS__}) / sizeof(double))

/* The highest power first. */
ALWAYS_INLINE vec_double doubles_horner(vec_double x, const double *coefficients, int count) {
    vec_double sum = doubles_broadcast(coefficients[0]);
    UNROLL
    for (int i = 1; i < count; i++)
        sum = doubles_fma(sum, x, doubles_broadcast(coefficients[i]));
    return sum;
}

/* Within a few units in the last place of float64. It is e / (e + 2) for e = expm1(2 |x|). */
ALWAYS_INLINE vec_double doubles_tanh(vec_double x) {
    vec_double twice = 2 * doubles_abs(x), rounder = doubles_broadcast(0x1.8p52 + 1023);
    twice = SELECT_LANES(twice > 40, doubles_broadcast(40), twice);
    vec_double shifted = doubles_fma(twice, doubles_broadcast(M_LOG2E), rounder);
    vec_double n = shifted - rounder, power = (vec_double)((vec_long_bits)shifted << 52);
    vec_double r = doubles_fma(n, doubles_broadcast(-0x1.62e42feep-1), twice);
    r = doubles_fma(n, doubles_broadcast(-0x1.a39ef35793c76p-33), r);
    vec_double rest = DOUBLES_POLYNOMIAL(r, 1.0 / 6227020800, 1.0 / 479001600, 1.0 / 39916800,
                                         1.0 / 3628800, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040,
                                         1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5);
    vec_double e = doubles_fma(power, doubles_fma(r * r, rest, r), power - 1);
    return doubles_with_sign(e / (e + 2), x);
}

/* The relative error of the next two is below 2e-8, which suits a result in float32. */

ALWAYS_INLINE vec_double doubles_short_atan(vec_double x) {
    vec_double size = doubles_abs(x), t = SELECT_LANES(size > 1, 1 / size, size), square = t * t;
    vec_double near =
        t * DOUBLES_POLYNOMIAL(square, -0.00182718464215, 0.0110643149953, -0.0314554690557,
                               0.0582343200318, -0.0841944596376, 0.109575718511, -0.142652445986,
                               0.199986385526, -0.333333018646, 1);
    return doubles_with_sign(SELECT_LANES(size > 1, M_PI_2 - near, near), x);
}

/* Above a half, asin x is pi / 2 less twice the asin of the root of (1 - x) / 2. */
ALWAYS_INLINE vec_double doubles_short_asin(vec_double x) {
    vec_double size = doubles_abs(x), square = SELECT_LANES(size > 0.5, 0.5 - 0.5 * size, x * x);
    vec_double near = doubles_sqrt(square) * DOUBLES_POLYNOMIAL(square, 0.0422185461343,
                                                                0.0241476118617, 0.0454770971148,
                                                                0.0749524177746, 0.166667539281, 1);
    return doubles_with_sign(SELECT_LANES(size > 0.5, M_PI_2 - 2 * near, near), x);
}

#endif
