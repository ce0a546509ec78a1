/* What Triton's statistics extension reports about a model. Only the event loop uses this. */
#ifndef SERVER_CORE_STATISTICS_H
#define SERVER_CORE_STATISTICS_H

#include "server/core/exchange.h"

enum {
    MAX_BATCH_SIZES = 256 /* Clients choose the sizes, so further ones count only in the totals. */
};

typedef struct duration {
    int64_t count;
    double seconds;
} duration;

typedef struct compute_durations {
    duration read, run, write;
} compute_durations;

typedef struct model_statistics {
    int64_t last_inference; /* in milliseconds since 1970 */
    int64_t inference_count, execution_count;
    duration success, failure, queue;
    compute_durations requests;
    struct batch_statistics {
        int64_t size;
        compute_durations runs;
    } batches[MAX_BATCH_SIZES];
} model_statistics;

/* Counts a request when it is answered. */
void statistics_count_request(model_statistics *counts, const exchange *job, int status,
                              double seconds);

/* Counts a request's share of a run, when a worker has handed it back. */
void statistics_count_run(model_statistics *counts, const exchange *job);

json_t *statistics_describe(const model_statistics *counts, const signature *model);

#endif
