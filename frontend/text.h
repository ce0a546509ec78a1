/* Reading and writing UTF-8. */
#ifndef FRONTEND_TEXT_H
#define FRONTEND_TEXT_H

#include "sard.h"

#include <stdbool.h>

enum {
    REPLACEMENT_CHARACTER = 0xFFFD
};

/* Reads the character at *cursor, which must be before `end`, and moves past it. A byte that
 * starts no valid character gives -1. */
int32_t utf8_next(const char **cursor, const char *end);

/* Returns the number of bytes written; 0 when `code` is not a character. */
size_t utf8_put(char *target, uint32_t code);

bool utf8_is_valid(const char *text, size_t length);

/* Copies UTF-8 text into a terminated string, which the caller frees. A byte order mark is dropped.
 * An invalid byte or a NUL is an error, whose message gives the line and the offset. */
sard_status text_decode(const void *data, size_t size, char **result, sard_error *error);

/* Converts text from one of iconv's encodings, and then does what text_decode does. */
sard_status text_convert(const char *encoding, const void *data, size_t size, char **result,
                         sard_error *error);

/* The check for a flag that names an encoding. */
const char *check_encoding(const char *name);

#endif
