/* What an executor holds. This header is internal to the files that implement executor.h. */
#ifndef PLAN_RUN_STATE_H
#define PLAN_RUN_STATE_H

#include "plan/bind/plan.h"
#include "plan/device/offload.h"
#include "plan/run/executor.h"
#include "plan/run/retention.h"

enum {
    MOST_SELECTIONS = 8
};

typedef struct subgraph_state {
    tensor *frame;
    plan **plans;                /* for each stage, the most recently used first */
    const tensor **call_tensors; /* for the inputs and outputs of a dynamic step */
} subgraph_state;

/* The main graph's plan, pruned to some of its outputs. */
typedef struct selection {
    arena memory;         /* also holds its subgraph_state */
    subgraph_plan pruned; /* `wanted` is NULL while the selection is unused */
    uint64_t last_use;
} selection;

struct executor {
    op_runtime runtime; /* first, so that a call's runtime leads back here */
    const program *prepared;
    profile *log;
    arena memory;
    subgraph_state *states;    /* for the program's subgraph plans, then the selections */
    const subgraph_plan *main; /* the program's, or a selection's */
    selection selections[MOST_SELECTIONS];
    uint64_t selection_clock;
    operand **operands;
    /* Stages run one at a time, and nothing in the slab outlives its stage, so all share it. */
    char *slab;
    size_t slab_size;
    size_t needed; /* the largest footprint among this run's plans */
    retention retained;
    bool grows;      /* for the graph that is running */
    bool is_wide;    /* the stage that is running has overflowed in float16 */
    bool has_warned; /* of an overflow */
    bool may_slice;
    offload device;
    table reported;
};

static inline size_t plan_footprint(const plan *bound) {
    return size_add(size_add(bound->slab_size, bound->device_slab_size), bound->memory.size);
}

/* executor.c --------------------------------------------------------------------------------- */

/* Fills the graph's entry of `states`. Returns false when memory runs out. */
bool executor_create_state(executor *self, const subgraph_plan *sub, arena *memory);

/* plan_cache.c ------------------------------------------------------------------------------- */

/* Finds or binds the plan of a stage for the tensors in its frame, and makes it the latest. */
sard_status executor_find_plan(executor *self, const subgraph_plan *sub, int index,
                               tensor *const *output_buffers, plan **result, sard_error *error);

/* Destroys the plans that are oversized for runs that need `needed` bytes, or all for SIZE_MAX. */
void executor_drop_plans(executor *self, const subgraph_plan *sub, size_t needed);

/* run_stages.c ------------------------------------------------------------------------------- */

/* Runs one graph of the program, with the conventions of executor_run. */
sard_status executor_run_graph(executor *self, const subgraph_plan *sub,
                               const tensor *const *inputs, tensor *const *output_buffers,
                               tensor *outputs, sard_error *error);

/* This is the runtime's `run_subgraph`. */
sard_status executor_run_subgraph(const op_call *call, const graph *body,
                                  const tensor *const *inputs, tensor *outputs);

void executor_drop_slab(executor *self);

#endif
