#include "serving.h"

#include "server/core/batch.h"

#include <string.h>

const sard_options *fuzzed_options(void) {
    static sard_options *options;
    if (!options) {
        EXPECT(sard_options_create(&options, NULL) == SARD_OK);
        sard_options_set(options, "provider", "cpu", NULL);
        sard_options_set(options, "threads", "1", NULL);
        sard_options_set(options, "memory_limit", "1MB", NULL);
        sard_options_set(options, "timeout", "0.05", NULL);
    }
    return options;
}

static bool load(size_t number, fuzzed_model *result) {
    char path[4096];
    sard_error error;
    sard_model *model = NULL;
    EXPECT(getenv("SARD_FUZZ_MODELS"));
    snprintf(path, sizeof path, "%s/%zu.onnx", getenv("SARD_FUZZ_MODELS"), number);
    sard_status status = sard_model_load(&(sard_source){path}, fuzzed_options(), &model, NULL);
    if (status == SARD_FILE_NOT_FOUND)
        return false;
    EXPECT(status == SARD_OK && sard_context_create(model, &result->context, NULL) == SARD_OK);
    EXPECT(signature_create(&result->ports, "m", "1", model, NULL, &error) == SARD_OK);
    result->is_batched = batch_check_model(model, &error) == SARD_OK;
    return true;
}

const fuzzed_model *fuzzed_model_at(size_t number) {
    static fuzzed_model models[32];
    static size_t count;
    if (count == 0)
        while (count < COUNT_OF(models) && load(count, &models[count]))
            count++;
    EXPECT(count > 0);
    return &models[number % count];
}

exchange *fuzzed_request(const signature *ports, const inference_protocol *protocol,
                         const uint8_t *body, size_t size) {
    exchange *job = exchange_create(ports, protocol);
    /* The body has no room to spare, so that a read past its end is a finding. */
    job->body = (request_body){.data = memcpy(malloc(size), body, size), .size = size};
    return job;
}

static sard_status run(const fuzzed_model *model, exchange *job, exchange *twin) {
    if (twin && model->is_batched && batch_rows(job) > 0 && exchange_read(twin) == SARD_OK &&
        batch_can_join(job, twin)) {
        job->next = twin;
        if (batch_run(model->context, job, &job->error) == SARD_OK)
            return SARD_OK;
    }
    return sard_run_wanted(model->context, (const sard_tensor *const *)job->inputs,
                           sard_model_input_count(job->model), job->outputs, job->is_wanted,
                           sard_model_output_count(job->model), &job->error);
}

bool fuzzed_inference(const fuzzed_model *model, exchange *job, exchange *twin) {
    sard_status status = exchange_read(job);
    if (status == SARD_OK)
        status = run(model, job, twin);
    if (status == SARD_OK)
        status = exchange_write(job);
    if (twin)
        exchange_free(twin);
    if (status != SARD_OK) {
        exchange_fail(job, status);
        EXPECT(job->status != STATUS_FAILED && job->error.message[0]);
    }
    return status == SARD_OK;
}
