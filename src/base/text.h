/* A growing text, and numbers read and written without regard to the locale. Start from
 * `(text){0}`. A failed allocation is remembered and reported by text_finish. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/memory.h"

typedef struct text {
    char *data;
    size_t length, capacity;
    bool failed;
} text;

void text_append(text *out, const char *data, size_t length);
void text_format(text *out, const char *format, ...) PRINTF_LIKE(2);

/* A quoted JSON string of terminated bytes, which may hold NULs too. Those that are not UTF-8
 * become U+FFFD. */
void text_json_bytes(text *out, sard_string bytes);

/* text_json_bytes up to the first NUL, or null for NULL. */
void text_json_string(text *out, const char *string);

/* Writes a comma unless an array or object was just opened, then `"key":` unless `key` is NULL. */
void text_json_next(text *out, const char *key);

/* text_json_next, then text_json_string. */
void text_json_field(text *out, const char *key, const char *string);

/* Hands over the terminated text, to be freed with memory_free, and empties `out`. */
sard_status text_finish(text *out, char **result, sard_error *error);

/* strtod and snprintf as in the "C" locale. */
double number_parse(const char *string, char **end);
int number_format(char *out, size_t size, const char *format, ...) PRINTF_LIKE(3);
int number_format_list(char *out, size_t size, const char *format, va_list arguments);

/* Writes the sizes of a shape with `gap` between them, and "?" for a negative one. Returns their
 * length, or at least `room` if they were cut short. */
size_t sizes_format(char *out, size_t room, const char *gap, int count, const int64_t *sizes);

/* Whether `length` bytes are `word`, in any case. In a Turkish locale strcasecmp tells I from i. */
bool word_matches(const char *word, const char *given, size_t length);

/* Frees the text, and fails with it as the message. */
sard_status text_fail(text *message, sard_status status, sard_error *error);

#endif
