/* Reads an ONNX model into a module. */
#ifndef ONNX_IMPORT_H
#define ONNX_IMPORT_H

#include "graph/graph.h"
#include "onnx/overrides.h"

/* A model that lies in open files, as an engine's does. */
typedef struct attached_model {
    file_range onnx;
    table data; /* from location to file_range */
} attached_model;

/* A listener is called for each file that a model is read from. `location` is NULL for the model's
 * own file, which comes first and stays open as long as the module's files do. `path` is how the
 * model reached the file, with no symbolic link followed. It is NULL for a model given as bytes and
 * for an attached model. */
typedef sard_status file_listener(void *user, const char *location, const char *path,
                                  const file *opened, sard_error *error);

typedef struct import_options {
    /* Where a model given as bytes finds its external data; NULL for nowhere. */
    const char *data_folder;
    /* Makes each input that has a default an input of the graph, not a constant. */
    bool opens_defaults;
    const struct plugin_setting *plugins; /* whose operators the module gets */
    /* If this is not NULL, it replaces the source, and external data is looked for only here. */
    const attached_model *attached;
    const model_overrides *overrides; /* may be NULL */
    bool maps_weights;                /* see file_allow_mapping; it applies to external data */
    file_listener *on_file;           /* if not NULL, called once for the model and each location */
    void *user;
} import_options;

/* Parses the source and checks its structure. The nodes are sorted and functions inlined, but no
 * node is resolved: unknown operators are no error yet. Large constants stay ranges of their files,
 * so the source's bytes must last until module_close_files.
 *
 * With `opens_defaults`, the main graph has an input for each of the module's ports, in order, and
 * `(*defaults)[i]` is the constant that goes with port i, or NULL. Otherwise it has inputs only for
 * the ports without a default, and `defaults` may be NULL. */
sard_status onnx_import(const sard_source *source, const import_options *options,
                        allocator *account, module **result, value ***defaults, sard_error *error);

/* Gives the facts of a model input. Each dynamic axis gets a symbol of its own. */
sard_status facts_of_input(module *unit, const sard_port *port, tensor *facts, sard_error *error);

#endif
