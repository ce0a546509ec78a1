#include "session/save/export.h"

#include "cpu/cpu.h"
#include "ops/core/resolve.h"
#include "session/load/inferred_ports.h"
#include "session/load/prepare.h"
#include "session/run/feeds.h"

bool export_converts(const sard_options *options) {
    return options->precision != PRECISION_FP32;
}

static sard_status protect_files(const file *inputs, const char *path, sard_error *error) {
    for (; path && inputs; inputs = inputs->next)
        TRY(file_protect(inputs, path, error));
    return SARD_OK;
}

/* The caller destroys the module, also after a failure. `defaults` is as for onnx_export. */
static sard_status load_module(const opened_source *opened, allocator *account, module **unit,
                               value ***defaults, sard_error *error) {
    const sard_options *options = &opened->options;
    import_options importing = options_for_import(options, !export_converts(options));
    TRY(onnx_import(&opened->onnx, &importing, account, unit, defaults, error));
    if (!importing.opens_defaults)
        *defaults = NULL;
    TRY(module_admit(*unit, options, error));
    TRY(graph_resolve((*unit)->main, error));
    return optimize_module(*unit, options->optimize, error);
}

static sard_status check_sample(const module *unit, const sample *given, sard_error *error) {
    if (given->input_count > unit->input_count)
        return fail(error, SARD_INVALID_ARGUMENT, "it has %zu inputs, but the model has %zu",
                    given->input_count, unit->input_count);
    for (int i = 0; i < unit->main->input_count; i++) {
        const tensor *input = sample_input(given, i);
        if (input->kind == SARD_KIND_NONE && !unit->inputs[i].is_optional)
            return fail(error, SARD_INVALID_ARGUMENT, "input '%s' is missing",
                        unit->inputs[i].name);
        TRY(check_input(&unit->inputs[i], input, error));
    }
    return SARD_OK;
}

/* Takes over the module, also on failure. */
static sard_status run_samples(module *twin, const sard_options *options, calibration *result,
                               sard_error *error) {
    sard_model host = {.optimize = options->optimize};
    sard_status status = cpu_provider_open(&host.providers[0], error);
    size_t number = 1;
    for (const sample *next = options->samples; next && status == SARD_OK; next = next->next) {
        status = check_sample(twin, next, error);
        if (status != SARD_OK)
            error_prefix(error, "calibration sample %zu", number);
        number++;
    }
    if (status != SARD_OK) {
        module_destroy(twin);
        return status;
    }
    program_options preparing = model_program_options(&host);
    thread_pool pool = {.threads = run_settings_threads(&options->run),
                        .timeout = options->run.timeout};
    return calibrate(twin, &preparing, &pool, options->samples, result, error);
}

/* Running a module uses it up, so the samples run on a second one. */
static sard_status calibrate_source(const opened_source *opened, calibration *seen,
                                    sard_error *error) {
    module *twin;
    value **defaults;
    sard_status status = load_module(opened, seen->memory.account, &twin, &defaults, error);
    if (status == SARD_OK)
        return run_samples(twin, &opened->options, seen, error);
    module_destroy(twin);
    return status;
}

static sard_status convert_module(const opened_source *opened, module *unit, sard_error *error) {
    const sard_options *options = &opened->options;
    calibration seen = {.memory.account = unit->memory.account};
    sard_status status = SARD_OK;
    if (options->precision == PRECISION_INT8 && options->samples)
        status = calibrate_source(opened, &seen, error);
    if (status == SARD_OK)
        status = quantize_module(unit, options->precision, &seen, error);
    arena_destroy(&seen.memory);
    return status;
}

static sard_status export_module(const opened_source *opened, module *unit, value *const *defaults,
                                 const char *path, onnx_temp_files *temp_files, sard_error *error) {
    TRY(protect_files(unit->files, path, error));
    /* What the model declares about its outputs may not hold with the caller's sizes. */
    if (opened->options.overrides)
        TRY(infer_output_ports(unit, &unit->outputs, error));
    TRY(convert_module(opened, unit, error));
    TRY(onnx_export(unit, defaults, path, ONNX_LARGEST_FILE, temp_files, error));
    return protect_files(unit->files, temp_files->data_path, error);
}

sard_status export_source(const opened_source *opened, const char *path,
                          onnx_temp_files *temp_files, sard_error *error) {
    const sard_options *options = &opened->options;
    allocator *account = allocator_create(options->memory_limit);
    if (!account)
        return fail_memory(error);
    module *unit;
    value **defaults;
    sard_status status = load_module(opened, account, &unit, &defaults, error);
    if (status == SARD_OK)
        status = export_module(opened, unit, defaults, path, temp_files, error);
    module_destroy(unit);
    allocator_release(account);
    return status;
}
