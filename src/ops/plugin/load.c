/* Opens a plugin and checks what it declares. */
#include "ops/plugin/plugin.h"

#include "base/os/library.h"
#include "ops/core/invoke.h"

#include <string.h>

#define MAX_OPERATORS 65536

static sard_status refuse_tensorrt(sard_error *error) {
    return fail(error, SARD_UNSUPPORTED,
                "it is an operator library for TensorRT, which Sard cannot load; port its "
                "operators to sard_plugin.h");
}

/* Such a library may call the table of the libonnxruntime that it has loaded, with our objects. */
static sard_status refuse_linked(sard_error *error) {
    return fail(error, SARD_UNSUPPORTED,
                "it is linked with libonnxruntime, which must then be Sard's; put the folder of "
                "Sard's libonnxruntime.so.1 in LD_LIBRARY_PATH");
}

sard_status plugin_open(const char *path, plugin_entries *entries, sard_error *error) {
    static const char *const symbols[] = {"sard_plugin_entry", "RegisterCustomOps", "OrtGetApiBase",
                                          "getCreators",       "getPluginCreators", NULL};
    struct {
        plugin_entries entries;
        const struct OrtApiBase *(*linked_base)(void);
        void (*tensorrt)(void), (*older_tensorrt)(void);
    } found;
    const char *missing;
    sard_error reason;
    if (library_open((const char *[]){path, NULL}, symbols, &found, &missing, &reason) != SARD_OK) {
        bool is_own_fault = strncmp(reason.message, path, strlen(path)) == 0;
        if (!is_own_fault &&
            strncmp(reason.message, "libonnxruntime", strlen("libonnxruntime")) == 0)
            return refuse_linked(error);
        if (strncmp(reason.message, "libnvinfer", strlen("libnvinfer")) == 0)
            return refuse_tensorrt(error);
        return fail(error, SARD_INVALID_ARGUMENT, "it cannot be loaded: %s", reason.message);
    }
    *entries = found.entries;
    if (entries->sard)
        return SARD_OK;
    if (entries->onnxruntime)
        return !found.linked_base || api_base_is_sards(found.linked_base()) ? SARD_OK
                                                                            : refuse_linked(error);
    if (found.tensorrt || found.older_tensorrt)
        return refuse_tensorrt(error);
    return fail(error, SARD_INVALID_ARGUMENT,
                "it does not export sard_plugin_entry or RegisterCustomOps");
}

static sard_status check_plugin(const sard_plugin *plugin, sard_error *error) {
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
    if (!source->infer || !source->compute)
        return "lacks `infer` or `compute`";
    if (source->min_inputs < 0 || source->max_inputs < source->min_inputs)
        return "has no valid range of inputs";
    if (source->min_outputs < 1 || source->max_outputs < source->min_outputs)
        return "has no valid range of outputs";
    return NULL;
}

sard_status plugin_add_operator(module *unit, plugin_operator added, sard_error *error) {
    const op_definition *op = &added.listed.definition;
    /* Profiles print the name as it is. */
    for (const char *letter = op->name; *letter; letter++)
        if (*letter <= ' ' || *letter > '~' || *letter == '"' || *letter == '\\')
            return fail(error, SARD_INVALID_ARGUMENT,
                        "the operator '%s' has a name with a space, a quote or another special "
                        "character",
                        op->name);
    const op_definition *earlier = op_find_added(unit, op->domain, op->name);
    if (earlier && earlier->detail != op->detail)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "the operator %s of the domain '%s' is defined twice among the plugins",
                    op->name, op->domain);
    added.listed.next = unit->added_operators;
    const plugin_operator *kept = arena_copy(&unit->memory, &added, sizeof added);
    if (!kept)
        return fail_memory(error);
    unit->added_operators = &kept->listed;
    return SARD_OK;
}

static sard_status add_operators(module *unit, const sard_plugin *plugin, sard_error *error) {
    TRY(check_plugin(plugin, error));
    for (size_t i = 0; i < plugin->operator_count; i++) {
        const char *flaw = find_flaw(&plugin->operators[i]);
        if (flaw)
            return fail(error, SARD_INVALID_ARGUMENT, "operator %zu %s", i, flaw);
        plugin_operator added = {.listed.definition = plugin_definition(&plugin->operators[i])};
        TRY(plugin_add_operator(unit, added, error));
    }
    return SARD_OK;
}

/* `loaded` holds the real paths of the libraries so far, since each counts only once. */
static sard_status load_plugin(module *unit, const char *path, const plugin_setting *settings,
                               table *loaded, sard_error *error) {
    /* The loader would search the system's folders for a bare name, and wait for ever on a pipe. */
    file *regular;
    TRY(file_open(path, &regular, error));
    file_close(regular);
    TRY(file_real_path(path, &unit->memory, &path, error));
    if (table_find(loaded, path, strlen(path)))
        return SARD_OK;
    if (!table_put(loaded, path, strlen(path), unit))
        return fail_memory(error);
    plugin_entries entries;
    TRY(plugin_open(path, &entries, error));
    return entries.sard ? add_operators(unit, entries.sard(SARD_PLUGIN_VERSION), error)
                        : custom_operators_load(unit, entries.onnxruntime, NULL, settings, error);
}

sard_status plugins_load(module *unit, const plugin_setting *settings, sard_error *error) {
    table loaded = {.memory = &unit->memory};
    for (const plugin_setting *each = settings; each; each = each->next) {
        if (each->registered)
            TRY(custom_operators_load(unit, NULL, each->registered, settings, error));
        sard_status status =
            each->path ? load_plugin(unit, each->path, settings, &loaded, error) : SARD_OK;
        if (status != SARD_OK) {
            error_prefix(error, "the plugin '%s'", each->path);
            return status;
        }
    }
    return SARD_OK;
}

static sard_status start_nodes(const graph *g, sard_error *error) {
    for (node *n = g->first; n; n = n->next) {
        for (const added_operator *added = g->module->added_operators; added; added = added->next) {
            const plugin_operator *whole = (const plugin_operator *)added;
            if (n->op == &added->definition && whole->start)
                TRY(op_blame(n, whole->start(n, error), error));
        }
        for (int i = 0; node_subgraph(n, i); i++)
            TRY(start_nodes(node_subgraph(n, i), error));
    }
    return SARD_OK;
}

sard_status plugins_start(module *unit, sard_error *error) {
    return unit->added_operators ? start_nodes(unit->main, error) : SARD_OK;
}

void plugins_stop(module *unit) {
    for (const added_operator *added = unit->added_operators; added; added = added->next)
        if (((const plugin_operator *)added)->stop)
            ((const plugin_operator *)added)->stop(&added->definition);
}
