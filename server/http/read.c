/* Reads the body of an inference request. */
#include "server/http/routes.h"

#include "frontend/json_tensor.h"
#include "server/core/tensors.h"

#include <math.h>
#include <stdlib.h>

/* Each item is a tensor of its own, which takes far more memory than its shortest text. */
enum {
    MAX_SEQUENCE_ITEMS = 1 << 16
};

static json_view parameter(json_view object, const char *name) {
    return view_member(view_member(object, "parameters"), name);
}

/* The value of a whole number that is not negative, or else -1. */
static double count_of(json_view value) {
    double number = view_number(value);
    return *value.at >= '0' && *value.at <= '9' && number == floor(number) ? number : -1;
}

/* Takes a tensor from the start of the binary data that is left. */
static sard_status read_binary(exchange *job, json_view size, sard_type type,
                               const tensor_shape *shape, span *binary, sard_tensor **result) {
    double given = count_of(size);
    if (given < 0 || given > (double)binary->size)
        return REFUSE(job, "binary_data_size must be a number of bytes, and only %zu are left",
                      binary->size);
    span part = {binary->data, (size_t)given};
    *binary = (span){binary->data + part.size, binary->size - part.size};
    return tensor_from_raw(type, shape, part, result, &job->error);
}

static sard_status read_tensor(exchange *job, json_view input, size_t index, span *binary) {
    sard_string datatype;
    datatype.data = view_copy(view_member(input, "datatype"), &datatype.length);
    sard_status status =
        datatype.data ? exchange_check_datatype(job, index, datatype) : OUT_OF_MEMORY(&job->error);
    free((char *)datatype.data);
    TRY(status);
    tensor_shape shape;
    TRY(json_read_shape(view_member(input, "shape"), &shape, &job->error));
    sard_type type = sard_model_input(job->model, index)->type;
    json_view data = view_member(input, "data"), size = parameter(input, "binary_data_size");
    if (parameter(input, "shared_memory_region").at)
        return REFUSE(job, "shared memory is not supported");
    if (!data.at == !size.at)
        return REFUSE(job, "it needs either \"data\" or the parameter binary_data_size");
    return size.at ? read_binary(job, size, type, &shape, binary, &job->inputs[index])
                   : json_read_tensor(data, type, &shape, &job->inputs[index], &job->error);
}

/* `binary` is NULL for /predict, where `input` is the value itself. */
static sard_status read_input(exchange *job, json_view key, json_view input, span *binary) {
    sard_string name;
    size_t index = 0;
    name.data = view_copy(key, &name.length);
    sard_status status =
        name.data ? exchange_find_input(job, name, &index) : OUT_OF_MEMORY(&job->error);
    free((char *)name.data);
    TRY(status);
    const sard_port *port = sard_model_input(job->model, index);
    if (port->kind == SARD_KIND_SEQUENCE && view_is(input, VIEW_LIST) &&
        view_count(input) > MAX_SEQUENCE_ITEMS)
        return REFUSE(job, "input '%s': a sequence may have at most %d items", port->name,
                      MAX_SEQUENCE_ITEMS);
    status = binary ? read_tensor(job, input, index, binary)
                    : json_read_value(input, port, &job->inputs[index], &job->error);
    if (status != SARD_OK)
        error_prefix(&job->error, "input '%s'", port->name);
    return status;
}

static sard_status read_wanted(exchange *job, json_view output) {
    json_view binary = parameter(output, "binary_data");
    json_view classes = parameter(output, "classification");
    output_request request = {
        .is_binary = binary.at ? view_is(binary, VIEW_TRUE) : job->is_binary_by_default,
        .class_count = classes.at ? count_of(classes) : 0,
        .has_shared_memory = parameter(output, "shared_memory_region").at != NULL};
    char *name = view_copy(view_member(output, "name"), &request.name.length);
    request.name.data = name;
    sard_status status = name ? exchange_want(job, &request) : OUT_OF_MEMORY(&job->error);
    free(name);
    return status;
}

