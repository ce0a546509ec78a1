#include "session/save/build.h"

#include "base/text.h"
#include "session/save/engine_build.h"
#include "session/save/export.h"

#include <string.h>

static bool wants_onnx(const sard_options *options, const char *path) {
    const char *extension = strrchr(path, '.');
    return options->format == FORMAT_AUTO
               ? extension && word_matches(".onnx", extension, strlen(extension))
               : options->format == FORMAT_ONNX;
}

static sard_status attach_temp_file(const temp_file *written, file **opened, file_range *contents,
                                    sard_error *error) {
    TRY(temp_file_open(written, opened, error));
    *contents = (file_range){.source = *opened, .size = (*opened)->size};
    return SARD_OK;
}

/* The temporary files are never published. They become the engine's permanent part. */
static sard_status build_engine_from_temp_files(const onnx_temp_files *temp_files,
                                                const sard_options *options, const char *path,
                                                sard_error *error) {
    arena memory = {0};
    attached_model attached = {.data.memory = &memory};
    file *model_file = NULL, *data_file = NULL;
    file_range data;
    opened_source converted = {.options = *options};
    converted.options.attached = &attached;
    converted.options.overrides = NULL; /* the temporary files have them already */
    sard_status status =
        attach_temp_file(temp_files->files.head, &model_file, &attached.onnx, error);
    if (status == SARD_OK && temp_files->files.data)
        status = attach_temp_file(temp_files->files.data, &data_file, &data, error);
    if (status == SARD_OK && temp_files->files.data &&
        !table_put(&attached.data, temp_files->data_location, strlen(temp_files->data_location),
                   &data))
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
    if (!writes_onnx && !export_converts(options) && !options->overrides)
        return engine_build(opened, path, error);
    if (opened->engine)
        TRY(file_protect(opened->engine->source, path, error));
    onnx_temp_files temp_files = {0};
    sard_status status = export_source(opened, path, &temp_files, error);
    if (status == SARD_OK)
        status = writes_onnx ? onnx_temp_files_publish(&temp_files, error)
                             : build_engine_from_temp_files(&temp_files, options, path, error);
    onnx_temp_files_destroy(&temp_files);
    return status;
}
