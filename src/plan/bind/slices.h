/* A large batch of independent rows runs in slices. Each thread takes a few rows at a time through
 * the whole graph, so their activations stay in cache and the threads do not wait for each other.
 * No kernel's bits depend on the batch or the threads, so the results are those of one large run.
 */
#ifndef PLAN_BIND_SLICES_H
#define PLAN_BIND_SLICES_H

#include "plan/bind/plan.h"
#include "plan/run/profile.h"

/* What one worker needs to run a slice. */
typedef struct slice_lane {
    plan *bound;
    thread_pool pool; /* of one thread */
    op_runtime runtime;
    profile log;
    int64_t failed_slice; /* the first that failed in this run, or INT64_MAX */
    sard_status status;
    sard_error error;
} slice_lane;

/* The lanes' slabs lie one after another in that of the whole plan. The rest then uses it again. */
typedef struct slices {
    int64_t rows, count; /* of a slice, and of slices; the lanes get equally many */
    plan *rest;          /* for the rows after the slices, on all threads; NULL if there are none */
    int lane_count;
    slice_lane lanes[];
} slices;

/* Works like plan_bind, for a graph whose rows are independent. If slices pay, it also binds them,
 * and the plan's `slab_size` is then theirs. */
sard_status plan_bind_sliced(const bind_request *request, plan **result);

/* Accepts NULL and half-built slices. Their own memory is the whole plan's. */
void slices_destroy(slices *sliced);

#endif
