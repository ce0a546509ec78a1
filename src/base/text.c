#include "base/text.h"

#include "base/os/c_locale.h"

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

bool word_matches(const char *word, const char *given, size_t length) {
    void *previous = c_locale_enter();
    bool matches = strlen(word) == length && strncasecmp(word, given, length) == 0;
    c_locale_leave(previous);
    return matches;
}

/* Room for `length` more bytes and a terminator, or NULL. */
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

/* The length of the well-formed UTF-8 character that starts a terminated string, or 0. */
static size_t character_length(const unsigned char *s) {
    if (s[0] < 0x80)
        return 1;
    if (s[0] < 0xc2 || s[0] > 0xf4)
        return 0;
    size_t length = s[0] < 0xe0 ? 2 : s[0] < 0xf0 ? 3 : 4;
    unsigned low = s[0] == 0xe0 ? 0xa0 : s[0] == 0xf0 ? 0x90 : 0x80;
    unsigned high = s[0] == 0xed ? 0x9f : s[0] == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < length; i++, low = 0x80, high = 0xbf)
        if (s[i] < low || s[i] > high)
            return 0;
    return length;
}

void text_json_bytes(text *out, sard_string bytes) {
    text_append(out, "\"", 1);
    for (const char *string = bytes.data, *end = string + bytes.length; string < end;) {
        size_t length = character_length((const unsigned char *)string);
        if (length == 0)
            text_append(out, "\\ufffd", 6);
        else if ((unsigned char)*string < ' ' || *string == '"' || *string == '\\')
            text_format(out, "\\u%04x", *string);
        else
            text_append(out, string, length);
        string += length ? length : 1;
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
