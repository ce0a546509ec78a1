#include "plan/run/executor.h"

#include "base/device/pool.h"
#include "base/guard.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "ops/core/invoke.h"
#include "ops/core/registry.h"
#include "plan/bind/in_place.h"
#include "plan/bind/join.h"
#include "plan/bind/journal.h"
#include "plan/bind/slack.h"
#include "plan/device/offload.h"
#include "plan/prepare/stages.h"
#include "plan/run/retention.h"

enum {
    PLANS_PER_STAGE = 8,
    MOST_SELECTIONS = 8
};

typedef struct subgraph_state {
    tensor *frame;
    plan **plans;                /* for each stage, the most recently used first */
    const tensor **call_tensors; /* for the inputs and outputs of a dynamic step */
} subgraph_state;

/* The main graph's plan, pruned to some of its outputs. */
typedef struct selection {
    arena memory;         /* also holds its subgraph_state */
    subgraph_plan pruned; /* `wanted` is NULL while the selection is unused */
    uint64_t last_use;
} selection;

struct executor {
    op_runtime runtime; /* first, so that a call's runtime leads back here */
    const program *prepared;
    profile *log;
    arena memory;
    subgraph_state *states;    /* for the program's subgraph plans, then the selections */
    const subgraph_plan *main; /* the program's, or a selection's */
    selection selections[MOST_SELECTIONS];
    uint64_t selection_clock;
    operand **operands;
    /* Stages run one at a time, and nothing in the slab outlives its stage, so all share it. */
    char *slab;
    size_t slab_size;
    size_t needed; /* the largest footprint among this run's plans */
    retention retained;
    bool grows;      /* for the graph that is running */
    bool is_wide;    /* the stage that is running has overflowed in float16 */
    bool has_warned; /* of an overflow */
    offload device;
    table reported;
};

static size_t plan_footprint(const plan *bound) {
    return size_add(size_add(bound->slab_size, bound->device_slab_size), bound->memory.size);
}

static bool plan_fits(const plan *bound, const subgraph_plan *sub, const stage *current,
                      const tensor *frame, tensor *const *output_buffers, bool grows) {
    if (bound->grows != grows || !inputs_fit(bound, current, frame))
        return false;
    for (const growth *item = bound->growths; output_buffers && item; item = item->next)
        if (output_buffers[current->outputs[item->output].result])
            return false;
    for (int i = 0; i < current->output_count; i++) {
        const stage_value *leaving = &current->outputs[i];
        if (leaving->result >= 0 &&
            (bound->outputs[i]->view.device != output_device(output_buffers, leaving->result) ||
             bound->outputs[i]->shares_past != shares_past(sub, leaving, frame, output_buffers)))
            return false;
    }
    return true;
}

/* A plan that has just extended a cache will hardly be wanted again, since the next past is longer.
 * So it is bound again for the new shapes, if that is cheaper than making a new plan. */
static sard_status bind_stage(executor *self, const subgraph_plan *sub, int index,
                              tensor *const *output_buffers, plan **result, sard_error *error) {
    const subgraph_state *state = &self->states[sub->index];
    plan *latest = state->plans[index];
    bool decodes = self->grows && latest && latest->growths;
    bind_request request = {.prepared = self->prepared,
                            .owner = sub,
                            .stage = &sub->stages[index],
                            .frame = state->frame,
                            .operands = self->operands,
                            .runtime = &self->runtime,
                            .error = error,
                            .output_buffers = output_buffers,
                            .reported = &self->reported,
                            .grows = self->grows,
                            .keeps_journal = decodes,
                            .is_wide = self->is_wide};
    int64_t start = self->log->is_on ? clock_nanoseconds() : 0;
    bool is_again = decodes && journal_pays(latest, request.stage);
    if (is_again) {
        state->plans[index] = latest->next_in_cache;
        sard_status status = plan_bind_again(&request, *result = latest);
        if (status != SARD_OK) {
            plan_destroy(latest);
            return status;
        }
    } else {
        TRY(plan_bind(&request, result));
    }
    if (self->log->is_on)
        profile_record(self->log, NULL, is_again ? "bind_again" : "bind", 0, start);
    return SARD_OK;
}

