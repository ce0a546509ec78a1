#include "frontend/json_document.h"

#include "frontend/console.h"
#include "frontend/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char separators[] = " \t\r\n,:[]{}\"";

/* The length of the string, word or single separator that starts at `text`. */
static size_t token_length(const char *text) {
    if (*text != '"') {
        size_t length = strcspn(text, separators);
        return length > 0 ? length : 1;
    }
    size_t length = 1;
    while (text[length] != '\0' && text[length] != '"')
        length += text[length] == '\\' && text[length + 1] != '\0' ? 2 : 1;
    return length + (text[length] == '"');
}

static bool needs_quotes(const char *token, size_t length) {
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (length == strlen(words[i]) && memcmp(token, words[i], length) == 0)
            return true;
    if (length < sizeof "9223372036854775807" - 1)
        return false;
    char *end = NULL;
    errno = 0;
    (void)strtoll(token, &end, 10);
    return errno == ERANGE && end == token + length;
}

/* Quotes the numbers that jansson refuses. */
static char *quote_numbers(const char *text) {
    char *result = malloc(2 * strlen(text) + 1);
    if (!result)
        return NULL;
    char *target = result;
    while (*text != '\0') {
        size_t length = token_length(text);
        bool is_quoted = needs_quotes(text, length);
        if (is_quoted)
            *target++ = '"';
        target = mempcpy(target, text, length);
        if (is_quoted)
            *target++ = '"';
        text += length;
    }
    *target = '\0';
    return result;
}

sard_status document_parse(const void *data, size_t size, json_t **result, sard_error *error) {
    const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES;
    char *text = NULL;
    TRY(text_decode(data, size, &text, error));
    json_error_t problem;
    *result = json_loads(text, flags, &problem);
    char *quoted = *result ? NULL : quote_numbers(text);
    if (quoted)
        *result = json_loads(quoted, flags, &problem);
    free(quoted);
    free(text);
    if (!*result)
        return fail(error, SARD_INVALID_FILE, "invalid JSON on line %d: %s", problem.line,
                    problem.text);
    return SARD_OK;
}

/* A key of a model's metadata may hold a NUL, which jansson can store but does not parse. So that
 * object is read as a list of keys and texts. The library escapes every quote within a string. */
static bool list_metadata(char *text) {
    static const char opening[] = "\"metadata\":{";
    char *cursor = strstr(text, opening);
    if (!cursor)
        return false;
    cursor += strlen(opening);
    cursor[-1] = '[';
    for (; *cursor != '}'; cursor += token_length(cursor))
        if (*cursor == ':')
            *cursor = ',';
    *cursor = ']';
    return true;
}

static bool pair_metadata(json_t *report) {
    const json_t *list = json_object_get(report, "metadata");
    json_t *pairs = json_object();
    bool is_whole = true;
    for (size_t i = 0; i < json_array_size(list); i += 2) {
        const json_t *key = json_array_get(list, i);
        is_whole &= json_object_setn(pairs, json_string_value(key), json_string_length(key),
                                     json_array_get(list, i + 1)) == 0;
    }
    return json_object_set_new(report, "metadata", pairs) == 0 && is_whole;
}

sard_status document_adopt(char *text, json_t **result, sard_error *error) {
    json_error_t problem;
    bool has_metadata = list_metadata(text);
    *result = json_loads(text, JSON_ALLOW_NUL, &problem);
    sard_text_free(text);
    if (!*result)
        return fail(error, SARD_UNSUPPORTED, "cannot read the library's report: %s", problem.text);
    if (!has_metadata || pair_metadata(*result))
        return SARD_OK;
    json_decref(*result);
    *result = NULL;
    return OUT_OF_MEMORY(error);
}

static int write_piece(const char *data, size_t size, void *stream) {
    return fwrite(data, 1, size, stream) == size ? 0 : -1;
}

void document_write(FILE *stream, const json_t *document, size_t flags) {
    json_dump_callback(document, write_piece, stream, flags);
}

sard_status document_print(json_t *report, sard_error *error) {
    char *text = json_dumps(report, JSON_INDENT(2) | JSON_REAL_PRECISION(7));
    json_decref(report);
    if (!text)
        return OUT_OF_MEMORY(error);
    console_progress_end();
    puts(text);
    free(text);
    return SARD_OK;
}

json_t *document_string(const char *data, size_t length) {
    if (utf8_is_valid(data, length))
        return json_stringn_nocheck(length > 0 ? data : "", length);
    char *repaired = malloc(3 * length);
    if (!repaired)
        return NULL;
    size_t used = 0;
    for (const char *end = data + length; data < end;) {
        uint32_t character;
        data += utf8_decode(data, end, &character);
        used += (size_t)utf8_write(character, repaired + used);
    }
    json_t *result = json_stringn_nocheck(repaired, used);
    free(repaired);
    return result;
}

json_t *document_text(const char *text) {
    return document_string(text, strlen(text));
}

const char *member_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

double member_number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}
