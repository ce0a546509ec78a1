/* Runs a bound plan on the host. This header is internal to the planner. */
#ifndef PLAN_RUN_TASKS_H
#define PLAN_RUN_TASKS_H

#include "plan/bind/plan.h"
#include "plan/run/profile.h"

/* Points the plan's intermediate tensors on the host into this slab. */
void plan_enter_slab(plan *bound, char *slab);

/* The plan must have entered its slab, and its inputs and outputs must point at their memory. */
sard_status plan_run_tasks(const plan *bound, op_runtime *runtime, profile *log, sard_error *error);

/* Runs a plan that has slices, on the stage's inputs and outputs in `frame`. */
sard_status plan_run_slices(const plan *whole, const stage *current, const tensor *frame,
                            char *slab, op_runtime *runtime, profile *log, sard_error *error);

#endif