static sard_status find_plan(executor *self, const subgraph_plan *sub, int index,
                             tensor *const *output_buffers, plan **result, sard_error *error) {
    const subgraph_state *state = &self->states[sub->index];
    plan **cache = &state->plans[index], **entry = cache;
    bool is_captured = self->runtime.queue && self->runtime.queue->is_captured;
    for (int count = 1; *entry && ((*entry)->is_wide != self->is_wide ||
                                   !plan_fits(*entry, sub, &sub->stages[index], state->frame,
                                              output_buffers, self->grows));
         count++) {
        if (count == PLANS_PER_STAGE && !is_captured) {
            plan_destroy(*entry);
            *entry = NULL;
        } else {
            entry = &(*entry)->next_in_cache;
        }
    }
    *result = *entry;
    if (*entry)
        *entry = (*entry)->next_in_cache;
    else if (is_captured)
        return stream_refuse_capture(NEEDS_WARM_UP, error);
    else
        TRY(bind_stage(self, sub, index, output_buffers, result, error));
    (*result)->next_in_cache = *cache;
    *cache = *result;
    return SARD_OK;
}

static void drop_slab(executor *self) {
    memory_free(self->slab);
    self->slab = NULL;
    self->slab_size = 0;
}

static void guard_slab(const executor *self, const plan *bound) {
    guard_forbid(self->slab, self->slab_size);
    for (const storage *memory = bound->storages; memory; memory = memory->next)
        if (memory->place == PLACE_SLAB && !memory->device)
            guard_allow(self->slab + memory->offset, memory->size);
}

/* From this size on, huge pages save more than their first touch costs. */
#define HUGE_SLAB ((size_t)16 << 20)

static sard_status enter_slab(executor *self, plan *bound, sard_error *error) {
    if (bound->slab_size > self->slab_size) {
        /* A slab that is only just too small will be so again: decoding adds a little each run. */
        size_t size = self->slab_size + self->slab_size / 4;
        drop_slab(self);
        if (size > bound->slab_size)
            self->slab = memory_allocate_lasting(self->runtime.account, size);
        if (!self->slab)
            self->slab = memory_allocate_lasting(self->runtime.account, size = bound->slab_size);
        if (!self->slab)
            return fail_memory(error);
        if (size >= HUGE_SLAB)
            memory_expect_filling(self->slab);
        self->slab_size = size;
    }
    if (bound->slab != self->slab)
        for (const storage *memory = bound->storages; memory; memory = memory->next)
            if (memory->place == PLACE_SLAB && !memory->device)
                storage_move(memory, self->slab + memory->offset);
    bound->slab = self->slab;
    if (GUARD_BYTES > 0)
        guard_slab(self, bound);
    return SARD_OK;
}

static sard_status connect_stage(executor *self, const plan *bound, const stage *current,
                                 tensor *frame, tensor *const *output_buffers, sard_error *error) {
    for (int i = 0; i < current->input_count; i++)
        if (!current->inputs[i].is_key)
            storage_move(bound->inputs[i]->storage, frame[current->inputs[i].slot].data);
    slack_connect(bound, current, frame);
    for (const growth *item = bound->growths; item; item = item->next)
        TRY(growth_connect(item, bound, current, frame, self->runtime.account, self->log, error));
    for (int i = 0; i < current->output_count; i++) {
        const stage_value *leaving = &current->outputs[i];
        const tensor *planned = &bound->outputs[i]->view;
        const tensor *output_buffer =
            output_buffers && leaving->result >= 0 ? output_buffers[leaving->result] : NULL;
        tensor *output = &frame[leaving->slot];
        if (output->buffer) /* it has grown */
            continue;
        if (output_buffer && output_buffer->type == planned->type &&
            tensor_same_shape(output_buffer, planned)) {
            *output = tensor_share(output_buffer);
        } else {
            *output = *planned;
            TRY(device_tensor_allocate(output, self->runtime.queue, self->runtime.account, error));
        }
        storage_move(bound->outputs[i]->storage, output->data);
    }
    return SARD_OK;
}

