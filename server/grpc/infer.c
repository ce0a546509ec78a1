/* ModelInfer and ModelStreamInfer. A request is read in place. As in Triton, every output of the
 * response has raw contents. */
#include "server/grpc/services.h"

#include "frontend/json_document.h"
#include "server/core/tensors.h"

#include <event2/buffer.h>
#include <stdlib.h>
#include <string.h>

/* The event loop looks at a request's outermost fields, so there is a limit to them. */
enum {
    MAX_FIELDS = 1 << 16,
    MAX_NAME_BYTES = 4096
};

static const char malformed[] = "the message is not a valid ModelInferRequest";

/* Reading, on a worker */

typedef struct reader {
    exchange *job;
    bool is_malformed;
} reader;

static span bytes_of(reader *r, span message, uint32_t number) {
    return wire_find(message, number, &r->is_malformed).bytes;
}

static sard_string string_of(reader *r, span message, uint32_t number) {
    span bytes = bytes_of(r, message, number);
    return (sard_string){.data = (const char *)bytes.data, .length = bytes.size};
}

/* Finds an InferParameter in the map that has this field number. */
static span parameter(reader *r, span message, uint32_t map, const char *key) {
    span found = {0};
    FOR_EACH_FIELD(entry, message, &r->is_malformed)
        if (entry.number == map && span_equals(bytes_of(r, entry.bytes, ENTRY_KEY), key))
            found = bytes_of(r, entry.bytes, ENTRY_VALUE);
    return found;
}

/* Gives 0 for a parameter that is absent, and -1 for one of another type. */
static double integer_parameter(reader *r, span message, uint32_t map, const char *key) {
    double number = 0;
    FOR_EACH_FIELD(choice, parameter(r, message, map, key), &r->is_malformed)
        number = choice.number == PARAMETER_UINT64  ? (double)choice.integer
                 : choice.number == PARAMETER_INT64 ? (double)(int64_t)choice.integer
                                                    : -1;
    return number;
}

static sard_status read_shape(reader *r, span input, tensor_shape *shape) {
    int64_t sizes[SHAPE_MAX_RANK];
    size_t rank = wire_numbers(input, PORT_SHAPE, WIRE_VARINT, NULL, 0, &r->is_malformed);
    if (rank > SHAPE_MAX_RANK)
        return REFUSE(r->job, "the shape has more than %d axes", SHAPE_MAX_RANK);
    wire_numbers(input, PORT_SHAPE, WIRE_VARINT, sizes, sizeof *sizes, &r->is_malformed);
    shape->rank = 0;
    for (size_t axis = 0; axis < rank; axis++)
        TRY(shape_append(shape, sizes[axis], &r->job->error));
    return SARD_OK;
}

/* Where typed contents keep each type's elements. Those of `carrier` may be wider. */
static const struct typed_field {
    uint32_t number;
    const char *name;
    wire_type encoding;
    sard_type carrier;
} typed_fields[TYPE_COUNT] = {
    [SARD_BOOL] = {CONTENTS_BOOL, "bool", WIRE_VARINT, SARD_UINT32},
    [SARD_INT8] = {CONTENTS_INT, "int", WIRE_VARINT, SARD_INT32},
    [SARD_INT16] = {CONTENTS_INT, "int", WIRE_VARINT, SARD_INT32},
    [SARD_INT32] = {CONTENTS_INT, "int", WIRE_VARINT, SARD_INT32},
    [SARD_INT64] = {CONTENTS_INT64, "int64", WIRE_VARINT, SARD_INT64},
    [SARD_UINT8] = {CONTENTS_UINT, "uint", WIRE_VARINT, SARD_UINT32},
    [SARD_UINT16] = {CONTENTS_UINT, "uint", WIRE_VARINT, SARD_UINT32},
    [SARD_UINT32] = {CONTENTS_UINT, "uint", WIRE_VARINT, SARD_UINT32},
    [SARD_UINT64] = {CONTENTS_UINT64, "uint64", WIRE_VARINT, SARD_UINT64},
    [SARD_FLOAT32] = {CONTENTS_FP32, "fp32", WIRE_FIXED32, SARD_FLOAT32},
    [SARD_FLOAT64] = {CONTENTS_FP64, "fp64", WIRE_FIXED64, SARD_FLOAT64},
    [SARD_STRING] = {CONTENTS_BYTES, "bytes", WIRE_BYTES, SARD_STRING},
};

