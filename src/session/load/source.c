#include "session/load/source.h"

#include "engine/permanent.h"
#include "session/overrides.h"

#include <string.h>

static bool is_hint(const char *name) {
    for (int kind = 0; kind < HINT_KINDS; kind++)
        if (strncmp(name, hint_prefixes[kind], strlen(hint_prefixes[kind])) == 0)
            return true;
    return false;
}

static sard_status read_hints(opened_source *opened, sard_error *error) {
    span rest;
    TRY(container_read(opened->engine, container_next(opened->engine, SECTION_OPTIONS, NULL), &rest,
                       error));
    TRY(options_create(&opened->stored, error));
    for (text_pair pair; pair_next(&rest, &pair);) {
        if (!is_hint(pair.key))
            continue;
        /* A later release may write hints that this one cannot read. */
        sard_status status = options_set(opened->stored, pair.key, pair.text, error);
        if (status != SARD_OK && status != SARD_INVALID_ARGUMENT)
            return status;
    }
    for (int kind = 0; kind < HINT_KINDS; kind++)
        if (!opened->options.hints[kind])
            opened->options.hints[kind] = opened->stored->hints[kind];
    return SARD_OK;
}

sard_status source_open(const sard_source *source, const sard_options *options,
                        opened_source *result, sard_error *error) {
    *result = (opened_source){.onnx = *source, .options = *options_or_defaults(options)};
    if (!source->path && !source->data && source->size > 0)
        return fail(error, SARD_INVALID_ARGUMENT, "the source has a size, but no path or data");
    TRY(model_files_create(&result->files, error));
    result->options.files = result->files;
    TRY(container_open(source, run_settings_threads(&result->options.run), &result->engine, error));
    if (!result->engine)
        return SARD_OK;
    TRY(overrides_check_for_engine(result->options.overrides, error));
    result->onnx = (sard_source){0};
    file_allow_mapping(result->engine->source, result->options.maps_weights);
    TRY(model_files_note(result->files, NULL, source->path, result->engine->source, error));
    return read_hints(result, error);
}

void source_close(opened_source *opened) {
    container_close(opened->engine);
    model_files_destroy(opened->files);
    options_destroy(opened->stored);
}

sard_status source_reach_onnx(opened_source *opened, sard_error *error) {
    return opened->engine ? permanent_read(opened->engine, &opened->options.attached, error)
                          : SARD_OK;
}

sard_status source_find_files(const opened_source *opened, sard_error *error) {
    if (opened->engine)
        return SARD_OK;
    import_options importing = options_for_import(&opened->options, false);
    module *unit;
    TRY(onnx_import(&opened->onnx, &importing, NULL, &unit, NULL, error));
    module_destroy(unit);
    return SARD_OK;
}
