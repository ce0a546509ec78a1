/* Opens a plugin and checks what it declares. */
#include "ops/plugin/plugin.h"

#include "base/os/library.h"
#include "ops/core/registry.h"

#include <string.h>

#define MAX_OPERATORS 65536

static sard_status refuse_foreign(const char *runtime, sard_error *error) {
    return fail(error, SARD_UNSUPPORTED,
                "it is an operator library for %s, which Sard cannot load; port its operators to "
                "sard_plugin.h",
                runtime);
}

static sard_status open_plugin(const char *path, const sard_plugin **result, sard_error *error) {
    static const char *const symbols[] = {"sard_plugin_entry", "RegisterCustomOps", "getCreators",
                                          "getPluginCreators", NULL};
    struct {
        const sard_plugin *(*entry)(uint32_t newest_version);
        void (*onnxruntime)(void), (*tensorrt)(void), (*older_tensorrt)(void);
    } found;
    const char *missing;
    sard_error reason;
    if (library_open((const char *[]){path, NULL}, symbols, &found, &missing, &reason) != SARD_OK) {
        if (strncmp(reason.message, "libonnxruntime", strlen("libonnxruntime")) == 0)
            return refuse_foreign("ONNX Runtime", error);
        if (strncmp(reason.message, "libnvinfer", strlen("libnvinfer")) == 0)
            return refuse_foreign("TensorRT", error);
        return fail(error, SARD_INVALID_ARGUMENT, "it cannot be loaded: %s", reason.message);
    }
    if (!found.entry && (found.onnxruntime || found.tensorrt || found.older_tensorrt))
        return refuse_foreign(found.onnxruntime ? "ONNX Runtime" : "TensorRT", error);
    if (!found.entry)
        return fail(error, SARD_INVALID_ARGUMENT, "it does not export sard_plugin_entry");
    const sard_plugin *plugin = *result = found.entry(SARD_PLUGIN_VERSION);
    if (!plugin)
        return fail(error, SARD_UNSUPPORTED, "sard_plugin_entry returned NULL");
    if (plugin->version < 1 || plugin->version > SARD_PLUGIN_VERSION)
        return fail(error, SARD_UNSUPPORTED,
                    "it has version %" PRIu32 " of the plugin interface, but this Sard has %d",
                    plugin->version, SARD_PLUGIN_VERSION);
    if (plugin->operator_count > (plugin->operators ? MAX_OPERATORS : 0))
        return fail(error, SARD_INVALID_ARGUMENT, "its list of operators is not valid");
    return SARD_OK;
}

static const char *find_flaw(const sard_plugin_operator *source) {
    if (!source->name || !source->name[0])
        return "has no name";
    /* Profiles print the name as it is. */
    for (const char *letter = source->name; *letter; letter++)
        if (*letter <= ' ' || *letter > '~' || *letter == '"' || *letter == '\\')
            return "has a name with a space, a quote or another special character";
    if (!source->infer || !source->compute)
        return "lacks `infer` or `compute`";
    if (source->min_inputs < 0 || source->max_inputs < source->min_inputs)
        return "has no valid range of inputs";
    if (source->min_outputs < 1 || source->max_outputs < source->min_outputs)
        return "has no valid range of outputs";
    return NULL;
}

static sard_status add_operator(module *unit, const sard_plugin_operator *source,
                                sard_error *error) {
    added_operator added = {.next = unit->added_operators, .definition = plugin_definition(source)};
    const op_definition *earlier = op_find_added(unit, added.definition.domain, source->name);
    if (earlier && earlier->detail != source)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "the operator %s of the domain '%s' is defined twice among the plugins",
                    source->name, added.definition.domain);
    const added_operator *kept = arena_copy(&unit->memory, &added, sizeof added);
    if (!kept)
        return fail_memory(error);
    unit->added_operators = kept;
    return SARD_OK;
}

static sard_status load_plugin(module *unit, const char *path, sard_error *error) {
    /* The loader would search the system's folders for a bare name, and wait for ever on a pipe. */
    file *regular;
    TRY(file_open(path, &regular, error));
    file_close(regular);
    TRY(file_real_path(path, &unit->memory, &path, error));
    const sard_plugin *plugin;
    TRY(open_plugin(path, &plugin, error));
    for (size_t i = 0; i < plugin->operator_count; i++) {
        const char *flaw = find_flaw(&plugin->operators[i]);
        if (flaw)
            return fail(error, SARD_INVALID_ARGUMENT, "operator %zu %s", i, flaw);
        TRY(add_operator(unit, &plugin->operators[i], error));
    }
    return SARD_OK;
}

sard_status plugins_load(module *unit, const plugin_path *paths, sard_error *error) {
    for (; paths; paths = paths->next) {
        sard_status status = load_plugin(unit, paths->path, error);
        if (status != SARD_OK) {
            error_prefix(error, "the plugin '%s'", paths->path);
            return status;
        }
    }
    return SARD_OK;
}
