/* Parses the body of an inference request. */
#include "server/protocol/protocol.h"

#include "frontend/json_document.h"
#include "frontend/json_tensor.h"

#include <event2/buffer.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define REFUSE(job, ...) fail(&(job)->error, SARD_INVALID_ARGUMENT, __VA_ARGS__)

/* The binary data that no input has taken yet. */
typedef struct byte_reader {
    const uint8_t *next;
    size_t left;
} byte_reader;

static json_t *parameter(const json_t *object, const char *name) {
    return json_object_get(json_object_get(object, "parameters"), name);
}

/* Each string is its length in four bytes, lowest first, then its bytes. */
static sard_status split_strings(exchange *job, byte_reader part, sard_string *strings,
                                 size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t length = 0;
        for (size_t k = 0; k < 4 && k < part.left; k++)
            length |= (size_t)part.next[k] << 8 * k;
        if (part.left < 4 || length > part.left - 4)
            return REFUSE(job, "string %zu runs past the end of the binary data", i);
        strings[i] = (sard_string){(const char *)part.next + 4, length};
        part = (byte_reader){part.next + 4 + length, part.left - 4 - length};
    }
    return part.left ? REFUSE(job, "%zu bytes follow the last string", part.left) : SARD_OK;
}

static sard_status read_strings(exchange *job, byte_reader part, const tensor_shape *shape,
                                size_t count, sard_tensor **result) {
    if (count > part.left / 4)
        return REFUSE(job, "%zu strings cannot fit in %zu bytes", count, part.left);
    sard_string *strings = calloc(count + 1, sizeof *strings);
    if (!strings)
        return OUT_OF_MEMORY(&job->error);
    sard_status status = split_strings(job, part, strings, count);
    if (status == SARD_OK)
        status = sard_tensor_create(SARD_STRING, shape->rank, shape->sizes, strings, result,
                                    &job->error);
    free(strings);
    return status;
}

static sard_status read_binary(exchange *job, const json_t *size, sard_type type,
                               const tensor_shape *shape, byte_reader *bytes,
                               sard_tensor **result) {
    json_int_t given = json_is_integer(size) ? json_integer_value(size) : -1;
    if (given < 0 || (uint64_t)given > bytes->left)
        return REFUSE(job, "binary_data_size must be a number of bytes, and only %zu are left",
                      bytes->left);
    byte_reader part = {bytes->next, (size_t)given};
    *bytes = (byte_reader){bytes->next + given, bytes->left - part.left};
    size_t count = 0;
    TRY(shape_count(shape, &count, &job->error));
    if (type == SARD_STRING)
        return read_strings(job, part, shape, count, result);
    size_t needed = count * (size_t)sard_type_bits(type) / 8;
    if (part.left != needed)
        return REFUSE(job, "binary_data_size is %zu, but the shape %s needs %zu bytes", part.left,
                      shape_format(shape->rank, shape->sizes).text, needed);
    for (size_t i = 0; type == SARD_BOOL && i < count; i++)
        if (part.next[i] > 1)
            return REFUSE(job, "element %zu is %d, but a BOOL is 0 or 1", i, part.next[i]);
    return sard_tensor_create(type, shape->rank, shape->sizes, part.next, result, &job->error);
}

static sard_status read_tensor(exchange *job, const json_t *input, const sard_port *port,
                               byte_reader *bytes, sard_tensor **result) {
    const char *expected = protocol_type_name(port->type), *given = member_text(input, "datatype");
    if (port->kind != SARD_KIND_TENSOR || !expected)
        return REFUSE(job, "the protocol cannot carry %s; use /predict", port->type_text);
    if (strcmp(given, expected) != 0)
        return REFUSE(job, "the datatype is '%s', but the model expects %s", given, expected);
    tensor_shape shape;
    TRY(json_read_shape(json_object_get(input, "shape"), &shape, &job->error));
    const json_t *data = json_object_get(input, "data");
    const json_t *size = parameter(input, "binary_data_size");
    if (!data == !size)
        return REFUSE(job, "it needs either \"data\" or the parameter binary_data_size");
    return size ? read_binary(job, size, port->type, &shape, bytes, result)
                : json_read_tensor(data, port->type, &shape, result, &job->error);
}

