#include "base/text.h"

#include "base/os/c_locale.h"
#include "base/utf8.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int number_format_list(char *out, size_t size, const char *format, va_list arguments) {
    void *previous = c_locale_enter();
    int length = vsnprintf(out, size, format, arguments);
    c_locale_leave(previous);
    return length;
}

double number_parse(const char *string, char **end) {
    void *previous = c_locale_enter();
    double number = strtod(string, end);
    c_locale_leave(previous);
    return number;
}

int number_format(char *out, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = number_format_list(out, size, format, arguments);
    va_end(arguments);
    return length;
}

static int lower_ascii(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

bool word_matches(const char *word, const char *given, size_t length) {
    bool matches = strlen(word) == length;
    for (size_t i = 0; matches && i < length; i++)
        matches = lower_ascii(word[i]) == lower_ascii(given[i]);
    return matches;
}

/* Makes room for `length` more bytes and a terminator. Returns where they go, or NULL. */
static char *extend(text *out, size_t length) {
    char *data = NULL;
    if (!out->failed)
        data = memory_reserve(NULL, out->data, &out->capacity, out->length + length + 1, 1);
    out->failed = !data;
    if (!data)
        return NULL;
    out->data = data;
    out->length += length;
    data[out->length] = 0;
    return data + out->length - length;
}

void text_append(text *out, const char *data, size_t length) {
    char *room = extend(out, length);
    if (room && length)
        memcpy(room, data, length);
}

void text_format(text *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = number_format_list(NULL, 0, format, arguments);
    va_end(arguments);
    char *room = length > 0 ? extend(out, (size_t)length) : NULL;
    if (room) {
        va_start(arguments, format);
        number_format_list(room, (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
}

size_t sizes_format(char *out, size_t room, const char *gap, int count, const int64_t *sizes) {
    size_t length = 0;
    for (int i = 0; i < count && length < room; i++)
        length += (size_t)snprintf(out + length, room - length, sizes[i] < 0 ? "%s?" : "%s%" PRId64,
                                   i ? gap : "", sizes[i]);
    return length;
}

void text_json_bytes(text *out, sard_string bytes) {
    text_append(out, "\"", 1);
    for (const char *string = bytes.data, *end = string + bytes.length; string < end;) {
        uint32_t character;
        size_t length = (size_t)utf8_decode(string, end, &character);
        if (length == 1 && character == REPLACEMENT_CHARACTER)
            text_append(out, "\\ufffd", 6);
        else if (character < ' ' || *string == '"' || *string == '\\')
            text_format(out, "\\u%04x", *string);
        else
            text_append(out, string, length);
        string += length;
    }
    text_append(out, "\"", 1);
}

void text_json_string(text *out, const char *string) {
    if (string)
        text_json_bytes(out, (sard_string){.data = string, .length = strlen(string)});
    else
        text_append(out, "null", 4);
}

void text_json_next(text *out, const char *key) {
    if (out->length && !strchr("[{", out->data[out->length - 1]))
        text_append(out, ",", 1);
    if (key) {
        text_json_string(out, key);
        text_append(out, ":", 1);
    }
}

void text_json_field(text *out, const char *key, const char *string) {
    text_json_next(out, key);
    text_json_string(out, string);
}

sard_status text_finish(text *out, char **result, sard_error *error) {
    bool whole = extend(out, 0) != NULL;
    if (whole)
        *result = out->data;
    else
        memory_free(out->data);
    *out = (text){0};
    return whole ? SARD_OK : fail_memory(error);
}

void sard_text_free(char *string) {
    memory_free(string);
}

sard_status text_fail(text *message, sard_status status, sard_error *error) {
    char *whole;
    TRY(text_finish(message, &whole, error));
    error_write(error, "%s", whole);
    memory_free(whole);
    return status;
}
