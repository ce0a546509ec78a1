/* Presents that the caller binds to the memory of their pasts. Steps call binder_write_in_place. */
#ifndef PLAN_BIND_IN_PLACE_H
#define PLAN_BIND_IN_PLACE_H

#include "plan/bind/plan.h"

/* Whether the caller has bound this output of a stage to the memory of the input that
 * program_overwritable_input names. */
bool shares_past(const subgraph_plan *sub, const stage_value *leaving, const tensor *frame,
                 tensor *const *output_buffers);

#endif
