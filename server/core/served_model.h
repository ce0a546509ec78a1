/* A loaded model with its queue and its workers, which parse, batch, run and answer requests. */
#ifndef SERVER_CORE_SERVED_MODEL_H
#define SERVER_CORE_SERVED_MODEL_H

#include "base/os/lock.h"
#include "server/core/mailbox.h"
#include "server/core/metrics.h"
#include "server/core/statistics.h"

typedef struct serving_settings {
    size_t queue_limit, workers;
    int64_t max_batch;         /* in rows; below 2 there is no batching */
    double max_wait;           /* in seconds, from a request's arrival */
    bool has_independent_rows; /* the user says so, and batching then needs no proof */
    bool may_go_unbatched;     /* A model that cannot be batched is served all the same. */
} serving_settings;

typedef struct served_model {
    atomic_size_t references;
    sard_model *model;
    signature signature;
    serving_settings settings; /* as they were asked for */
    int64_t max_batch;         /* as `settings` has it, or 1 if rows may not be joined */
    model_metrics metrics;
    model_statistics statistics;
    atomic_size_t queued;

    mailbox *outbox;
    mutex lock;
    condition_variable wake;
    exchange *queue; /* oldest first */
    bool is_flushing, is_stopping;
    struct model_worker *workers;
    size_t worker_count;
} served_model;

/* Starts the workers. The result has one reference. Takes over `model`, even on failure.
 * `config` is that of the signature. */
sard_status served_model_start(sard_model *model, const char *name, const char *version,
                               json_t *config, const serving_settings *settings, mailbox *outbox,
                               served_model **result, sard_error *error);

served_model *served_model_retain(served_model *served);

/* Each submitted request must hold a reference until the mailbox returns it. Accepts NULL. */
void served_model_release(served_model *served);

/* Returns false when the queue is full. Otherwise the request comes back through the mailbox. */
bool served_model_submit(served_model *served, exchange *job);

/* Takes back a request, if it is still in the queue. */
bool served_model_withdraw(served_model *served, exchange *job);

/* Makes the workers look at the queue again, once the mailbox is no longer full. */
void served_model_wake(served_model *served);

/* From now on, no batch waits to be filled. */
void served_model_flush(served_model *served);

#endif
