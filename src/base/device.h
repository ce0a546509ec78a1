/* A processor with memory of its own, as the planner and the API see it. A device is opened once
 * and lasts as long as the process, so two tensors are on the same one when the pointers are equal.
 *
 * An address on a device is a `void *` that the host may add to, but never follow. */
#ifndef BASE_DEVICE_H
#define BASE_DEVICE_H

#include "base/device/faults.h"
#include "base/tensor.h"

#define DEVICE_ALIGNMENT 256

typedef struct device device;
typedef struct device_pool device_pool;

/* A queue of work that runs in order. One thread at a time uses it, not always the same one. Each
 * driver defines its own struct that starts with this one. */
typedef struct stream {
    const device *owner;
    device_pool *pool; /* NULL, or set by the stream's user until it closes; see device/pool.h */
    bool builds_graph; /* between begin_graph and end_graph */
    bool defers;       /* set by the stream's user; see stream_finish */
    bool is_captured;  /* by the user: it takes only launches, and copies within the device */
    volatile fault_report *report; /* in the host's memory; NULL until `guard` needs it */
} stream;

/* What `guard` looks at. */
typedef struct fault_guard {
    index_fault *faults; /* on the device */
    int fault_count;
    int32_t plan;                 /* any number but 0, for the report */
    const tensor *const *outputs; /* dense floats of 16 bits or more, on the device */
    int output_count;
} fault_guard;

/* Launches that are replayed with one call. The driver defines it. */
typedef struct cuda_graph cuda_graph;

typedef enum stream_mark {
    MARK_START,
    MARK_END
} stream_mark;

/* Any thread may call any of these. A device that fails gives SARD_PROVIDER_ERROR, possibly from a
 * later call than the one at fault. Sizes are never 0. */
struct device {
    const char *provider_name;
    int number;

    /* Aligned to DEVICE_ALIGNMENT. A full device gives SARD_OUT_OF_MEMORY. */
    sard_status (*allocate)(const device *self, size_t size, void **address, sard_error *error);
    /* The caller ensures that no queued work uses the memory any more, except deferred work. */
    void (*release)(const device *self, void *address);

    /* Refuses a range, given by the user, that is not memory of this device. */
    sard_status (*check_memory)(const device *self, const void *address, size_t size,
                                sard_error *error);
    /* Waits for other libraries' work too. NULL where they cannot reach the device's memory. */
    sard_status (*wait_for_all)(const device *self, sard_error *error);

    /* `borrowed` is NULL, or the user's own stream, which is then used and never destroyed. */
    sard_status (*open_stream)(const device *self, void *borrowed, stream **result,
                               sard_error *error);
    /* Waits for the queued work first. */
    void (*close_stream)(stream *queue);

    /* Queues a copy. `from` is any host memory, and is free to change once this returns. */
    sard_status (*upload)(stream *queue, void *to, const void *from, size_t size,
                          sard_error *error);
    /* Copies to any host memory after the queued work, and returns when the bytes are there. */
    sard_status (*download)(stream *queue, void *to, const void *from, size_t size,
                            sard_error *error);
    /* Queues a copy between two ranges of this device's memory that do not overlap. */
    sard_status (*copy)(stream *queue, void *to, const void *from, size_t size, sard_error *error);
    /* Works like `copy`, from the memory of another device of the same driver, after the work that
     * is queued on `source`. May be NULL. */
    sard_status (*copy_from_peer)(stream *queue, void *to, stream *source, const void *from,
                                  size_t size, sard_error *error);
    /* Returns when all queued work is done. */
    sard_status (*wait)(stream *queue, sard_error *error);

    /* The rest are NULL where the driver has no CUDA graphs. Between begin_graph and end_graph
     * there are only launches, which join the graph and do not run. After a begin_graph that
     * succeeded, end_graph is always called. A NULL `result` discards the graph. */
    sard_status (*begin_graph)(stream *queue, sard_error *error);
    sard_status (*end_graph)(stream *queue, cuda_graph **result, sard_error *error);
    sard_status (*replay)(stream *queue, cuda_graph *captured, sard_error *error);
    void (*destroy_graph)(const device *self, cuda_graph *captured);
    /* Makes the device note the time at which the stream gets here. */
    sard_status (*mark)(stream *queue, stream_mark which, sard_error *error);
    /* Gives the time between the latest two marks, after a wait. */
    sard_status (*time_marks)(stream *queue, float *milliseconds, sard_error *error);

    /* Sends later work to the user's stream `*users`, or back to the one that it was opened on for
     * NULL. That work follows the deferred work. It also sets `is_captured`. */
    sard_status (*switch_stream)(stream *queue, void *const *users, sard_error *error);
    /* Stands in for a wait. The queued work goes on, but ends before memory is released, before the
     * stream closes, and before any work that follows a switch. */
    sard_status (*defer)(stream *queue, sard_error *error);
    /* Returns when the deferred work is done, even if the user has destroyed its stream. */
    sard_status (*wait_for_deferred)(stream *queue, sard_error *error);
    /* Queues a kernel that looks at the faults. If one is set, it fills the outputs with NaN,
     * writes the stream's report unless that holds one, and clears the faults. */
    sard_status (*guard)(stream *queue, const fault_guard *work, sard_error *error);
};

/* Waits for the queued work, or defers it if the stream `defers`. */
static inline sard_status stream_finish(stream *queue, sard_error *error) {
    return (queue->defers ? queue->owner->defer : queue->owner->wait)(queue, error);
}

/* Fails with the message that the user's stream is being captured, and that `reason` forbids it. */
sard_status stream_refuse_capture(const char *reason, sard_error *error);

/* Allocates a buffer with one reference on `where`, or on the host for NULL. It counts against the
 * account. Idle buffers of the pools make room for it. It is defined in device/pool.c. */
sard_status device_buffer_create(const device *where, allocator *account, size_t capacity,
                                 buffer **result, sard_error *error);

/* tensor_allocate, in the memory of `t->device`. If `queue` is a stream of that device and has a
 * pool, the memory comes from there. `queue` may be NULL. */
sard_status device_tensor_allocate(tensor *t, const stream *queue, allocator *account,
                                   sard_error *error);

/* tensor_copy where either tensor or both are on the stream's device. Tensors that are strided or
 * overlap go through the host. A copy to the device ends with stream_finish. Not for strings. */
sard_status device_tensor_copy(stream *queue, const tensor *to, const tensor *from,
                               sard_error *error);

/* Finds the bytes that a tensor with elements covers. `*first` is an offset from its data. */
void tensor_extent(const tensor *t, int64_t *first, size_t *size);

#endif
