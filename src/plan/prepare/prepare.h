/* What a step kind's `claim` may use. */
#ifndef PLAN_PREPARE_PREPARE_H
#define PLAN_PREPARE_PREPARE_H

#include "plan/program.h"

struct preparer {
    const provider *provider; /* the one that is being asked */
    bool fuses;               /* see program_options */
    module *unit;
    sard_error *error;

    /* The planner's own. */
    program *prepared;
    const program_options *options;
    arena temporary;
    size_t ready_taken;
    table trials; /* for a provider: what it has measured for this program */
    table shared_weights, loaded_constants, placed_constants;
    stream *queue;   /* for uploads; NULL before the first */
    step **step_of;  /* by node position */
    int *spent_uses; /* by value id */
};

/* Starts a step with one node and zeroed parameters. After NULL, return fail_memory(). */
step *preparer_add_step(preparer *p, const step_kind *kind, node *n, size_t parameter_size);

/* Whether no step has the node yet. */
bool preparer_is_free(const preparer *p, const node *n);

/* The step that has the node, or NULL. A step whose nodes are all taken by another is dropped. */
static inline step *preparer_step_of(const preparer *p, const node *n) {
    return p->step_of[n->position];
}

/* The free node that alone reads `v`, if fusing is allowed; else NULL. */
node *preparer_follower(const preparer *p, const value *v);

/* Adds a free node to the step, which then runs no earlier than that node would have. So no node
 * outside the step may read a value of the step before then. */
sard_status preparer_take(preparer *p, step *s, node *n);

/* Makes a block of weights, not zeroed, for the caller to fill from one constant, which it loads.
 * `form` is bytes without padding that say how it is made. If that block exists already, as it does
 * in an engine, `*data` is NULL and nothing is loaded. Opening an engine repeats every claim, so
 * leave all slow work and value_load until `*data` asks for them. */
sard_status preparer_pack(preparer *p, value *constant, const void *form, size_t form_size,
                          size_t size, int32_t *number, void **data);

static inline const void *preparer_weights(const preparer *p, int32_t number) {
    return p->prepared->weights[number].data;
}

/* For a block that also depends on a smaller constant, such as its scales: loads that, and gives a
 * hash of it for the form. Leaves `*digest` as it is for NULL. */
sard_status preparer_digest(preparer *p, value *constant, int64_t *digest);

/* Says that one reader of the constant will never read it at bind. Its memory goes with the last.
 */
void preparer_spend(preparer *p, value *constant);

#endif
