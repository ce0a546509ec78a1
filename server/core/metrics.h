/* What a served model counts, and Prometheus's text format for it. */
#ifndef SERVER_CORE_METRICS_H
#define SERVER_CORE_METRICS_H

#include "server/status.h"

#include <stdatomic.h>
#include <stdint.h>

enum {
    HISTOGRAM_BOUNDS = 16
};

typedef struct histogram {
    _Atomic uint64_t counts[HISTOGRAM_BOUNDS + 1];
    _Atomic uint64_t sum; /* in millionths */
} histogram;

/* Any thread may add to these counts. */
typedef struct model_metrics {
    _Atomic uint64_t by_status[STATUS_LIMIT];
    histogram latency, batch_rows;
} model_metrics;

void metrics_count_request(model_metrics *metrics, int status, double seconds);
void metrics_count_batch(model_metrics *metrics, int64_t rows);

struct evbuffer;
struct peers;
struct repository;
void metrics_write(struct evbuffer *out, const struct repository *models,
                   const struct peers *clients);

#endif
