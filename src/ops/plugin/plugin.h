/* The operators of plugins (sard_plugin.h), as definitions like any other. */
#ifndef OPS_PLUGIN_PLUGIN_H
#define OPS_PLUGIN_PLUGIN_H

#include "ops/core/op.h"
#include "sard_plugin.h"

typedef struct plugin_path {
    const struct plugin_path *next;
    const char *path;
} plugin_path;

/* Gives the module the operators of these libraries, which stay open for the life of the process.
 * The paths must come from the caller's options, never from a model. */
sard_status plugins_load(module *unit, const plugin_path *paths, sard_error *error);

/* The definition of a valid operator, which it borrows. */
op_definition plugin_definition(const sard_plugin_operator *source);

#endif
