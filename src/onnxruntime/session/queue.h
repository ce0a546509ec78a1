/* A session's asynchronous runs. A worker is a thread that lives while runs are waiting. */
#ifndef ONNXRUNTIME_QUEUE_H
#define ONNXRUNTIME_QUEUE_H

#include "base/os/lock.h"

typedef struct run_queue {
    int most_workers;
    mutex guard; /* of the fields below */
    condition_variable is_idle;
    struct queued_run *first, **end;
    int workers;
    bool is_abandoned; /* the last worker destroys the session */
} run_queue;

void queue_init(run_queue *queue);
void queue_destroy(run_queue *queue);

/* Waits for the runs, and returns true. A callback cannot wait for itself, so there this may return
 * false instead, and leave the session to be destroyed after its last run. */
bool queue_close(run_queue *queue);

#endif
