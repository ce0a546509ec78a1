/* Chooses the tactics of a model's problems while it loads. */
#ifndef GPU_TACTICS_AUTOTUNE_H
#define GPU_TACTICS_AUTOTUNE_H

#include "gpu/tactics/choices.h"

/* Times each variant of each tactic that is on offer, and writes the fastest that agrees with the
 * tiled kernel into the problem's verdict. One that fails or disagrees is logged. Once the clock
 * passes `deadline`, only each tactic's variant 0 is still tried. Returns false if a call failed,
 * so that another attempt might give a better verdict. */
bool autotune_problem(const tactic_table *choices, tuned_problem *problem, int64_t deadline);

/* Gives each problem of the table its verdict: from `saved`, which may be empty, or from the user's
 * cache, or else by autotuning. It then records the launches of the libraries that were chosen. A
 * build is patient: it takes more time, and also times what a load had no time for. */
sard_status autotune_table(tactic_table *choices, const void *saved, size_t saved_size,
                           bool is_patient, sard_error *error);

#endif
