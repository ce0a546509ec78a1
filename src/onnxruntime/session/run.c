#include "onnxruntime/session/run.h"

#include "onnxruntime/session/run_options.h"

#include <string.h>

#define OWN_PREFIX "sard."

OrtStatus *run_start(run_request *run, OrtSession *session) {
    *run = (run_request){.session = session};
    arena *memory = &run->memory;
    size_t outputs = sard_model_output_count(session->model);
    if (!(run->inputs =
              arena_array(memory, sard_model_input_count(session->model), sizeof(tensor *))) ||
        !(run->outputs = arena_array(memory, outputs, sizeof(tensor *))) ||
        !(run->wanted = arena_allocate(memory, outputs)) ||
        !(run->stays_on_device = arena_array(memory, outputs, sizeof(bool))) ||
        !(run->results = arena_array(memory, outputs, sizeof(OrtValue *))))
        return status_memory();
    return NULL;
}

void run_end(run_request *run) {
    for (size_t i = 0; run->results && i < sard_model_output_count(run->session->model); i++) {
        if (run->results[i])
            ReleaseValue(run->results[i]);
        else
            sard_tensor_release(run->outputs[i]);
    }
    arena_destroy(&run->memory);
}

OrtStatus *run_feed(run_request *run, const char *name, const OrtValue *input) {
    NEED(name);
    if (!input)
        return status_invalid("the value for input '%s' is NULL", name);
    size_t index;
    sard_error error;
    CHECK(status_of(sard_model_find_input(run->session->model, name, &index, &error), &error));
    run->inputs[index] = input->contents;
    return NULL;
}

/* If an output is asked for twice, the first request says where it is computed. */
OrtStatus *run_ask(run_request *run, const char *name, OrtValue *target, bool stays_on_device) {
    NEED(name);
    size_t index;
    sard_error error;
    CHECK(status_of(sard_model_find_output(run->session->model, name, &index, &error), &error));
    if (run->wanted[index])
        return NULL;
    run->wanted[index] = 1;
    run->stays_on_device[index] = stays_on_device;
    run->results[index] = value_retain(target);
    run->outputs[index] = target ? target->contents : NULL;
    return NULL;
}

OrtValue *run_result(const run_request *run, const char *name) {
    size_t index;
    sard_model_find_output(run->session->model, name, &index, NULL);
    return run->results[index];
}

static int is_terminated(void *options) {
    return ((const OrtRunOptions *)options)->terminates;
}

static sard_status follow_options(sard_context *context, const OrtRunOptions *options,
                                  sard_error *error) {
    if (options->terminates)
        return SARD_CANCELLED;
    sard_context_set_cancel(context, is_terminated, (void *)options);
    const OrtKeyValuePairs *entries = &options->entries;
    for (size_t i = 0; i < entries->count; i++)
        if (strncmp(entries->keys[i], OWN_PREFIX, strlen(OWN_PREFIX)) == 0)
            TRY(sard_context_set(context, entries->keys[i] + strlen(OWN_PREFIX), entries->texts[i],
                                 error));
    return entries->count > 0 ? sard_context_set(context, "grow_caches", "0", error) : SARD_OK;
}

static sard_status compute(run_request *run, sard_context *context, const OrtRunOptions *options,
                           sard_error *error) {
    const sard_model *model = run->session->model;
    size_t output_count = sard_model_output_count(model);
    if (options)
        TRY(follow_options(context, options, error));
    for (size_t i = 0; i < output_count; i++)
        if (run->stays_on_device[i])
            TRY(sard_context_keep_on_device(context, i, 1, error));
    return sard_run_wanted(context, run->inputs, sard_model_input_count(model), run->outputs,
                           run->wanted, output_count, error);
}

