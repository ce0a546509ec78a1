#include "session/save/export.h"

#include "ops/core/resolve.h"
#include "session/load/inferred_ports.h"
#include "session/load/prepare.h"
#include "session/save/convert.h"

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

static sard_status load_twin(const void *opened, allocator *account, module **twin,
                             sard_error *error) {
    value **defaults;
    return load_module(opened, account, twin, &defaults, error);
}

static sard_status export_module(const opened_source *opened, module *unit, value *const *defaults,
                                 const char *path, onnx_temp_files *temp_files, sard_error *error) {
    TRY(protect_files(unit->files, path, error));
    /* What the model declares about its outputs may not hold with the caller's sizes. */
    if (opened->options.overrides)
        TRY(infer_output_ports(unit, &unit->outputs, error));
    TRY(convert_module(unit, &opened->options,
                       (conversion){.load_twin = load_twin, .source = opened}, error));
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
