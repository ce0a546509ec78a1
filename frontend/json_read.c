/* Reads tensors, sequences and maps from JSON. Numbers go straight into their tensor. */
#include "frontend/json_tensor.h"

#include "frontend/decimal.h"
#include "frontend/failure.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct element_reader {
    const json_text *text;
    sard_type type;
    const char *at; /* the next value or closing bracket */
    void *elements; /* NULL while only checking the nesting */
    size_t count;
    sard_tensor *numbers; /* owns the elements, unless they are strings */
    char *decoded;        /* room for the strings that have escapes */
    sard_error *error;
} element_reader;

/* Each reader of one element returns the end of its text, or NULL if the type cannot hold it. */

/* A number may stand in quotes. */
static inline const char *read_decimal(const json_text *text, const char *at, decimal *number) {
    if (*at != '"')
        return decimal_read(at, text->end, number) ? number->end : NULL;
    return decimal_read(at + 1, text->end, number) && *number->end == '"' ? number->end + 1 : NULL;
}

static const char *read_not_finite(json_view word, double *value) {
    if (*word.at == 'N' || view_equals(word, "NaN"))
        *value = NAN;
    else if (*word.at == 'I' || view_equals(word, "Infinity"))
        *value = INFINITY;
    else if (*word.at == '-' || view_equals(word, "-Infinity"))
        *value = -INFINITY;
    else
        return NULL;
    return view_end(word);
}

static inline const char *read_float(const element_reader *reader, const char *at, sard_type type,
                                     size_t index) {
    decimal number;
    double value = 0;
    const char *end = read_decimal(reader->text, at, &number);
    if (!end) {
        end = read_not_finite((json_view){.text = reader->text, .at = at}, &value);
        elements_write_float64(type, reader->elements, (int64_t)index, 1, &value);
        return end;
    }
    value = decimal_value(&number, type);
    if (type == SARD_FLOAT32)
        return isfinite(((float *)reader->elements)[index] = (float)value) ? end : NULL;
    elements_write_float64(type, reader->elements, (int64_t)index, 1, &value);
    double stored = element_float64(type, reader->elements, (int64_t)index);
    return isfinite(value) && isfinite(stored) ? end : NULL;
}

/* From 2^53 on, whoever wrote a number such as 9007199254740992.0 may already have rounded it. */
static bool may_be_rounded(const decimal *number) {
    return !number->is_plain && fabs(decimal_value(number, SARD_FLOAT64)) >= 0x1p53;
}

/* The digits decide, because the nearest double may be whole where the number is not. Digits that
 * were cut lie after the point, in any number below 2^53. */
static bool has_fraction(const decimal *number) {
    int64_t exponent = number->exponent;
    for (uint64_t digits = number->digits; digits > 0 && exponent < 0; digits /= 10, exponent++)
        if (digits % 10 != 0)
            return true;
    return number->is_cut;
}

static const char *read_integer(const json_text *text, const char *at, sard_type type,
                                int64_t *value) {
    decimal number;
    uint64_t magnitude = 0;
    const char *end = read_decimal(text, at, &number);
    if (!end || may_be_rounded(&number))
        return NULL;
    if (!number.is_plain) {
        if (has_fraction(&number))
            return NULL;
        magnitude = (uint64_t)fabs(decimal_value(&number, SARD_FLOAT64));
    } else if (!decimal_magnitude(&number, &magnitude)) {
        return NULL;
    }
    *value = (int64_t)(number.is_negative ? 0 - magnitude : magnitude);
    uint64_t all_ones = type == SARD_BOOL ? 1 : UINT64_MAX >> (64 - sard_type_bits(type));
    if (type == SARD_BOOL || type_is_unsigned(type))
        return magnitude <= (number.is_negative ? 0 : all_ones) ? end : NULL;
    return magnitude <= all_ones / 2 + number.is_negative ? end : NULL;
}

