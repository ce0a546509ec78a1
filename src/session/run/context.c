#include "session/run/context.h"

#include "base/float_mode.h"
#include "plan/device/offload.h"
#include "session/inputs/inputs.h"
#include "session/run/devices.h"
#include "session/run/feeds.h"
#include "session/run/handle.h"

#include <string.h>

static void drop_executors(sard_context *context) {
    executor_destroy(context->executor);
    executor_destroy(context->open_executor);
    context->executor = context->open_executor = NULL;
}

sard_status context_create(sard_model *model, sard_context **result, sard_error *error) {
    sard_context *context = memory_allocate_zeroed(model->account, sizeof *context);
    if (!context)
        return fail_memory(error);
    model->references++;
    model->context_count++;
    context->model = model;
    context->settings = model->run;
    context->device_milliseconds = -1;
    context->pool.threads = run_settings_threads(&model->run);
    arena *memory = &context->memory;
    memory->account = model->account;
    size_t inputs = sard_model_input_count(model), outputs = sard_model_output_count(model);
    if (!(context->inputs = arena_array(memory, inputs, sizeof(tensor *))) ||
        !(context->absent = arena_array(memory, inputs, sizeof(tensor))) ||
        !(context->is_overwritten = arena_array(memory, inputs, sizeof(bool))) ||
        !(context->output_buffers = arena_array(memory, outputs, sizeof(tensor *))) ||
        !(context->handles = arena_array(memory, outputs, sizeof(tensor *))) ||
        !(context->stays_on_device = arena_array(memory, outputs, sizeof(bool))) ||
        !(context->extents = arena_array(memory, inputs + outputs, sizeof(extent))) ||
        !(context->results = arena_array(memory, outputs, sizeof(tensor)))) {
        context_destroy(context);
        return fail_memory(error);
    }
    for (size_t i = 0; i < inputs; i++)
        context->absent[i] =
            (tensor){.kind = SARD_KIND_NONE, .type = sard_model_input(model, i)->type};
    context->anywhere_on_device = (tensor){.rank = -1, .device = model->prepared->device};
    *result = context;
    return SARD_OK;
}

void context_destroy(sard_context *context) {
    if (!context)
        return;
    sard_model *model = context->model;
    drop_executors(context);
    profile_clear(&context->log);
    arena_destroy(&context->memory);
    memory_free(context);
    allocator_drop_spares(model->account);
    model->context_count--;
    model_release(model);
}

void context_configure(sard_context *context, const run_settings *settings) {
    if (settings->threads != context->settings.threads ||
        settings->borrowed_stream != context->settings.borrowed_stream) {
        context->pool.threads = run_settings_threads(settings);
        drop_executors(context);
    }
    context->settings = *settings;
}

void context_reset(sard_context *context, const run_settings *settings) {
    context_configure(context, settings);
    context->pool.cancel = NULL;
    if (context->anywhere_on_device.device)
        memset(context->stays_on_device, 0, sard_model_output_count(context->model));
}

sard_status contexts_profile(sard_context *first, char **json, sard_error *error) {
    text out = {0};
    text_format(&out, "[");
    for (const sard_context *context = first; context; context = context->next_idle)
        profile_write(&context->log, &out);
    text_format(&out, "\n]\n");
    TRY(text_finish(&out, json, error));
    for (sard_context *context = first; context; context = context->next_idle)
        profile_clear(&context->log);
    return SARD_OK;
}

static bool is_wanted(const sard_context *context, size_t output) {
    return !context->wanted || context->wanted[output];
}

/* In the program with open defaults, steps were chosen by the declared shapes. The file's own
 * default values need not have those shapes, so they are checked. */
static sard_status check_defaults(const sard_context *context, sard_error *error) {
    const module *unit = context->model->prepared->unit;
    for (size_t i = 0; i < unit->input_count; i++) {
        const tensor *own = &context->model->defaults[i];
        if (context->inputs[i] == own && check_input(&unit->inputs[i], own, error) != SARD_OK) {
            error_prefix(error, "the model's default does not fit");
            return SARD_INVALID_MODEL;
        }
    }
    return SARD_OK;
}

static sard_status gather_inputs(sard_context *context, const tensor *const *given, size_t count,
                                 bool *feeds_default, sard_error *error) {
    const module *unit = context->model->prepared->unit;
    if (count > unit->input_count)
        return fail(error, SARD_INVALID_ARGUMENT, "%zu inputs were given, but the model has %zu",
                    count, unit->input_count);
    for (size_t i = 0; i < unit->input_count; i++) {
        const sard_port *port = &unit->inputs[i];
        const tensor *input = i < count ? given[i] : NULL;
        if (input) {
            TRY(check_input(port, input, error));
            TRY(check_place("input", port, input, context->model->prepared->device, error));
            *feeds_default |= port->has_default != 0;
        } else if (port->has_default) {
            input = &context->model->defaults[i];
        } else if (port->is_optional || port->is_unused) {
            input = &context->absent[i];
        } else {
            return fail(error, SARD_INVALID_ARGUMENT, "input '%s' is missing", port->name);
        }
        context->inputs[i] = input;
    }
    return *feeds_default ? check_defaults(context, error) : SARD_OK;
}

