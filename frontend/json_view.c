#include "frontend/json_view.h"

#include "frontend/decimal.h"
#include "frontend/failure.h"
#include "frontend/text.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_DEPTH = 2048,
    /* A list or object of this size is remembered, down to this depth. That keeps the records to a
     * twentieth of the text. */
    LONG_BYTES = 4096,
    LONG_DEPTH = 8
};

typedef struct long_value {
    const char *start, *end;
    size_t count;
} long_value;

/* Strings */

/* Reads the four digits of "\uXXXX". Returns -1 if that is not what stands there. */
static int32_t read_code(const char *at, const char *limit) {
    if (limit - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t code = 0;
    for (int i = 2; i < 6; i++) {
        int digit = hexadecimal_digit(at[i]);
        if (digit < 0)
            return -1;
        code = code * 16 + digit;
    }
    return code;
}

/* Reads the escape at `*at`, and moves past it. Returns -1 if it is invalid. */
static int32_t read_escape(const char **at, const char *limit) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = limit - *at < 2 ? NULL : memchr(letters, (*at)[1], sizeof letters - 1);
    if (letter) {
        *at += 2;
        return meanings[letter - letters];
    }
    int32_t code = read_code(*at, limit);
    int32_t second = code >> 10 == 0xd800 >> 10 ? read_code(*at + 6, limit) : -1;
    if (second >> 10 == 0xdc00 >> 10) {
        *at += 12;
        return 0x10000 + ((code & 0x3ff) << 10) + (second & 0x3ff);
    }
    if (!unicode_is_character((uint32_t)code))
        return -1;
    *at += 6;
    return code;
}

/* Decodes a byte or an escape of a valid string, and returns the length of what it wrote. */
static size_t decode_next(const char **at, const char *limit, char *out) {
    if (**at == '\\')
        return (size_t)utf8_write((uint32_t)read_escape(at, limit), out);
    *out = *(*at)++;
    return 1;
}

static const char *string_end(const char *at) {
    for (at++; *at != '"'; at++)
        at += *at == '\\';
    return at + 1;
}

/* Checking */

typedef struct checker {
    json_text *text;
    const char *end;
    size_t long_capacity;
    const char **keys; /* of the objects that are open */
    size_t key_count, key_capacity;
    const char *problem, *problem_at; /* NULL if memory ran out */
} checker;

/* Each check returns the end of what it has checked, or NULL. */
static const char *check_value(checker *c, const char *at, int depth);

static const char *refuse(checker *c, const char *at, const char *problem) {
    c->problem = at == c->end ? "the text ends too early" : problem;
    c->problem_at = at;
    return NULL;
}

static bool is_at(const checker *c, const char *at, char expected) {
    return at < c->end && *at == expected;
}

