#include "trtexec/setup.h"

#include "base/os/path.h"
#include "frontend/console.h"
#include "frontend/failure.h"
#include "frontend/files.h"
#include "trtexec/feeds.h"
#include "trtexec/flags.h"
#include "trtexec/report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* Appends a flag with a formatted value, or an operand if `name` is NULL. */
PRINTF_LIKE(4)
static sard_status translation_add(translation *translated, const char *name, sard_error *error,
                                   const char *format, ...) {
    argument *items =
        realloc(translated->given.items, (translated->given.count + 1) * sizeof *items);
    if (!items)
        return OUT_OF_MEMORY(error);
    translated->given.items = items;
    char *value = NULL;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&value, format, values);
    va_end(values);
    if (length < 0)
        return OUT_OF_MEMORY(error);
    items[translated->given.count++] = (argument){.flag = name, .value = value};
    return SARD_OK;
}

void translation_free(translation *translated) {
    for (size_t i = translated->borrowed_count; i < translated->given.count; i++)
        free((char *)translated->given.items[i].value);
    arguments_free(&translated->given);
}

/* Adds the shapes of trtexec's flag `name` under Sard's flag, each after a prefix. A later shape
 * for the same input replaces an earlier one. */
static sard_status add_shapes(translation *translated, const char *name, const char *own_flag,
                              const char *prefix, sard_error *error) {
    size_t position = 0;
    for (const char *list; (list = arguments_next(&translated->given, name, &position));)
        for (named_item item; named_item_next(&list, &item);)
            if (*item.text != 's') /* "scalar" */
                TRY(translation_add(translated, own_flag, error, "%s%.*s=%.*s", prefix,
                                    item.name_length, item.name, item.text_length, item.text));
    return SARD_OK;
}

/* Adds a shape that the engine was built for. A scalar's shape is empty, and is skipped. */
static sard_status add_engine_shape(void *translated, const char *name, const char *text,
                                    sard_error *error) {
    if (strncmp(name, "shape:", 6) != 0 || !*text)
        return SARD_OK;
    return translation_add(translated, "--shape", error, "%s=%s", name + 6, text);
}

static sard_status translate(const arguments *given, translation *translated, sard_error *error) {
    if (!(translated->given.items = calloc(given->count + 1, sizeof(argument))))
        return OUT_OF_MEMORY(error);
    memcpy(translated->given.items, given->items, given->count * sizeof(argument));
    translated->borrowed_count = translated->given.count = given->count;
    size_t position = 0;
    for (const char *path; (path = arguments_next(given, "--staticPlugins", &position));)
        TRY(translation_add(translated, "--plugin", error, "%s", path));
    const char *engine = arguments_value(given, "--loadEngine");
    if (engine && !arguments_value(given, "--shape"))
        TRY(sard_engine_options(&(sard_source){.path = engine}, add_engine_shape, translated,
                                error));
    if (arguments_value(given, "--useCudaGraph"))
        TRY(translation_add(translated, "--option", error, "cuda_graph_capture=1"));
    TRY(add_shapes(translated, "--minShapes", "--option", "min_shape:", error));
    TRY(add_shapes(translated, "--maxShapes", "--option", "max_shape:", error));
    TRY(add_shapes(translated, "--shapes", "--shape", "", error));
    return add_shapes(translated, "--optShapes", "--shape", "", error);
}

/* The inputs are made for the source model, which is opened on the CPU only for that. */
static sard_status add_timed_inputs(translation *translated, const char *source,
                                    sard_options *options, sard_error *error) {
    report_line("Calibrating on the inputs that will be timed.");
    TRY(add_shapes(translated, "--shapes", "--shape", "", error));
    arguments given = translated->given;
    session opened = {0};
    sard_status status = model_options_create(&translated->given, &given.options, error);
    if (status == SARD_OK)
        status = sard_options_set(given.options, "provider", "cpu", error);
    if (status == SARD_OK)
        status = session_open_path(&given, source, &opened, error);
    if (status == SARD_OK)
        status = trtexec_fill_inputs(&opened, error);
    if (status == SARD_OK)
        status = sard_options_add_sample(options, (const sard_tensor *const *)opened.inputs,
                                         opened.input_count, error);
    session_close(&opened);
    sard_options_release(given.options);
    return status;
}

static sard_status build(translation *translated, const char *source, const char *path,
                         sard_error *error) {
    const char *precision = trtexec_precision(&translated->given);
    sard_options *options = NULL;
    double start = clock_seconds();
    sard_status status = model_options_create(&translated->given, &options, error);
    if (status == SARD_OK)
        status = sard_options_set(options, "format", "engine", error);
    if (status == SARD_OK && precision)
        status = sard_options_set(options, "precision", precision, error);
    if (status == SARD_OK && arguments_value(&translated->given, "--calibrateOnInputs"))
        status = add_timed_inputs(translated, source, options, error);
    if (status == SARD_OK)
        status = sard_build(&(sard_source){.path = source}, options, path, error);
    sard_options_release(options);
    if (status == SARD_OK)
        report_line("Engine built in %g sec.", clock_seconds() - start);
    return status;
}

static sard_status open_model(translation *translated, const char *path, session *loaded,
                              sard_error *error) {
    TRY(add_shapes(translated, "--shapes", "--shape", "", error));
    TRY(translation_add(translated, NULL, error, "%s", path));
    TRY(model_options_create(&translated->given, &translated->given.options, error));
    TRY(session_open(&translated->given, loaded, error));
    report_line("Engine loaded in %g sec.", loaded->load_seconds);
    return SARD_OK;
}

/* A converted model is run from an engine, so without --saveEngine it gets a temporary one. */
static sard_status open_unsaved(translation *translated, const char *source, session *loaded,
                                sard_error *error) {
    char path[PATH_BYTES];
    if (!path_create_temporary(path))
        return fail(error, SARD_IO_ERROR, "cannot create '%s': %s", path, strerror(errno));
    sard_status status = build(translated, source, path, error);
    if (status == SARD_OK)
        status = open_model(translated, path, loaded, error);
    path_remove(path);
    return status;
}

/* Fails if one of the files to export is the model at `path`. */
static sard_status protect_from_exports(const arguments *given, const char *path,
                                        sard_error *error) {
    static const char *const exports[] = {"--exportOutput", "--exportTimes", "--exportProfile",
                                          "--exportLayerInfo"};
    for (size_t i = 0; i < COUNT_OF(exports); i++)
        if (arguments_value(given, exports[i]))
            TRY(path_protect(arguments_value(given, exports[i]), path, error));
    return SARD_OK;
}

sard_status trtexec_open(const arguments *given, translation *translated, session *loaded,
                         sard_error *error) {
    const char *source = arguments_value(given, "--onnx");
    const char *saved = arguments_value(given, "--saveEngine");
    source = source ? source : arguments_value(given, "--loadEngine");
    TRY(protect_from_exports(given, source, error));
    TRY(translate(given, translated, error));
    if (!saved && trtexec_precision(given))
        return open_unsaved(translated, source, loaded, error);
    if (saved) {
        TRY(build(translated, source, saved, error));
        TRY(protect_from_exports(given, saved, error));
    }
    return open_model(translated, saved ? saved : source, loaded, error);
}