/* Replaces a tensor that is strided or on the device with a dense copy on the host. */
static sard_status make_dense(executor *self, tensor *t, sard_error *error) {
    if (!t->data || (!t->device && (t->kind != SARD_KIND_TENSOR || tensor_is_dense(t))))
        return SARD_OK;
    tensor dense = *t;
    dense.device = NULL;
    TRY(tensor_allocate(&dense, self->runtime.account, error));
    sard_status status = SARD_OK;
    if (t->device)
        status = device_tensor_copy(self->runtime.queue, &dense, t, error);
    else
        tensor_copy(&dense, t);
    tensor_release(t);
    *t = dense;
    return status;
}

static sard_status run_planned(executor *self, const subgraph_plan *sub, int index,
                               tensor *const *output_buffers, sard_error *error) {
    const stage *current = &sub->stages[index];
    tensor *frame = self->states[sub->index].frame;
    for (int i = 0; i < current->input_count; i++)
        if (current->inputs[i].is_key)
            TRY(make_dense(self, &frame[current->inputs[i].slot], error));
    plan *bound;
    TRY(find_plan(self, sub, index, output_buffers, &bound, error));
    if (plan_footprint(bound) > self->needed)
        self->needed = plan_footprint(bound);
    TRY(enter_slab(self, bound, error));
    TRY(connect_stage(self, bound, current, frame, output_buffers, error));
    if (self->device.where)
        return offload_run(&self->device, bound, current,
                           sub == self->main && index == sub->stage_count - 1, error);
    thread_pool *pool = self->runtime.pool;
    unsigned done = 0;
    for (const task *work = bound->tasks; work; work = work->next) {
        int64_t start = self->log->is_on ? clock_nanoseconds() : 0;
        TRY(work->run(work->arguments, &self->runtime, error));
        if (self->log->is_on)
            profile_record(self->log, work->step, work->kernel, work->flops, start);
        /* A long task polls by itself, so the clock need not be read after each short one. */
        if (++done % 8 == 0 || atomic_load_explicit(&pool->stop, memory_order_relaxed) != SARD_OK)
            TRY(thread_pool_check(pool, error));
    }
    return SARD_OK;
}

/* Works like op_evaluate, but the outputs lie in an arena, so that a token allocates nothing. */
static sard_status evaluate_length(const op_call *call) {
    TRY(op_infer(call));
    for (int i = 0; i < call->output_count; i++) {
        tensor *output = call->outputs[i];
        if (!(output->data = arena_allocate(&call->runtime->strings, tensor_bytes(output))))
            return fail_memory(call->error);
    }
    return op_compute(call);
}

static sard_status run_dynamic(executor *self, const subgraph_plan *sub, const step *s,
                               sard_error *error) {
    const subgraph_state *state = &self->states[sub->index];
    const node *n = s->nodes[0];
    const tensor **tensors = state->call_tensors;
    for (int i = 0; i < n->input_count; i++) {
        const value *input = n->inputs[i];
        if (input && !input->is_constant) {
            tensors[i] = &state->frame[sub->slots[input->id]];
            /* A captured value only passes through to a subgraph, so it may stay on the device. One
             * that an If captures may also stay strided. */
            bool passes = tensors[i]->device || (self->grows && n->op == &op_if);
            if ((!passes || i < n->input_count - n->capture_count) &&
                !(n->op->flags & OP_READS_SHAPE))
                TRY(make_dense(self, &state->frame[sub->slots[input->id]], error));
        } else {
            tensors[i] = input ? &input->facts : NULL;
        }
    }
    for (int i = 0; i < n->output_count; i++)
        tensors[n->input_count + i] = &state->frame[sub->slots[n->outputs[i]->id]];
    op_call call = call_on_tensors(n, tensors, &self->runtime, error);
    /* The steps of a subgraph add their own events to the profile. */
    bool is_timed = self->log->is_on && !node_subgraph(n, 0);
    int64_t start = is_timed ? clock_nanoseconds() : 0;
    TRY(s->is_length ? evaluate_length(&call) : op_evaluate(&call));
    if (is_timed)
        profile_record(self->log, s, s->is_length ? "shape" : "plain", 0, start);
    return SARD_OK;
}

