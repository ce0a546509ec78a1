/* The functions that a step kind's `claim` uses to form steps and to pack their weights. */
#ifndef PLAN_PREPARE_PREPARE_H
#define PLAN_PREPARE_PREPARE_H

#include "plan/program.h"

struct preparer {
    const provider *provider; /* the one that is being asked */
    bool fuses;               /* see program_options */
    module *unit;
    sard_error *error;
    thread_pool *pool; /* for packing; it never stops early */

    /* The remaining fields are mainly for the planner. */
    program *prepared;
    const program_options *options;
    arena temporary;
    size_t ready_taken;
    table shared_weights, loaded_constants, placed_constants;
    stream *queue;   /* for uploads; NULL before the first */
    step **step_of;  /* by node position */
    int *spent_uses; /* by value id */
};

/* Starts a step with one node and zeroed parameters. If it gives NULL, return fail_memory(). */
step *preparer_add_step(preparer *p, const step_kind *kind, node *n, size_t parameter_size);

/* Whether no step has the node yet. */
bool preparer_is_free(const preparer *p, const node *n);

/* The step that has the node, or NULL. A step whose nodes are all taken by another is dropped. */
static inline step *preparer_step_of(const preparer *p, const node *n) {
    return p->step_of[n->position];
}

/* Returns the only reader of `v`, if that node is free and fusing is allowed, or else NULL. */
node *preparer_follower(const preparer *p, const value *v);

/* Adds a free node to the step, which then runs no earlier than that node would have. The caller
 * must check that no other node needs one of the step's values before that point. */
sard_status preparer_take(preparer *p, step *s, node *n);

/* Loads a constant, and allocates a block of `size` bytes at `*data` for the caller to pack it
 * into. The block is not zeroed, and `*number` identifies it. `form` describes the packing, in
 * bytes that include no padding.
 *
 * If the same block exists already, as it does in an engine, `*data` is NULL and nothing is loaded.
 * Opening an engine repeats every claim, so do slow work and value_load only if `*data` is set. */
sard_status preparer_pack(preparer *p, value *constant, const void *form, size_t form_size,
                          size_t size, int32_t *number, void **data);

/* Works like preparer_pack, for a caller that reads the constant from its file by itself. */
sard_status preparer_pack_unloaded(preparer *p, value *constant, const void *form, size_t form_size,
                                   size_t size, int32_t *number, void **data);

/* Gives bytes that are equal for the same form of copies of one stored constant, as when two
 * branches capture it. If it gives NULL, return fail_memory(). */
const void *preparer_packing_key(preparer *p, const value *constant, const void *form,
                                 size_t form_size, size_t *key_size);

static inline const void *preparer_weights(const preparer *p, int32_t number) {
    return p->prepared->weights[number].data;
}

/* Loads a small constant that a packed block also depends on, such as its scales, and gives a hash
 * of it to put in the block's form. If `constant` is NULL, `*digest` is unchanged. */
sard_status preparer_digest(preparer *p, value *constant, int64_t *digest);

/* Declares that one reader no longer needs the constant. It is freed once no reader does. */
void preparer_spend(preparer *p, value *constant);

#endif
