/* Decoding and encoding UTF-8. */
#ifndef BASE_UTF8_H
#define BASE_UTF8_H

#include <stdbool.h>
#include <stdint.h>

#define LAST_CHARACTER 0x10ffff
#define REPLACEMENT_CHARACTER 0xfffd

static inline bool unicode_is_character(uint32_t code) {
    return code <= LAST_CHARACTER && (code < 0xd800 || code > 0xdfff);
}

/* Reads the character at `at`, which is before `end`, and returns its length. A byte that starts no
 * well-formed character reads as U+FFFD of length 1. */
int utf8_decode(const char *at, const char *end, uint32_t *character);

/* Writes at most four bytes, and returns how many. */
int utf8_write(uint32_t character, char *out);

#endif