static sard_status read_typed_strings(reader *r, span contents, const tensor_shape *shape,
                                      size_t count, sard_tensor **result) {
    sard_string *strings = calloc(count + 1, sizeof *strings), *next = strings;
    if (!strings)
        return OUT_OF_MEMORY(&r->job->error);
    FOR_EACH_FIELD(item, contents, &r->is_malformed)
        if (item.number == CONTENTS_BYTES)
            *next++ =
                (sard_string){item.bytes.data ? (char *)item.bytes.data : "", item.bytes.size};
    sard_status status =
        sard_tensor_create(SARD_STRING, shape->rank, shape->sizes, strings, result, &r->job->error);
    free(strings);
    return status;
}

static sard_status narrow(exchange *job, sard_type type, sard_tensor **tensor) {
    sard_tensor *wide = *tensor;
    TRY(sard_tensor_convert(wide, type, tensor, &job->error));
    sard_status status = SARD_OK;
    for (int64_t i = 0; status == SARD_OK && i < (int64_t)sard_tensor_count(wide); i++) {
        int64_t given = element_int64(sard_tensor_type(wide), sard_tensor_data(wide), i);
        if (given != element_int64(type, sard_tensor_data(*tensor), i))
            status = REFUSE(job, "element %" PRId64 " is %" PRId64 ", which does not fit %s", i,
                            given, sard_type_name(type));
    }
    sard_tensor_release(wide);
    return status;
}

/* The caller releases the result, after a failure too. */
static sard_status read_typed(reader *r, span contents, sard_type type, const tensor_shape *shape,
                              sard_tensor **result) {
    const struct typed_field *field = &typed_fields[type];
    if (!field->number)
        return REFUSE(r->job, "%s has no typed contents; use raw_input_contents",
                      datatype_name(type));
    size_t count = 0, given = type == SARD_STRING
                                  ? wire_count(contents, field->number, &r->is_malformed)
                                  : wire_numbers(contents, field->number, field->encoding, NULL, 0,
                                                 &r->is_malformed);
    TRY(shape_count(shape, &count, &r->job->error));
    if (given != count)
        return REFUSE(r->job, "the shape is %s, but %s_contents has %zu elements",
                      shape_format(shape->rank, shape->sizes).text, field->name, given);
    if (type == SARD_STRING)
        return read_typed_strings(r, contents, shape, count, result);
    TRY(sard_tensor_create(field->carrier, shape->rank, shape->sizes, NULL, result,
                           &r->job->error));
    wire_numbers(contents, field->number, field->encoding, sard_tensor_data(*result),
                 type_size(field->carrier), &r->is_malformed);
    return field->carrier == type ? SARD_OK : narrow(r->job, type, result);
}

/* `raw` is absent if the request has typed contents. */
static sard_status read_tensor(reader *r, span input, size_t index, span raw) {
    exchange *job = r->job;
    sard_type type = sard_model_input(job->model, index)->type;
    span contents = bytes_of(r, input, PORT_CONTENTS);
    tensor_shape shape;
    TRY(exchange_check_datatype(job, index, string_of(r, input, PORT_DATATYPE)));
    TRY(read_shape(r, input, &shape));
    if (parameter(r, input, PORT_PARAMETERS, "shared_memory_region").data)
        return REFUSE(job, "shared memory is not supported");
    if (raw.data && contents.size > 0)
        return REFUSE(job, "it has contents, but the request has raw_input_contents too");
    return raw.data ? tensor_from_raw(type, &shape, raw, &job->inputs[index], &job->error)
                    : read_typed(r, contents, type, &shape, &job->inputs[index]);
}

