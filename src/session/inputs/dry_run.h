/* A dry run applies the shape rules of a resolved module to one set of inputs, and computes only
 * small values. It leaves the module as it is, so it may be used on a loaded model. */
#ifndef SESSION_INPUTS_DRY_RUN_H
#define SESSION_INPUTS_DRY_RUN_H

#include "graph/graph.h"

typedef struct dry_run_result {
    bool is_accepted;
    /* How far it came: the nodes passed in the main graph, and then in each If that it was in. */
    double progress;
    int64_t node_count; /* of all that it tried */
} dry_run_result;

/* `inputs` has the facts of each input of the main graph. `is_read` gets, for each, whether a node
 * needed it: the branch of an If that is not taken reads nothing. Fails only for lack of memory. */
sard_status dry_run(const module *unit, const tensor *inputs, bool *is_read, dry_run_result *result,
                    sard_error *error);

/* Gives the kind, type and shape of each output of the main graph, or fails with the reason why a
 * node refuses the inputs. In both arrays -1 is a size that is not known, and this changes those of
 * `inputs`. */
sard_status dry_run_shapes(const module *unit, tensor *inputs, tensor *outputs, sard_error *error);

/* `facts` last only for the call. It may fail only with SARD_OUT_OF_MEMORY. */
typedef sard_status dry_run_listener(void *user, const value *v, const tensor *facts);

/* Tells `listener` the facts of each input and result of a node, in subgraphs too, until a
 * shape rule refuses the sizes. Those of `inputs` may be symbols of `dims`. */
sard_status dry_run_report(const module *unit, const tensor *inputs, dim_table *dims,
                           dry_run_listener *listener, void *user, sard_error *error);

#endif
