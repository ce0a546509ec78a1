#include "session/save/engine_build.h"

#include "base/text.h"
#include "engine/permanent.h"
#include "engine/prepared.h"
#include "session/load/engine_open.h"
#include "session/load/load.h"
#include "session/load/tactics.h"

#include <string.h>

/* Writes the earliest hint first, so that reading them gives the same list. */
static void write_hints(text *out, const char *prefix, const shape_hint *hints) {
    size_t count = 0;
    for (const shape_hint *hint = hints; hint; hint = hint->next)
        count++;
    const shape_hint **listed = memory_allocate(NULL, count * sizeof(shape_hint *));
    out->failed |= !listed;
    for (size_t i = 0; listed && i < count; i++, hints = hints->next)
        listed[i] = hints;
    while (listed && count-- > 0) {
        const shape_hint *hint = listed[count];
        text_format(out, "%s%s%c", prefix, hint->input, 0);
        for (int axis = 0; axis < hint->rank; axis++)
            text_format(out, "%s%" PRId64, axis ? "x" : "", hint->shape[axis]);
        text_append(out, "", 1);
    }
    memory_free(listed);
}

static sard_status write_options(container_writer *writer, const sard_options *options,
                                 sard_error *error) {
    text pairs = {0};
    for (int kind = 0; kind < HINT_KINDS; kind++)
        write_hints(&pairs, hint_prefixes[kind], options->hints[kind]);
    if (options->note)
        text_format(&pairs, "note%c%s%c", 0, options->note, 0);
    sard_status status =
        pairs.failed ? fail_memory(error)
                     : container_add(writer, SECTION_OPTIONS, pairs.data, pairs.length, error);
    memory_free(pairs.data);
    return status;
}

static sard_status write_prepared(container_writer *writer, const sard_model *model,
                                  sard_error *error) {
    sard_error own = engine_fingerprint(model);
    TRY(container_add(writer, SECTION_FINGERPRINT, own.message, strlen(own.message), error));
    sard_error rows;
    error_write(&rows, "%d%s", (int)model->rows.rows, model->rows.reason.message);
    TRY(container_add(writer, SECTION_ROWS, rows.message, strlen(rows.message), error));
    TRY(model_write_tactics(model, writer, error));
    prepared_model programs = {
        .prepared = model->prepared, .open = model->open, .defaults = model->defaults};
    return engine_can_store(model) ? prepared_save(writer, &programs, error) : SARD_OK;
}

/* Prepares from the copy that was just written, so that the two parts agree even if the model's own
 * files change meanwhile. */
static sard_status prepare_copy(container_writer *writer, const sard_options *options,
                                sard_error *error) {
    opened_source copy = {.options = *options};
    copy.options.records_packing = true;
    sard_model *model = NULL;
    TRY(container_view(writer, &copy.engine, error));
    sard_status status = source_reach_onnx(&copy, error);
    if (status == SARD_OK)
        status = model_load(&copy.onnx, &copy.options, &model, error);
    source_close(&copy);
    if (status == SARD_OK)
        status = write_prepared(writer, model, error);
    model_release(model);
    return status;
}

static sard_status write_engine(container_writer *writer, const opened_source *opened,
                                const char *path, sard_error *error) {
    const sard_options *options = &opened->options;
    import_options importing = options_for_import(options, false);
    TRY(container_start(writer, path, run_settings_threads(&options->run), error));
    TRY(permanent_write(writer, &opened->onnx, importing, path, error));
    TRY(write_options(writer, options, error));
    TRY(prepare_copy(writer, options, error));
    return container_finish(writer, error);
}

sard_status engine_build(const opened_source *opened, const char *path, sard_error *error) {
    container_writer writer;
    sard_status status = write_engine(&writer, opened, path, error);
    container_writer_destroy(&writer);
    return status;
}
