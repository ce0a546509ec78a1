/* The files of a model and of a source. */
#include "api/model.h"
#include "api/source.h"

const char *sard_model_file(const sard_model *model, size_t index) {
    return model_files_path(model->files, index);
}

sard_status sard_model_check_files(const sard_model *model, sard_error *error) {
    REQUIRE(model);
    return model_files_check(model->files, error);
}

static sard_status find_onnx_files(const opened_source *opened, sard_error *error) {
    import_options importing = options_for_import(&opened->options, false);
    module *unit;
    TRY(onnx_import(&opened->onnx, &importing, NULL, &unit, NULL, error));
    module_destroy(unit);
    return SARD_OK;
}

sard_status sard_source_modified(const sard_source *source, const sard_options *options,
                                 int64_t *nanoseconds, sard_error *error) {
    REQUIRE(source);
    REQUIRE(nanoseconds);
    opened_source opened;
    sard_status status = source_open(source, options, &opened, error);
    if (status == SARD_OK && !opened.engine)
        status = find_onnx_files(&opened, error);
    *nanoseconds = opened.files ? model_files_modified(opened.files) : INT64_MIN;
    source_close(&opened);
    return status;
}