/* The profile of a run that has failed is written too, and so never joins a later one. */
static OrtStatus *compute_with_profile(run_request *run, sard_context *context,
                                       const OrtRunOptions *options, sard_status *outcome,
                                       sard_error *error) {
    char *path;
    CHECK(profile_name(options->profile_prefix, &path, &(uint64_t){0}));
    *outcome = sard_context_set(context, "profile", "1", error);
    if (*outcome == SARD_OK)
        *outcome = compute(run, context, options, error);
    OrtStatus *status = profile_save(path, NULL, context);
    memory_free(path);
    return status;
}

static OrtStatus *compute_in_context(run_request *run, const OrtRunOptions *options) {
    OrtSession *session = run->session;
    sard_context *context;
    sard_error error;
    sard_status outcome = sard_pool_take(session->pool, &context, &error);
    CHECK(status_of(outcome, &error));
    OrtStatus *status = NULL;
    if (options && options->profile_prefix && !session->profile_path)
        status = compute_with_profile(run, context, options, &outcome, &error);
    else
        outcome = compute(run, context, options, &error);
    sard_pool_return(session->pool, context);
    /* Programs look for these words, which are ONNX Runtime's. */
    if (outcome == SARD_CANCELLED)
        error_write(&error, "Exiting due to terminate flag being set to true.");
    return status ? status : status_of(outcome, &error);
}

static OrtStatus *wrap_results(run_request *run) {
    const OrtSession *session = run->session;
    for (size_t i = 0; i < sard_model_output_count(session->model); i++) {
        tensor *output = run->outputs[i];
        if (!run->wanted[i] || run->results[i])
            continue;
        const OrtMemoryInfo *place;
        CHECK(AllocatorGetInfo(output->device ? session->on_device : session->on_host, &place));
        run->outputs[i] = NULL;
        CHECK(value_create(output, place, &run->results[i]));
        run->results[i]->empty_kind = sard_model_output(session->model, i)->kind;
    }
    return NULL;
}

OrtStatus *run_execute(run_request *run, const OrtRunOptions *options) {
    const named_values *parameters = options ? &options->parameters : &(named_values){0};
    for (size_t i = 0; i < parameters->count; i++)
        CHECK(run_feed(run, parameters->entries[i].name, parameters->entries[i].held));
    logger log = run->session->log;
    if (options && options->log_level != LOG_LEVEL_UNSET)
        log.level = options->log_level;
    if (options && options->tag && *options->tag)
        logger_set_id(&log, options->tag);
    const logger *earlier = logger_use(&log);
    OrtStatus *status = compute_in_context(run, options);
    logger_use(earlier);
    return status ? status : wrap_results(run);
}

static OrtStatus *run_named(run_request *run, const OrtRunOptions *options,
                            const char *const *input_names, const OrtValue *const *inputs,
                            size_t input_count, const char *const *names, size_t count,
                            OrtValue **outputs) {
    for (size_t i = 0; i < input_count; i++)
        CHECK(run_feed(run, input_names[i], inputs[i]));
    for (size_t i = 0; i < count; i++)
        CHECK(run_ask(run, names[i],
                      outputs[i] && value_has_numbers(outputs[i]) ? outputs[i] : NULL, false));
    CHECK(run_execute(run, options));
    for (size_t i = 0; i < count; i++)
        if (outputs[i] && outputs[i] != run_result(run, names[i]))
            CHECK(value_assign(outputs[i], run_result(run, names[i])->contents));
    for (size_t i = 0; i < count; i++)
        if (!outputs[i])
            outputs[i] = value_retain(run_result(run, names[i]));
    return NULL;
}

OrtStatus *Run(OrtSession *session, const OrtRunOptions *options, const char *const *input_names,
               const OrtValue *const *inputs, size_t input_count, const char *const *output_names,
               size_t output_count, OrtValue **outputs) {
    if (output_count == 0)
        return status_invalid("a run needs at least one output");
    NEED(session, output_names, outputs);
    if (input_count > 0)
        NEED(input_names, inputs);
    run_request run;
    OrtStatus *status = run_start(&run, session);
    if (!status)
        status = run_named(&run, options, input_names, inputs, input_count, output_names,
                           output_count, outputs);
    run_end(&run);
    return status;
}
