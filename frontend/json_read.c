/* Reads tensors, sequences and maps from parsed JSON. */
#include "frontend/json_tensor.h"

#include "frontend/failure.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Elements are read in the widest type of their family, and converted at the end. */
typedef struct element_reader {
    sard_type type;
    void *elements; /* NULL while only checking the nesting */
    size_t count;
    sard_error *error;
} element_reader;

static sard_type widest(sard_type type) {
    if (type_is_integer(type))
        return type_is_unsigned(type) ? SARD_UINT64 : SARD_INT64;
    return type_is_float(type) ? SARD_FLOAT64 : type;
}

static sard_status refuse(const element_reader *reader, const json_t *json) {
    bool is_inexact = type_is_integer(reader->type) && sard_type_bits(reader->type) == 64 &&
                      fabs(json_real_value(json)) >= 0x1p53;
    char *text = json_dumps(json, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    error_write(reader->error, "element %zu is %.60s, which does not fit %s%s", reader->count,
                text ? text : "a value", sard_type_name(reader->type),
                is_inexact ? " exactly; write it without a point or exponent" : "");
    free(text);
    return SARD_INVALID_ARGUMENT;
}

/* Returns the text of a string that is a decimal integer, or else NULL. */
static const char *integer_text(const json_t *json) {
    const char *text = json_string_value(json);
    if (!text)
        return NULL;
    size_t sign = *text == '-';
    size_t digits = strspn(text + sign, "0123456789");
    return digits > 0 && sign + digits == json_string_length(json) ? text : NULL;
}

static bool read_decimal(const char *text, size_t length, double *value) {
    char *end = NULL;
    *value = strtod(text, &end);
    return length > 0 && end == text + length && strspn(text, "0123456789+-.eE") == length &&
           isfinite(*value);
}

static bool read_float(const json_t *json, double *value) {
    const char *text = json_is_string(json) ? json_string_value(json) : "";
    if (json_is_number(json))
        *value = json_number_value(json);
    else if (strcmp(text, "NaN") == 0)
        *value = NAN;
    else if (strcmp(text + (*text == '-'), "Infinity") == 0)
        *value = *text == '-' ? -INFINITY : INFINITY;
    else
        return read_decimal(text, json_string_length(json), value);
    return true;
}

static bool read_magnitude(const json_t *json, bool *is_negative, uint64_t *magnitude) {
    const char *text = integer_text(json);
    double real = json_number_value(json);
    *is_negative = text ? *text == '-' : real < 0;
    if (text) {
        errno = 0;
        *magnitude = strtoull(text + *is_negative, NULL, 10);
        return errno == 0;
    }
    if (json_is_integer(json)) {
        uint64_t bits = (uint64_t)json_integer_value(json);
        *magnitude = *is_negative ? 0 - bits : bits;
        return true;
    }
    /* From 2^53 on, the parser may already have rounded a number such as 9007199254740993.0. */
    if (!json_is_real(json) || real != floor(real) || fabs(real) >= 0x1p53)
        return false;
    *magnitude = (uint64_t)fabs(real);
    return true;
}

static bool read_integer(const json_t *json, sard_type type, uint64_t *value) {
    bool is_negative = false;
    uint64_t magnitude = 0;
    if (!read_magnitude(json, &is_negative, &magnitude))
        return false;
    *value = is_negative ? 0 - magnitude : magnitude;
    uint64_t all_ones = UINT64_MAX >> (64 - sard_type_bits(type));
    if (type_is_unsigned(type))
        return magnitude <= (is_negative ? 0 : all_ones);
    return magnitude <= all_ones / 2 + is_negative;
}

static bool read_complex(const json_t *json, const element_reader *reader) {
    for (size_t part = 0; part < 2; part++) {
        double value = 0;
        if (json_array_size(json) != 2 || !read_float(json_array_get(json, part), &value))
            return false;
        if (reader->type == SARD_COMPLEX128)
            ((double *)reader->elements)[2 * reader->count + part] = value;
        else if (isfinite(value) && !isfinite((float)value))
            return false;
        else
            ((float *)reader->elements)[2 * reader->count + part] = (float)value;
    }
    return true;
}

static bool read_element(const json_t *json, const element_reader *reader) {
    size_t index = reader->count;
    if (type_is_float(reader->type))
        return read_float(json, (double *)reader->elements + index);
    if (type_is_integer(reader->type))
        return read_integer(json, reader->type, (uint64_t *)reader->elements + index);
    if (type_is_complex(reader->type))
        return read_complex(json, reader);
    if (reader->type == SARD_STRING) {
        ((sard_string *)reader->elements)[index] =
            (sard_string){json_string_value(json), json_string_length(json)};
        return json_is_string(json);
    }
    double number = json_is_number(json) ? json_number_value(json) : -1;
    ((uint8_t *)reader->elements)[index] = json_is_true(json) || number == 1;
    return json_is_boolean(json) || number == 0 || number == 1;
}

/* Recurses once per axis. */
static sard_status read_lists(const json_t *json, const tensor_shape *shape, int axis,
                              element_reader *reader) {
    if (axis == shape->rank) {
        if (reader->elements && !read_element(json, reader))
            return refuse(reader, json);
        reader->count++;
        return SARD_OK;
    }
    if (!json_is_array(json) || json_array_size(json) != (size_t)shape->sizes[axis])
        return fail(reader->error, SARD_INVALID_ARGUMENT,
                    "the lists are uneven: at element %zu, axis %d should have %" PRId64 " items",
                    reader->count, axis, shape->sizes[axis]);
    for (size_t i = 0; i < json_array_size(json); i++)
        TRY(read_lists(json_array_get(json, i), shape, axis + 1, reader));
    return SARD_OK;
}

/* Infers a shape from the length of the first list at each depth. */
static sard_status measure(const json_t *json, sard_type type, tensor_shape *shape,
                           sard_error *error) {
    shape->rank = 0;
    for (; json_is_array(json); json = json_array_get(json, 0))
        TRY(shape_append(shape, (int64_t)json_array_size(json), error));
    if (type_is_complex(type) && json && shape->rank > 0)
        shape->rank--;
    return SARD_OK;
}

/* Fails where narrowing made a finite number infinite. */
static sard_status check_overflow(const sard_tensor *narrow, const double *wanted,
                                  sard_error *error) {
    sard_tensor *wide = NULL;
    TRY(sard_tensor_convert(narrow, SARD_FLOAT64, &wide, error));
    const double *got = sard_tensor_data(wide);
    sard_status status = SARD_OK;
    for (size_t i = 0; i < sard_tensor_count(wide) && status == SARD_OK; i++)
        if (isfinite(wanted[i]) && !isfinite(got[i]))
            status = fail(error, SARD_INVALID_ARGUMENT, "element %zu is %g, which does not fit %s",
                          i, wanted[i], sard_type_name(sard_tensor_type(narrow)));
    sard_tensor_release(wide);
    return status;
}

static sard_status create_tensor(const element_reader *reader, const tensor_shape *shape,
                                 sard_tensor **result) {
    sard_type type = reader->type;
    sard_error *error = reader->error;
    if (widest(type) == type)
        return sard_tensor_create(type, shape->rank, shape->sizes, reader->elements, result, error);
    sard_tensor *wide = NULL;
    sard_tensor *narrow = NULL;
    TRY(sard_tensor_wrap(widest(type), shape->rank, shape->sizes, NULL, reader->elements, &wide,
                         error));
    sard_status status = sard_tensor_convert(wide, type, &narrow, error);
    sard_tensor_release(wide);
    if (status == SARD_OK && type_is_float(type))
        status = check_overflow(narrow, reader->elements, error);
    if (status == SARD_OK)
        *result = narrow;
    else
        sard_tensor_release(narrow);
    return status;
}

sard_status json_read_tensor(const json_t *json, sard_type type, const tensor_shape *shape,
                             sard_tensor **result, sard_error *error) {
    if (sard_type_bits(type) == 0)
        return fail(error, SARD_UNSUPPORTED, "the element type is not declared; use a .npy file");
    tensor_shape nesting;
    size_t count = 0;
    TRY(shape_count(shape, &count, error));
    TRY(measure(json, type, &nesting, error));
    /* Counting first means that a document cannot ask for more memory than its own size allows. */
    element_reader reader = {.type = type, .error = error};
    TRY(read_lists(json, &nesting, 0, &reader));
    bool is_same_shape =
        nesting.rank == shape->rank &&
        memcmp(nesting.sizes, shape->sizes, (size_t)shape->rank * sizeof *shape->sizes) == 0;
    if (reader.count != count || (nesting.rank > 1 && count > 0 && !is_same_shape))
        return fail(error, SARD_INVALID_ARGUMENT, "the shape is %s, but the data is %s",
                    shape_format(shape->rank, shape->sizes).text,
                    shape_format(nesting.rank, nesting.sizes).text);
    size_t item_size =
        type == SARD_STRING ? sizeof(sard_string) : (size_t)sard_type_bits(widest(type)) / 8;
    reader.count = 0;
    reader.elements = calloc(count + 1, item_size);
    if (!reader.elements)
        return OUT_OF_MEMORY(error);
    sard_status status = read_lists(json, &nesting, 0, &reader);
    if (status == SARD_OK)
        status = create_tensor(&reader, shape, result);
    free(reader.elements);
    return status;
}

sard_status json_read_shape(const json_t *sizes, tensor_shape *shape, sard_error *error) {
    bool is_valid = json_is_array(sizes);
    shape->rank = 0;
    for (size_t axis = 0; is_valid && axis < json_array_size(sizes); axis++) {
        uint64_t size = 0;
        is_valid = read_integer(json_array_get(sizes, axis), SARD_INT64, &size);
        TRY(shape_append(shape, is_valid ? (int64_t)size : 0, error));
    }
    return is_valid ? SARD_OK
                    : fail(error, SARD_INVALID_ARGUMENT, "\"shape\" must be a list of integers");
}

static sard_status read_shaped(const json_t *object, sard_type type, sard_tensor **result,
                               sard_error *error) {
    const json_t *sizes = json_object_get(object, "shape");
    const json_t *data = json_object_get(object, "data");
    if (!json_is_array(sizes) || !data)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "a tensor is nested lists, or an object with \"shape\" and \"data\"");
    tensor_shape shape;
    TRY(json_read_shape(sizes, &shape, error));
    return json_read_tensor(data, type, &shape, result, error);
}

