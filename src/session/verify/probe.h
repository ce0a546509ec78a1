/* How sard_verify looks inside a model. A probe changes the graph as the file gives it, before any
 * rewrite, so what it shows has the same meaning on every path. */
#ifndef SESSION_PROBE_H
#define SESSION_PROBE_H

#include "session/verify/checkpoints.h"

#define NO_CUT (-1)

typedef struct probe {
    /* NO_CUT, or a number of nodes. The values that those first nodes make for later nodes and for
     * the caller become outputs, after the model's own. */
    int cut;
    bool has_checkpoints;   /* they become outputs too, after those of the cut */
    const table *roundings; /* for the checkpoints: see rounded_inputs.h */
    /* On the plain path, the outputs that the fast one gave with the same probe. */
    tensor *const *fast_outputs;
    size_t fast_output_count;

    /* What the probe found. The texts last as long as the model. */
    int node_count;
    size_t own_output_count, cut_output_end;
    checkpoint_list checkpoints;
    bool has_seeded;                   /* a random operator had no seed, and was given one */
    const char *last_name, *last_type; /* of the node just before the cut */
} probe;

/* Takes a module that is not resolved yet. Accepts a NULL probe. */
sard_status probe_apply(probe *look, module *unit, sard_error *error);

/* Appends outputs to the module. */
sard_status probe_add_outputs(module *unit, value *const *values, size_t count, sard_error *error);

#endif
