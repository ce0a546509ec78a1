/* JSON that is read where it lies. A tree of nodes would take 30 times the size of a list of
 * numbers, so the text is checked once, and after that a value is only a place in it. */
#ifndef FRONTEND_JSON_VIEW_H
#define FRONTEND_JSON_VIEW_H

#include "sard.h"

#include <stdbool.h>

/* Borrows its bytes. */
typedef struct json_text {
    const char *start, *end;
    struct long_value *long_values; /* where the large lists and objects end */
    size_t long_count;
} json_text;

/* `at` is the value's first character, or NULL if the value is absent. Every function accepts an
 * absent value, and one of the wrong kind, unless it says otherwise. */
typedef struct json_view {
    const json_text *text;
    const char *at;
} json_view;

/* Checks a user's document, which must be UTF-8 and may start with a byte order mark. Python's NaN,
 * Infinity and -Infinity are values too. A repeated key is an error. The caller closes the text,
 * after a failure too. */
sard_status json_text_open(json_text *text, const void *data, size_t size, sard_error *error);
void json_text_close(json_text *text);

json_view view_root(const json_text *text);

/* The kinds are the first characters of their values. */
typedef enum view_kind {
    VIEW_OBJECT = '{',
    VIEW_LIST = '[',
    VIEW_STRING = '"',
    VIEW_TRUE = 't',
    VIEW_FALSE = 'f',
    VIEW_NULL = 'n'
} view_kind;

static inline bool view_is(json_view value, view_kind kind) {
    return value.at && *value.at == (char)kind;
}

/* Passes over spaces, commas and colons, to the next value or closing bracket. */
static inline const char *json_skip_gap(const json_text *text, const char *at) {
    while (at < text->end && ((unsigned char)*at <= ' ' || *at == ',' || *at == ':'))
        at++;
    return at;
}

/* The end of a value that is present. */
const char *view_end(json_view value);

/* These walk a list's items. In an object, keys and values take turns. */
json_view view_first(json_view container);
json_view view_next(json_view item);

#define FOR_EACH_ITEM(item, list)                                                                  \
    for (json_view item = view_first(list); item.at; item = view_next(item))
#define FOR_EACH_KEY(key, object)                                                                  \
    for (json_view key = view_first(object); key.at; key = view_next(view_next(key)))

/* The number of a list's items, or of an object's members. */
size_t view_count(json_view container);

json_view view_member(json_view object, const char *key);

/* The value of a number, or else 0. */
double view_number(json_view value);

/* Decodes a string, which must be one, into as many bytes as its text has. Returns its length. */
size_t view_decode(json_view string, char *out);

/* A terminated copy of a string, or of "" for any other value. The caller frees it. Returns NULL
 * when memory runs out. `length` may be NULL. */
char *view_copy(json_view string, size_t *length);

bool view_equals(json_view string, const char *expected);

#endif
