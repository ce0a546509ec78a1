#include "session/save/convert.h"

#include "base/log.h"
#include "cpu/cpu.h"
#include "quantize/trial.h"
#include "session/inputs/generated_text.h"
#include "session/inputs/inputs.h"
#include "session/load/prepare.h"
#include "session/run/feeds.h"
#include "session/run/handle.h"
#include "session/samples.h"

/* Not the seed of sard_model_complete_inputs, whose text may then judge the result. */
#define TEXT_SEED 0x5eed

/* Samples that have every input. */
typedef struct sample_list {
    arena memory;
    const module *unit;
    tensor **inputs; /* handles, for the sample that is being made */
    sample *first, **end;
} sample_list;

static void release_inputs(sample_list *list) {
    for (size_t i = 0; list->inputs && i < list->unit->input_count; i++) {
        handle_destroy(list->inputs[i]);
        list->inputs[i] = NULL;
    }
}

/* Adds the inputs that are missing, and appends the sample. */
static sard_status append(sample_list *list, const sard_options *sizes, bool invents,
                          sard_error *error) {
    const module *unit = list->unit;
    size_t count = (size_t)unit->main->input_count;
    TRY(inputs_complete_missing(unit, sizes, invents, list->inputs, NULL, error));
    sample *added = arena_allocate(&list->memory, sizeof *added);
    if (!added || !(added->inputs = arena_array(&list->memory, count, sizeof(tensor))))
        return fail_memory(error);
    for (size_t i = 0; i < count; i++)
        if (!list->inputs[i] && !unit->inputs[i].is_optional)
            return fail(error, SARD_INVALID_ARGUMENT, "input '%s' is missing",
                        unit->inputs[i].name);
    for (size_t i = 0; i < count; i++)
        added->inputs[i] =
            list->inputs[i] ? tensor_share(list->inputs[i]) : (tensor){.kind = SARD_KIND_NONE};
    added->input_count = count;
    *list->end = added;
    list->end = &added->next;
    release_inputs(list);
    return SARD_OK;
}

static sard_status add_given(sample_list *list, const sample *given, sard_error *error) {
    const module *unit = list->unit;
    if (given->input_count > unit->input_count)
        return fail(error, SARD_INVALID_ARGUMENT, "it has %zu inputs, but the model has %zu",
                    given->input_count, unit->input_count);
    for (int i = 0; i < unit->main->input_count; i++) {
        const tensor *input = sample_input(given, i);
        if (input->kind == SARD_KIND_NONE)
            continue;
        TRY(check_input(&unit->inputs[i], input, error));
        tensor shared = tensor_share(input);
        TRY(tensor_to_handle(&shared, &list->inputs[i], error));
    }
    return append(list, NULL, false, error);
}

static sard_status add_invented(sample_list *list, const sard_options *options,
                                const conversion *job, bool generates, sard_error *error) {
    if (!generates)
        return append(list, options, true, error);
    program *prepared;
    TRY(trial_prepare(job, NULL, &prepared, error));
    sard_status status =
        inputs_generate_text(prepared, job->pool, TEXT_SEED, list->inputs, NULL, error);
    program_destroy(prepared);
    TRY(status);
    TRY(inputs_complete_missing(list->unit, NULL, false, list->inputs, NULL, error));
    return append(list, NULL, true, error);
}

static sard_status gather_samples(sample_list *list, const sard_options *options, conversion *job,
                                  sard_error *error) {
    language_model model;
    TRY(language_model_find(list->unit, &model, error));
    job->logits = model.logits;
    job->are_samples_invented = !options->samples;
    list->inputs = (tensor **)arena_array(&list->memory, list->unit->input_count, sizeof(tensor *));
    if (!list->inputs)
        return fail_memory(error);
    size_t number = 1;
    for (const sample *next = options->samples; next; next = next->next, number++) {
        sard_status status = add_given(list, next, error);
        if (status != SARD_OK) {
            error_prefix(error, "calibration sample %zu", number);
            return status;
        }
    }
    sard_status status =
        options->samples ? SARD_OK : add_invented(list, options, job, model.generates, error);
    if (trial_must_stop(status))
        return status;
    if (status != SARD_OK)
        log_message(SARD_LOG_WARNING, "the layers were not checked, for lack of samples: %s",
                    error->message);
    job->samples = list->first;
    return SARD_OK;
}

sard_status convert_module(module *unit, const sard_options *options, conversion job,
                           sard_error *error) {
    if (options->precision == PRECISION_FP32)
        return SARD_OK;
    sard_model host = {.optimize = OPTIMIZE_ALL};
    TRY(cpu_provider_open(&host.providers[0], error));
    program_options preparing = model_program_options(&host);
    thread_pool pool = {.threads = run_settings_threads(&options->run),
                        .timeout = options->run.timeout};
    preparing.threads = pool.threads;
    job.wanted = options->precision;
    job.account = unit->memory.account;
    job.preparing = &preparing;
    job.pool = &pool;
    sample_list list = {.memory.account = job.account, .unit = unit, .end = &list.first};
    sard_status status =
        job.wanted >= PRECISION_INT8 ? gather_samples(&list, options, &job, error) : SARD_OK;
    if (status == SARD_OK)
        status = quantize_module(unit, &job, error);
    release_inputs(&list);
    for (const sample *next = list.first; next; next = next->next)
        sample_release(next);
    arena_destroy(&list.memory);
    return status;
}
