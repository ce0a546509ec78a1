/* Writes values as JSON, straight from their tensors. */
#include "frontend/json_tensor.h"

#include "frontend/decimal.h"
#include "frontend/failure.h"
#include "frontend/text.h"

#include <math.h>
#include <string.h>

static sard_status check_strings(const sard_tensor *value, sard_error *error) {
    sard_kind kind = sard_tensor_kind(value);
    if (kind != SARD_KIND_TENSOR) {
        size_t count = kind == SARD_KIND_SEQUENCE ? sard_tensor_count(value) : 0;
        for (size_t i = 0; i < (kind == SARD_KIND_MAP ? 2 : count); i++)
            TRY(check_strings(sard_tensor_item(value, i), error));
        return SARD_OK;
    }
    if (sard_tensor_type(value) != SARD_STRING)
        return SARD_OK;
    sard_tensor *copy = NULL;
    TRY(make_dense(&value, &copy, error));
    const sard_string *strings = sard_tensor_data(value);
    sard_status status = SARD_OK;
    for (size_t i = 0; i < sard_tensor_count(value) && status == SARD_OK; i++)
        if (!utf8_is_valid(strings[i].data, strings[i].length))
            status =
                fail(error, SARD_UNSUPPORTED, "string %zu is not UTF-8, so JSON cannot hold it", i);
    sard_tensor_release(copy);
    return status;
}

sard_status json_check_output(const char *name, const sard_tensor *value, const char *advice,
                              sard_error *error) {
    sard_status status = check_strings(value, error);
    if (status != SARD_OK)
        error_prefix(error, "output '%s'", name);
    if (status == SARD_UNSUPPORTED && sard_tensor_kind(value) == SARD_KIND_TENSOR)
        error_advise(error, advice);
    return status;
}

void json_writer_start(json_writer *out, bool (*write)(void *, const char *, size_t), void *user) {
    out->write = write;
    out->user = user;
    out->has_failed = false;
    out->used = 0;
}

bool json_writer_finish(json_writer *out) {
    out->has_failed = out->has_failed || !out->write(out->user, out->block, out->used);
    out->used = 0;
    return !out->has_failed;
}

/* Returns a place for a number or a character. The caller passes the end of it to `advance`. */
static char *reserve(json_writer *out) {
    if (sizeof out->block - out->used < DECIMAL_MAX_TEXT)
        json_writer_finish(out);
    return out->block + out->used;
}

static void advance(json_writer *out, const char *end) {
    out->used = (size_t)(end - out->block);
}

static void put_character(json_writer *out, char character) {
    *reserve(out) = character;
    out->used++;
}

void json_put(json_writer *out, const char *text) {
    for (; *text; text++)
        put_character(out, *text);
}

void json_put_integer(json_writer *out, int64_t number) {
    char *at = reserve(out);
    *at = '-';
    advance(out, decimal_write_integer(at + (number < 0),
                                       number < 0 ? 0 - (uint64_t)number : (uint64_t)number));
}

static void put_escape(json_writer *out, char character) {
    static const char letters[] = "\"\\bfnrt", meanings[] = "\"\\\b\f\n\r\t";
    const char *known = memchr(meanings, character, sizeof meanings - 1);
    put_character(out, '\\');
    char *at = reserve(out);
    if (known)
        put_character(out, letters[known - meanings]);
    else
        advance(out, at + snprintf(at, DECIMAL_MAX_TEXT, "u%04X", character));
}

void json_put_string(json_writer *out, const char *data, size_t length) {
    put_character(out, '"');
    for (size_t i = 0; i < length;) {
        uint32_t character = (unsigned char)data[i];
        if (character >= 0x80) {
            i += (size_t)utf8_decode(data + i, data + length, &character);
            char *at = reserve(out);
            advance(out, at + utf8_write(character, at));
        } else if (character < ' ' || character == '"' || character == '\\') {
            put_escape(out, data[i++]);
        } else {
            put_character(out, data[i++]);
        }
    }
    put_character(out, '"');
}

static void put_float(json_writer *out, sard_type type, const void *data, size_t index) {
    double value = type == SARD_FLOAT32 ? ((const float *)data)[index]
                                        : element_float64(type, data, (int64_t)index);
    if (isfinite(value))
        advance(out, decimal_write(reserve(out), value, type != SARD_FLOAT64));
    else
        json_put(out, isnan(value) ? "\"NaN\"" : value < 0 ? "\"-Infinity\"" : "\"Infinity\"");
}

static void put_element(json_writer *out, sard_type type, const void *data, size_t index) {
    if (type_is_float(type)) {
        put_float(out, type, data, index);
    } else if (type == SARD_STRING) {
        sard_string string = ((const sard_string *)data)[index];
        json_put_string(out, string.data, string.length);
    } else if (type == SARD_BOOL) {
        json_put(out, ((const uint8_t *)data)[index] ? "true" : "false");
    } else if (type == SARD_UINT64) {
        advance(out, decimal_write_integer(reserve(out), ((const uint64_t *)data)[index]));
    } else if (type_is_complex(type)) {
        for (size_t part = 0; part < 2; part++) {
            json_put(out, part ? ", " : "[");
            put_float(out, type == SARD_COMPLEX64 ? SARD_FLOAT32 : SARD_FLOAT64, data,
                      2 * index + part);
        }
        put_character(out, ']');
    } else {
        json_put_integer(out, element_int64(type, data, (int64_t)index));
    }
}