static sard_status read_input(reader *r, span input, span raw) {
    size_t index = 0;
    TRY(exchange_find_input(r->job, string_of(r, input, PORT_NAME), &index));
    sard_status status = read_tensor(r, input, index, raw);
    if (status != SARD_OK)
        error_prefix(&r->job->error, "input '%s'", sard_model_input(r->job->model, index)->name);
    return status;
}

static sard_status read_wanted(reader *r, span output) {
    output_request request = {
        .name = string_of(r, output, PORT_NAME),
        .class_count = integer_parameter(r, output, WANTED_PARAMETERS, "classification"),
        .has_shared_memory =
            parameter(r, output, WANTED_PARAMETERS, "shared_memory_region").data != NULL};
    return exchange_want(r->job, &request);
}

static span next_raw_contents(reader *r, wire_field *cursor) {
    while (wire_next(cursor, &r->is_malformed))
        if (cursor->number == REQUEST_RAW_CONTENTS)
            return cursor->bytes;
    return (span){0};
}

static sard_status read_fields(reader *r, span request) {
    size_t input_count = wire_count(request, REQUEST_INPUTS, &r->is_malformed);
    size_t raw_count = wire_count(request, REQUEST_RAW_CONTENTS, &r->is_malformed);
    if (raw_count > 0 && raw_count != input_count)
        return REFUSE(r->job, "the request has %zu inputs, but %zu raw_input_contents", input_count,
                      raw_count);
    exchange_set_timeout(r->job, integer_parameter(r, request, REQUEST_PARAMETERS, "timeout"));
    wire_field raw = {.rest = request};
    FOR_EACH_FIELD(field, request, &r->is_malformed) {
        if (field.number == REQUEST_INPUTS)
            TRY(read_input(r, field.bytes, next_raw_contents(r, &raw)));
        else if (field.number == REQUEST_OUTPUTS)
            TRY(read_wanted(r, field.bytes));
    }
    return SARD_OK;
}

static sard_status read_request(exchange *job) {
    reader r = {.job = job};
    sard_status status = read_fields(&r, (span){(unsigned char *)job->body.data, job->body.size});
    return r.is_malformed ? REFUSE(job, "%s", malformed) : status;
}

/* Writing, on a worker. The id is added when the answer is sent. */

/* A string field must be UTF-8, or the client cannot read the message. */
static void put_string(text *out, uint32_t number, const char *data, size_t length) {
    json_t *repaired = document_string(data, length);
    out->failed |= !repaired;
    wire_put_bytes(out, number, json_string_value(repaired), json_string_length(repaired));
    json_decref(repaired);
}

static sard_status write_output(exchange *job, const wanted_output *wanted, text *out) {
    const sard_tensor *tensor = NULL;
    TRY(exchange_output_tensor(job, wanted, &tensor));
    const char *name = wanted->output->port->name;
    size_t start = wire_open(out, RESPONSE_OUTPUTS);
    put_string(out, PORT_NAME, name, strlen(name));
    wire_put_text(out, PORT_DATATYPE, datatype_name(sard_tensor_type(tensor)));
    for (int axis = 0; axis < sard_tensor_rank(tensor); axis++)
        wire_put_integer(out, PORT_SHAPE, sard_tensor_shape(tensor)[axis]);
    wire_close(out, start);
    wire_put_length(out, RESPONSE_RAW_CONTENTS, raw_size(tensor));
    if (out->failed || !add_to_buffer(job->answer, out->data, out->length) ||
        !add_raw(job->answer, tensor))
        return OUT_OF_MEMORY(&job->error);
    out->length = 0;
    return SARD_OK;
}

