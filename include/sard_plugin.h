/* Operator plugins: shared libraries that add operators to Sard. See docs/plugins.md.
 *
 * A plugin defines sard_plugin_entry and does not link to Sard. The promise at the top of sard.h
 * covers this header too. Later releases may append fields to the structs that Sard fills. */
#ifndef SARD_PLUGIN_H
#define SARD_PLUGIN_H

#include "sard.h"

#ifdef __cplusplus
extern "C" {
#endif

#define SARD_PLUGIN_VERSION 1
#define SARD_PLUGIN_MAX_RANK 12

/* Dense, row-major and in the host's memory. Its type is any but SARD_STRING. */
typedef struct sard_plugin_tensor {
    sard_type type;
    int rank;
    int64_t shape[SARD_PLUGIN_MAX_RANK];
    void *data;
} sard_plugin_tensor;

/* One attribute of the node, as a list: a single number or string has a count of 1. `type` is
 * SARD_INT64, SARD_FLOAT32 or SARD_STRING (`items` are then sard_string), or for a tensor, its own.
 */
typedef struct sard_plugin_attribute {
    sard_type type;
    size_t count;
    const void *items;
    int rank; /* 0 for a single item, 1 for a list, or the tensor's */
    const int64_t *shape;
} sard_plugin_attribute;

/* All of it is valid only until the plugin's function returns. */
typedef struct sard_plugin_call {
    const sard_plugin_tensor *const *inputs; /* read only; NULL for one that is left out */
    sard_plugin_tensor *const *outputs;
    int input_count, output_count;
    int opset;        /* the version of the operator's domain that the model imports */
    const void *user; /* the operator's */
    /* NULL when the node has no such attribute. */
    const sard_plugin_attribute *(*attribute)(const struct sard_plugin_call *call,
                                              const char *name);
    /* Nonzero once the run is cancelled or out of time. `compute` may then return at once. */
    int (*should_stop)(const struct sard_plugin_call *call);
} sard_plugin_call;

/* Returns SARD_OK, or writes a message and returns another status. Several threads may call it at
 * once. Its results must follow from the call alone, since Sard reuses them, and computes nodes
 * with constant inputs while loading. It must not throw. */
typedef sard_status sard_plugin_function(const sard_plugin_call *call, sard_error *error);

typedef struct sard_plugin_operator {
    const char *domain; /* NULL or "" for the default domain */
    const char *name;
    int min_inputs, max_inputs; /* the first `min_inputs` may not be left out */
    int min_outputs, max_outputs;
    /* Bit i is set if the shape rule reads the data of input i. Bit 31 covers all later ones. */
    uint32_t shape_inputs;
    /* The shape rule. It checks the inputs and attributes, and sets each output's type, rank and
     * shape. It is called for each new set of input shapes, and before that while the model loads:
     * a size that is not yet known is then -1, in inputs and outputs. An input has data only if it
     * is in `shape_inputs`, and while loading, only if it is also a small constant. */
    sard_plugin_function *infer;
    /* Fills the outputs' data, which is not zeroed and overlaps no input. The shape rule has passed
     * on these shapes. It is not called when every output is empty. */
    sard_plugin_function *compute;
    const void *user;
} sard_plugin_operator;

typedef struct sard_plugin {
    uint32_t version; /* SARD_PLUGIN_VERSION */
    size_t operator_count;
    const sard_plugin_operator *operators;
} sard_plugin;

#if defined(_WIN32)
#define SARD_PLUGIN_EXPORT __declspec(dllexport)
#elif defined(__GNUC__)
#define SARD_PLUGIN_EXPORT __attribute__((visibility("default")))
#else
#define SARD_PLUGIN_EXPORT
#endif

/* The plugin defines this. `newest_version` is the highest that the running Sard accepts. It is
 * called whenever a model loads, and its result must last as long as the process. */
SARD_PLUGIN_EXPORT const sard_plugin *sard_plugin_entry(uint32_t newest_version);

#ifdef __cplusplus
}
#endif

#endif
