/* Reads an ONNX model into a module. */
#ifndef ONNX_IMPORT_H
#define ONNX_IMPORT_H

#include "graph/graph.h"

/* A model that lies in open files, as an engine's does. */
typedef struct attached_model {
    file_range onnx;
    table data; /* from location to file_range */
} attached_model;

/* Is told of a file that a model is read from. `location` is NULL for the model's own, which comes
 * first and stays open as long as the module's files do. `path` is how the model reached the file,
 * with no link followed, or NULL for bytes and for what is attached. */
typedef sard_status file_listener(void *user, const char *location, const char *path,
                                  const file *opened, sard_error *error);

typedef struct import_options {
    /* Where a model given as bytes finds its external data; NULL for nowhere. */
    const char *data_folder;
    /* Makes each input that has a default an input of the graph, not a constant. */
    bool opens_defaults;
    const struct plugin_path *plugins; /* whose operators the module gets */
    /* If not NULL, stands in for the source. External data is then only here. */
    const attached_model *attached;
    bool maps_weights;      /* see file_allow_mapping; it applies to external data */
    file_listener *on_file; /* if not NULL, hears of the model and of each location, once */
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

/* What holds of every value that may be fed to an input of the model. */
sard_status facts_of_input(module *unit, const sard_port *port, tensor *facts, sard_error *error);

#endif