static sard_status read_request(exchange *job, json_view request, span binary) {
    json_view inputs = view_member(request, "inputs"), outputs = view_member(request, "outputs");
    json_view id = view_member(request, "id");
    if (!view_is(inputs, VIEW_LIST))
        return REFUSE(job, "the request needs a list named \"inputs\"");
    if (outputs.at && !view_is(outputs, VIEW_LIST) && !view_is(outputs, VIEW_NULL))
        return REFUSE(job, "\"outputs\" must be a list");
    if (view_is(id, VIEW_STRING) && !(job->id = view_copy(id, &job->id_length)))
        return OUT_OF_MEMORY(&job->error);
    exchange_set_timeout(job, view_number(parameter(request, "timeout")));
    job->is_binary_by_default = view_is(parameter(request, "binary_data_output"), VIEW_TRUE);
    FOR_EACH_ITEM(input, inputs)
        TRY(read_input(job, view_member(input, "name"), input, &binary));
    if (binary.size > 0)
        return REFUSE(job, "%zu bytes of binary data belong to no input", binary.size);
    FOR_EACH_ITEM(output, outputs)
        TRY(read_wanted(job, output));
    return SARD_OK;
}

static sard_status read_prediction(exchange *job, json_view request, span binary) {
    if (!view_is(request, VIEW_OBJECT) || binary.size > 0)
        return REFUSE(job, "the request must be a JSON object from input names to nested lists");
    FOR_EACH_KEY(key, request)
        TRY(read_input(job, key, view_next(key), NULL));
    return SARD_OK;
}

static sard_status read_document(exchange *job, sard_status (*read)(exchange *, json_view, span)) {
    const unsigned char *body = (const unsigned char *)job->body.data;
    size_t size = job->body.size, json_size = job->json_size == SIZE_MAX ? size : job->json_size;
    if (size == 0)
        return REFUSE(job, "the request has no body");
    if (json_size > size)
        return REFUSE(job, "Inference-Header-Content-Length is %zu, but the body has %zu bytes",
                      json_size, size);
    json_text text;
    sard_status status = json_text_open(&text, body, json_size, &job->error);
    if (status == SARD_OK)
        status = read(job, view_root(&text), (span){body + json_size, size - json_size});
    json_text_close(&text);
    return status;
}

/* Gives the one size that varies the value that makes `count` elements. Where several vary, the
 * first axis is taken for a batch of one. */
static sard_status deduce_shape(exchange *job, size_t count, tensor_shape *shape) {
    dimensions_text pattern = shape_format(shape->rank, shape->sizes);
    int64_t *open_size = NULL;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->sizes[axis] >= 0)
            continue;
        if (open_size && open_size != shape->sizes)
            return REFUSE(job, "the shape %s has too many sizes that vary", pattern.text);
        open_size = &shape->sizes[axis];
        *open_size = 1;
    }
    size_t fixed = 0;
    TRY(shape_count(shape, &fixed, &job->error));
    if (open_size && fixed > 0 && count % fixed == 0)
        *open_size = (int64_t)(count / fixed);
    else if (fixed != count)
        return REFUSE(job, "%zu elements do not make the shape %s", count, pattern.text);
    return SARD_OK;
}

/* Triton's raw binary request has no JSON. The body is the one input's elements, or one string. */
static sard_status read_raw(exchange *job) {
    if (job->signature->inputs.count != 1)
        return REFUSE(job, "the model must have one input, but it has %zu",
                      job->signature->inputs.count);
    const served_port *input = job->signature->inputs.items;
    sard_type type = input->port->type;
    if (input->port->kind != SARD_KIND_TENSOR || !datatype_name(type))
        return REFUSE(job, "it cannot carry %s", input->port->type_text);
    tensor_shape shape = input->shape;
    sard_tensor **result = &job->inputs[input->index];
    TRY(deduce_shape(job, type == SARD_STRING ? 1 : job->body.size / type_size(type), &shape));
    job->is_binary_by_default = true;
    if (type == SARD_STRING)
        return sard_tensor_create(type, shape.rank, shape.sizes,
                                  &(sard_string){job->body.data, job->body.size}, result,
                                  &job->error);
    return tensor_from_raw(type, &shape, (span){(unsigned char *)job->body.data, job->body.size},
                           result, &job->error);
}

sard_status http_read_infer(exchange *job) {
    if (job->json_size != 0)
        return read_document(job, read_request);
    sard_status status = read_raw(job);
    if (status != SARD_OK)
        error_prefix(&job->error, "raw binary request");
    return status;
}

sard_status http_read_predict(exchange *job) {
    return read_document(job, read_prediction);
}
