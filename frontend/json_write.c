/* Writes values as JSON. Elements go straight to the stream, because jansson has no uint64, and
 * would need a node for each. */
#include "frontend/json_tensor.h"

#include "frontend/failure.h"
#include "frontend/json_document.h"
#include "frontend/text.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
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
    sard_tensor *dense = NULL;
    TRY(sard_tensor_convert(value, SARD_STRING, &dense, error));
    const sard_string *strings = sard_tensor_data(dense);
    sard_status status = SARD_OK;
    for (size_t i = 0; i < sard_tensor_count(dense) && status == SARD_OK; i++)
        if (!utf8_is_valid(strings[i].data, strings[i].length))
            status =
                fail(error, SARD_UNSUPPORTED, "string %zu is not UTF-8, so JSON cannot hold it", i);
    sard_tensor_release(dense);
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

sard_status json_write_string(FILE *stream, const char *data, size_t length, sard_error *error) {
    json_t *string = document_string(data, length);
    if (!string)
        return OUT_OF_MEMORY(error);
    document_write(stream, string, JSON_ENCODE_ANY);
    json_decref(string);
    return SARD_OK;
}

static void write_float(FILE *stream, double value, bool is_single) {
    if (!isfinite(value)) {
        fputs(isnan(value) ? "\"NaN\"" : value < 0 ? "\"-Infinity\"" : "\"Infinity\"", stream);
        return;
    }
    char text[32];
    for (int digits = is_single ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        double parsed = strtod(text, NULL); /* as a reader would, before narrowing */
        if (is_single ? (float)parsed == (float)value : parsed == value)
            break;
    }
    fputs(text, stream);
    if (!strpbrk(text, ".e"))
        fputs(".0", stream);
}

static void write_part(FILE *stream, const void *data, size_t index, bool is_single) {
    write_float(stream, is_single ? ((const float *)data)[index] : ((const double *)data)[index],
                is_single);
}

/* Makes a dense copy in one of the types that write_element knows. */
static sard_status widen(const sard_tensor *tensor, sard_tensor **result, sard_error *error) {
    sard_type type = sard_tensor_type(tensor);
    if (type_is_integer(type) && type != SARD_UINT64)
        type = SARD_INT64;
    else if (type_is_float(type) && type != SARD_FLOAT64)
        type = SARD_FLOAT32;
    return sard_tensor_convert(tensor, type, result, error);
}

static sard_status write_element(FILE *stream, const sard_tensor *dense, size_t index,
                                 sard_error *error) {
    const void *data = sard_tensor_data(dense);
    sard_type type = sard_tensor_type(dense);
    if (type == SARD_STRING) {
        sard_string string = ((const sard_string *)data)[index];
        return json_write_string(stream, string.data, string.length, error);
    }
    if (type == SARD_BOOL) {
        fputs(((const uint8_t *)data)[index] ? "true" : "false", stream);
    } else if (type == SARD_INT64) {
        fprintf(stream, "%" PRId64, ((const int64_t *)data)[index]);
    } else if (type == SARD_UINT64) {
        fprintf(stream, "%" PRIu64, ((const uint64_t *)data)[index]);
    } else if (type_is_complex(type)) {
        fputc('[', stream);
        write_part(stream, data, 2 * index, type == SARD_COMPLEX64);
        fputs(", ", stream);
        write_part(stream, data, 2 * index + 1, type == SARD_COMPLEX64);
        fputc(']', stream);
    } else {
        write_part(stream, data, index, type == SARD_FLOAT32);
    }
    return SARD_OK;
}

/* Recurses once per axis. */
static sard_status write_lists(FILE *stream, const sard_tensor *dense, int axis, size_t *next,
                               sard_error *error) {
    if (axis == sard_tensor_rank(dense))
        return write_element(stream, dense, (*next)++, error);
    fputc('[', stream);
    for (int64_t i = 0; i < sard_tensor_shape(dense)[axis]; i++) {
        fputs(i > 0 ? ", " : "", stream);
        TRY(write_lists(stream, dense, axis + 1, next, error));
    }
    fputc(']', stream);
    return SARD_OK;
}

static sard_status write_tensor(FILE *stream, const sard_tensor *tensor, sard_error *error) {
    /* An empty tensor costs no memory, so its other axes can be long enough to print for ever. */
    double empty_lists = sard_tensor_count(tensor) == 0;
    for (int axis = 0; axis < sard_tensor_rank(tensor) && sard_tensor_shape(tensor)[axis]; axis++)
        empty_lists *= (double)sard_tensor_shape(tensor)[axis];
    if (empty_lists > 1e7)
        return fail(error, SARD_UNSUPPORTED, "an empty tensor of shape %s is too long for JSON",
                    dimensions_of(tensor).text);
    sard_tensor *dense = NULL;
    size_t next = 0;
    TRY(widen(tensor, &dense, error));
    sard_status status = write_lists(stream, dense, 0, &next, error);
    sard_tensor_release(dense);
    return status;
}

static sard_status write_entries(FILE *stream, const sard_tensor *keys, const sard_tensor *values,
                                 sard_error *error) {
    const char *quote = sard_tensor_type(keys) == SARD_STRING ? "" : "\"";
    fputc('{', stream);
    for (size_t i = 0; i < sard_tensor_count(keys); i++) {
        fprintf(stream, "%s%s", i > 0 ? ", " : "", quote);
        TRY(write_element(stream, keys, i, error));
        fprintf(stream, "%s: ", quote);
        TRY(write_element(stream, values, i, error));
    }
    fputc('}', stream);
    return SARD_OK;
}

static sard_status write_map(FILE *stream, const sard_tensor *map, sard_error *error) {
    sard_tensor *keys = NULL;
    sard_tensor *values = NULL;
    sard_status status = widen(sard_tensor_item(map, 0), &keys, error);
    if (status == SARD_OK)
        status = widen(sard_tensor_item(map, 1), &values, error);
    if (status == SARD_OK)
        status = write_entries(stream, keys, values, error);
    sard_tensor_release(keys);
    sard_tensor_release(values);
    return status;
}

sard_status json_write_value(FILE *stream, const sard_tensor *value, sard_error *error) {
    switch (sard_tensor_kind(value)) {
    case SARD_KIND_TENSOR:
        return write_tensor(stream, value, error);
    case SARD_KIND_MAP:
        return write_map(stream, value, error);
    case SARD_KIND_SEQUENCE:
        fputc('[', stream);
        for (size_t i = 0; i < sard_tensor_count(value); i++) {
            fputs(i > 0 ? ", " : "", stream);
            TRY(json_write_value(stream, sard_tensor_item(value, i), error));
        }
        fputc(']', stream);
        return SARD_OK;
    default:
        fputs("null", stream);
        return SARD_OK;
    }
}

sard_status json_write_flat(FILE *stream, const sard_tensor *value, sard_error *error) {
    if (sard_tensor_kind(value) != SARD_KIND_TENSOR)
        return json_write_value(stream, value, error);
    int64_t count = (int64_t)sard_tensor_count(value);
    sard_tensor *flat = NULL;
    TRY(sard_tensor_wrap(sard_tensor_type(value), 1, &count, NULL, sard_tensor_data(value), &flat,
                         error));
    sard_status status = write_tensor(stream, flat, error);
    sard_tensor_release(flat);
    return status;
}
