#include "session/save/build.h"

#include "session/save/engine_build.h"
#include "session/save/export.h"

#include <string.h>
#include <strings.h>

static bool wants_onnx(const sard_options *options, const char *path) {
    const char *extension = strrchr(path, '.');
    return options->format == FORMAT_AUTO ? extension && strcasecmp(extension, ".onnx") == 0
                                          : options->format == FORMAT_ONNX;
}

static sard_status attach_draft(const draft *written, file **opened, file_range *contents,
                                sard_error *error) {
    TRY(draft_open(written, opened, error));
    *contents = (file_range){.source = *opened, .size = (*opened)->size};
    return SARD_OK;
}

/* The drafts are never published: they become the engine's permanent part. */
static sard_status build_engine_from_drafts(const onnx_drafts *drafts, const sard_options *options,
                                            const char *path, sard_error *error) {
    arena memory = {0};
    attached_model attached = {.data.memory = &memory};
    file *model_file = NULL, *data_file = NULL;
    file_range data;
    opened_source converted = {.options = *options};
    converted.options.attached = &attached;
    sard_status status = attach_draft(drafts->files.head, &model_file, &attached.onnx, error);
    if (status == SARD_OK && drafts->files.data)
        status = attach_draft(drafts->files.data, &data_file, &data, error);
    if (status == SARD_OK && drafts->files.data &&
        !table_put(&attached.data, drafts->data_location, strlen(drafts->data_location), &data))
        status = fail_memory(error);
    if (status == SARD_OK)
        status = engine_build(&converted, path, error);
    file_close(model_file);
    file_close(data_file);
    arena_destroy(&memory);
    return status;
}

sard_status source_build(opened_source *opened, const char *path, sard_error *error) {
    const sard_options *options = &opened->options;
    bool writes_onnx = wants_onnx(options, path);
    TRY(source_reach_onnx(opened, error));
    if (!writes_onnx && !export_converts(options))
        return engine_build(opened, path, error);
    if (opened->engine)
        TRY(file_protect(opened->engine->source, path, error));
    onnx_drafts drafts = {0};
    sard_status status = export_source(opened, path, &drafts, error);
    if (status == SARD_OK)
        status = writes_onnx ? onnx_drafts_publish(&drafts, error)
                             : build_engine_from_drafts(&drafts, options, path, error);
    onnx_drafts_destroy(&drafts);
    return status;
}
