/* An executor's state on a device, and how it runs a plan there. */
#ifndef PLAN_DEVICE_OFFLOAD_H
#define PLAN_DEVICE_OFFLOAD_H

#include "plan/bind/plan.h"
#include "plan/run/profile.h"

/* The `size` of an index_fault that stands for an integer divided by zero. */
#define FAULT_OF_DIVISION (-1)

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
} offload;

/* Gives the runtime a stream with a pool, unless it has one. `borrowed` is as for open_stream. */
sard_status offload_open(offload *self, void *borrowed, sard_error *error);
void offload_close(offload *self);

/* Runs a plan whose host memory, inputs and outputs are in place. When it returns, also after a
 * failure, the device is idle. If it sets the plan's `overflowed`, the outputs are of no use. */
sard_status offload_run(offload *self, plan *bound, const stage *current, sard_error *error);

/* Frees the slab and the pool's idle buffers. */
void offload_give_back_memory(offload *self);

#endif
