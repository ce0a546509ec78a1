/* An executor's state on a device, and how it runs a plan there. */
#ifndef PLAN_DEVICE_OFFLOAD_H
#define PLAN_DEVICE_OFFLOAD_H

#include "plan/bind/plan.h"
#include "plan/run/profile.h"

#define NEEDS_WARM_UP "the context must first run once with these shapes, outside the capture"

/* The user's stream that one run is queued on. */
typedef struct user_stream {
    void *handle;
    bool may_defer; /* the run may return before its work is done */
} user_stream;

typedef struct offload {
    const device *where;
    op_runtime *runtime;
    profile *log;
    buffer *slab;
    /* Launches return at once, so the host waits whenever it has queued about this much work. That
     * is when it can notice a timeout. The budget follows the device's speed. */
    double budget, queued;
    int64_t queued_since;
    bool is_busy;
    /* If this is set, each plan adds the device's time from its first launch to its last. */
    bool times_device;
    double device_milliseconds;
    bool has_overflowed; /* in some run, a value has not fitted float16 */
    bool has_switched;   /* some run has been on a user_stream */
    buffer **captured;   /* those that the user's CUDA graphs use */
    size_t captured_count, captured_capacity;
    sard_error late_failure; /* of a guarded run since offload_wait; empty if there is none */
} offload;

/* Gives the runtime a stream with a pool, unless it has one. `borrowed` is as for open_stream. */
sard_status offload_open(offload *self, void *borrowed, sard_error *error);
void offload_close(offload *self);

/* Puts the next run on the user's stream, or for NULL on the one that was opened. */
sard_status offload_switch_stream(offload *self, const user_stream *chosen, sard_error *error);

/* Logs the fault that a guard has reported, if any. `cached` leads to the last stage's plans. */
void offload_take_report(offload *self, const plan *cached);

/* Waits for the deferred work, and then takes its report. */
sard_status offload_finish(offload *self, const plan *cached, sard_error *error);

/* Does what sard_context_wait does. `cached` is as above. */
sard_status offload_wait(offload *self, const plan *cached, sard_error *error);

/* Runs a plan whose host memory, inputs and outputs are in place. When it returns, also after a
 * failure, the device is idle or its work is deferred. If it sets the plan's `overflowed`, the
 * outputs are of no use. `is_last` says that the stage ends the main graph. */
sard_status offload_run(offload *self, plan *bound, const stage *current, bool is_last,
                        sard_error *error);

/* Frees the slab and the pool's idle buffers. */
void offload_give_back_memory(offload *self);

#endif
