/* The functions that a step kind's `bind` uses. A typical `bind` gets its inputs from binder_read,
 * its outputs from binder_write, and passes both to a task that it adds with binder_emit.
 *
 * Every value has strides. Transpose, Slice, Reshape and the like change only those. A step either
 * accepts an input's present strides or asks for others, which costs a copy. This is how
 * channels-last activations pass from step to step although the graph has no layouts.
 *
 * The tensors that these functions return last as long as the plan, but their `data` is valid only
 * while a task runs. A task's arguments must therefore point to tensors, never to their data. What
 * a step reads or writes stays valid through all of its tasks, and no output overlaps an input.
 *
 * A GPU's steps get tensors on the device, and other steps get tensors on the host. The binder adds
 * the transfers.
 *
 * In mixed precision, a device stores some float32 values in 16 bits. These are called narrow.
 * binder_peek and binder_call always give the declared type. A step kind with `reads_narrow` reads
 * each value as it is stored, and any other step gets a float32 copy.
 *
 * The binder remembers its first failure. Later calls do nothing and return harmless values, so a
 * `bind` need not check them. */
#ifndef PLAN_BIND_BIND_H
#define PLAN_BIND_BIND_H

#include "plan/provider.h"

/* A task may leave its outputs unfinished if the run is cancelled or times out. */
typedef sard_status task_function(const void *arguments, op_runtime *runtime, sard_error *error);

/* Gives the value's type and shape, and an input's present strides, but no access to its data. */
const tensor *binder_peek(binder *b, const value *v);

/* Reads the value with its present strides, which may be zero or negative. A NULL value gives NULL,
 * as it does in binder_peek, binder_read_as and binder_read_dense. */
const tensor *binder_read(binder *b, const value *v);

/* Reads the value with these strides, which must be dense in some order of the axes. */
const tensor *binder_read_as(binder *b, const value *v, const int64_t *strides);
const tensor *binder_read_dense(binder *b, const value *v);
const tensor *read_channels_last(binder *b, const value *v);

/* Works like binder_read_as, and converts the value to this type of float, on a device. NULL
 * strides leave the choice to the binder. */
const tensor *binder_read_converted(binder *b, const value *v, const int64_t *strides,
                                    sard_type type);

/* The 16-bit type to which a matmul may round the value in this plan, or else its declared type. */
sard_type binder_factor_type(binder *b, const value *v);

/* The type in which this plan would like to store an output. */
sard_type binder_storage_type(binder *b, const value *v);

/* Gives an output memory. The strides are dense in some order of the axes; NULL is row-major. */
const tensor *binder_write(binder *b, const value *v, const int64_t *strides);

/* Works like binder_write, but may store a float32 value in a 16-bit type, on a device. Unless the
 * result is sure to fit that type, the step must use binder_overflow_check. */
const tensor *binder_write_as(binder *b, const value *v, const int64_t *strides, sard_type type);

/* Makes the value a view of a tensor from this binder, `offset` elements in. */
void binder_write_view(binder *b, const value *v, const tensor *source, const int64_t *strides,
                       int64_t offset);

/* Gives the step temporary memory, which is aligned to MEMORY_ALIGNMENT and not zeroed. */
const tensor *binder_scratch(binder *b, sard_type type, int64_t count);

/* Gives each worker at least `bytes` of host memory, which it finds with worker_memory. All tasks
 * share it, so it stays in the worker's cache, but its contents last for only one task. */
const tensor *binder_worker_space(binder *b, size_t bytes);

static inline void *worker_memory(const tensor *space, int worker) {
    return (char *)space->data + worker * space->strides[0];
}

/* Makes a view of a tensor from this binder, with the shape and strides of `layout`. */
const tensor *binder_view(binder *b, const tensor *source, const tensor *layout, int64_t offset);

/* Adds a task with a copy of its arguments. `kernel` is its name in profiles. */
void binder_emit(binder *b, const char *kernel, task_function *run, const void *arguments,
                 size_t size, double flops);

/* Works like binder_emit, for a task that only queues work on the runtime's stream. The work may be
 * captured in a CUDA graph, which then runs in place of the task until a tensor's data moves. */
void binder_emit_launch(binder *b, const char *kernel, task_function *run, const void *arguments,
                        size_t size, double flops);

/* Works like binder_emit_launch, for work that no CUDA graph may hold. */
void binder_emit_launch_outside_graph(binder *b, const char *kernel, task_function *run,
                                      const void *arguments, size_t size, double flops);

/* Gives a zeroed index_fault on the device. If a kernel sets it, the run fails, naming the node. */
const tensor *binder_index_check(binder *b, const node *n);

/* Gives `count` of those side by side, for numbers that must be from 0 to the fault's `size`. Each
 * subject is a constant text that names its number in the error. */
const tensor *binder_range_checks(binder *b, const node *n, const char *const *subjects, int count);

/* Gives a zeroed int32 on the device, which a kernel sets if an element that it stores in `written`
 * does not fit. The stage then runs again without narrow activations. Gives NULL unless `written`
 * holds a float32 value in float16. */
const tensor *binder_overflow_check(binder *b, const tensor *written);

/* Adds a copy between two tensors from this binder, of one shape and in one memory. They have one
 * type, unless they are floats on a device. */
void binder_copy(binder *b, const tensor *to, const tensor *from);
/* Adds a copy of `part` into `whole`, from position `start` of `axis` on. */
void binder_copy_part(binder *b, const tensor *whole, const tensor *part, int axis, int64_t start);

/* Gives zeroed memory that lasts as long as the plan. If it gives NULL, the caller just returns. */
void *binder_allocate(binder *b, size_t count, size_t item_size);

/* Stores a lack of memory as the binder's failure. */
void binder_fail_memory(binder *b);
bool binder_has_failed(const binder *b);

/* How many bytes into its block of memory a tensor from this binder starts. */
int64_t binder_offset(const tensor *t);

const void *binder_weights(const binder *b, int32_t number);

/* The number of threads in the thread pool. Every worker id in the plan's tasks is below it. */
int binder_threads(const binder *b);

/* Gives the call that the node's shape rule saw, to pass to an operator's geometry functions. It is
 * valid until the next use of the binder. */
op_call binder_call(binder *b, const node *n);

/* Binds a node on its plain kernel, when the step finds that it cannot take these shapes. */
sard_status binder_bind_plain(binder *b, const node *n);

/* Binds the step's nodes from number `first` on one at a time, when these shapes prevent fusing
 * them. Call it last, because it may reuse the memory of the step's earlier tensors. */
sard_status binder_bind_unfused(binder *b, const step *s, int first);

/* Binds one of the step's nodes by itself. Call it before the step reads or writes anything. */
void binder_bind_alone(binder *b, const step *s, int index);

/* Binds a smaller step, which the caller has formed from some of the present step's nodes. */
sard_status binder_bind_part(binder *b, const step *part);

/* Computes dense strides for `t`, ordering its axes as in `model`, which has the same rank. */
void strides_like(const tensor *t, const tensor *model, int64_t *strides);

/* Dense strides for [N, C, spatial...] with C innermost. */
void strides_channels_last(const tensor *t, int64_t *strides);

/* Whether the tensor has these strides, ignoring axes of size 1. An empty tensor always matches. */
bool strides_match(const tensor *t, const int64_t *strides);

#endif