static const char *read_complex(const element_reader *reader, json_view pair) {
    sard_type type = reader->type == SARD_COMPLEX64 ? SARD_FLOAT32 : SARD_FLOAT64;
    if (!view_is(pair, VIEW_LIST) || view_count(pair) != 2)
        return NULL;
    size_t index = 2 * reader->count;
    FOR_EACH_ITEM(part, pair)
        if (!read_float(reader, part.at, type, index++))
            return NULL;
    return view_end(pair);
}

static const char *read_string(element_reader *reader, json_view json) {
    if (!view_is(json, VIEW_STRING))
        return NULL;
    const char *end = view_end(json);
    sard_string string = {.data = json.at + 1, .length = (size_t)(end - json.at) - 2};
    if (memchr(string.data, '\\', string.length)) {
        string = (sard_string){reader->decoded, view_decode(json, reader->decoded)};
        reader->decoded += string.length;
    }
    ((sard_string *)reader->elements)[reader->count] = string;
    return end;
}

static const char *store_element(element_reader *reader, json_view json) {
    sard_type type = reader->type;
    if (type_is_float(type))
        return read_float(reader, json.at, type, reader->count);
    if (type_is_complex(type))
        return read_complex(reader, json);
    if (type == SARD_STRING)
        return read_string(reader, json);
    int64_t value = view_is(json, VIEW_TRUE);
    bool is_word = type == SARD_BOOL && (value || view_is(json, VIEW_FALSE));
    const char *end = is_word ? view_end(json) : read_integer(json.text, json.at, type, &value);
    elements_write_int64(type, reader->elements, (int64_t)reader->count, 1, &value);
    return end;
}

static sard_status refuse(const element_reader *reader, json_view json) {
    decimal number;
    bool is_inexact = type_is_integer(reader->type) && sard_type_bits(reader->type) == 64 &&
                      read_decimal(json.text, json.at, &number) && may_be_rounded(&number);
    size_t length = (size_t)(view_end(json) - json.at);
    return fail(reader->error, SARD_INVALID_ARGUMENT,
                "element %zu is %.*s, which does not fit %s%s", reader->count,
                length < 60 ? (int)length : 60, json.at, sard_type_name(reader->type),
                is_inexact ? " exactly; write it without a point or exponent" : "");
}

static sard_status read_element(element_reader *reader) {
    json_view json = {.text = reader->text, .at = reader->at};
    const char *end = reader->elements ? store_element(reader, json) : view_end(json);
    if (!end)
        return refuse(reader, json);
    reader->at = json_skip_gap(reader->text, end);
    reader->count++;
    return SARD_OK;
}

/* Recurses once per axis. */
static sard_status read_lists(element_reader *reader, const tensor_shape *nesting, int axis) {
    if (axis == nesting->rank)
        return read_element(reader);
    bool is_list = *reader->at == '[';
    int64_t left = nesting->sizes[axis];
    reader->at = json_skip_gap(reader->text, reader->at + is_list);
    for (; is_list && left > 0 && *reader->at != ']'; left--)
        TRY(axis + 1 == nesting->rank ? read_element(reader)
                                      : read_lists(reader, nesting, axis + 1));
    if (!is_list || left > 0 || *reader->at != ']')
        return fail(reader->error, SARD_INVALID_ARGUMENT,
                    "the lists are uneven: at element %zu, axis %d should have %" PRId64 " items",
                    reader->count, axis, nesting->sizes[axis]);
    reader->at = json_skip_gap(reader->text, reader->at + 1);
    return SARD_OK;
}

/* Makes room for the `count` elements of `shape`, which all lie within `json`. */
static sard_status start_reading(element_reader *reader, json_view json, const tensor_shape *shape,
                                 size_t count) {
    if (sard_type_bits(reader->type) == 0)
        return fail(reader->error, SARD_UNSUPPORTED,
                    "the element type is not declared; use a .npy file");
    if (reader->type != SARD_STRING) {
        TRY(sard_tensor_create(reader->type, shape->rank, shape->sizes, NULL, &reader->numbers,
                               reader->error));
        reader->elements = sard_tensor_data(reader->numbers);
        return SARD_OK;
    }
    size_t size = count * sizeof(sard_string);
    if (!(reader->elements = malloc(size + (size_t)(view_end(json) - json.at))))
        return OUT_OF_MEMORY(reader->error);
    reader->decoded = (char *)reader->elements + size;
    return SARD_OK;
}

