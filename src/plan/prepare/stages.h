/* Decides what bind can know. A stage ends wherever a shape depends on data that a run computes. */
#ifndef PLAN_PREPARE_STAGES_H
#define PLAN_PREPARE_STAGES_H

#include "plan/program.h"

/* Marks, by position, the nodes that bind evaluates: a shape depends on them, and they read only
 * constants, shapes and small values. The nodes must be numbered.
 *
 * With `takes_tables`, it also marks those that need only shapes and modest constants, such as
 * positions and causal masks. A device then gets their results once for each plan. */
sard_status find_early_nodes(const graph *g, bool takes_tables, arena *temporary, bool **is_early,
                             sard_error *error);

/* Marks, by position, the nodes that work out the lengths of a cache from the main graph's inputs,
 * such as the sum of an attention mask. The mask gets longer with every token, so these nodes run
 * outside any plan: see `is_length` in provider.h. */
sard_status find_length_nodes(const graph *g, arena *temporary, bool **is_length,
                              sard_error *error);

/* Fills in the stages and slots of a subgraph plan whose steps are in order. */
sard_status cut_into_stages(subgraph_plan *sub, arena *memory, arena *temporary, sard_error *error);

/* Makes a subgraph plan of only those steps of `whole` that the wanted results depend on. It
 * borrows the steps, with their weights, and `wanted`. The caller sets its `index` and `next`. */
sard_status subgraph_prune(const subgraph_plan *whole, const bool *wanted, arena *memory,
                           arena *temporary, subgraph_plan *result, sard_error *error);

#endif
