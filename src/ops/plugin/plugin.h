/* The operators of plugins, as definitions like any other. A plugin is a library written for
 * sard_plugin.h or for ONNX Runtime. */
#ifndef OPS_PLUGIN_PLUGIN_H
#define OPS_PLUGIN_PLUGIN_H

#include "ops/core/registry.h"
#include "sard_plugin.h"

struct OrtApiBase;
struct OrtSessionOptions;

/* What the caller's options say about plugins, latest first. An item has one of the three parts. */
typedef struct plugin_setting {
    const struct plugin_setting *next;
    const char *path;
    const struct OrtSessionOptions *registered; /* holds operators that came through the C ABI */
    text_pair session_entry;                    /* a library for ONNX Runtime may read it */
} plugin_setting;

/* Gives the module the operators of these libraries, which stay open for the life of the process.
 * The paths must come from the caller's options, never from a model. */
sard_status plugins_load(module *unit, const plugin_setting *settings, sard_error *error);

/* Creates the state of each node that has one. The graphs must be final, and the constants that
 * those nodes read must be in memory. Call plugins_stop even after a failure. */
sard_status plugins_start(module *unit, sard_error *error);
void plugins_stop(module *unit);

/* Every item of a module's `added_operators` is one of these. */
typedef struct plugin_operator {
    added_operator listed;
    /* Both are NULL for an operator whose nodes have no state. */
    sard_status (*start)(node *n, sard_error *error);
    void (*stop)(const op_definition *op); /* for all the nodes that were started */
} plugin_operator;

/* Adds a copy. Fails if the name is not valid, or belongs to an operator with another `detail`. */
sard_status plugin_add_operator(module *unit, plugin_operator added, sard_error *error);

typedef struct OrtStatus *custom_operators_entry(struct OrtSessionOptions *options,
                                                 const struct OrtApiBase *base);

/* A library's entry points, of which at least one is set. */
typedef struct plugin_entries {
    const sard_plugin *(*sard)(uint32_t newest_version);
    custom_operators_entry *onnxruntime;
} plugin_entries;

/* The system's folders are searched for a path without a slash. */
sard_status plugin_open(const char *path, plugin_entries *entries, sard_error *error);

/* The definition of a valid operator, which it borrows. */
op_definition plugin_definition(const sard_plugin_operator *source);

/* Whether a shape that a run has found differs from the facts, on which the plan relies. */
bool plugin_contradicts(const tensor *facts, const tensor *found);

/* These two are defined in src/onnxruntime/, because a library for ONNX Runtime is given
 * the whole C ABI, which is built on top of this folder. */

/* Adds the operators that `entry` registers, or those of `registered` if `entry` is NULL. */
sard_status custom_operators_load(module *unit, custom_operators_entry *entry,
                                  const struct OrtSessionOptions *registered,
                                  const plugin_setting *settings, sard_error *error);

/* Whether an OrtApiBase is that of this release of Sard. */
bool api_base_is_sards(const struct OrtApiBase *base);

#endif