static void release_last(tensor *frame, const stage_value *stage_values, int count) {
    for (int i = 0; i < count; i++)
        if (stage_values[i].is_last)
            tensor_release(&frame[stage_values[i].slot]);
}

/* Repeats a stage in which a value did not fit float16. Every run tries float16 first, so that its
 * result does not depend on the runs before it. */
static sard_status run_wide(executor *self, const subgraph_plan *sub, int index,
                            tensor *const *output_buffers, sard_error *error) {
    const stage *current = &sub->stages[index];
    const subgraph_state *state = &self->states[sub->index];
    const node *blamed = state->plans[index]->overflowed;
    if (!self->has_warned)
        log_message(SARD_LOG_WARNING,
                    "%s '%s' met a value that does not fit float16. Such runs are repeated in "
                    "float32, which is slow; if they are common, convert the model to bf16",
                    blamed->op->name, blamed->name);
    for (int i = 0; i < current->output_count; i++)
        tensor_release(&state->frame[current->outputs[i].slot]);
    self->is_wide = self->has_warned = self->device.has_overflowed = true;
    sard_status status = run_planned(self, sub, index, output_buffers, error);
    self->is_wide = false;
    return status;
}

static sard_status run_stages(executor *self, const subgraph_plan *sub,
                              tensor *const *output_buffers, sard_error *error) {
    tensor *frame = self->states[sub->index].frame;
    for (int index = 0; index < sub->stage_count; index++) {
        const stage *current = &sub->stages[index];
        if (current->is_dynamic)
            TRY(run_dynamic(self, sub, current->steps[0], error));
        else
            TRY(run_planned(self, sub, index, output_buffers, error));
        if (!current->is_dynamic && self->states[sub->index].plans[index]->overflowed)
            TRY(run_wide(self, sub, index, output_buffers, error));
        release_last(frame, current->inputs, current->input_count);
        release_last(frame, current->outputs, current->output_count);
    }
    return SARD_OK;
}

/* Does what tensor_share does without copying the struct twice, which shows in a tiny run. */
static void share_into(tensor *to, const tensor *from) {
    *to = *from;
    if (from->buffer)
        from->buffer->references++;
}

static sard_status run_subgraph_plan(executor *self, const subgraph_plan *sub,
                                     const tensor *const *inputs, tensor *const *output_buffers,
                                     tensor *outputs, sard_error *error) {
    tensor *frame = self->states[sub->index].frame;
    for (int i = 0; i < sub->source->input_count; i++) {
        share_into(&frame[i], inputs[i]);
        if (sub == self->main && frame[i].kind == SARD_KIND_TENSOR &&
            sub->source->inputs[i]->facts.rank == 0)
            frame[i].rank = 0;
    }
    sard_status status = run_stages(self, sub, output_buffers, error);
    const node *results = sub->source->results;
    bool fetches = self->device.where && sub != self->main;
    for (int i = 0; fetches && status == SARD_OK && i < results->input_count; i++)
        if (!results->inputs[i]->is_constant)
            status = make_dense(self, &frame[sub->slots[results->inputs[i]->id]], error);
    for (int i = 0; status == SARD_OK && i < results->input_count; i++) {
        const value *v = results->inputs[i];
        if (subgraph_computes(sub, i))
            share_into(&outputs[i], v->is_constant ? &v->facts : &frame[sub->slots[v->id]]);
    }
    for (int slot = 0; slot < sub->slot_count; slot++)
        tensor_release(&frame[slot]);
    return status;
}

static sard_status run_subgraph(const op_call *call, const graph *body, const tensor *const *inputs,
                                tensor *outputs) {
    executor *self = (executor *)call->runtime;
    TRY(op_poll(call));
    bool grew = self->grows;
    self->grows = grew && call->node->op == &op_if;
    sard_status status = run_subgraph_plan(self, program_subgraph_plan(self->prepared, body),
                                           inputs, NULL, outputs, call->error);
    self->grows = grew;
    return status;
}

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

