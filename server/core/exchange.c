#include "server/core/exchange.h"

#include "frontend/json_tensor.h"
#include "server/core/tensors.h"

#include <event2/buffer.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

exchange *exchange_create(const signature *ports, const inference_protocol *protocol) {
    exchange *job = calloc(1, sizeof *job);
    if (!job)
        return NULL;
    size_t output_count = sard_model_output_count(ports->model);
    job->protocol = protocol;
    job->signature = ports;
    job->model = ports->model;
    job->json_size = SIZE_MAX;
    job->answer = evbuffer_new();
    job->inputs = calloc(sard_model_input_count(ports->model) + 1, sizeof(sard_tensor *));
    job->outputs = calloc(output_count + 1, sizeof(sard_tensor *));
    job->wanted = calloc(output_count + 1, sizeof *job->wanted);
    job->is_wanted = calloc(output_count + 1, 1);
    if (job->answer && job->inputs && job->outputs && job->wanted && job->is_wanted)
        return job;
    exchange_free(job);
    return NULL;
}

/* Puts `replacement`, which may be NULL, in the place of a tensor. */
static void replace(sard_tensor **place, sard_tensor *replacement) {
    sard_tensor_release(*place);
    *place = replacement;
}

static void release_all(sard_tensor **tensors, size_t count) {
    for (size_t i = 0; tensors && i < count; i++)
        replace(&tensors[i], NULL);
}

void exchange_free(exchange *job) {
    release_all(job->inputs, sard_model_input_count(job->model));
    release_all(job->outputs, sard_model_output_count(job->model));
    body_free(&job->body);
    if (job->answer)
        evbuffer_free(job->answer);
    free(job->id);
    free(job->inputs);
    free(job->outputs);
    free(job->wanted);
    free(job->is_wanted);
    free(job);
}

void exchange_fail(exchange *job, sard_status status) {
    switch (status) {
    case SARD_INVALID_ARGUMENT:
    case SARD_INVALID_FILE:
    case SARD_UNSUPPORTED:
    case SARD_MEMORY_LIMIT:
        job->status = STATUS_BAD_REQUEST;
        break;
    case SARD_TIMEOUT:
    case SARD_CANCELLED:
        job->status = STATUS_DEADLINE;
        break;
    default:
        job->status = STATUS_FAILED;
    }
}

/* Reading */

static sard_status find_port(exchange *job, bool is_input, sard_string name, size_t *index) {
    if (name.length > 0 && memchr(name.data, '\0', name.length))
        return REFUSE(job, "the name of an %s holds a NUL", is_input ? "input" : "output");
    char *terminated = strndup(name.length > 0 ? name.data : "", name.length);
    if (!terminated)
        return OUT_OF_MEMORY(&job->error);
    sard_status status = (is_input ? sard_model_find_input : sard_model_find_output)(
        job->model, terminated, index, &job->error);
    free(terminated);
    return status;
}

sard_status exchange_find_input(exchange *job, sard_string name, size_t *index) {
    TRY(find_port(job, true, name, index));
    if (job->inputs[*index])
        return REFUSE(job, "input '%s' is given twice", sard_model_input(job->model, *index)->name);
    return SARD_OK;
}

sard_status exchange_check_datatype(exchange *job, size_t index, sard_string datatype) {
    const sard_port *port = sard_model_input(job->model, index);
    const char *expected = datatype_name(port->type);
    if (port->kind != SARD_KIND_TENSOR || !expected)
        return REFUSE(job, "the protocol cannot carry %s; use /predict", port->type_text);
    if (!span_equals((span){(const unsigned char *)datatype.data, datatype.length}, expected))
        return REFUSE(job, "the datatype is '%.*s', but the model expects %s",
                      datatype.length < 60 ? (int)datatype.length : 60,
                      datatype.length > 0 ? datatype.data : "", expected);
    return SARD_OK;
}

static void want(exchange *job, wanted_output wanted) {
    job->wanted[job->wanted_count++] = wanted;
    job->is_wanted[wanted.output->index] = 1;
}