static sard_status write_response(exchange *job) {
    text out = {0};
    wire_put_text(&out, INFER_MODEL_NAME, job->signature->name);
    wire_put_text(&out, INFER_MODEL_VERSION, job->signature->version);
    sard_status status = SARD_OK;
    for (size_t i = 0; i < job->wanted_count && status == SARD_OK; i++)
        status = write_output(job, &job->wanted[i], &out);
    memory_free(out.data);
    return status;
}

/* On the event loop */

/* Sends a response that is the call's id and then `rest`. A stream wraps it, and may have `error`.
 */
static void send_response(grpc_call *call, struct evbuffer *rest, const char *error) {
    text id = {0}, head = {0};
    if (call->subject)
        put_string(&id, INFER_ID, call->subject, call->subject_length);
    if (error)
        put_string(&head, STREAM_ERROR_MESSAGE, error, strlen(error));
    if (call->method->is_stream)
        wire_put_length(&head, STREAM_RESPONSE, id.length + (rest ? evbuffer_get_length(rest) : 0));
    text_append(&head, id.data, id.length);
    head.failed |= id.failed;
    memory_free(id.data);
    call_reply(call, &head, rest);
}

static void send_answer(peer *client, exchange *job) {
    send_response((grpc_call *)client, job->answer, NULL);
}

/* A stream outlives a request that fails. */
static void refuse(peer *client, int status, const char *message) {
    grpc_call *call = (grpc_call *)client;
    if (call->method->is_stream)
        send_response(call, NULL, message);
    else
        call_fail(call, status, message);
}

const inference_protocol grpc_inference = {
    .read = read_request, .write = write_response, .send = send_answer, .refuse = refuse};

typedef struct route {
    char texts[INFER_ID + 1][MAX_NAME_BYTES + 1]; /* by the numbers of their fields */
    size_t id_length;
} route;

static int read_route(span request, route *result, sard_error *error) {
    bool is_malformed = false;
    size_t count = 0;
    result->id_length = 0;
    for (int number = INFER_MODEL_NAME; number <= INFER_ID; number++)
        result->texts[number][0] = '\0';
    FOR_EACH_FIELD(field, request, &is_malformed) {
        if (++count > MAX_FIELDS)
            return fail(error, STATUS_BAD_REQUEST, "the request has over %d fields", MAX_FIELDS);
        if (field.number > INFER_ID || !field.bytes.data)
            continue;
        if (field.bytes.size > MAX_NAME_BYTES)
            return fail(error, STATUS_BAD_REQUEST,
                        "a model's name, its version and an id may each have %d bytes",
                        MAX_NAME_BYTES);
        char *copy = memcpy(result->texts[field.number], field.bytes.data, field.bytes.size);
        copy[field.bytes.size] = '\0';
        if (field.number == INFER_ID)
            result->id_length = field.bytes.size;
        else
            is_malformed |= strlen(copy) != field.bytes.size;
    }
    return is_malformed ? fail(error, STATUS_BAD_REQUEST, "%s", malformed) : STATUS_OK;
}

void grpc_infer(grpc_call *call) {
    query q = {.self = call->base.all->owner};
    route given;
    span request = {(const unsigned char *)call->base.body.data, call->base.body.size};
    int status = read_route(request, &given, &q.error);
    free(call->subject);
    call->subject_length = given.id_length;
    call->subject = given.id_length > 0 ? malloc(given.id_length) : NULL;
    if (call->subject)
        memcpy(call->subject, given.texts[INFER_ID], given.id_length);
    else if (given.id_length > 0)
        status = fail(&q.error, STATUS_FAILED, "out of memory");
    q.name = given.texts[INFER_MODEL_NAME];
    q.version = *given.texts[INFER_MODEL_VERSION] ? given.texts[INFER_MODEL_VERSION] : NULL;
    if (status == STATUS_OK)
        status = query_find_model(&q);
    if (status != STATUS_OK) {
        refuse(&call->base, status, q.error.message);
        return;
    }
    exchange *job = inference_create(q.served, &call->base, &grpc_inference);
    if (job)
        inference_submit(q.self, job);
}
