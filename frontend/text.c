#include "frontend/text.h"

#include "frontend/failure.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

int32_t utf8_next(const char **cursor, const char *end) {
    uint32_t character;
    int length = utf8_decode(*cursor, end, &character);
    *cursor += length;
    return length == 1 && character == REPLACEMENT_CHARACTER ? -1 : (int32_t)character;
}

bool utf8_is_valid(const char *text, size_t length) {
    if (length == 0)
        return true;
    for (const char *end = text + length; text < end;)
        if (utf8_next(&text, end) < 0)
            return false;
    return true;
}

size_t text_line_at(const char *text, size_t offset) {
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += text[i] == '\n' || (text[i] == '\r' && (i + 1 == offset || text[i + 1] != '\n'));
    return line;
}

static sard_status not_text(const char *encoding, size_t line, const char *text, size_t offset,
                            sard_error *error) {
    return fail(error, SARD_INVALID_FILE, "line %zu is not %s text (byte 0x%02X at offset %zu)",
                line, encoding, (uint8_t)text[offset], offset);
}

sard_status text_check(const char *text, size_t size, sard_error *error) {
    for (const char *cursor = text; cursor < text + size;) {
        size_t offset = (size_t)(cursor - text);
        if (utf8_next(&cursor, text + size) <= 0)
            return not_text("UTF-8", text_line_at(text, offset), text, offset, error);
    }
    return SARD_OK;
}

const char *text_after_mark(const char *text, size_t size) {
    return size >= 3 && memcmp(text, "\uFEFF", 3) == 0 ? text + 3 : text;
}

sard_status text_decode(const void *data, size_t size, char **result, sard_error *error) {
    const char *text = size > 0 ? data : "", *start = text_after_mark(text, size);
    TRY(text_check(text, size, error));
    *result = strndup(start, (size_t)(text + size - start));
    return *result ? SARD_OK : OUT_OF_MEMORY(error);
}

const char *check_encoding(const char *name) {
    iconv_t converter = iconv_open("UTF-8", name);
    bool is_known = (intptr_t)converter != -1;
    if (is_known)
        iconv_close(converter);
    return is_known && *name != '\0' ? NULL : "a name that 'iconv -l' lists, such as windows-1252";
}

sard_status text_convert(const char *encoding, const void *data, size_t size, char **result,
                         sard_error *error) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return fail(error, SARD_UNSUPPORTED, "cannot convert %s: %s", encoding, strerror(errno));
    size_t left = size, room = 12 * size; /* one byte can stand for up to four characters */
    char *converted = calloc(room + 1, 1), *source = (char *)data, *target = converted;
    sard_status status = SARD_OK;
    if (!converted) {
        status = OUT_OF_MEMORY(error);
    } else if (iconv(converter, &source, &left, &target, &room) == (size_t)-1 && left > 0) {
        status = not_text(encoding, text_line_at(converted, (size_t)(target - converted)), data,
                          size - left, error);
    } else {
        iconv(converter, NULL, NULL, &target, &room); /* some encodings hold a character back */
        status = text_decode(converted, (size_t)(target - converted), result, error);
    }
    free(converted);
    iconv_close(converter);
    return status;
}
