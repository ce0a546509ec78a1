/* Decimal numbers in text. They are read correctly rounded, and written with the fewest digits that
 * read back the same. Nothing here depends on the locale. */
#ifndef FRONTEND_DECIMAL_H
#define FRONTEND_DECIMAL_H

#include "sard.h"

#include <stdbool.h>
#include <string.h>

enum {
    DECIMAL_MAX_TEXT = 32 /* the room that decimal_write and decimal_write_integer need */
};

/* The magnitude is digits * 10^exponent, or a little more if `is_cut`. */
typedef struct decimal {
    const char *start, *end; /* its text, without the sign */
    uint64_t digits;         /* the first 19 that are significant */
    int64_t exponent;
    bool is_negative, is_cut;
    bool is_plain; /* It has no point and no exponent. */
} decimal;

static inline bool decimal_is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Loads eight characters as digits, the first in the lowest byte. Returns how many of them, from
 * the first on, really are digits. */
static inline int decimal_load_digits(const char *at, uint64_t *word) {
    const uint64_t ones = 0x0101010101010101;
    memcpy(word, at, sizeof *word);
    *word ^= '0' * ones;
    uint64_t above_nine = ((*word + 0x76 * ones) | *word) & 0x80 * ones;
    return above_nine ? __builtin_ctzll(above_nine) / 8 : 8;
}

/* Returns the first place from `at` on that holds no digit, or `limit`. */
static inline const char *decimal_skip_digits(const char *at, const char *limit) {
    for (uint64_t word; limit - at >= 8; at += 8) {
        int count = decimal_load_digits(at, &word);
        if (count < 8)
            return at + count;
    }
    while (at < limit && decimal_is_digit(*at))
        at++;
    return at;
}

/* Reads the number that starts at `text`, such as "-1.5e3", "+.5" or "007", if there is one. */
bool decimal_read(const char *text, const char *limit, decimal *number);

/* Gives the magnitude of a plain number, unless it needs more than 64 bits. */
bool decimal_magnitude(const decimal *number, uint64_t *magnitude);

/* Returns a double that rounds to the same element of a floating-point type as the number itself
 * does. For SARD_FLOAT64 that is the nearest double, which may be infinite. */
double decimal_value(const decimal *number, sard_type type);

/* These return the end of the text, which they do not terminate. `value` is finite. With
 * `is_single` it is a float, and reads back the same directly and by way of a double. */
char *decimal_write(char *out, double value, bool is_single);
char *decimal_write_integer(char *out, uint64_t value);

#endif
