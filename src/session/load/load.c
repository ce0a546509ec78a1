#include "session/load/load.h"

#include "session/load/engine_open.h"
#include "session/load/inferred_ports.h"
#include "session/load/prepare.h"
#include "session/load/tactics.h"
#include "session/providers.h"

static size_t memory_limit(const sard_model *model, const sard_options *options) {
    size_t anywhere = options->memory_limit;
    size_t on_gpu = model_has_gpu(model) ? options->gpu_memory_limit : 0;
    return on_gpu && (!anywhere || on_gpu < anywhere) ? on_gpu : anywhere;
}

static bool has_random_nodes(const program *prepared) {
    for (const subgraph_plan *sub = prepared ? prepared->subgraphs : NULL; sub; sub = sub->next)
        for (const node *n = sub->source->first; n; n = n->next)
            if (n->op->flags & OP_RANDOM)
                return true;
    return false;
}

/* This is the provider_loader. It first drops what an earlier attempt left. */
static sard_status fill_model(sard_model *model, void *user, sard_error *error) {
    opened_source *opened = user;
    const sard_options *options = &opened->options;
    model_release_programs(model);
    allocator_release(model->account);
    if (!(model->account = allocator_create(memory_limit(model, options))))
        return fail_memory(error);
    TRY(opened->engine ? model_open_engine(model, opened, error)
                       : model_prepare(model, &opened->onnx, options, error));
    model->has_random_nodes = has_random_nodes(model->prepared) || has_random_nodes(model->open);
    /* What holds with the defaults open holds for every run. */
    const program *general = model->open ? model->open : model->prepared;
    TRY(infer_output_ports(general->unit, &model->inferred_outputs, error));
    TRY(model_index_ports(model, error));
    return model_choose_tactics(model, opened, error);
}

static sard_status check_hint(const sard_model *model, const shape_hint *hint, sard_error *error) {
    size_t index;
    TRY(model_find_input(model, hint->input, &index, error));
    return hint_check(hint, sard_model_input(model, index), error);
}

sard_status model_load(const sard_source *source, const sard_options *options, sard_model **result,
                       sard_error *error) {
    options = options_or_defaults(options);
    sard_model *model = memory_allocate(NULL, sizeof *model);
    if (!model)
        return fail_memory(error);
    *model = (sard_model){
        .references = 1, .run = options->run, .optimize = options->optimize, .seed = options->seed};
    opened_source opened;
    sard_status status = source_open(source, options, &opened, error);
    if (status == SARD_OK)
        status = providers_choose(&opened.options, model, fill_model, &opened, error);
    model->files = opened.files;
    opened.files = NULL;
    source_close(&opened);
    for (int kind = 0; kind < HINT_KINDS; kind++)
        for (const shape_hint *hint = options->hints[kind]; hint && status == SARD_OK;
             hint = hint->next)
            status = check_hint(model, hint, error);
    if (status == SARD_OK)
        *result = model;
    else
        model_release(model);
    return status;
}
