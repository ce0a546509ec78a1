#include "server/repository/paths.h"

#include "base/text.h"
#include "frontend/console.h"
#include "frontend/json_document.h"

#include <string.h>

path_text path_in(const char *folder, const char *name) {
    path_text path;
    if (snprintf(path.text, sizeof path.text, "%s/%s", folder, name) >= (int)sizeof path.text)
        path.text[0] = '\0';
    return path;
}

path_text path_in_any_case(const char *folder, const char *name) {
    path_text found = {.text = ""};
    folder_listing files;
    /* A file must not seem absent only because its folder cannot be listed. */
    if (!folder_list(folder, order_by_bytes, &files) &&
        path_examine(path_in(folder, name).text).kind != PATH_MISSING)
        return path_in(folder, name);
    for (size_t i = 0; i < files.count; i++)
        if (word_matches(name, files.names[i], strlen(files.names[i])))
            found = path_in(folder, files.names[i]);
    folder_listing_free(&files);
    return found;
}

bool path_is_folder(const char *path) {
    return path_examine(path).kind == PATH_FOLDER;
}

/* Triton keeps a model that has external data in a folder of the file's name. */
static path_text enter(path_text path) {
    return path_is_folder(path.text) ? path_in(path.text, "model.onnx") : path;
}

/* A model that cannot be read still has a time, and loading it gives the reason. */
static int64_t modified(const char *path, const sard_options *options) {
    int64_t nanoseconds = INT64_MIN;
    sard_source_modified(&(sard_source){.path = path}, options, &nanoseconds, NULL);
    return nanoseconds;
}

/* An engine is preferred, unless the ONNX file or its external data is newer. A model.plan comes
 * last, because it loads only if Sard's trtexec wrote it. */
path_text path_of_model(const char *folder, const json_t *config, const sard_options *options) {
    const char *chosen = member_text(config, "default_model_filename");
    if (*chosen && strcmp(chosen, "model.onnx") != 0)
        return enter(path_in(folder, chosen));
    path_text engine = path_in_any_case(folder, "model.sard");
    path_text onnx = enter(path_in_any_case(folder, "model.onnx"));
    if (!*engine.text && !*onnx.text)
        engine = path_in_any_case(folder, "model.plan");
    if (!*onnx.text)
        return *engine.text ? engine : path_in(folder, "model.onnx");
    if (!*engine.text)
        return onnx;
    if (modified(engine.text, options) >= modified(onnx.text, options))
        return engine;
    console_line(stderr, "warning: %s is not used, since %s or its data is newer; build it again",
                 engine.text, path_name(onnx.text));
    return onnx;
}
