#include "trtexec/setup.h"

#include "base/os/path.h"
#include "frontend/console.h"
#include "frontend/files.h"
#include "trtexec/flags.h"
#include "trtexec/report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

sard_status translation_add(translation *words, const char *name, sard_error *error,
                            const char *format, ...) {
    argument *items = realloc(words->given.items, (words->given.count + 1) * sizeof *items);
    if (!items)
        return OUT_OF_MEMORY(error);
    words->given.items = items;
    char *value = NULL;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&value, format, values);
    va_end(values);
    if (length < 0)
        return OUT_OF_MEMORY(error);
    items[words->given.count++] = (argument){name, value};
    return SARD_OK;
}

void translation_free(translation *words) {
    for (size_t i = words->borrowed_count; i < words->given.count; i++)
        free((char *)words->given.items[i].value);
    arguments_free(&words->given);
}

/* A later shape for the same input replaces an earlier one. */
static sard_status add_shapes(translation *words, const char *name, sard_error *error) {
    size_t position = 0;
    for (const char *list; (list = arguments_next(&words->given, name, &position));)
        for (named_item item; named_item_next(&list, &item);)
            if (*item.text != 's') /* "scalar" */
                TRY(translation_add(words, "--shape", error, "%.*s=%.*s", item.name_length,
                                    item.name, item.text_length, item.text));
    return SARD_OK;
}

/* Takes a shape that the engine was built for. That of a scalar is empty. */
static sard_status add_engine_shape(void *words, const char *name, const char *text,
                                    sard_error *error) {
    if (strncmp(name, "shape:", 6) != 0 || !*text)
        return SARD_OK;
    return translation_add(words, "--shape", error, "%s=%s", name + 6, text);
}

static sard_status translate(const arguments *given, translation *words, sard_error *error) {
    if (!(words->given.items = calloc(given->count + 1, sizeof(argument))))
        return OUT_OF_MEMORY(error);
    memcpy(words->given.items, given->items, given->count * sizeof(argument));
    words->borrowed_count = words->given.count = given->count;
    size_t position = 0;
    for (const char *path; (path = arguments_next(given, "--staticPlugins", &position));)
        TRY(translation_add(words, "--plugin", error, "%s", path));
    const char *engine = arguments_value(given, "--loadEngine");
    if (engine && !arguments_value(given, "--shape"))
        TRY(sard_engine_options(&(sard_source){.path = engine}, add_engine_shape, words, error));
    TRY(add_shapes(words, "--shapes", error));
    return add_shapes(words, "--optShapes", error);
}

static sard_status build(const translation *words, const char *source, const char *path,
                         sard_error *error) {
    const char *precision = trtexec_precision(&words->given);
    sard_options *options = NULL;
    double start = clock_seconds();
    sard_status status = model_options_create(&words->given, &options, error);
    if (status == SARD_OK)
        status = sard_options_set(options, "format", "engine", error);
    if (status == SARD_OK && precision)
        status = sard_options_set(options, "precision", precision, error);
    if (status == SARD_OK)
        status = sard_build(&(sard_source){.path = source}, options, path, error);
    sard_options_release(options);
    if (status == SARD_OK)
        report_line("Engine built in %g sec.", clock_seconds() - start);
    return status;
}

/* The limits are no limits in Sard, but a mistake in them is still one. */
static sard_status check_names(const session *loaded, const char *flag_name, sard_error *error) {
    size_t position = 0, index = 0;
    for (const char *list; (list = arguments_next(loaded->given, flag_name, &position));) {
        for (named_item item; named_item_next(&list, &item);) {
            char *name = strndup(item.name, (size_t)item.name_length);
            sard_status status = name ? sard_model_find_input(loaded->model, name, &index, error)
                                      : OUT_OF_MEMORY(error);
            free(name);
            if (status != SARD_OK) {
                error_prefix(error, "%s", flag_name);
                return status;
            }
        }
    }
    return SARD_OK;
}

static sard_status open_model(translation *words, const char *path, session *loaded,
                              sard_error *error) {
    TRY(add_shapes(words, "--shapes", error));
    TRY(translation_add(words, NULL, error, "%s", path));
    TRY(model_options_create(&words->given, &words->given.options, error));
    TRY(session_open(&words->given, loaded, error));
    report_line("Engine loaded in %g sec.", loaded->load_seconds);
    TRY(check_names(loaded, "--minShapes", error));
    return check_names(loaded, "--maxShapes", error);
}

/* A converted model is run from an engine, even if that is not to be kept. */
static sard_status open_unsaved(translation *words, const char *source, session *loaded,
                                sard_error *error) {
    char path[PATH_BYTES];
    if (!path_create_temporary(path))
        return fail(error, SARD_IO_ERROR, "cannot create '%s': %s", path, strerror(errno));
    sard_status status = build(words, source, path, error);
    if (status == SARD_OK)
        status = open_model(words, path, loaded, error);
    path_remove(path);
    return status;
}

sard_status trtexec_open(const arguments *given, translation *words, session *loaded,
                         sard_error *error) {
    static const char *const exports[] = {"--exportOutput", "--exportTimes", "--exportProfile",
                                          "--exportLayerInfo"};
    const char *source = arguments_value(given, "--onnx");
    const char *saved = arguments_value(given, "--saveEngine");
    source = source ? source : arguments_value(given, "--loadEngine");
    for (size_t i = 0; i < sizeof exports / sizeof *exports; i++)
        if (arguments_value(given, exports[i]))
            TRY(path_protect(arguments_value(given, exports[i]), source, error));
    TRY(translate(given, words, error));
    if (!saved && trtexec_precision(given))
        return open_unsaved(words, source, loaded, error);
    if (saved)
        TRY(build(words, source, saved, error));
    for (size_t i = 0; saved && i < sizeof exports / sizeof *exports; i++)
        if (arguments_value(given, exports[i]))
            TRY(path_protect(arguments_value(given, exports[i]), saved, error));
    return open_model(words, saved ? saved : source, loaded, error);
}
