/* What a step kind's `bind` may use.
 *
 * At bind, every value has strides. Transpose, Slice, Reshape and the like only change those, and a
 * step either takes a value as it lies or asks for a layout, which costs a copy if it differs. That
 * is how channels-last activations pass from step to step with no layout in the graph.
 *
 * The tensors that these functions return last as long as the plan, and their `data` is right only
 * while a task runs. So a task's arguments point to tensors, never to their data. What a step reads
 * or writes stays valid through all of its tasks, and no output overlaps an input.
 *
 * A step of a device's provider gets tensors on that device, and any other step tensors on the
 * host. The binder adds the transfers.
 *
 * The first failure sticks, and later calls do nothing but return something harmless, so a `bind`
 * need not check them. */
#ifndef PLAN_BIND_BIND_H
#define PLAN_BIND_BIND_H

#include "plan/provider.h"

/* A task may leave its outputs unfinished once the team must stop. */
typedef sard_status task_function(const void *arguments, op_runtime *runtime, sard_error *error);

/* The value's type and shape. For an input of the step, also its strides as it lies. */
const tensor *binder_peek(binder *b, const value *v);

/* The value as it lies. Strides may be zero or negative. Each of these gives NULL for NULL. */
const tensor *binder_read(binder *b, const value *v);

/* The value with these strides, which must be dense in some order of the axes. */
const tensor *binder_read_as(binder *b, const value *v, const int64_t *strides);
const tensor *binder_read_dense(binder *b, const value *v);
const tensor *read_channels_last(binder *b, const value *v);

/* Gives the value memory, with strides that are dense in some order of the axes; row-major for
 * NULL. */
const tensor *binder_write(binder *b, const value *v, const int64_t *strides);

/* Makes the value a view of a tensor from this binder, `offset` elements in. */
void binder_write_view(binder *b, const value *v, const tensor *source, const int64_t *strides,
                       int64_t offset);

/* Memory, aligned to MEMORY_ALIGNMENT and not zeroed, for this step and any views of it. */
const tensor *binder_scratch(binder *b, sard_type type, int64_t count);

/* At least `bytes` of host memory for each worker, for one task at a time: see worker_memory. Every
 * task of the plan gets the same, so it stays in each worker's own cache. */
const tensor *binder_worker_space(binder *b, size_t bytes);

static inline void *worker_memory(const tensor *space, int worker) {
    return (char *)space->data + worker * space->strides[0];
}

/* Another view of the memory of a tensor from this binder, with the shape and strides of `layout`.
 */
const tensor *binder_view(binder *b, const tensor *source, const tensor *layout, int64_t offset);

/* Adds a task with a copy of its arguments. `kernel` is its name in profiles. */
void binder_emit(binder *b, const char *kernel, task_function *run, const void *arguments,
                 size_t size, double flops);

/* The same for a task that does nothing but queue work on the runtime's stream. It may be recorded,
 * and then replayed without being called, for as long as no tensor's data moves. */
void binder_emit_launch(binder *b, const char *kernel, task_function *run, const void *arguments,
                        size_t size, double flops);

/* What a kernel on a device leaves when it meets an index that is out of range. */
typedef struct index_fault {
    int32_t is_set, size;
    int64_t index;
} index_fault;

/* A zeroed index_fault on the step's device. If it gets set, the run fails and names the node. */
const tensor *binder_index_check(binder *b, const node *n);

/* Adds a copy between two tensors from this binder, of one type and shape and in one memory. */
void binder_copy(binder *b, const tensor *to, const tensor *from);

/* Writes `present` as `past` followed along `axis` by a tensor from this binder. */
const tensor *binder_join(binder *b, const value *present, const value *past, const tensor *recent,
                          int axis);

/* Zeroed memory that lasts as long as the plan, for tables. After NULL, just return. */
void *binder_allocate(binder *b, size_t count, size_t item_size);

const void *binder_weights(const binder *b, int32_t number);

/* The team's size: `worker` is below this in every task of the plan. */
int binder_threads(const binder *b);

/* The call that the node's shape rule saw, for an operator's geometry functions. It is valid until
 * the next use of the binder. */
op_call binder_call(binder *b, const node *n);

/* Binds a node on its plain kernel, when the step finds that it cannot take these shapes. */
sard_status binder_bind_plain(binder *b, const node *n);

/* For a guard that failed: binds the step's nodes from number `first` on, each by itself. Call it
 * last: the step's earlier tensors may be reused from here on. */
sard_status binder_bind_unfused(binder *b, const step *s, int first);

/* The same for one node, which the step may do before it reads or writes anything itself. */
void binder_bind_alone(binder *b, const step *s, int index);

/* Binds a step of the caller's making, over some of the nodes of the one being bound. */
sard_status binder_bind_part(binder *b, const step *part);

/* Strides in which the axes of `t` lie densely, in the order that they have in `model`, a tensor of
 * the same rank. */
void strides_like(const tensor *t, const tensor *model, int64_t *strides);

/* Dense strides for [N, C, spatial...] with C innermost. */
void strides_channels_last(const tensor *t, int64_t *strides);

/* Whether the tensor has these strides on every axis where it matters. */
bool strides_match(const tensor *t, const int64_t *strides);

#endif
