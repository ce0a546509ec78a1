/* Inputs and outputs that are attached once and used by many runs. An output is bound either to a
 * value, or to a place where each run makes a new one. */
#include "onnxruntime/session/run.h"

#include <string.h>

struct OrtIoBinding {
    OrtSession *session;
    named_values inputs, outputs;
};

OrtStatus *CreateIoBinding(OrtSession *session, OrtIoBinding **result) {
    NEED(session, result);
    if (!(*result = memory_allocate_zeroed(NULL, sizeof **result)))
        return status_memory();
    (*result)->session = session;
    return NULL;
}

void ClearBoundInputs(OrtIoBinding *binding) {
    if (binding)
        named_truncate(&binding->inputs, 0);
}

void ClearBoundOutputs(OrtIoBinding *binding) {
    if (binding)
        named_truncate(&binding->outputs, 0);
}

void ReleaseIoBinding(OrtIoBinding *binding) {
    ClearBoundInputs(binding);
    ClearBoundOutputs(binding);
    memory_free(binding);
}

OrtStatus *BindInput(OrtIoBinding *binding, const char *name, const OrtValue *input) {
    NEED(binding, name, input);
    sard_error error;
    if (sard_model_find_input(binding->session->model, name, &(size_t){0}, &error) != SARD_OK)
        return CreateStatus(ORT_FAIL, error.message);
    return named_put(&binding->inputs, name, input, NULL);
}

OrtStatus *BindOutput(OrtIoBinding *binding, const char *name, const OrtValue *target) {
    NEED(binding, name, target);
    return named_put(&binding->outputs, name, target, NULL);
}

OrtStatus *BindOutputToDevice(OrtIoBinding *binding, const char *name, const OrtMemoryInfo *place) {
    NEED(binding, name, place);
    OrtAllocator *there;
    CHECK(session_allocator(binding->session, place, &there));
    return named_put(&binding->outputs, name, NULL, there);
}

OrtStatus *SynchronizeBoundInputs(OrtIoBinding *binding) {
    NEED(binding);
    int number;
    const char *provider_name = sard_model_provider(binding->session->model, &number);
    sard_error error;
    return status_of(sard_device_wait(provider_name, number, &error), &error);
}

/* A run returns only when its results are ready. */
OrtStatus *SynchronizeBoundOutputs(OrtIoBinding *binding) {
    NEED(binding);
    return NULL;
}

/* ONNX Runtime writes every run into the value that the first one made, so a program may fetch that
 * value once and keep reading it. If the shape has changed, the new value takes its place. */
static bool keeps_earlier(const OrtValue *earlier, const OrtValue *result) {
    return earlier && earlier->references > 1 && value_has_numbers(earlier) &&
           value_has_numbers(result) && earlier->contents->type == result->contents->type &&
           tensor_same_shape(earlier->contents, result->contents);
}

static OrtStatus *store_result(named_value *output, OrtValue *result) {
    if (output->held == result)
        return NULL;
    if (!output->new_place || keeps_earlier(output->held, result))
        return value_assign(output->held, result->contents);
    ReleaseValue(output->held);
    output->held = value_retain(result);
    return NULL;
}

static OrtStatus *run_bound(run_request *run, const OrtRunOptions *options,
                            const OrtIoBinding *binding) {
    const named_values *inputs = &binding->inputs, *outputs = &binding->outputs;
    for (size_t i = 0; i < inputs->count; i++)
        CHECK(run_feed(run, inputs->entries[i].name, inputs->entries[i].held));
    for (size_t i = 0; i < outputs->count; i++) {
        const named_value *output = &outputs->entries[i];
        bool is_in_place = !output->new_place && value_has_numbers(output->held);
        CHECK(run_ask(run, output->name, is_in_place ? output->held : NULL,
                      output->new_place && output->new_place == run->session->on_device));
    }
    CHECK(run_execute(run, options));
    for (size_t i = 0; i < outputs->count; i++)
        CHECK(store_result(&outputs->entries[i], run_result(run, outputs->entries[i].name)));
    return NULL;
}

OrtStatus *RunWithBinding(OrtSession *session, const OrtRunOptions *options,
                          const OrtIoBinding *binding) {
    NEED(session, binding);
    if (binding->outputs.count == 0)
        return status_invalid("no output is bound");
    run_request run;
    OrtStatus *status = run_start(&run, session);
    if (!status)
        status = run_bound(&run, options, binding);
    run_end(&run);
    return status;
}

/* The names lie end to end in one block, and are not terminated. */
OrtStatus *GetBoundOutputNames(const OrtIoBinding *binding, OrtAllocator *from, char **names,
                               size_t **lengths, size_t *count) {
    NEED(binding, from, names, lengths, count);
    const named_values *outputs = &binding->outputs;
    void *bytes = NULL, *sizes = NULL;
    size_t total = 1;
    for (size_t i = 0; i < outputs->count; i++)
        total += strlen(outputs->entries[i].name);
    if (outputs->count > 0) {
        CHECK(give_memory(from, total, &bytes));
        OrtStatus *status = give_memory(from, outputs->count * sizeof(size_t), &sizes);
        if (status) {
            from->Free(from, bytes);
            return status;
        }
    }
    *names = bytes;
    *lengths = sizes;
    *count = outputs->count;
    for (size_t i = 0, next = 0; i < outputs->count; next += (*lengths)[i++]) {
        (*lengths)[i] = strlen(outputs->entries[i].name);
        memcpy(*names + next, outputs->entries[i].name, (*lengths)[i]);
    }
    return NULL;
}

OrtStatus *GetBoundOutputValues(const OrtIoBinding *binding, OrtAllocator *from, OrtValue ***result,
                                size_t *count) {
    NEED(binding, from, result, count);
    const named_values *outputs = &binding->outputs;
    for (size_t i = 0; i < outputs->count; i++)
        if (!outputs->entries[i].held)
            return status_invalid("output '%s' has no value before RunWithBinding",
                                  outputs->entries[i].name);
    void *block = NULL;
    if (outputs->count > 0)
        CHECK(give_memory(from, outputs->count * sizeof(OrtValue *), &block));
    *result = block;
    *count = outputs->count;
    for (size_t i = 0; i < outputs->count; i++)
        (*result)[i] = value_retain(outputs->entries[i].held);
    return NULL;
}
