/* UTF-8, and text files as editors save them. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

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

/* A terminated UTF-8 copy, for the caller to free, without a byte order mark. The bytes may be
 * UTF-8, UTF-16 with a mark, or else Windows-1252. */
sard_status text_decode(const void *data, size_t size, char **result, sard_error *error);

#endif
