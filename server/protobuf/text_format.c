/* Reads protobuf's text format, in which Triton's config.pbtxt is written. Every colon and comma
 * may be left out, since that leaves no doubt about the meaning. */
#include "server/protobuf/schema.h"

#include "frontend/failure.h"
#include "frontend/json_document.h"
#include "frontend/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DEPTH = 100,
    END = -1
};

typedef struct parser {
    const char *at, *end; /* After a failure, `at` is on the line at fault. */
    int depth;
    sard_error *error;
} parser;

typedef struct word {
    char text[128];
} word;

#define REFUSE(p, ...) fail((p)->error, SARD_INVALID_FILE, __VA_ARGS__)

static bool is_one_of(int character, const char *set) {
    return character > 0 && strchr(set, character);
}

/* Passes over spaces and comments, and returns the character after them, or END. */
static int peek(parser *p) {
    for (bool is_comment = false; p->at < p->end; p->at++) {
        is_comment = *p->at == '#' || (is_comment && *p->at != '\n' && *p->at != '\r');
        if (!is_comment && !is_one_of(*p->at, " \t\r\n\v\f"))
            return (unsigned char)*p->at;
    }
    return END;
}

static bool accept(parser *p, const char *characters) {
    bool is_there = is_one_of(peek(p), characters);
    p->at += is_there;
    return is_there;
}

static sard_status expected(parser *p, const char *what) {
    int next = peek(p);
    if (next == END)
        return REFUSE(p, "%s is expected, but the file ends", what);
    if (next < ' ' || next > '~')
        return REFUSE(p, "%s is expected, not the byte 0x%02X", what, next);
    return REFUSE(p, "%s is expected, not '%c'", what, next);
}

/* Reads a name or a number. */
static sard_status read_word(parser *p, const char *what, word *result) {
    size_t length = 0, sign = accept(p, "-");
    if (sign)
        result->text[length++] = '-';
    for (peek(p); p->at < p->end && length < sizeof result->text - 1; p->at++) {
        int letter = *p->at | 0x20;
        if (!(letter >= 'a' && letter <= 'z') && !is_one_of(*p->at, "0123456789_.+-"))
            break;
        result->text[length++] = *p->at;
    }
    result->text[length] = '\0';
    if (length == sizeof result->text - 1)
        return REFUSE(p, "the word '%.20s...' is too long", result->text);
    return length > sign ? SARD_OK : expected(p, what);
}

/* Returns how many digits it read. */
static int read_digits(parser *p, int base, int most, uint32_t *number) {
    int count = 0;
    for (*number = 0; count < most && p->at < p->end; count++, p->at++) {
        int digit = hexadecimal_digit(*p->at);
        if (digit < 0 || digit >= base)
            break;
        *number = *number * (uint32_t)base + (uint32_t)digit;
    }
    return count;
}

/* The backslash has been read. */
static bool read_escape(parser *p, text *out) {
    static const char letters[] = "abfnrtv?\\'\"", meanings[] = "\a\b\f\n\r\t\v?\\'\"";
    char bytes[4], letter = p->at < p->end ? *p->at : '\0';
    uint32_t code = 0, second = 0;
    p->at += is_one_of(letter, letters) || is_one_of(letter, "xXuU");
    if (is_one_of(letter, "uU")) {
        int size = letter == 'u' ? 4 : 8;
        if (read_digits(p, 16, size, &code) != size)
            return false;
        if (code >> 10 == 0xd800 >> 10 && p->end - p->at >= 2 && memcmp(p->at, "\\u", 2) == 0) {
            p->at += 2;
            if (read_digits(p, 16, 4, &second) == 4 && second >> 10 == 0xdc00 >> 10)
                code = 0x10000 + ((code & 0x3ff) << 10) + (second & 0x3ff);
        }
        if (unicode_is_character(code))
            text_append(out, bytes, (size_t)utf8_write(code, bytes));
        return unicode_is_character(code) && code != 0;
    }
    if (is_one_of(letter, letters))
        code = (uint32_t)meanings[strchr(letters, letter) - letters];
    else if (is_one_of(letter, "xX"))
        read_digits(p, 16, 2, &code);
    else
        read_digits(p, 8, 3, &code);
    bytes[0] = (char)code;
    text_append(out, bytes, 1);
    return code > 0 && code < 256;
}

