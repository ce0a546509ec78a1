#include "plan/run/state.h"

#include "base/device/pool.h"
#include "base/os/machine.h"
#include "ops/core/invoke.h"

sard_status executor_use_stream(executor *self, void *borrowed, sard_error *error) {
    return self->device.where ? offload_open(&self->device, borrowed, error) : SARD_OK;
}

/* Only these are ever guarded, since a run that defers computes every output. */
static const plan *last_stage_plans(const executor *self) {
    const subgraph_plan *main = self->prepared->main;
    return main->stage_count > 0 ? self->states[main->index].plans[main->stage_count - 1] : NULL;
}

sard_status executor_choose_stream(executor *self, const user_stream *chosen, sard_error *error) {
    if (!self->device.where)
        return SARD_OK;
    TRY(offload_open(&self->device, NULL, error));
    offload_take_report(&self->device, last_stage_plans(self));
    TRY(offload_switch_stream(&self->device, chosen, error));
    const subgraph_plan *main = self->prepared->main;
    bool is_one_plan = main->stage_count == 1 && !main->stages[0].is_dynamic;
    if (self->runtime.queue->is_captured && !is_one_plan)
        return stream_refuse_capture("the model has shapes that depend on data, control flow, or "
                                     "lengths that the host reads",
                                     error);
    return SARD_OK;
}

sard_status executor_follow(const executor *self, executor *earlier, sard_error *error) {
    if (!earlier || self->runtime.queue->is_captured)
        return SARD_OK;
    return offload_finish(&earlier->device, last_stage_plans(earlier), error);
}

sard_status executor_wait(executor *self, sard_error *error) {
    if (!self || !self->device.has_switched)
        return SARD_OK;
    return offload_wait(&self->device, last_stage_plans(self), error);
}

void executor_grow_caches(executor *self, bool grows) {
    self->grows = grows && self->prepared->host && !self->device.where;
}

void executor_allow_slices(executor *self) {
    self->may_slice = !self->device.where;
}

void executor_time_device(executor *self, bool is_on) {
    self->device.times_device = is_on && self->device.where && self->device.where->mark;
    self->device.device_milliseconds = 0;
}

double executor_device_milliseconds(const executor *self) {
    bool is_timed = self->device.times_device && !self->log->is_on && !self->runtime.queue->defers;
    return is_timed ? self->device.device_milliseconds : -1;
}

void executor_set_random(executor *self, random_origin origin) {
    self->runtime.random.origin = origin;
}

stream *executor_stream(const executor *self) {
    return self->runtime.queue;
}

/* Frees the slabs, and the plans of much larger runs, whose tables grow with their shapes. */
static void give_back_memory(executor *self, size_t needed) {
    executor_drop_slab(self);
    offload_give_back_memory(&self->device);
    for (const subgraph_plan *sub = self->prepared->subgraphs; self->states && sub; sub = sub->next)
        executor_drop_plans(self, sub, needed);
    for (int i = 0; i < MOST_SELECTIONS; i++)
        if (self->selections[i].pruned.wanted)
            executor_drop_plans(self, &self->selections[i].pruned, needed);
}

sard_status executor_run(executor *self, const tensor *const *inputs, tensor *const *output_buffers,
                         tensor *outputs, sard_error *error) {
    int64_t start = self->log->is_on ? clock_nanoseconds() : 0;
    arena_reset(&self->runtime.strings);
    self->runtime.random = (random_state){.origin = self->runtime.random.origin,
                                          .draws_by_node.memory = &self->runtime.strings};
    self->needed = 0;
    TRY(executor_use_stream(self, NULL, error));
    sard_status status =
        executor_run_graph(self, self->main, inputs, output_buffers, outputs, error);
    stream *queue = self->runtime.queue;
    /* Freeing waits for deferred work, so a run that defers keeps the memory that it finds. */
    bool defers = queue && queue->defers;
    if (defers && status != SARD_OK)
        stream_finish(queue, NULL); /* binding may have queued an upload */
    else if (queue && !defers)
        device_pool_end_run(queue->pool);
    if (status == SARD_MEMORY_LIMIT || status == SARD_OUT_OF_MEMORY) {
        self->retained = (retention){0};
        give_back_memory(self, 0);
    } else if (!defers && retention_count_run(&self->retained, self->needed)) {
        give_back_memory(self, self->needed);
    }
    if (self->log->is_on)
        profile_record(self->log, NULL, NULL, 0, start);
    return status;
}

bool executor_create_state(executor *self, const subgraph_plan *sub, arena *memory) {
    int64_t most_tensors = 0;
    for (int index = 0; index < sub->stage_count; index++) {
        const node *n = sub->stages[index].steps[0]->nodes[0];
        most_tensors = max_i64(most_tensors, (int64_t)n->input_count + n->output_count);
    }
    subgraph_state *state = &self->states[sub->index];
    state->frame = arena_array(memory, (size_t)sub->slot_count, sizeof(tensor));
    state->plans = arena_array(memory, (size_t)sub->stage_count, sizeof(plan *));
    state->call_tensors = arena_array(memory, (size_t)most_tensors, sizeof(tensor *));
    return state->frame && state->plans && state->call_tensors;
}

sard_status executor_create(const program *prepared, thread_pool *pool, profile *log,
                            executor **result, sard_error *error) {
    allocator *account = prepared->unit->memory.account;
    executor *self = memory_allocate(account, sizeof *self);
    if (!self)
        return fail_memory(error);
    *self = (executor){.runtime = {.account = account,
                                   .pool = pool,
                                   .scratch = {.account = account},
                                   .strings = {.account = account},
                                   .run_subgraph = executor_run_subgraph},
                       .prepared = prepared,
                       .main = prepared->main,
                       .log = log,
                       .memory.account = account,
                       .device = {.where = prepared->device, .runtime = &self->runtime, .log = log},
                       .reported.memory = &self->memory};
    self->states = arena_array(&self->memory, (size_t)prepared->subgraph_count + MOST_SELECTIONS,
                               sizeof *self->states);
    bool is_whole = self->states != NULL;
    int64_t most_values = 0;
    for (const subgraph_plan *sub = prepared->subgraphs; is_whole && sub; sub = sub->next) {
        is_whole = executor_create_state(self, sub, &self->memory);
        most_values = max_i64(most_values, sub->source->value_count);
    }
    if (is_whole)
        self->operands = arena_array(&self->memory, (size_t)most_values, sizeof(operand *));
    if (!self->operands) {
        executor_destroy(self);
        return fail_memory(error);
    }
    *result = self;
    return SARD_OK;
}

void executor_destroy(executor *self) {
    if (!self)
        return;
    executor_wait(self, NULL);
    offload_close(&self->device);
    give_back_memory(self, SIZE_MAX);
    for (int i = 0; i < MOST_SELECTIONS; i++)
        arena_destroy(&self->selections[i].memory);
    op_runtime_destroy(&self->runtime);
    arena_destroy(&self->memory);
    memory_free(self);
}
