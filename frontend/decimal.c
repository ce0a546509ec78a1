/* Both directions multiply by a power of ten that is known to over 110 bits. Reading asks strtod
 * only where the product is too near a tie to decide. Writing keeps clear of the ties. */
#include "frontend/decimal.h"

#include "base/minifloat.h"
#include "base/os/lock.h"
#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned __int128 uint128;

enum {
    LEAST_POWER = -343,
    GREATEST_POWER = 325,
    DECIDING_DIGITS = 770 /* No tie between two doubles has as many significant digits. */
};

/* A power of ten is mantissa * 2^(exponent - 127). The mantissa's top bit is set, and it is never
 * too large. */
typedef struct power {
    uint128 mantissa;
    int exponent;
} power;

static power powers[GREATEST_POWER - LEAST_POWER + 1];

static power normalised(uint128 mantissa, int exponent) {
    for (; mantissa >> 127 == 0; mantissa <<= 1)
        exponent--;
    return (power){.mantissa = mantissa, .exponent = exponent};
}

static void fill_powers(void) {
    power *one = &powers[-LEAST_POWER];
    *one = normalised(1, 127);
    for (power *p = one; p < one + GREATEST_POWER; p++)
        p[1] = normalised((p->mantissa >> 4) * 10, p->exponent + 4);
    for (power *p = one; p > powers; p--)
        p[-1] = normalised(p->mantissa / 10, p->exponent);
}

static const power *power_of_ten(int64_t exponent) {
    static once_guard guard = ONCE_INITIALIZER;
    run_once(&guard, fill_powers);
    return &powers[exponent - LEAST_POWER];
}

static uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static double double_of(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Reading */

/* Appends the digits at `at` to a number, which wraps around if there are too many. */
static inline const char *take_digits(const char *at, const char *limit, uint64_t *number) {
    for (uint64_t word; limit - at >= 8 && decimal_load_digits(at, &word) == 8; at += 8) {
        word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
        word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
        *number = *number * 100000000 + (uint32_t)(word * 10000 + (word >> 32));
    }
    for (; at < limit && decimal_is_digit(*at); at++)
        *number = *number * 10 + (uint64_t)(*at - '0');
    return at;
}

static __attribute__((noinline)) void keep_first_digits(decimal *number, const char *end) {
    number->digits = 0;
    for (const char *at = number->start; at < end; at++) {
        if (*at == '.')
            continue;
        if (number->digits < 1000000000000000000) {
            number->digits = number->digits * 10 + (uint64_t)(*at - '0');
        } else {
            number->exponent++;
            number->is_cut |= *at != '0';
        }
    }
}

/* Returns the end of the exponent, or `at` if there is none. */
static const char *take_exponent(const char *at, const char *limit, int64_t *exponent) {
    if (limit - at < 2 || (*at | 0x20) != 'e')
        return at;
    const char *first = at + 1 + (at[1] == '-' || at[1] == '+'), *end = first;
    int64_t size = 0;
    for (; end < limit && decimal_is_digit(*end); end++)
        size = size < INT64_MAX / 100 ? size * 10 + (*end - '0') : size;
    *exponent += at[1] == '-' ? -size : size;
    return end > first ? end : at;
}

bool decimal_read(const char *text, const char *limit, decimal *number) {
    if (text == limit)
        return false;
    const char *start = text + ((*text == '-') | (*text == '+'));
    uint64_t digits = 0;
    const char *point = take_digits(start, limit, &digits), *end = point;
    bool has_point = point < limit && *point == '.';
    if (has_point)
        end = take_digits(point + 1, limit, &digits);
    *number = (decimal){.start = start,
                        .digits = digits,
                        .exponent = point + has_point - end,
                        .is_negative = *text == '-'};
    if (end - start - has_point > 19)
        keep_first_digits(number, end);
    number->end = take_exponent(end, limit, &number->exponent);
    number->is_plain = number->end == point;
    return end - start > has_point;
}

bool decimal_magnitude(const decimal *number, uint64_t *magnitude) {
    *magnitude = number->digits;
    return number->exponent == 0 ||
           (number->exponent == 1 && !__builtin_mul_overflow(number->digits, 10, magnitude) &&
            !__builtin_add_overflow(*magnitude, number->end[-1] - '0', magnitude));
}

/* A number that is not zero, as digits * 10^exponent. There are always as many digits, of which the
 * first is not 0, and the last stands for all those that did not fit. */
typedef struct long_decimal {
    char digits[DECIDING_DIGITS + 32];
    int64_t exponent;
} long_decimal;

static void spell_out(const decimal *number, long_decimal *out) {
    size_t count = 0;
    memset(out->digits, '0', DECIDING_DIGITS);
    for (const char *at = number->start; at < number->end && (*at | 0x20) != 'e'; at++) {
        if (*at == '.' || (count == 0 && *at == '0'))
            continue;
        if (count < DECIDING_DIGITS - 1)
            out->digits[count++] = *at;
        else if (*at != '0')
            out->digits[count] = '1';
    }
    out->exponent = number->exponent - DECIDING_DIGITS;
    for (uint64_t rest = number->digits; rest > 0; rest /= 10)
        out->exponent++;
}

/* The text that strtod gets has no point, so the locale does not matter. */
static __attribute__((noinline)) double ask_strtod(const decimal *number) {
    long_decimal all;
    spell_out(number, &all);
    size_t count = DECIDING_DIGITS;
    for (; all.digits[count - 1] == '0'; count--)
        all.exponent++;
    snprintf(all.digits + count, sizeof all.digits - count, "e%d", (int)all.exponent);
    return strtod(all.digits, NULL);
}

static double nearest_double(const decimal *number) {
    if (number->digits == 0 || number->exponent < LEAST_POWER)
        return 0;
    if (number->exponent > GREATEST_POWER)
        return INFINITY;
    const power *scale = power_of_ten(number->exponent);
    int shift = __builtin_clzll(number->digits);
    uint128 product = (uint128)(number->digits << shift) * (uint64_t)(scale->mantissa >> 64);
    int carry = (int)(product >> 127), biased = scale->exponent + 63 - shift + carry + 1023;
    /* The true value is at least `top`, and less than `doubt` above it. A double drops 11 bits. */
    uint64_t top = (uint64_t)(product >> (63 + carry)), doubt = number->is_cut ? 24 : 4;
    uint64_t dropped = top & 0x7ff, half = 0x400;
    if (half - dropped <= doubt || biased < 1 || biased > 2046)
        return ask_strtod(number);
    return double_of(((uint64_t)(biased - 1) << 52) + (top >> 11) + (dropped > half));
}

/* Whether a positive double lies just where the rounding to a narrower type changes. */
static bool is_tie(double value, sard_type type) {
    uint64_t bits = bits_of(value);
    if (type == SARD_FLOAT64 || (bits & 0xfffffff) != 0 || value == 0 || isinf(value))
        return false;
    double below = double_of(bits - 1), above = double_of(bits + 1);
    if (type == SARD_FLOAT32)
        return (float)below != (float)above;
    return minifloat_encode(type, below, false) != minifloat_encode(type, above, false);
}

/* Rounding twice goes wrong if the first rounding lands on a tie of the second. So the double moves
 * one step towards the number, unless they are equal. */
static __attribute__((noinline)) double break_tie(const decimal *number, double tie) {
    char text[200]; /* holds every digit of a tie between two floats */
    int length = number_format(text, sizeof text, "%.160e", tie);
    decimal exact = {0};
    decimal_read(text, text + length, &exact);
    long_decimal ours, theirs;
    spell_out(number, &ours);
    spell_out(&exact, &theirs);
    int64_t order = ours.exponent != theirs.exponent
                        ? ours.exponent - theirs.exponent
                        : memcmp(ours.digits, theirs.digits, DECIDING_DIGITS);
    return double_of(bits_of(tie) + (order > 0) - (order < 0));
}

double decimal_value(const decimal *number, sard_type type) {
    bool is_exact = number->exponent == 0 && number->digits >> 53 == 0;
    double magnitude = is_exact ? (double)(int64_t)number->digits : nearest_double(number);
    if (!is_exact && is_tie(magnitude, type))
        magnitude = break_tie(number, magnitude);
    return double_of(bits_of(magnitude) | (uint64_t)number->is_negative << 63);
}

/* Writing */

/* Finds the fewest digits that lie between the neighbours of mantissa * 2^exponent. It scales the
 * number, in fixed point with 64 bits of fraction, until neighbours are 2 to 20 apart. */
static decimal shortest(uint64_t mantissa, int exponent, bool is_nearer_below) {
    const uint128 margin = (uint128)1 << 40; /* covers the power's error, and a second rounding */
    int tens = (((1 - exponent) * 315653) >> 20) + 1; /* log10(2) is 315653 / 2^20 */
    const power *scale = power_of_ten(tens);
    int shift = 63 - scale->exponent - exponent;
    uint128 gap = scale->mantissa >> shift, rest = scale->mantissa - (gap << shift);
    uint128 scaled = gap * mantissa + ((uint128)(uint64_t)rest * mantissa >> shift);
    uint64_t low = (uint64_t)((scaled - (gap >> (1 + is_nearer_below)) + margin) >> 64) + 1;
    uint64_t high = (uint64_t)((scaled + (gap >> 1) - margin) >> 64);
    uint64_t digits = (uint64_t)(scaled >> 64);
    bool rounds_up = (uint64_t)scaled >> 63;
    for (; high / 10 >= (low + 9) / 10; tens--) {
        low = (low + 9) / 10;
        high /= 10;
        rounds_up = digits % 10 >= 5;
        digits /= 10;
    }
    digits += rounds_up;
    return (decimal){.digits = digits < low    ? low
                               : digits > high ? high
                                               : digits,
                     .exponent = -tens};
}

static decimal digits_of(double value, bool is_single) {
    if (value <= 0x1p24 && value == (int32_t)value)
        return (decimal){.digits = (uint64_t)(int32_t)value};
    float single = (float)value;
    uint32_t narrow;
    memcpy(&narrow, &single, sizeof narrow);
    int width = is_single ? 23 : 52, bias = is_single ? 127 : 1023;
    uint64_t bits = is_single ? narrow : bits_of(value), one = (uint64_t)1 << width;
    uint64_t fraction = bits & (one - 1);
    int biased = (int)(bits >> width);
    if (biased == 0)
        return shortest(fraction, 1 - bias - width, false);
    return shortest(one + fraction, biased - bias - width, fraction == 0 && biased > 1);
}

char *decimal_write_integer(char *out, uint64_t value) {
    char text[40] = "", *first = text + 20;
    do
        *--first = (char)('0' + value % 10);
    while (value /= 10);
    memcpy(out, first, 20);
    return out + (text + 20 - first);
}

/* The layout is Python's: 0.001, 12.0, 1e-05 and 1.5e+16. */
char *decimal_write(char *out, double value, bool is_single) {
    *out = '-';
    out += signbit(value) != 0;
    decimal number = digits_of(fabs(value), is_single);
    char digits[DECIMAL_MAX_TEXT];
    int count = (int)(decimal_write_integer(digits, number.digits) - digits);
    int point = count + (int)number.exponent;
    bool is_scientific = point < -3 || point > 16;
    if (point <= 0 && !is_scientific) {
        memset(out, '0', 5);
        out[1] = '.';
        memcpy(out + 2 - point, digits, 20);
        return out + 2 - point + count;
    }
    int whole = is_scientific ? 1 : point;
    for (; !is_scientific && count <= whole; count++)
        digits[count] = '0';
    for (int i = 0; i < count; i++)
        out[i + (i >= whole)] = digits[i];
    out[whole] = '.';
    out += count + (count > whole);
    if (!is_scientific)
        return out;
    int size = abs(point - 1);
    *out++ = 'e';
    *out++ = point > 0 ? '+' : '-';
    if (size >= 100)
        *out++ = (char)('0' + size / 100);
    *out++ = (char)('0' + size / 10 % 10);
    *out++ = (char)('0' + size % 10);
    return out;
}