static inline const char *skip_spaces(const checker *c, const char *at) {
    while (at < c->end && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    return at;
}

static const char *check_string(checker *c, const char *at) {
    for (at++; !is_at(c, at, '"');) {
        if (at == c->end || (unsigned char)*at < ' ')
            return refuse(c, at, "a string holds a control character");
        if (*at != '\\' && (unsigned char)*at < 0x80)
            at++;
        else if ((*at == '\\' ? read_escape(&at, c->end) : utf8_next(&at, c->end)) < 0)
            return refuse(c, at, "a string holds an invalid escape");
    }
    return at + 1;
}

static const char *check_digits(checker *c, const char *at) {
    const char *end = decimal_skip_digits(at, c->end);
    return end > at ? end : refuse(c, at, "a number lacks a digit");
}

/* `at` is the first digit. */
static inline const char *check_number(checker *c, const char *at) {
    const char *end = decimal_skip_digits(at, c->end);
    if ((*at == '0') & (end > at + 1))
        return refuse(c, at, "a number starts with a needless 0");
    if (is_at(c, end, '.') && !(end = check_digits(c, end + 1)))
        return NULL;
    if (!is_at(c, end, 'e') && !is_at(c, end, 'E'))
        return end;
    return check_digits(c, end + 1 + (is_at(c, end + 1, '-') || is_at(c, end + 1, '+')));
}

static const char *check_word(checker *c, const char *at) {
    static const char *const words[] = {"true", "false", "null", "NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        size_t length = strlen(words[i]);
        if ((size_t)(c->end - at) >= length && memcmp(at, words[i], length) == 0)
            return at + length;
    }
    return refuse(c, at, "a value is expected");
}

/* Makes room for one more item after `count`. Returns NULL, and frees the array, on failure. */
static void *grow(void *array, size_t count, size_t *capacity, size_t item_size) {
    if (count < *capacity)
        return array;
    *capacity = 2 * count + 16;
    void *larger = realloc(array, *capacity * item_size);
    if (!larger)
        free(array);
    return larger;
}

static const char *check_key(checker *c, const char *at) {
    if (!is_at(c, at, '"'))
        return refuse(c, at, "a key in double quotes is expected");
    if (!(c->keys = grow(c->keys, c->key_count, &c->key_capacity, sizeof *c->keys)))
        return NULL;
    c->keys[c->key_count++] = at;
    if (!(at = check_string(c, at)))
        return NULL;
    at = skip_spaces(c, at);
    return is_at(c, at, ':') ? skip_spaces(c, at + 1) : refuse(c, at, "':' is expected");
}

static int order_keys(const void *a, const void *b) {
    const char *left = *(const char *const *)a, *right = *(const char *const *)b;
    for (bool is_escaped = true; *left == *right; left++, right++) {
        if (*left == '"' && !is_escaped)
            return 0;
        is_escaped = *left == '\\' && !is_escaped;
    }
    return *left - *right;
}

/* Forgets the last `count` keys. Returns one that is among them twice, or NULL. */
static const char *pop_keys(checker *c, size_t count) {
    c->key_count -= count;
    if (count < 2)
        return NULL;
    const char **keys = c->keys + c->key_count;
    qsort(keys, count, sizeof *keys, order_keys);
    for (size_t i = 1; i < count; i++)
        if (order_keys(&keys[i - 1], &keys[i]) == 0)
            return keys[i];
    return NULL;
}

static const char *check_items(checker *c, const char *at, int depth, size_t *count) {
    bool is_object = *at == '{';
    char closing = is_object ? '}' : ']';
    at = skip_spaces(c, at + 1);
    for (bool has_more = !is_at(c, at, closing); has_more; ++*count) {
        if ((is_object && !(at = check_key(c, at))) || !(at = check_value(c, at, depth + 1)))
            return NULL;
        at = skip_spaces(c, at);
        if ((has_more = is_at(c, at, ',')))
            at = skip_spaces(c, at + 1);
    }
    if (!is_at(c, at, closing))
        return refuse(c, at, is_object ? "',' or '}' is expected" : "',' or ']' is expected");
    const char *repeated = is_object ? pop_keys(c, *count) : NULL;
    return repeated ? refuse(c, repeated, "an object has a duplicate key") : at + 1;
}

/* A record is made when a container opens, so the records are in the order of the text. */
static const char *check_container(checker *c, const char *at, int depth) {
    json_text *text = c->text;
    size_t count = 0, place = text->long_count;
    if (depth == MAX_DEPTH)
        return refuse(c, at, "the depth of nesting is over 2048");
    if (depth >= LONG_DEPTH)
        return check_items(c, at, depth, &count);
    text->long_values = grow(text->long_values, place, &c->long_capacity, sizeof(long_value));
    if (!text->long_values)
        return NULL;
    text->long_count++;
    const char *end = check_items(c, at, depth, &count);
    if (end && end - at >= LONG_BYTES)
        text->long_values[place] = (long_value){.start = at, .end = end, .count = count};
    else
        text->long_count = place;
    return end;
}

static inline const char *check_value(checker *c, const char *at, int depth) {
    const char *digit = at + is_at(c, at, '-');
    if (digit < c->end && decimal_is_digit(*digit))
        return check_number(c, digit);
    if (is_at(c, at, '[') || is_at(c, at, '{'))
        return check_container(c, at, depth);
    return is_at(c, at, '"') ? check_string(c, at) : check_word(c, at);
}

sard_status json_text_open(json_text *text, const void *data, size_t size, sard_error *error) {
    const char *bytes = size > 0 ? data : "";
    checker c = {.text = text, .end = bytes + size};
    *text = (json_text){.start = skip_spaces(&c, text_after_mark(bytes, size)), .end = c.end};
    const char *end = check_value(&c, text->start, 0);
    if (end && skip_spaces(&c, end) != c.end)
        end = refuse(&c, skip_spaces(&c, end), "more text follows the document");
    free(c.keys);
    if (end)
        return SARD_OK;
    if (!c.problem)
        return OUT_OF_MEMORY(error);
    TRY(text_check(bytes, size, error));
    size_t offset = (size_t)(c.problem_at - bytes);
    return fail(error, SARD_INVALID_FILE, "invalid JSON on line %zu: %s (at offset %zu)",
                text_line_at(bytes, offset), c.problem, offset);
}

void json_text_close(json_text *text) {
    free(text->long_values);
    *text = (json_text){0};
}

/* Walking */

json_view view_root(const json_text *text) {
    return (json_view){.text = text, .at = text->start};
}

static bool is_container(json_view value) {
    return view_is(value, VIEW_LIST) || view_is(value, VIEW_OBJECT);
}

static int order_long_values(const void *start, const void *record) {
    const char *left = start, *right = ((const long_value *)record)->start;
    return (left > right) - (left < right);
}

static const long_value *find_long(json_view value) {
    const json_text *text = value.text;
    if (!is_container(value) || text->long_count == 0)
        return NULL;
    return bsearch(value.at, text->long_values, text->long_count, sizeof(long_value),
                   order_long_values);
}

const char *view_end(json_view value) {
    const char *at = value.at;
    if (*at == '"')
        return string_end(at);
    if (!is_container(value)) {
        while (at<value.text->end && * at> ' ' && *at != ',' && *at != ']' && *at != '}')
            at++;
        return at;
    }
    const long_value *known = find_long(value);
    if (known)
        return known->end;
    int depth = 0;
    do {
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        at = *at == '"' ? string_end(at) : at + 1;
    } while (depth > 0);
    return at;
}

static json_view item_after(const json_text *text, const char *at) {
    at = json_skip_gap(text, at);
    return (json_view){.text = text, .at = at == text->end || *at == ']' || *at == '}' ? NULL : at};
}

json_view view_first(json_view container) {
    return is_container(container) ? item_after(container.text, container.at + 1) : (json_view){0};
}

json_view view_next(json_view item) {
    return item.at ? item_after(item.text, view_end(item)) : item;
}

size_t view_count(json_view container) {
    const long_value *known = find_long(container);
    if (known)
        return known->count;
    size_t count = 0;
    FOR_EACH_ITEM(item, container)
        count++;
    return view_is(container, VIEW_OBJECT) ? count / 2 : count;
}

json_view view_member(json_view object, const char *key) {
    if (view_is(object, VIEW_OBJECT))
        FOR_EACH_KEY(name, object)
            if (view_equals(name, key))
                return view_next(name);
    return (json_view){0};
}

double view_number(json_view value) {
    decimal number;
    bool is_number = value.at && decimal_read(value.at, value.text->end, &number);
    return is_number ? decimal_value(&number, SARD_FLOAT64) : 0;
}

size_t view_decode(json_view string, char *out) {
    size_t length = 0;
    for (const char *at = string.at + 1; *at != '"';)
        length += decode_next(&at, string.text->end, out + length);
    return length;
}

char *view_copy(json_view string, size_t *length) {
    bool is_string = view_is(string, VIEW_STRING);
    char *copy = malloc(is_string ? (size_t)(view_end(string) - string.at) : 1);
    size_t used = copy && is_string ? view_decode(string, copy) : 0;
    if (copy)
        copy[used] = '\0';
    if (length)
        *length = used;
    return copy;
}

bool view_equals(json_view string, const char *expected) {
    if (!view_is(string, VIEW_STRING))
        return false;
    size_t left = strlen(expected);
    for (const char *at = string.at + 1; *at != '"';) {
        char bytes[4];
        size_t length = decode_next(&at, string.text->end, bytes);
        if (length > left || memcmp(bytes, expected, length) != 0)
            return false;
        expected += length;
        left -= length;
    }
    return left == 0;
}