static bool is_same_tensor(const tensor *input, const tensor *bound) {
    return input->kind == SARD_KIND_TENSOR && input->data == bound->data &&
           input->device == bound->device && input->type == bound->type &&
           tensor_same_shape(input, bound) && tensor_is_dense(input);
}

/* A bound output is computed in place unless that could disturb an input or another output. A
 * present may take the place of its past. */
static sard_status choose_output_buffers(sard_context *context, const program *prepared,
                                         tensor **outputs, size_t count, sard_error *error) {
    size_t extent_count = 0, input_count = sard_model_input_count(context->model);
    memset(context->is_overwritten, 0, input_count);
    for (size_t i = 0; i < count; i++) {
        tensor *bound = is_wanted(context, i) ? outputs[i] : NULL;
        if (bound)
            TRY(check_place("output", sard_model_output(context->model, i), bound,
                            context->model->prepared->device, error));
        bool suits = bound && bound->kind == SARD_KIND_TENSOR && bound->type != SARD_STRING &&
                     tensor_is_dense(bound);
        bool stays = !bound && context->stays_on_device[i];
        context->output_buffers[i] = suits ? bound : stays ? &context->anywhere_on_device : NULL;
        extent_add(context->extents, &extent_count, bound, &context->output_buffers[i]);
        int past = suits ? program_overwritable_input(prepared, (int)i) : -1;
        if (past >= 0 && is_same_tensor(context->inputs[past], bound))
            context->is_overwritten[past] = true;
    }
    if (extent_count == 0)
        return SARD_OK;
    for (size_t i = 0; i < input_count; i++)
        if (!context->is_overwritten[i])
            extent_add(context->extents, &extent_count, context->inputs[i], NULL);
    extents_evict(context->extents, extent_count);
    /* A result that must then be copied to the device is computed there. */
    for (size_t i = 0; context->anywhere_on_device.device && i < count; i++)
        if (!context->output_buffers[i] && is_wanted(context, i) && outputs[i] &&
            outputs[i]->device)
            context->output_buffers[i] = &context->anywhere_on_device;
    return SARD_OK;
}

/* Whether nothing else can see the value's memory, now or later. */
static bool is_private(const tensor *t) {
    if (t->kind == SARD_KIND_NONE)
        return true;
    if (!t->buffer || t->buffer->references != 1 || !tensor_is_dense(t))
        return false;
    if (t->kind == SARD_KIND_TENSOR)
        return t->type != SARD_STRING;
    for (int64_t i = 0; i < t->shape[0]; i++)
        if (!is_private(&tensor_items(t)[i]))
            return false;
    return true;
}

/* Makes each result the caller's own, so that a failed run hands nothing over. */
static sard_status ready_outputs(sard_context *context, stream *queue, tensor **outputs,
                                 size_t count, sard_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (!is_wanted(context, i))
            continue;
        tensor *result = &context->results[i];
        if (outputs[i])
            TRY(check_bound_output(sard_model_output(context->model, i), outputs[i], result,
                                   error));
        bool is_output_buffer =
            context->output_buffers[i] && result->data == context->output_buffers[i]->data;
        bool has_grown = context->settings.grow_caches && result->kind == SARD_KIND_TENSOR &&
                         result->buffer && result->buffer->run_capacity > 0;
        bool stays = context->output_buffers[i] && context->output_buffers[i]->device &&
                     result->kind == SARD_KIND_TENSOR && result->type != SARD_STRING;
        const device *where = stays ? context->anywhere_on_device.device : NULL;
        if (!is_output_buffer && ((!has_grown && !is_private(result)) || result->device != where)) {
            tensor shared = *result;
            sard_status status =
                clone_across(queue, result, &shared, where, context->model->account, error);
            tensor_release(&shared);
            TRY(status);
        }
        if (!outputs[i])
            TRY(tensor_to_handle(result, &context->handles[i], error));
    }
    return SARD_OK;
}