/* `bytes` is NULL for /predict, where `input` is the value itself. */
static sard_status read_input(exchange *job, const char *name, const json_t *input,
                              byte_reader *bytes) {
    size_t index = 0;
    TRY(sard_model_find_input(job->model, name, &index, &job->error));
    if (job->inputs[index])
        return REFUSE(job, "input '%s' is given twice", name);
    const sard_port *port = sard_model_input(job->model, index);
    sard_status status = bytes ? read_tensor(job, input, port, bytes, &job->inputs[index])
                               : json_read_value(input, port, &job->inputs[index], &job->error);
    if (status != SARD_OK)
        error_prefix(&job->error, "input '%s'", name);
    return status;
}

static void want_output(exchange *job, wanted_output wanted) {
    job->wanted[job->wanted_count++] = wanted;
    job->is_wanted[wanted.index] = 1;
}

static void want_every_output(exchange *job, bool is_binary) {
    for (size_t i = 0; i < sard_model_output_count(job->model); i++)
        want_output(job, (wanted_output){.index = i, .is_binary = is_binary});
}

static sard_status read_wanted(exchange *job, const json_t *request) {
    const json_t *list = json_object_get(request, "outputs");
    bool is_binary = json_is_true(parameter(request, "binary_data_output"));
    if (list && !json_is_array(list) && !json_is_null(list))
        return REFUSE(job, "\"outputs\" must be a list");
    if (json_array_size(list) == 0)
        want_every_output(job, is_binary);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *output = json_array_get(list, i), *binary = parameter(output, "binary_data");
        const char *name = member_text(output, "name");
        wanted_output wanted = {.is_binary = binary ? json_is_true(binary) : is_binary};
        TRY(sard_model_find_output(job->model, name, &wanted.index, &job->error));
        if (json_number_value(parameter(output, "classification")) != 0 ||
            parameter(output, "shared_memory_region"))
            return REFUSE(job, "output '%s': classification and shared memory are not supported",
                          name);
        if (job->is_wanted[wanted.index])
            return REFUSE(job, "output '%s' is asked for twice", name);
        want_output(job, wanted);
    }
    return SARD_OK;
}

static sard_status read_request(exchange *job, const json_t *request, byte_reader bytes) {
    const json_t *inputs = json_object_get(request, "inputs");
    json_t *id = json_object_get(request, "id");
    if (!json_is_array(inputs))
        return REFUSE(job, "the request needs a list named \"inputs\"");
    job->id = json_is_string(id) ? json_incref(id) : NULL;
    double microseconds = json_number_value(parameter(request, "timeout"));
    if (microseconds > 0 && job->arrival + microseconds / 1e6 < job->deadline)
        job->deadline = job->arrival + microseconds / 1e6;
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const json_t *input = json_array_get(inputs, i);
        TRY(read_input(job, member_text(input, "name"), input, &bytes));
    }
    if (bytes.left > 0)
        return REFUSE(job, "%zu bytes of binary data belong to no input", bytes.left);
    return read_wanted(job, request);
}

static sard_status read_predict(exchange *job, json_t *request, byte_reader bytes) {
    if (!json_is_object(request) || bytes.left > 0)
        return REFUSE(job, "the request must be a JSON object from input names to nested lists");
    const char *name = NULL;
    json_t *input = NULL;
    json_object_foreach(request, name, input) {
        TRY(read_input(job, name, input, NULL));
    }
    want_every_output(job, false);
    return SARD_OK;
}

sard_status protocol_read(exchange *job) {
    size_t size = evbuffer_get_length(job->body);
    size_t json_size = job->json_size == SIZE_MAX ? size : job->json_size;
    if (size == 0)
        return REFUSE(job, "the request has no body");
    if (json_size > size)
        return REFUSE(job, "Inference-Header-Content-Length is %zu, but the body has %zu bytes",
                      json_size, size);
    const uint8_t *body = evbuffer_pullup(job->body, -1);
    if (!body)
        return OUT_OF_MEMORY(&job->error);
    json_t *request = NULL;
    TRY(document_parse(body, json_size, &request, &job->error));
    byte_reader bytes = {body + json_size, size - json_size};
    sard_status status =
        job->is_predict ? read_predict(job, request, bytes) : read_request(job, request, bytes);
    json_decref(request);
    evbuffer_drain(job->body, size);
    return status;
}