/* Gives the tensor if `status` is SARD_OK, and frees all else. */
static sard_status finish_reading(element_reader *reader, const tensor_shape *shape,
                                  sard_status status, sard_tensor **result) {
    if (status == SARD_OK && reader->type == SARD_STRING)
        status = sard_tensor_create(SARD_STRING, shape->rank, shape->sizes, reader->elements,
                                    result, reader->error);
    else if (status == SARD_OK)
        *result = reader->numbers;
    else
        sard_tensor_release(reader->numbers);
    if (reader->type == SARD_STRING)
        free(reader->elements);
    return status;
}

/* Infers a shape from the length of the first list at each depth. */
static sard_status measure(json_view json, sard_type type, tensor_shape *shape, sard_error *error) {
    shape->rank = 0;
    for (; view_is(json, VIEW_LIST); json = view_first(json))
        TRY(shape_append(shape, (int64_t)view_count(json), error));
    if (type_is_complex(type) && json.at && shape->rank > 0)
        shape->rank--;
    return SARD_OK;
}

static sard_status read_nested(json_view json, sard_type type, const tensor_shape *nesting,
                               const tensor_shape *shape, sard_tensor **result, sard_error *error) {
    element_reader reader = {.text = json.text, .at = json.at, .type = type, .error = error};
    size_t count = 0, given = 0;
    TRY(shape_count(shape, &count, error));
    TRY(shape_count(nesting, &given, error));
    bool is_same_shape =
        nesting->rank == shape->rank &&
        memcmp(nesting->sizes, shape->sizes, (size_t)shape->rank * sizeof *shape->sizes) == 0;
    /* Even lists have no more elements than their text has room for. So a document cannot ask for
     * more memory than its own size allows. */
    if (given != count || (nesting->rank > 1 && count > 0 && !is_same_shape) ||
        given > (size_t)(view_end(json) - json.at + 1) / 2) {
        TRY(read_lists(&reader, nesting, 0));
        return fail(error, SARD_INVALID_ARGUMENT, "the shape is %s, but the data is %s",
                    shape_format(shape->rank, shape->sizes).text,
                    shape_format(nesting->rank, nesting->sizes).text);
    }
    sard_status status = start_reading(&reader, json, shape, count);
    if (status == SARD_OK)
        status = read_lists(&reader, nesting, 0);
    return finish_reading(&reader, shape, status, result);
}

sard_status json_read_tensor(json_view json, sard_type type, const tensor_shape *shape,
                             sard_tensor **result, sard_error *error) {
    tensor_shape nesting;
    TRY(measure(json, type, &nesting, error));
    return read_nested(json, type, &nesting, shape, result, error);
}

sard_status json_read_shape(json_view sizes, tensor_shape *shape, sard_error *error) {
    bool is_valid = view_is(sizes, VIEW_LIST);
    shape->rank = 0;
    for (json_view item = view_first(sizes); is_valid && item.at; item = view_next(item)) {
        int64_t size = 0;
        is_valid = read_integer(item.text, item.at, SARD_INT64, &size) != NULL;
        TRY(shape_append(shape, is_valid ? size : 0, error));
    }
    return is_valid ? SARD_OK
                    : fail(error, SARD_INVALID_ARGUMENT, "\"shape\" must be a list of integers");
}

static sard_status read_shaped(json_view object, sard_type type, sard_tensor **result,
                               sard_error *error) {
    json_view sizes = view_member(object, "shape"), data = view_member(object, "data");
    if (!view_is(sizes, VIEW_LIST) || !data.at)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "a tensor is nested lists, or an object with \"shape\" and \"data\"");
    tensor_shape shape;
    TRY(json_read_shape(sizes, &shape, error));
    return json_read_tensor(data, type, &shape, result, error);
}