/* Strings that follow one another are one. None may hold a NUL. */
static sard_status read_quoted(parser *p, text *out) {
    while (is_one_of(peek(p), "\"'")) {
        for (char quote = *p->at++; p->at == p->end || *p->at != quote;) {
            if (p->at == p->end || *p->at == '\n' || *p->at == '\0')
                return REFUSE(p, "a string is not closed on its line");
            if (*p->at++ != '\\')
                text_append(out, p->at - 1, 1);
            else if (!read_escape(p, out))
                return REFUSE(p, "a string holds an invalid escape");
        }
        p->at++;
    }
    return SARD_OK;
}

static sard_status read_string(parser *p, json_t **result) {
    text bytes = {0};
    sard_status status = read_quoted(p, &bytes);
    if (status == SARD_OK && !bytes.failed)
        *result = document_string(bytes.data, bytes.length);
    memory_free(bytes.data);
    return status;
}

static bool is_integer(const word *given, int64_t least, int64_t most, json_int_t *number) {
    char *end = NULL;
    errno = 0;
    *number = strtoll(given->text, &end, 0);
    return errno == 0 && !*end && *number >= least && *number <= most;
}

static sard_status convert_enum(parser *p, const proto_field *field, const word *given,
                                json_t **result) {
    json_int_t number = 0;
    bool is_number = is_integer(given, 0, INT32_MAX, &number);
    for (const proto_field *choice = field->definition->fields; choice->name; choice++) {
        if (is_number ? choice->number == number : strcmp(choice->name, given->text) == 0) {
            *result = json_string(choice->name);
            return SARD_OK;
        }
    }
    return REFUSE(p, "'%s' is no value of %s", given->text, field->name);
}

static sard_status convert_bool(parser *p, const proto_field *field, const word *given,
                                json_t **result) {
    static const char *const words[] = {"false", "true", "False", "True", "f", "t", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcmp(given->text, words[i]) == 0) {
            *result = json_boolean(i % 2);
            return SARD_OK;
        }
    }
    return REFUSE(p, "%s must be true or false, not '%s'", field->name, given->text);
}

static sard_status convert(parser *p, const proto_field *field, const word *given,
                           json_t **result) {
    if (field->type == PROTO_ENUM)
        return convert_enum(p, field, given, result);
    if (field->type == PROTO_BOOL)
        return convert_bool(p, field, given, result);
    bool is_signed = field->type == PROTO_INT32 || field->type == PROTO_INT64;
    int64_t most = field->type == PROTO_INT32    ? INT32_MAX
                   : field->type == PROTO_UINT32 ? UINT32_MAX
                                                 : INT64_MAX;
    json_int_t number = 0;
    if (!is_integer(given, is_signed ? -most - 1 : 0, most, &number))
        return REFUSE(p, "%s must be a whole number in its type's range, not '%s'", field->name,
                      given->text);
    *result = json_integer(number);
    return SARD_OK;
}

static sard_status read_message(parser *p, const proto_definition *message, int closing,
                                json_t *object);

static sard_status read_nested(parser *p, const proto_field *field, json_t **result) {
    if (p->depth == MAX_DEPTH)
        return REFUSE(p, "the braces are nested more than %d deep", MAX_DEPTH);
    if (!(*result = json_object()))
        return SARD_OK;
    proto_entry entry = proto_entry_of(field);
    proto_definition map = {.fields = entry.fields};
    p->depth++;
    TRY(read_message(p, field->label == PROTO_MAP ? &map : field->definition,
                     *p->at++ == '{' ? '}' : '>', *result));
    p->depth--;
    return SARD_OK;
}

