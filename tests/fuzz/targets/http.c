/* Request bodies, through the server's reading, batching, running and writing, without a socket.
 *
 * The first byte chooses one of the models N.onnx in the folder SARD_FUZZ_MODELS, and the second
 * the route. A zero byte after those ends the JSON, and binary tensors follow it. */
#include "formats.h"
#include "frontend/json_document.h"
#include "server/batch.h"
#include "server/protocol/protocol.h"

#include <event2/buffer.h>
#include <string.h>

static struct served {
    sard_model *model;
    sard_context *context;
    bool is_batched;
} models[32];
static size_t model_count;

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    const char *folder = getenv("SARD_FUZZ_MODELS");
    sard_options *options = NULL;
    EXPECT(folder && sard_options_create(&options, NULL) == SARD_OK);
    sard_options_set(options, "provider", "cpu", NULL);
    sard_options_set(options, "threads", "1", NULL);
    sard_options_set(options, "memory_limit", "1MB", NULL);
    sard_options_set(options, "timeout", "0.05", NULL);
    for (; model_count < sizeof models / sizeof *models; model_count++) {
        struct served *next = &models[model_count];
        char path[4096];
        sard_error error;
        snprintf(path, sizeof path, "%s/%zu.onnx", folder, model_count);
        sard_status status = sard_model_load(&(sard_source){path}, options, &next->model, NULL);
        if (status == SARD_FILE_NOT_FOUND)
            break;
        EXPECT(status == SARD_OK &&
               sard_context_create(next->model, &next->context, NULL) == SARD_OK);
        next->is_batched = batch_check_model(next->model, &error) == SARD_OK;
    }
    sard_options_release(options);
    EXPECT(model_count > 0);
    return 0;
}

static exchange *receive(const sard_model *model, bool is_predict, const uint8_t *body,
                         size_t size) {
    exchange *job = exchange_create(model);
    const uint8_t *gap = memchr(body, 0, size);
    job->is_predict = is_predict;
    evbuffer_add(job->body, body, gap ? (size_t)(gap - body) : size);
    if (gap) {
        job->json_size = (size_t)(gap - body);
        evbuffer_add(job->body, gap + 1, size - job->json_size - 1);
    }
    return job;
}

static sard_status infer(const struct served *served, exchange *job, exchange *twin) {
    if (twin && batch_rows(job) > 0 && protocol_read(twin) == SARD_OK &&
        batch_can_join(job, twin)) {
        job->next = twin;
        if (batch_run(served->context, job, &job->error) == SARD_OK)
            return SARD_OK;
    }
    return sard_run(served->context, (const sard_tensor *const *)job->inputs,
                    sard_model_input_count(job->model), job->outputs,
                    sard_model_output_count(job->model), &job->error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2)
        return 0;
    const struct served *served = &models[data[0] % model_count];
    exchange *job = receive(served->model, data[1] & 1, data + 2, size - 2), *twin = NULL;
    if (served->is_batched && data[1] & 2)
        twin = receive(served->model, data[1] & 1, data + 2, size - 2);
    sard_status status = protocol_read(job);
    if (status == SARD_OK)
        status = infer(served, job, twin);
    if (status == SARD_OK)
        status = protocol_write(job, "model", "1");
    if (status == SARD_OK) {
        expect_json(job->answer, job->answer_json_size ? job->answer_json_size : job->answer_size);
    } else {
        /* The client is told that the fault is its own, and why. */
        exchange_fail(job, status);
        EXPECT(job->status != STATUS_FAILED && job->error.message[0]);
        json_t *message = document_text(job->error.message);
        char *reply = json_dumps(message, JSON_ENCODE_ANY);
        EXPECT(reply);
        expect_json(reply, strlen(reply));
        free(reply);
        json_decref(message);
    }
    exchange_free(job);
    if (twin)
        exchange_free(twin);
    return 0;
}
