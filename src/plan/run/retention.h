/* Decides when an executor frees the memory that its largest runs took. Normally it does so at the
 * second run in a row that needs less than a quarter of it. If the memory is soon needed again,
 * large and small inputs are alternating, and it then waits for 64 small runs. Start it zeroed. */
#ifndef PLAN_RUN_RETENTION_H
#define PLAN_RUN_RETENTION_H

#include "base/error.h"

typedef struct retention {
    size_t held;       /* the most that a run has needed since memory was last given back */
    size_t given_back; /* `held` before that; 0 once it is long ago, or was needed again */
    int small_runs, runs_since_giving;
    bool is_patient;
} retention;

/* Counts a run that needed so many bytes, and says whether to give memory back now. */
bool retention_count_run(retention *self, size_t needed);

/* Whether `size` bytes are not worth keeping for runs that need `needed`. */
bool is_oversized(size_t size, size_t needed);

#endif