/* An unknown field has no type, and takes any value. The caller releases the result, after a
 * failure too. It stays NULL when memory runs out. */
static sard_status read_value(parser *p, const proto_field *field, json_t **result) {
    bool is_message = is_one_of(peek(p), "{<"), is_string = is_one_of(peek(p), "\"'");
    if (field->type && (is_message != (field->type == PROTO_MESSAGE) ||
                        is_string != (field->type == PROTO_STRING)))
        return REFUSE(p, "%s needs %s", field->name,
                      field->type == PROTO_MESSAGE  ? "its settings in braces"
                      : field->type == PROTO_STRING ? "a string in straight quotes"
                                                    : "a plain value, without quotes or braces");
    if (is_message)
        return read_nested(p, field, result);
    if (is_string)
        return read_string(p, result);
    word given;
    TRY(read_word(p, "a value", &given));
    *result = field->type ? NULL : json_null();
    return field->type ? convert(p, field, &given, result) : SARD_OK;
}

/* Returns the list or map of a field, which it adds if this is the first value. */
static json_t *collection(json_t *object, const proto_field *field) {
    if (!json_object_get(object, field->name))
        json_object_set_new(object, field->name,
                            field->label == PROTO_MAP ? json_object() : json_array());
    return json_object_get(object, field->name);
}

static int store(json_t *object, const proto_field *field, json_t *value) {
    if (field->label == PROTO_SINGLE)
        return json_object_set(object, field->name, field->type ? value : json_null());
    if (field->label == PROTO_REPEATED)
        return json_array_append(collection(object, field), value);
    json_t *mapped = json_object_get(value, "value");
    return json_object_set_new(collection(object, field), member_text(value, "key"),
                               mapped ? json_incref(mapped) : json_object());
}

static sard_status add_value(parser *p, const proto_field *field, json_t *object) {
    if (field->type && field->label == PROTO_SINGLE && json_object_get(object, field->name))
        return REFUSE(p, "%s is given twice", field->name);
    json_t *value = NULL;
    sard_status status = read_value(p, field, &value);
    if (status == SARD_OK && (!value || store(object, field, value) != 0))
        status = OUT_OF_MEMORY(p->error);
    json_decref(value);
    return status;
}

static sard_status read_field(parser *p, const proto_definition *message, json_t *object) {
    word name;
    if (is_one_of(peek(p), "0123456789.+-"))
        return expected(p, "a key");
    TRY(read_word(p, "a key", &name));
    const proto_field *known = message ? proto_find(message, name.text, strlen(name.text)) : NULL;
    const proto_field *field = known ? known : &(proto_field){.name = name.text};
    accept(p, ":");
    if (!accept(p, "["))
        return add_value(p, field, object);
    for (; !accept(p, "]"); accept(p, ",")) {
        if (is_one_of(peek(p), "}>") || peek(p) == END)
            return expected(p, "']'");
        TRY(add_value(p, field, object));
    }
    return SARD_OK;
}

/* `message` is NULL for one that is unknown. */
static sard_status read_message(parser *p, const proto_definition *message, int closing,
                                json_t *object) {
    for (; peek(p) != closing; accept(p, ",;")) {
        if (closing != END && (is_one_of(peek(p), "]}>") || peek(p) == END))
            return expected(p, closing == '}' ? "'}'" : "'>'");
        TRY(read_field(p, message, object));
    }
    p->at += closing != END;
    return SARD_OK;
}

sard_status proto_parse_text(const char *data, size_t size, const proto_definition *message,
                             json_t **result, sard_error *error) {
    const char *start = size > 0 ? data : "";
    parser p = {.at = text_after_mark(start, size), .end = start + size, .error = error};
    json_t *object = json_object();
    sard_status status = object ? read_message(&p, message, END, object) : OUT_OF_MEMORY(error);
    if (status == SARD_OK) {
        *result = object;
        return SARD_OK;
    }
    json_decref(object);
    error_prefix(error, "line %zu", text_line_at(start, (size_t)(p.at - start)));
    return status;
}