static sard_status read_tensor(json_view json, const sard_port *port, sard_tensor **result,
                               sard_error *error) {
    if (view_is(json, VIEW_OBJECT))
        return read_shaped(json, port->type, result, error);
    tensor_shape nesting;
    TRY(measure(json, port->type, &nesting, error));
    tensor_shape shape = nesting;
    /* An empty list hides the axes after it, so those come from the port. */
    if (shape.rank > 0 && shape.sizes[shape.rank - 1] == 0)
        for (int axis = shape.rank; axis < port->rank; axis++)
            TRY(shape_append(&shape, port->shape[axis] < 0 ? 0 : port->shape[axis], error));
    return read_nested(json, port->type, &nesting, &shape, result, error);
}

/* Reads an object's keys, or else its values. */
static sard_status read_members(json_view object, bool are_keys, sard_type type,
                                sard_tensor **result, sard_error *error) {
    size_t count = view_count(object);
    tensor_shape shape = {.rank = 1, .sizes = {(int64_t)count}};
    element_reader reader = {.text = object.text, .type = type, .error = error};
    sard_status status = start_reading(&reader, object, &shape, count);
    FOR_EACH_KEY(key, object) {
        reader.at = are_keys ? key.at : view_next(key).at;
        if (status == SARD_OK)
            status = read_element(&reader);
    }
    return finish_reading(&reader, &shape, status, result);
}

static sard_status read_map(json_view json, const sard_port *port, sard_tensor **result,
                            sard_error *error) {
    if (!view_is(json, VIEW_OBJECT))
        return fail(error, SARD_INVALID_ARGUMENT, "a map must be a JSON object");
    sard_type key_type = strstr(port->type_text, "map(string") ? SARD_STRING : SARD_INT64;
    sard_tensor *keys = NULL, *values = NULL;
    sard_status status = read_members(json, true, key_type, &keys, error);
    if (status == SARD_OK)
        status = read_members(json, false, port->type, &values, error);
    if (status == SARD_OK)
        status = sard_tensor_create_map(keys, values, result, error);
    sard_tensor_release(keys);
    sard_tensor_release(values);
    return status;
}

static sard_status read_sequence(json_view json, const sard_port *port, sard_tensor **result,
                                 sard_error *error) {
    if (!view_is(json, VIEW_LIST))
        return fail(error, SARD_INVALID_ARGUMENT, "a sequence must be a JSON list");
    sard_tensor **items = calloc(view_count(json) + 1, sizeof(sard_tensor *));
    if (!items)
        return OUT_OF_MEMORY(error);
    size_t count = 0;
    sard_status status = SARD_OK;
    for (json_view item = view_first(json); item.at && status == SARD_OK; item = view_next(item)) {
        sard_tensor **next = &items[count++];
        status = strstr(port->type_text, "map(") ? read_map(item, port, next, error)
                                                 : read_tensor(item, port, next, error);
    }
    if (status != SARD_OK)
        error_prefix(error, "item %zu", count - 1);
    else
        status = sard_tensor_create_sequence(port->type, (const sard_tensor *const *)items, count,
                                             result, error);
    for (size_t i = 0; i < count; i++)
        sard_tensor_release(items[i]);
    free(items);
    return status;
}

sard_status json_read_value(json_view json, const sard_port *port, sard_tensor **result,
                            sard_error *error) {
    *result = NULL;
    if (view_is(json, VIEW_NULL) && (port->is_optional || port->has_default))
        return SARD_OK;
    if (port->kind == SARD_KIND_SEQUENCE)
        return read_sequence(json, port, result, error);
    if (port->kind == SARD_KIND_MAP)
        return read_map(json, port, result, error);
    return read_tensor(json, port, result, error);
}
