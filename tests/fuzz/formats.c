#include "formats.h"

#include "formats/npy.h"

#include "frontend/decimal.h"
#include "frontend/json_tensor.h"

#include <jansson.h>
#include <math.h>
#include <string.h>

/* Valid JSON may have "\u0000" in a key, which jansson refuses. */
void expect_json(const char *data, size_t size) {
    json_error_t problem;
    json_t *parsed = json_loadb(
        data, size, JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &problem);
    EXPECT(parsed || json_error_code(&problem) == json_error_null_byte_in_key);
    json_decref(parsed);
}

static void judge_number(json_view value, const decimal *number) {
    char *text = strndup(value.at, (size_t)(number->end - value.at)), again[DECIMAL_MAX_TEXT + 1];
    double wide = decimal_value(number, SARD_FLOAT64);
    float narrow = (float)decimal_value(number, SARD_FLOAT32);
    EXPECT(wide == strtod(text, NULL) && narrow == strtof(text, NULL));
    free(text);
    if (isfinite(wide)) {
        *decimal_write(again, wide, false) = '\0';
        EXPECT(strtod(again, NULL) == wide);
    }
    if (isfinite(narrow)) {
        *decimal_write(again, narrow, true) = '\0';
        EXPECT(strtof(again, NULL) == narrow && (float)strtod(again, NULL) == narrow);
    }
}

static void judge_value(json_view ours, const json_t *theirs) {
    size_t count = 0, length = 0;
    decimal number;
    if (json_is_array(theirs)) {
        FOR_EACH_ITEM(item, ours)
            judge_value(item, json_array_get(theirs, count++));
        EXPECT(count == json_array_size(theirs) && count == view_count(ours));
    } else if (json_is_object(theirs)) {
        FOR_EACH_KEY(key, ours) {
            char *name = view_copy(key, NULL);
            judge_value(view_member(ours, name), json_object_get(theirs, name));
            free(name);
        }
        EXPECT(view_count(ours) == json_object_size(theirs));
    } else if (json_is_string(theirs)) {
        char *copy = view_copy(ours, &length);
        EXPECT(length == json_string_length(theirs));
        EXPECT(memcmp(copy, json_string_value(theirs), length) == 0);
        free(copy);
    } else if (json_is_number(theirs)) {
        EXPECT(decimal_read(ours.at, ours.text->end, &number) && number.end == view_end(ours));
        judge_number(ours, &number);
    } else {
        EXPECT(theirs);
    }
}

static bool holds(const char *data, size_t size, const char *word) {
    return memmem(data, size, word, strlen(word)) != NULL;
}

void judge_json(const char *data, size_t size) {
    json_text text;
    sard_error error;
    json_error_t problem;
    bool is_valid = json_text_open(&text, data, size, &error) == SARD_OK;
    const size_t flags =
        JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES;
    /* jansson passes over a NUL that follows a number or a word. */
    json_t *parsed = memchr(data, 0, size) ? NULL : json_loadb(data, size, flags, &problem);
    if (parsed) {
        EXPECT(is_valid);
        judge_value(view_root(&text), parsed);
    } else if (is_valid) {
        EXPECT(!memchr(data, 0, size));
        EXPECT(json_error_code(&problem) == json_error_numeric_overflow ||
               json_error_code(&problem) == json_error_null_byte_in_key ||
               json_error_code(&problem) == json_error_duplicate_key || holds(data, size, "NaN") ||
               holds(data, size, "Infinity") || holds(data, size, "\uFEFF"));
    }
    json_decref(parsed);
    json_text_close(&text);
}

static void expect_same_shape(const sard_tensor *a, const sard_tensor *b) {
    EXPECT(sard_tensor_rank(a) == sard_tensor_rank(b));
    for (int axis = 0; axis < sard_tensor_rank(a); axis++)
        EXPECT(sard_tensor_shape(a)[axis] == sard_tensor_shape(b)[axis]);
}

static void write_npy(const sard_tensor *value) {
    char *bytes = NULL;
    size_t size = 0;
    sard_error error;
    FILE *stream = open_memstream(&bytes, &size);
    sard_status status = npy_write(stream, value, &error);
    fclose(stream);
    if (status == SARD_OK) {
        sard_tensor *again = NULL;
        EXPECT(npy_read((const uint8_t *)bytes, size, sard_tensor_type(value), &again, &error) ==
               SARD_OK);
        expect_same_shape(value, again);
        sard_tensor_release(again);
    }
    free(bytes);
}

static void write_json(const sard_tensor *value) {
    char *text = NULL;
    size_t size = 0;
    sard_error error;
    FILE *stream = open_memstream(&text, &size);
    sard_status status = json_write_value(stream, value, &error);
    fclose(stream);
    if (status == SARD_OK)
        expect_json(text, size);
    free(text);
}

void write_back(sard_tensor *value) {
    if (sard_tensor_kind(value) == SARD_KIND_TENSOR)
        write_npy(value);
    /* An empty tensor with long axes is millions of brackets, which only slow the search. */
    if (sard_tensor_count(value) > 0)
        write_json(value);
    sard_tensor_release(value);
}