/* Recurses once per axis of `nesting`. Returns the index of the next element. */
static size_t put_lists(json_writer *out, const sard_tensor *dense, const tensor_shape *nesting,
                        int axis, size_t next) {
    sard_type type = sard_tensor_type(dense);
    const void *data = sard_tensor_data(dense);
    put_character(out, '[');
    for (int64_t i = 0; i < nesting->sizes[axis]; i++) {
        if (i > 0)
            advance(out, (char *)memcpy(reserve(out), ", ", 3) + 2);
        if (axis + 1 < nesting->rank)
            next = put_lists(out, dense, nesting, axis + 1, next);
        else
            put_element(out, type, data, next++);
    }
    put_character(out, ']');
    return next;
}

static sard_status put_tensor(json_writer *out, const sard_tensor *tensor, tensor_shape nesting,
                              sard_error *error) {
    /* An empty tensor costs no memory, so its other axes can be long enough to print for ever. */
    double empty_lists = sard_tensor_count(tensor) == 0;
    for (int axis = 0; axis < nesting.rank && nesting.sizes[axis]; axis++)
        empty_lists *= (double)nesting.sizes[axis];
    if (empty_lists > 1e7)
        return fail(error, SARD_UNSUPPORTED, "an empty tensor of shape %s is too long for JSON",
                    dimensions_of(tensor).text);
    sard_tensor *copy = NULL;
    TRY(make_dense(&tensor, &copy, error));
    if (nesting.rank > 0)
        put_lists(out, tensor, &nesting, 0, 0);
    else
        put_element(out, sard_tensor_type(tensor), sard_tensor_data(tensor), 0);
    sard_tensor_release(copy);
    return SARD_OK;
}

static void put_entries(json_writer *out, const sard_tensor *keys, const sard_tensor *values) {
    const char *quote = sard_tensor_type(keys) == SARD_STRING ? "" : "\"";
    put_character(out, '{');
    for (size_t i = 0; i < sard_tensor_count(keys); i++) {
        json_put(out, i > 0 ? ", " : "");
        json_put(out, quote);
        put_element(out, sard_tensor_type(keys), sard_tensor_data(keys), i);
        json_put(out, quote);
        json_put(out, ": ");
        put_element(out, sard_tensor_type(values), sard_tensor_data(values), i);
    }
    put_character(out, '}');
}

static sard_status put_map(json_writer *out, const sard_tensor *map, sard_error *error) {
    const sard_tensor *keys = sard_tensor_item(map, 0), *values = sard_tensor_item(map, 1);
    sard_tensor *key_copy = NULL, *value_copy = NULL;
    sard_status status = make_dense(&keys, &key_copy, error);
    if (status == SARD_OK)
        status = make_dense(&values, &value_copy, error);
    if (status == SARD_OK)
        put_entries(out, keys, values);
    sard_tensor_release(key_copy);
    sard_tensor_release(value_copy);
    return status;
}

sard_status json_put_value(json_writer *out, const sard_tensor *value, sard_error *error) {
    switch (sard_tensor_kind(value)) {
    case SARD_KIND_TENSOR:
        return put_tensor(out, value, shape_of(value), error);
    case SARD_KIND_MAP:
        return put_map(out, value, error);
    case SARD_KIND_SEQUENCE:
        put_character(out, '[');
        for (size_t i = 0; i < sard_tensor_count(value); i++) {
            json_put(out, i > 0 ? ", " : "");
            TRY(json_put_value(out, sard_tensor_item(value, i), error));
        }
        put_character(out, ']');
        return SARD_OK;
    default:
        json_put(out, "null");
        return SARD_OK;
    }
}

sard_status json_put_flat(json_writer *out, const sard_tensor *value, sard_error *error) {
    if (sard_tensor_kind(value) != SARD_KIND_TENSOR)
        return json_put_value(out, value, error);
    tensor_shape flat = {.rank = 1, .sizes = {(int64_t)sard_tensor_count(value)}};
    return put_tensor(out, value, flat, error);
}

static bool write_to_stream(void *stream, const char *data, size_t size) {
    return fwrite(data, 1, size, stream) == size;
}

void json_write_string(FILE *stream, const char *data, size_t length) {
    json_writer out;
    json_writer_start(&out, write_to_stream, stream);
    json_put_string(&out, data, length);
    json_writer_finish(&out);
}

static sard_status write_with(sard_status (*put)(json_writer *, const sard_tensor *, sard_error *),
                              FILE *stream, const sard_tensor *value, sard_error *error) {
    json_writer out;
    json_writer_start(&out, write_to_stream, stream);
    sard_status status = put(&out, value, error);
    json_writer_finish(&out);
    return status;
}

sard_status json_write_value(FILE *stream, const sard_tensor *value, sard_error *error) {
    return write_with(json_put_value, stream, value, error);
}

sard_status json_write_flat(FILE *stream, const sard_tensor *value, sard_error *error) {
    return write_with(json_put_flat, stream, value, error);
}