static sard_status read_tensor(const json_t *json, const sard_port *port, sard_tensor **result,
                               sard_error *error) {
    if (json_is_object(json))
        return read_shaped(json, port->type, result, error);
    tensor_shape shape;
    TRY(measure(json, port->type, &shape, error));
    /* An empty list hides the axes after it, so those come from the port. */
    if (shape.rank > 0 && shape.sizes[shape.rank - 1] == 0)
        for (int axis = shape.rank; axis < port->rank; axis++)
            TRY(shape_append(&shape, port->shape[axis] < 0 ? 0 : port->shape[axis], error));
    return json_read_tensor(json, port->type, &shape, result, error);
}

static sard_status read_list(const json_t *list, sard_type type, sard_tensor **result,
                             sard_error *error) {
    tensor_shape shape = {.rank = 1, .sizes = {(int64_t)json_array_size(list)}};
    return json_read_tensor(list, type, &shape, result, error);
}

static sard_status read_map(const json_t *json, const sard_port *port, sard_tensor **result,
                            sard_error *error) {
    if (!json_is_object(json))
        return fail(error, SARD_INVALID_ARGUMENT, "a map must be a JSON object");
    json_t *key_list = json_array();
    json_t *value_list = json_array();
    sard_status status = key_list && value_list ? SARD_OK : OUT_OF_MEMORY(error);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)json, key, value) {
        if (json_array_append_new(key_list, json_string(key)) != 0 ||
            json_array_append(value_list, value) != 0)
            status = OUT_OF_MEMORY(error);
    }
    sard_type key_type = strstr(port->type_text, "map(string") ? SARD_STRING : SARD_INT64;
    sard_tensor *keys = NULL;
    sard_tensor *values = NULL;
    if (status == SARD_OK)
        status = read_list(key_list, key_type, &keys, error);
    if (status == SARD_OK)
        status = read_list(value_list, port->type, &values, error);
    if (status == SARD_OK)
        status = sard_tensor_create_map(keys, values, result, error);
    sard_tensor_release(keys);
    sard_tensor_release(values);
    json_decref(key_list);
    json_decref(value_list);
    return status;
}

