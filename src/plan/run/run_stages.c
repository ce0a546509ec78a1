/* Runs a graph's stages in order, and passes their values on through its frame. */
#include "plan/run/state.h"

#include "base/device/pool.h"
#include "base/guard.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "ops/core/invoke.h"
#include "ops/core/registry.h"
#include "plan/bind/join.h"
#include "plan/bind/slack.h"
#include "plan/run/tasks.h"

void executor_drop_slab(executor *self) {
    memory_free(self->slab);
    self->slab = NULL;
    self->slab_size = 0;
}

/* From this size on, huge pages save more than their first touch costs. */
#define HUGE_SLAB ((size_t)16 << 20)

static sard_status reserve_slab(executor *self, const plan *bound, sard_error *error) {
    if (bound->slab_size > self->slab_size) {
        /* A slab that is only just too small will be so again: decoding adds a little each run. */
        size_t size = self->slab_size + self->slab_size / 4;
        executor_drop_slab(self);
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
    guard_forbid(self->slab, self->slab_size);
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
    TRY(executor_find_plan(self, sub, index, output_buffers, &bound, error));
    if (plan_footprint(bound) > self->needed)
        self->needed = plan_footprint(bound);
    TRY(reserve_slab(self, bound, error));
    TRY(connect_stage(self, bound, current, frame, output_buffers, error));
    if (bound->slices)
        return plan_run_slices(bound, current, frame, self->slab, &self->runtime, self->log, error);
    plan_enter_slab(bound, self->slab);
    if (self->device.where)
        return offload_run(&self->device, bound, current,
                           sub == self->main && index == sub->stage_count - 1, error);
    return plan_run_tasks(bound, &self->runtime, self->log, error);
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

sard_status executor_run_graph(executor *self, const subgraph_plan *sub,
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

sard_status executor_run_subgraph(const op_call *call, const graph *body,
                                  const tensor *const *inputs, tensor *outputs) {
    executor *self = (executor *)call->runtime;
    TRY(op_poll(call));
    bool grew = self->grows;
    self->grows = grew && call->node->op == &op_if;
    sard_status status = executor_run_graph(self, program_subgraph_plan(self->prepared, body),
                                            inputs, NULL, outputs, call->error);
    self->grows = grew;
    return status;
}
