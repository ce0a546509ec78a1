#include "server/core/tensors.h"

#include "base/text.h"
#include "frontend/failure.h"
#include "frontend/json_tensor.h"

#include <event2/buffer.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *datatype_name(sard_type type) {
    static const char *const names[] = {
        [SARD_BOOL] = "BOOL",     [SARD_UINT8] = "UINT8",   [SARD_UINT16] = "UINT16",
        [SARD_UINT32] = "UINT32", [SARD_UINT64] = "UINT64", [SARD_INT8] = "INT8",
        [SARD_INT16] = "INT16",   [SARD_INT32] = "INT32",   [SARD_INT64] = "INT64",
        [SARD_FLOAT16] = "FP16",  [SARD_FLOAT32] = "FP32",  [SARD_FLOAT64] = "FP64",
        [SARD_BFLOAT16] = "BF16", [SARD_STRING] = "BYTES",
    };
    return (size_t)type < COUNT_OF(names) ? names[type] : NULL;
}

/* Raw contents */

static sard_status split_strings(span bytes, sard_string *strings, size_t count,
                                 sard_error *error) {
    for (size_t i = 0; i < count; i++) {
        uint32_t length = 0;
        if (bytes.size >= 4)
            memcpy(&length, bytes.data, 4);
        if (bytes.size < 4 || length > bytes.size - 4)
            return fail(error, SARD_INVALID_ARGUMENT,
                        "string %zu runs past the end of the binary data", i);
        strings[i] = (sard_string){(const char *)bytes.data + 4, length};
        bytes = (span){bytes.data + 4 + length, bytes.size - 4 - length};
    }
    if (bytes.size > 0)
        return fail(error, SARD_INVALID_ARGUMENT, "%zu bytes follow the last string", bytes.size);
    return SARD_OK;
}

static sard_status strings_from_raw(const tensor_shape *shape, size_t count, span bytes,
                                    sard_tensor **result, sard_error *error) {
    if (count > bytes.size / 4)
        return fail(error, SARD_INVALID_ARGUMENT, "%zu strings cannot fit in %zu bytes", count,
                    bytes.size);
    sard_string *strings = calloc(count + 1, sizeof *strings);
    if (!strings)
        return OUT_OF_MEMORY(error);
    sard_status status = split_strings(bytes, strings, count, error);
    if (status == SARD_OK)
        status = sard_tensor_create(SARD_STRING, shape->rank, shape->sizes, strings, result, error);
    free(strings);
    return status;
}

sard_status tensor_from_raw(sard_type type, const tensor_shape *shape, span bytes,
                            sard_tensor **result, sard_error *error) {
    size_t count = 0;
    TRY(shape_count(shape, &count, error));
    if (type == SARD_STRING)
        return strings_from_raw(shape, count, bytes, result, error);
    if (bytes.size != count * type_size(type))
        return fail(error, SARD_INVALID_ARGUMENT,
                    "the binary data has %zu bytes, but the shape %s needs %zu bytes", bytes.size,
                    shape_format(shape->rank, shape->sizes).text, count * type_size(type));
    for (size_t i = 0; type == SARD_BOOL && i < count; i++)
        if (bytes.data[i] > 1)
            return fail(error, SARD_INVALID_ARGUMENT, "element %zu is %d, but a BOOL is 0 or 1", i,
                        bytes.data[i]);
    return sard_tensor_create(type, shape->rank, shape->sizes, bytes.data, result, error);
}

size_t raw_size(const sard_tensor *tensor) {
    size_t count = sard_tensor_count(tensor);
    if (sard_tensor_type(tensor) != SARD_STRING)
        return count * type_size(sard_tensor_type(tensor));
    size_t size = 4 * count;
    for (size_t i = 0; i < count; i++)
        size += ((const sard_string *)sard_tensor_data(tensor))[i].length;
    return size;
}

bool add_to_buffer(void *buffer, const char *data, size_t size) {
    return size == 0 || evbuffer_add(buffer, data, size) == 0;
}

bool add_raw(struct evbuffer *out, const sard_tensor *tensor) {
    if (sard_tensor_type(tensor) != SARD_STRING)
        return add_to_buffer(out, sard_tensor_data(tensor), raw_size(tensor));
    const sard_string *strings = sard_tensor_data(tensor);
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < sard_tensor_count(tensor); i++) {
        uint32_t length = (uint32_t)strings[i].length;
        is_whole =
            evbuffer_add(out, &length, 4) == 0 && add_to_buffer(out, strings[i].data, length);
    }
    return is_whole;
}

/* Tensors of text. These are first written as raw contents. */

static size_t begin_string(text *raw) {
    text_append(raw, "\0\0\0", 4);
    return raw->length;
}