sard_status exchange_want(exchange *job, const output_request *request) {
    size_t index = 0;
    TRY(find_port(job, false, request->name, &index));
    const char *name = sard_model_output(job->model, index)->name;
    const served_port *output = signature_find(&job->signature->outputs, index);
    if (!output)
        return REFUSE(job, "output '%s' is not among those that config.pbtxt lists", name);
    if (job->is_wanted[index])
        return REFUSE(job, "output '%s' is asked for twice", name);
    if (request->has_shared_memory)
        return REFUSE(job, "output '%s': shared memory is not supported", name);
    if (request->class_count < 0)
        return REFUSE(job, "output '%s': classification must be a number of classes", name);
    want(job, (wanted_output){.output = output,
                              .is_binary = request->is_binary,
                              .class_count = (size_t)fmin(request->class_count, UINT32_MAX)});
    return SARD_OK;
}

void exchange_set_timeout(exchange *job, double microseconds) {
    if (microseconds > 0)
        job->deadline = fmin(job->deadline, job->arrival + microseconds / 1e6);
}

sard_status exchange_read(exchange *job) {
    const served_ports *inputs = &job->signature->inputs, *outputs = &job->signature->outputs;
    sard_status status = job->protocol->read(job);
    body_free(&job->body);
    TRY(status);
    for (const served_port *p = inputs->items; p < inputs->items + inputs->count; p++)
        if (job->inputs[p->index])
            TRY(signature_adapt(p, true, &job->inputs[p->index], &job->error));
    if (job->wanted_count == 0)
        for (const served_port *p = outputs->items; p < outputs->items + outputs->count; p++)
            want(job, (wanted_output){.output = p, .is_binary = job->is_binary_by_default});
    return SARD_OK;
}

/* Writing */

static sard_status classify(exchange *job, const wanted_output *wanted, sard_tensor **value) {
    const signature *ports = job->signature;
    const char *name = wanted->output->port->name;
    const json_t *labels = json_object_get(json_object_get(ports->config, "labels"), name);
    bool has_rows = ports->has_batch_axis && sard_tensor_rank(*value) > !ports->declares_batch;
    sard_tensor *classes = NULL;
    sard_status status =
        tensor_of_classes(*value, has_rows, wanted->class_count, labels, &classes, &job->error);
    if (status == SARD_OK)
        replace(value, classes);
    else
        error_prefix(&job->error, "output '%s'", name);
    return status;
}

sard_status exchange_make_output_dense(exchange *job, size_t index, sard_error *error) {
    const sard_tensor *dense = job->outputs[index];
    sard_tensor *copy = NULL;
    if (sard_tensor_kind(dense) == SARD_KIND_TENSOR)
        TRY(make_dense(&dense, &copy, error));
    if (copy)
        replace(&job->outputs[index], copy);
    return SARD_OK;
}

static sard_status prepare_output(exchange *job, const wanted_output *wanted) {
    sard_tensor **value = &job->outputs[wanted->output->index];
    TRY(exchange_make_output_dense(job, wanted->output->index, &job->error));
    TRY(signature_adapt(wanted->output, false, value, &job->error));
    return wanted->class_count > 0 ? classify(job, wanted, value) : SARD_OK;
}

sard_status exchange_output_tensor(exchange *job, const wanted_output *wanted,
                                   const sard_tensor **result) {
    const sard_port *port = wanted->output->port;
    sard_tensor **value = &job->outputs[wanted->output->index], *texts = NULL;
    if (sard_tensor_kind(*value) != SARD_KIND_TENSOR) {
        TRY(json_check_output(port->name, *value, "", &job->error));
        TRY(tensor_of_json_texts(*value, &texts, &job->error));
        replace(value, texts);
    }
    if (!datatype_name(sard_tensor_type(*value)))
        return fail(&job->error, SARD_UNSUPPORTED,
                    "output '%s': the protocol cannot carry %s; use /predict", port->name,
                    port->type_text);
    *result = *value;
    return SARD_OK;
}

sard_status exchange_write(exchange *job) {
    release_all(job->inputs, sard_model_input_count(job->model));
    for (size_t i = 0; i < job->wanted_count; i++)
        TRY(prepare_output(job, &job->wanted[i]));
    sard_status status = job->protocol->write(job);
    release_all(job->outputs, sard_model_output_count(job->model));
    return status;
}