static sard_status read_sequence(const json_t *json, const sard_port *port, sard_tensor **result,
                                 sard_error *error) {
    if (!json_is_array(json))
        return fail(error, SARD_INVALID_ARGUMENT, "a sequence must be a JSON list");
    size_t count = json_array_size(json);
    sard_tensor **items = calloc(count + 1, sizeof(sard_tensor *));
    if (!items)
        return OUT_OF_MEMORY(error);
    sard_status status = SARD_OK;
    for (size_t i = 0; i < count && status == SARD_OK; i++) {
        const json_t *item = json_array_get(json, i);
        status = strstr(port->type_text, "map(") ? read_map(item, port, &items[i], error)
                                                 : read_tensor(item, port, &items[i], error);
        if (status != SARD_OK)
            error_prefix(error, "item %zu", i);
    }
    if (status == SARD_OK)
        status = sard_tensor_create_sequence(port->type, (const sard_tensor *const *)items, count,
                                             result, error);
    for (size_t i = 0; i < count; i++)
        sard_tensor_release(items[i]);
    free(items);
    return status;
}

sard_status json_read_value(const json_t *json, const sard_port *port, sard_tensor **result,
                            sard_error *error) {
    *result = NULL;
    if (json_is_null(json) && (port->is_optional || port->has_default))
        return SARD_OK;
    if (port->kind == SARD_KIND_SEQUENCE)
        return read_sequence(json, port, result, error);
    if (port->kind == SARD_KIND_MAP)
        return read_map(json, port, result, error);
    return read_tensor(json, port, result, error);
}