sard_status executor_wait(executor *self, sard_error *error) {
    if (!self || !self->device.has_switched)
        return SARD_OK;
    return offload_wait(&self->device, last_stage_plans(self), error);
}

void executor_grow_caches(executor *self, bool grows) {
    self->grows = grows && self->prepared->host && !self->device.where;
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

/* Destroys the plans that are oversized for runs that need `needed` bytes, or all for SIZE_MAX. */
static void drop_plans(executor *self, const subgraph_plan *sub, size_t needed) {
    plan **plans = self->states[sub->index].plans;
    for (int index = 0; plans && index < sub->stage_count; index++) {
        for (plan **entry = &plans[index], *bound; (bound = *entry);) {
            if (needed == SIZE_MAX || is_oversized(plan_footprint(bound), needed)) {
                *entry = bound->next_in_cache;
                plan_destroy(bound);
            } else {
                entry = &bound->next_in_cache;
            }
        }
    }
}

/* Frees the slabs, and the plans of much larger runs, whose tables grow with their shapes. */
static void give_back_memory(executor *self, size_t needed) {
    drop_slab(self);
    offload_give_back_memory(&self->device);
    for (const subgraph_plan *sub = self->prepared->subgraphs; self->states && sub; sub = sub->next)
        drop_plans(self, sub, needed);
    for (int i = 0; i < MOST_SELECTIONS; i++)
        if (self->selections[i].pruned.wanted)
            drop_plans(self, &self->selections[i].pruned, needed);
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
        run_subgraph_plan(self, self->main, inputs, output_buffers, outputs, error);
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

static bool create_state(executor *self, const subgraph_plan *sub, arena *memory) {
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

static bool selects(const subgraph_plan *sub, const unsigned char *wanted) {
    for (int i = 0; i < sub->source->results->input_count; i++)
        if (subgraph_computes(sub, i) != (wanted[i] != 0))
            return false;
    return true;
}

static sard_status replace_selection(executor *self, selection *oldest, const unsigned char *wanted,
                                     sard_error *error) {
    const subgraph_plan *whole = self->prepared->main;
    if (oldest->pruned.wanted)
        drop_plans(self, &oldest->pruned, SIZE_MAX);
    arena_destroy(&oldest->memory);
    *oldest = (selection){.memory.account = self->runtime.account};
    int count = whole->source->results->input_count;
    bool *flags = arena_array(&oldest->memory, (size_t)count, sizeof *flags);
    if (!flags)
        return fail_memory(error);
    for (int i = 0; i < count; i++)
        flags[i] = wanted[i] != 0;
    subgraph_plan pruned;
    sard_status status =
        subgraph_prune(whole, flags, &oldest->memory, &self->runtime.scratch, &pruned, error);
    arena_reset(&self->runtime.scratch);
    TRY(status);
    pruned.index = self->prepared->subgraph_count + (int)(oldest - self->selections);
    if (!create_state(self, &pruned, &oldest->memory))
        return fail_memory(error);
    oldest->pruned = pruned;
    return SARD_OK;
}

sard_status executor_select_outputs(executor *self, const unsigned char *wanted,
                                    sard_error *error) {
    self->main = self->prepared->main;
    if (!wanted || selects(self->main, wanted))
        return SARD_OK;
    selection *found = NULL, *oldest = self->selections;
    for (selection *each = oldest; !found && each < self->selections + MOST_SELECTIONS; each++) {
        if (each->pruned.wanted && selects(&each->pruned, wanted))
            found = each;
        else if (each->last_use < oldest->last_use)
            oldest = each;
    }
    if (!found)
        TRY(replace_selection(self, found = oldest, wanted, error));
    found->last_use = ++self->selection_clock;
    self->main = &found->pruned;
    return SARD_OK;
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
                                   .run_subgraph = run_subgraph},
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
        is_whole = create_state(self, sub, &self->memory);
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
