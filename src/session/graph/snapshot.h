/* Copies a module's graphs into the structs of sard.h. */
#ifndef SESSION_GRAPH_SNAPSHOT_H
#define SESSION_GRAPH_SNAPSHOT_H

#include "session/model.h"

/* One graph of the module, as it was when it was copied. */
typedef struct graph_copy {
    graph *source;
    sard_graph *shown;
    node **originals; /* in the order of the shown nodes */
    sard_node **nodes;
    value **original_values; /* in the order of the shown values */
    sard_value **values;
    struct graph_copy *next;
} graph_copy;

typedef struct snapshot {
    sard_graph main; /* first, so that the caller's handle leads back here */
    arena memory;
    /* Names and attributes point into one of these, which the snapshot releases. */
    module *unit;
    sard_model *model;
    graph_copy *copies; /* the main graph's comes first */
    table shown;        /* from a node, value or step to its copy */
    table axis_names;   /* from the symbol of an input's axis to its name */
} snapshot;

/* After NULL, return fail_memory(). */
snapshot *snapshot_create(void);

/* Hands the snapshot over if `status` is SARD_OK, and otherwise destroys it. Returns `status`. */
sard_status snapshot_finish(snapshot *self, sard_status status, sard_graph **result);

/* Accepts NULL and a half-built snapshot. */
void snapshot_destroy(snapshot *self);

/* Copies the module's graphs with the facts that they have now, and the list of its files. */
sard_status snapshot_copy(snapshot *self, const module *unit, const struct model_files *files,
                          sard_error *error);

/* Returns the copy of a node, value or step, or NULL. */
void *snapshot_find(const snapshot *self, const void *original);

/* Replaces a value's type and shape. After false, return fail_memory(). */
bool snapshot_set_facts(snapshot *self, sard_value *shown, const tensor *facts);

/* Gives the facts of the main graph's inputs, with the sizes that `sizes` sets. Each other axis
 * that varies is a symbol of `dims`, one for each name. Fails if `sizes` do not suit the inputs. */
sard_status snapshot_input_facts(snapshot *self, const module *unit, const sard_options *sizes,
                                 dim_table *dims, tensor **result, sard_error *error);

#endif
