#include "session/load/prepare.h"

#include "ops/core/resolve.h"
#include "ops/nchwc/nchwc.h"
#include "session/load/unsupported.h"
#include "session/verify/probe.h"

#include <string.h>

static sard_status keep_defaults(sard_model *model, module *unit, value **defaults,
                                 sard_error *error) {
    model->defaults = memory_allocate_zeroed(model->account, unit->input_count * sizeof(tensor));
    if (!model->defaults)
        return fail_memory(error);
    for (size_t i = 0; i < unit->input_count; i++) {
        if (defaults[i]) {
            TRY(value_load(unit, defaults[i], error));
            model->defaults[i] = tensor_share(&defaults[i]->facts);
        }
    }
    return SARD_OK;
}

program_options model_program_options(const sard_model *model) {
    static const provider *const plain_only[] = {NULL};
    /* A GPU has no plain kernels: without optimising, it runs each node by itself. */
    bool is_plain = model->optimize == OPTIMIZE_NONE && !model_has_gpu(model);
    return (program_options){.providers = is_plain ? plain_only : model->providers,
                             .fuses = model->optimize == OPTIMIZE_ALL};
}

/* A GPU's tactics are timed at the nominal sizes. Those of the CPU never depend on hints. */
static void follow_hints(module *unit, const shape_hint *latest) {
    for (int i = 0; i < unit->main->input_count; i++) {
        const value *input = unit->main->inputs[i];
        const shape_hint *hint = hint_find(latest, input->name, input->facts.rank);
        for (int axis = 0; hint && axis < hint->rank; axis++)
            dim_set_nominal(&unit->dims, input->facts.shape[axis], hint->shape[axis]);
    }
}

sard_status module_admit(module *unit, const sard_options *options, sard_error *error) {
    TRY(check_supported(unit, error));
    return nchwc_prepare(unit, options->overrides ? options->overrides->nchwc_block : 0, error);
}

static sard_status prepare(sard_model *model, const sard_source *source,
                           const sard_options *options, bool opens_defaults, program **result,
                           sard_error *error) {
    import_options importing = options_for_import(options, opens_defaults);
    module *unit;
    value **defaults;
    TRY(onnx_import(source, &importing, model->account, &unit, &defaults, error));
    sard_status status = module_admit(unit, options, error);
    if (status == SARD_OK && importing.opens_defaults)
        status = keep_defaults(model, unit, defaults, error);
    if (status == SARD_OK)
        status = probe_apply(options->probe, unit, error);
    if (status == SARD_OK)
        status = graph_resolve(unit->main, error);
    if (status == SARD_OK && !opens_defaults)
        status = rows_prove(unit, &model->rows, error);
    if (status == SARD_OK)
        status = lower_for_provider(unit, model->optimize, model_has_gpu(model), error);
    if (status == SARD_OK)
        status = optimize_module(unit, model->optimize, error);
    if (status == SARD_OK && model_has_gpu(model))
        status = lower_for_device(unit, model->optimize, error);
    if (status != SARD_OK) {
        module_destroy(unit);
        return status;
    }
    program_options preparing = model_program_options(model);
    preparing.records_packing = options->records_packing;
    preparing.threads = run_settings_threads(&options->run);
    if (preparing.providers[0] && preparing.providers[0]->device)
        follow_hints(unit, options->hints[HINT_EXPECTED]);
    return program_create(unit, &preparing, result, error);
}

sard_status model_prepare(sard_model *model, const sard_source *source, const sard_options *options,
                          sard_error *error) {
    TRY(prepare(model, source, options, false, &model->prepared, error));
    const module *unit = model->prepared->unit;
    if ((size_t)unit->main->input_count == unit->input_count)
        return SARD_OK;
    return prepare(model, source, options, true, &model->open, error);
}
