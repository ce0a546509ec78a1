/* Whole JSON documents, on top of jansson. */
#ifndef FRONTEND_JSON_DOCUMENT_H
#define FRONTEND_JSON_DOCUMENT_H

#include "sard.h"

#include <jansson.h>

/* Before 2.14, jansson ends a key at its first NUL. */
#if JANSSON_VERSION_HEX < 0x020e00
#define json_object_setn(object, key, length, value) json_object_set(object, key, value)
#define json_object_iter_key_len(entry) strlen(json_object_iter_key(entry))
#endif

/* Parses a user's document, which must be UTF-8. Python's NaN, Infinity and -Infinity become
 * strings, and so do integers past the range of int64. A repeated key is an error. */
sard_status document_parse(const void *data, size_t size, json_t **result, sard_error *error);

/* Parses JSON text that the library returned, and frees the text. */
sard_status document_adopt(char *text, json_t **result, sard_error *error);

/* Prints a report on standard output and releases it. A NULL report, which jansson gives
 * when memory runs out, is an error. */
sard_status document_print(json_t *report, sard_error *error);

/* Takes jansson's flags. Its own function could not write to every stream of base/os/output.h. */
void document_write(FILE *stream, const json_t *document, size_t flags);

/* A JSON string from any bytes; those that are not UTF-8 become U+FFFD. */
json_t *document_string(const char *data, size_t length);
json_t *document_text(const char *text);

/* A member of an object: "" or 0 when it is missing. */
const char *member_text(const json_t *object, const char *key);
double member_number(const json_t *object, const char *key);

#endif