static sard_status deliver(sard_context *context, stream *queue, tensor **outputs, size_t count,
                           sard_error *error) {
    sard_status status = ready_outputs(context, queue, outputs, count, error);
    for (size_t i = 0; status == SARD_OK && i < count; i++)
        if (is_wanted(context, i) && outputs[i] && outputs[i]->data != context->results[i].data)
            status = copy_to_output(queue, outputs[i], &context->results[i], error);
    for (size_t i = 0; i < count; i++) {
        if (status != SARD_OK)
            handle_destroy(context->handles[i]);
        else if (context->handles[i])
            outputs[i] = context->handles[i];
        /* What the caller keeps must not use up the model's memory limit. */
        if (status == SARD_OK && context->handles[i])
            buffer_disown(context->handles[i]->buffer);
        context->handles[i] = NULL;
        tensor_release(&context->results[i]);
    }
    return status;
}

static sard_status start_executor(sard_context *context, const program *prepared, executor **result,
                                  sard_error *error) {
    TRY(executor_create(prepared, &context->pool, &context->log, result, error));
    const sard_model *model = context->model;
    if (prepared == model->prepared && model->optimize == OPTIMIZE_ALL &&
        model->rows.rows == SARD_ROWS_INDEPENDENT)
        executor_allow_slices(*result);
    if (!prepared->device || !context->settings.borrowed_stream)
        return SARD_OK;
    sard_status status = executor_use_stream(*result, context->settings.borrowed_stream, error);
    if (status != SARD_OK)
        drop_executors(context);
    return status;
}

static sard_status run(sard_context *context, const tensor *const *inputs, size_t input_count,
                       tensor **outputs, const unsigned char *wanted, const user_stream *queued_on,
                       sard_error *error) {
    sard_model *model = context->model;
    size_t output_count = sard_model_output_count(model);
    context->wanted = wanted;
    bool feeds_default = false;
    TRY(gather_inputs(context, inputs, input_count, &feeds_default, error));
    executor **chosen = feeds_default ? &context->open_executor : &context->executor;
    const program *prepared = feeds_default ? model->open : model->prepared;
    if (!*chosen)
        TRY(start_executor(context, prepared, chosen, error));
    if (prepared->device) {
        TRY(executor_choose_stream(*chosen, queued_on, error));
        TRY(executor_follow(*chosen, feeds_default ? context->executor : context->open_executor,
                            error));
    }
    TRY(executor_select_outputs(*chosen, wanted, error));
    TRY(choose_output_buffers(context, prepared, outputs, output_count, error));
    executor_grow_caches(*chosen, context->settings.grow_caches);
    if (model->has_random_nodes)
        executor_set_random(*chosen, (random_origin){.run = model->run_count++,
                                                     .has_seed = model->seed.is_set,
                                                     .seed = (uint64_t)model->seed.number});
    executor_time_device(*chosen, context->settings.times_device);
    context->log.is_on = context->settings.profile;
    context->pool.timeout = context->settings.timeout;
    thread_pool_start(&context->pool);
    bool flushes = context->settings.flushes_subnormals;
    uint64_t callers_mode = flushes ? float_mode() : 0;
    if (flushes)
        adopt_float_mode(callers_mode | FLOAT_MODE_FLUSHES);
    sard_status status =
        executor_run(*chosen, context->inputs, context->output_buffers, context->results, error);
    if (flushes)
        adopt_float_mode(callers_mode);
    if (status == SARD_INVALID_ARGUMENT)
        inputs_explain_mismatch(model->prepared->unit, context->inputs, error);
    context->device_milliseconds = status == SARD_OK ? executor_device_milliseconds(*chosen) : -1;
    if (status == SARD_OK)
        status = deliver(context, executor_stream(*chosen), outputs, output_count, error);
    /* With several contexts, a spare block may wait for a run of each before it is needed again. */
    if (--context->runs_until_aging <= 0) {
        context->runs_until_aging = model->context_count;
        allocator_end_run(model->account);
    }
    return status;
}

sard_status context_run(sard_context *context, const tensor *const *inputs, size_t input_count,
                        tensor **outputs, const unsigned char *wanted, sard_error *error) {
    return run(context, inputs, input_count, outputs, wanted, NULL, error);
}

/* Whoever gets a new tensor, or one on the host, may read it without a thought for the stream. */
sard_status context_enqueue(sard_context *context, const tensor *const *inputs, size_t input_count,
                            tensor **outputs, void *cuda_stream, sard_error *error) {
    user_stream chosen = {.handle = cuda_stream, .may_defer = true};
    for (size_t i = 0; i < sard_model_output_count(context->model); i++)
        chosen.may_defer &= outputs[i] && outputs[i]->device;
    return run(context, inputs, input_count, outputs, NULL, &chosen, error);
}

sard_status context_wait(sard_context *context, sard_error *error) {
    sard_status status = executor_wait(context->executor, error);
    sard_status second = executor_wait(context->open_executor, status == SARD_OK ? error : NULL);
    return status != SARD_OK ? status : second;
}
