/* Checking that users' text is UTF-8, and converting it from other encodings. */
#ifndef FRONTEND_TEXT_H
#define FRONTEND_TEXT_H

#include "base/utf8.h"
#include "sard.h"

/* Reads the character at *cursor, which must be before `end`, and moves past it. A byte that
 * starts no valid character gives -1. */
int32_t utf8_next(const char **cursor, const char *end);

bool utf8_is_valid(const char *text, size_t length);

/* The value of a digit in either letter case, or -1. */
static inline int hexadecimal_digit(char c) {
    int letter = (c | 0x20) - 'a';
    return c >= '0' && c <= '9' ? c - '0' : letter >= 0 && letter < 6 ? letter + 10 : -1;
}

/* The number of the line that holds a byte, counted from 1. */
size_t text_line_at(const char *text, size_t offset);

/* Passes over a byte order mark, if the text starts with one. */
const char *text_after_mark(const char *text, size_t size);

/* An invalid byte or a NUL is an error, whose message gives the line and the offset. */
sard_status text_check(const char *text, size_t size, sard_error *error);

/* Checks text, and copies it without a byte order mark into a terminated string, which the caller
 * frees. */
sard_status text_decode(const void *data, size_t size, char **result, sard_error *error);

/* Converts text from one of iconv's encodings, and then does what text_decode does. */
sard_status text_convert(const char *encoding, const void *data, size_t size, char **result,
                         sard_error *error);

/* The check for a flag that names an encoding. */
const char *check_encoding(const char *name);

#endif
