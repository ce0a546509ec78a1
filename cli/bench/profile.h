/* The time that each step takes. */
#ifndef CLI_BENCH_PROFILE_H
#define CLI_BENCH_PROFILE_H

#include "model/session.h"

/* Runs the model `*runs` times, but at most 20, and says in `*runs` how often. The Chrome trace
 * goes to `trace_stream` unless that is NULL. The steps are
 *   [{"name", "operator", "kernel", "provider", "ms", "percent", "gflops"}]
 * in the order of first use, with times averaged over the runs. */
sard_status profile_collect(session *loaded, size_t *runs, FILE *trace_stream, json_t **steps,
                            sard_error *error);

/* Sums the steps by operator, the slowest first: [{"operator", "steps", "ms", "percent", "gflops"}]
 */
json_t *profile_by_operator(const json_t *steps);

/* Prints the totals by operator, and then every step. */
void profile_print(const json_t *steps);

#endif
