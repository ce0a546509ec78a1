#include "server/exchange.h"

#include <event2/buffer.h>
#include <stdlib.h>

exchange *exchange_create(const sard_model *model) {
    exchange *job = calloc(1, sizeof *job);
    if (!job)
        return NULL;
    job->model = model;
    job->json_size = SIZE_MAX;
    job->body = evbuffer_new();
    job->inputs = calloc(sard_model_input_count(model) + 1, sizeof(sard_tensor *));
    job->outputs = calloc(sard_model_output_count(model) + 1, sizeof(sard_tensor *));
    job->wanted = calloc(sard_model_output_count(model) + 1, sizeof *job->wanted);
    job->is_wanted = calloc(sard_model_output_count(model) + 1, 1);
    if (job->body && job->inputs && job->outputs && job->wanted && job->is_wanted)
        return job;
    exchange_free(job);
    return NULL;
}

void exchange_free(exchange *job) {
    for (size_t i = 0; job->inputs && i < sard_model_input_count(job->model); i++)
        sard_tensor_release(job->inputs[i]);
    for (size_t i = 0; job->outputs && i < sard_model_output_count(job->model); i++)
        sard_tensor_release(job->outputs[i]);
    if (job->body)
        evbuffer_free(job->body);
    json_decref(job->id);
    free(job->inputs);
    free(job->outputs);
    free(job->wanted);
    free(job->is_wanted);
    free(job->answer);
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