static void end_string(text *raw, size_t start) {
    uint32_t length = (uint32_t)(raw->length - start);
    if (!raw->failed)
        memcpy(raw->data + start - 4, &length, 4);
}

static sard_status finish_strings(text *raw, const tensor_shape *shape, sard_status status,
                                  sard_tensor **result, sard_error *error) {
    if (status == SARD_OK && raw->failed)
        status = OUT_OF_MEMORY(error);
    if (status == SARD_OK)
        status = tensor_from_raw(SARD_STRING, shape, (span){(uint8_t *)raw->data, raw->length},
                                 result, error);
    memory_free(raw->data);
    return status;
}

static bool add_to_text(void *raw, const char *data, size_t size) {
    text_append(raw, data, size);
    return true;
}

sard_status tensor_of_json_texts(const sard_tensor *value, sard_tensor **result,
                                 sard_error *error) {
    bool is_sequence = sard_tensor_kind(value) == SARD_KIND_SEQUENCE;
    size_t count = is_sequence ? sard_tensor_count(value) : 1;
    text raw = {0};
    json_writer out;
    json_writer_start(&out, add_to_text, &raw);
    sard_status status = SARD_OK;
    for (size_t i = 0; i < count && status == SARD_OK; i++) {
        size_t start = begin_string(&raw);
        status = json_put_value(&out, is_sequence ? sard_tensor_item(value, i) : value, error);
        json_writer_finish(&out);
        end_string(&raw, start);
    }
    return finish_strings(&raw, &(tensor_shape){.rank = 1, .sizes = {(int64_t)count}}, status,
                          result, error);
}

typedef struct scored_class {
    uint64_t rank; /* is ordered as the scores are, with NaN lowest */
    size_t index;
} scored_class;

static uint64_t rank_of(sard_type type, const void *scores, int64_t index) {
    const uint64_t sign = (uint64_t)1 << 63;
    if (!type_is_float(type))
        return (uint64_t)element_int64(type, scores, index) ^ (type_is_unsigned(type) ? 0 : sign);
    double score = element_float64(type, scores, index) + 0.0; /* -0 ranks as 0 */
    uint64_t bits;
    memcpy(&bits, &score, sizeof bits);
    return isnan(score) ? 0 : bits & sign ? ~bits : bits | sign;
}

static int order_best_first(const void *a, const void *b) {
    const scored_class *left = a, *right = b;
    if (left->rank != right->rank)
        return left->rank > right->rank ? -1 : 1;
    return left->index < right->index ? -1 : 1;
}

static void add_class(text *raw, sard_type type, const void *scores, size_t index,
                      const json_t *labels) {
    size_t start = begin_string(raw);
    if (type_is_float(type))
        text_format(raw, "%f", element_float64(type, scores, (int64_t)index));
    else
        text_format(raw, type_is_unsigned(type) ? "%" PRIu64 : "%" PRId64,
                    element_int64(type, scores, (int64_t)index));
    const char *label = json_string_value(json_array_get(labels, index));
    text_format(raw, ":%zu%s%s", index, label && *label ? ":" : "", label ? label : "");
    end_string(raw, start);
}

sard_status tensor_of_classes(const sard_tensor *scores, bool has_rows, size_t count,
                              const json_t *labels, sard_tensor **result, sard_error *error) {
    sard_type type = sard_tensor_type(scores);
    if (sard_tensor_kind(scores) != SARD_KIND_TENSOR || !type_in(type, TYPES_NUMERIC))
        return fail(error, SARD_INVALID_ARGUMENT, "classification needs a tensor of numbers");
    int64_t rows = has_rows ? sard_tensor_shape(scores)[0] : 1;
    size_t width = rows > 0 ? sard_tensor_count(scores) / (size_t)rows : 0;
    count = count < width ? count : width;
    scored_class *classes = calloc(width + 1, sizeof *classes);
    if (!classes)
        return OUT_OF_MEMORY(error);
    text raw = {0};
    for (int64_t row = 0; count > 0 && row < rows; row++) {
        const char *first = (char *)sard_tensor_data(scores) + row * width * type_size(type);
        for (size_t i = 0; i < width; i++)
            classes[i] = (scored_class){.rank = rank_of(type, first, (int64_t)i), .index = i};
        qsort(classes, width, sizeof *classes, order_best_first);
        for (size_t i = 0; i < count; i++)
            add_class(&raw, type, first, classes[i].index, labels);
    }
    free(classes);
    tensor_shape shape = {.rank = 1 + has_rows, .sizes = {rows}};
    shape.sizes[has_rows] = (int64_t)count;
    return finish_strings(&raw, &shape, SARD_OK, result, error);
}
