/* Timing repeated runs of a session. */
#ifndef CLI_BENCH_TIMING_H
#define CLI_BENCH_TIMING_H

#include "model/session.h"

typedef struct timings {
    double *milliseconds; /* of each run, ascending; the caller frees it, after a failure too */
    size_t count;
} timings;

/* Runs until both minimums are met. `activity` names the progress bar. */
sard_status timings_measure(session *loaded, const char *activity, size_t least_runs,
                            double least_seconds, timings *result, sard_error *error);

void timings_sort(timings *measured);

/* The percentile and the mean need at least one run. A percentile interpolates between the two
 * nearest runs. */
double timings_percentile(const timings *measured, double percent);
double timings_mean(const timings *measured);

#endif
