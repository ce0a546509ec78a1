/* Binds a stage: runs the shape rules on constants, and lets each step emit its tasks. */
#include "plan/bind/plan.h"

#include "base/log.h"
#include "ops/core/invoke.h"
#include "ops/core/registry.h"
#include "ops/core/resolve.h"
#include "plan/bind/cache.h"
#include "plan/bind/in_place.h"
#include "plan/bind/join.h"
#include "plan/bind/journal.h"
#include "plan/bind/slices.h"

static sard_status reserve_call(binder *b, const node *n) {
    size_t count = (size_t)n->input_count + (size_t)n->output_count;
    const tensor **tensors = memory_reserve(b->plan->memory.account, b->call_tensors,
                                            &b->call_capacity, count, sizeof(tensor *));
    if (!tensors)
        return fail_memory(b->request->error);
    b->call_tensors = tensors;
    return SARD_OK;
}

op_call call_on_tensors(const node *n, const tensor **tensors, op_runtime *runtime,
                        sard_error *error) {
    return (op_call){.node = n,
                     .parameters = n->parameters,
                     .inputs = tensors,
                     .outputs = (tensor *const *)(tensors + n->input_count),
                     .input_count = n->input_count,
                     .output_count = n->output_count,
                     .runtime = runtime,
                     .error = error};
}

op_call binder_call(binder *b, const node *n) {
    for (int i = 0; i < n->input_count; i++)
        b->call_tensors[i] = binder_peek(b, n->inputs[i]);
    for (int i = 0; i < n->output_count; i++)
        b->call_tensors[n->input_count + i] = binder_peek(b, n->outputs[i]);
    return call_on_tensors(n, b->call_tensors, b->request->runtime, b->request->error);
}

static sard_status infer_node(binder *b, const node *n) {
    TRY(reserve_call(b, n));
    operand **operands = b->request->operands;
    for (int i = 0; b->record && i < n->input_count; i++)
        if (n->inputs[i] && !n->inputs[i]->is_constant)
            journal_add_note(b, (note){.kind = NOTE_INPUT, .subject = operands[n->inputs[i]->id]});
    for (int i = 0; !b->is_again && i < n->output_count; i++) {
        int id = n->outputs[i]->id;
        operands[id] = binder_new_operand(b, NULL);
        journal_note(b, (note){.kind = NOTE_OUTPUT, .subject = operands[id], .number = id});
    }
    TRY(b->status);
    op_call call = binder_call(b, n);
    for (int i = 0; n->op->host_inputs && i < n->input_count; i++)
        if (input_in(i, n->op->host_inputs) && call.inputs[i] && !call.inputs[i]->data)
            return op_blame(n, op_fail(&call, "input %d is not known in time", i), call.error);
    return op_infer(&call);
}

static void fix_in_plan(binder *b, operand *target) {
    tensor_set_dense_strides(&target->view);
    target->view.data = binder_allocate(b, 1, tensor_bytes(&target->view));
    binder_give_storage(b, target, PLACE_FIXED);
}

/* Whether evaluating the step now is possible, and cheaper than doing so in every run. */
static bool is_worth_evaluating(binder *b, const step *s) {
    const node *n = s->nodes[0];
    if (s->is_early || n->op->flags & OP_READS_SHAPE)
        return true;
    if (s->node_count > 1 || s->parameters || n->op->flags & OP_RANDOM)
        return false;
    for (int i = 0; i < n->input_count; i++) {
        const tensor *input = binder_peek(b, n->inputs[i]);
        if (input && (!input->data || !tensor_is_dense(input)))
            return false;
    }
    /* Plain and fast kernels round differently, so for floats the sizes at hand may not decide. */
    for (int i = 0; i < n->output_count; i++) {
        const tensor *output = binder_peek(b, n->outputs[i]);
        if (tensor_count(output) > SMALL_TENSOR || output->type == SARD_STRING ||
            (type_is_float(output->type) && facts_count(&n->outputs[i]->facts) < 0))
            return false;
    }
    return true;
}

static sard_status evaluate(binder *b, const node *n) {
    for (int i = 0; i < n->output_count; i++)
        fix_in_plan(b, b->request->operands[n->outputs[i]->id]);
    TRY(b->status);
    op_call call = binder_call(b, n);
    return op_compute(&call);
}

static sard_status run_plain(const void *arguments, op_runtime *runtime, sard_error *error) {
    op_call call = *(const op_call *)arguments;
    call.runtime = runtime;
    call.error = error;
    return op_compute(&call);
}

/* Logs, once for each executor, that a GPU's node falls back on the CPU for these shapes. */
static sard_status report_fallback(const binder *b, const node *n) {
    table *reported = b->request->reported;
    if (b->request->is_rehearsal || table_find(reported, n, sizeof *n))
        return SARD_OK;
    log_message(SARD_LOG_WARNING, "%s '%s' runs on the CPU: %s has no kernel for these shapes",
                n->op->name, n->name, b->step->provider->name);
    return table_put(reported, n, sizeof *n, reported) ? SARD_OK : fail_memory(b->request->error);
}

sard_status binder_bind_plain(binder *b, const node *n) {
    if (b->step->provider && b->step->provider->device)
        TRY(report_fallback(b, n));
    b->place = NULL;
    const tensor **tensors =
        binder_allocate(b, (size_t)n->input_count + (size_t)n->output_count, sizeof(tensor *));
    if (!tensors)
        return b->status;
    for (int i = 0; i < n->input_count; i++)
        tensors[i] = binder_read_dense(b, n->inputs[i]);
    const tensor **outputs = tensors + n->input_count;
    if (n->op == &op_tensor_scatter)
        outputs[0] = binder_write_in_place(b, n->outputs[0], n->inputs[0]);
    for (int i = 0; i < n->output_count; i++)
        if (!outputs[i])
            outputs[i] = binder_write(b, n->outputs[i], NULL);
    op_call call = call_on_tensors(n, tensors, b->request->runtime, b->request->error);
    binder_emit(b, "plain", run_plain, &call, sizeof call, 0);
    return b->status;
}

static sard_status bind_views(binder *b, const node *n) {
    /* A view stays with its source. A constant that has a copy on the device is viewed there. */
    const value *viewed = n->inputs[0];
    struct device_constant *const *device_constants = b->request->owner->device_constants;
    b->place = device_constants && device_constants[viewed->id] ? b->request->prepared->device
                                                                : binder_peek(b, viewed)->device;
    b->reads_narrow = binder_peek(b, n->outputs[0])->type == SARD_FLOAT32;
    const tensor *source = binder_read(b, n->inputs[0]);
    op_call call = binder_call(b, n);
    int64_t strides[MAX_RANK], offset = 0;
    for (int i = 0; i < n->output_count; i++) {
        if (tensor_count(call.outputs[i]) == 0) {
            fix_in_plan(b, b->request->operands[n->outputs[i]->id]);
            continue;
        }
        b->call_tensors[0] = source;
        if (!n->op->view(&call, i, strides, &offset)) {
            b->call_tensors[0] = source = binder_read_dense(b, n->inputs[0]);
            TRY(b->status);
            offset = 0;
            if (!n->op->view(&call, i, strides, &offset))
                return op_blame(n, op_fail(&call, "output %d is not a view", i), call.error);
        }
        binder_write_view(b, n->outputs[i], source, strides, offset);
    }
    return b->status;
}

static bool skip_if_empty(binder *b, const step *s) {
    for (int k = 0; k < s->node_count; k++)
        for (int i = 0; i < s->nodes[k]->output_count; i++)
            if (tensor_count(binder_peek(b, s->nodes[k]->outputs[i])) > 0)
                return false;
    for (int k = 0; k < s->node_count; k++)
        for (int i = 0; i < s->nodes[k]->output_count; i++)
            fix_in_plan(b, b->request->operands[s->nodes[k]->outputs[i]->id]);
    return true;
}

static sard_status bind_inferred(binder *b, const step *s) {
    const node *n = s->nodes[0];
    b->time++;
    b->reads_narrow = s->kind && s->kind->reads_narrow;
    if (skip_if_empty(b, s) || binder_grow_concat(b, s))
        return b->status;
    if (is_worth_evaluating(b, s))
        return evaluate(b, n);
    if (s->kind) {
        b->place = s->provider->device;
        sard_status status = s->kind->bind(b, s);
        return b->status != SARD_OK ? b->status : status;
    }
    bool can_view = n->op->view && b->request->prepared->host &&
                    !type_in(binder_peek(b, n->inputs[0])->type, TYPES_PACKED);
    return can_view ? bind_views(b, n) : binder_bind_plain(b, n);
}

void binder_bind_alone(binder *b, const step *s, int index) {
    if (b->status != SARD_OK)
        return;
    step alone = {.nodes = &s->nodes[index], .node_count = 1};
    for (const step_kind *const *kind = s->provider->kinds; *kind && !alone.kind; kind++)
        if ((*kind)->accepts && (*kind)->accepts(s->nodes[index]))
            alone = (step){
                .provider = s->provider, .kind = *kind, .nodes = &s->nodes[index], .node_count = 1};
    b->status = bind_inferred(b, &alone);
    b->place = s->provider->device; /* a view or a plain kernel may have changed it */
    b->reads_narrow = s->kind->reads_narrow;
}

sard_status binder_bind_part(binder *b, const step *part) {
    TRY(b->status);
    return bind_inferred(b, part);
}

sard_status binder_bind_unfused(binder *b, const step *s, int first) {
    for (int k = first; k < s->node_count; k++)
        binder_bind_alone(b, s, k);
    return b->status;
}

static sard_status bind_input(binder *b, const stage_value *entering, operand **result) {
    const tensor *given = &b->request->frame[entering->slot];
    sard_type expected = entering->value->facts.type;
    /* The steps were chosen by the value's facts, so the tensor must agree with them. */
    if (given->kind != SARD_KIND_TENSOR)
        return fail(b->request->error, SARD_INVALID_ARGUMENT, "'%s' is used as a tensor, but is %s",
                    entering->value->name,
                    given->kind == SARD_KIND_NONE ? "an empty optional" : "a sequence or map");
    if (expected != SARD_TYPE_UNKNOWN && given->type != expected)
        return fail(b->request->error, SARD_INVALID_ARGUMENT,
                    "'%s' is %s, but the model declares %s", entering->value->name,
                    sard_type_name(given->type), sard_type_name(expected));
    operand *input = b->is_again ? *result : binder_new_operand(b, NULL);
    const operand *before = b->is_again ? journal_renew(b, input) : NULL;
    input->view = *given;
    input->view.buffer = NULL;
    if (entering->is_key)
        fix_in_plan(b, input);
    else
        binder_give_storage(b, input, PLACE_CALLER);
    TRY(b->status);
    if (entering->is_key)
        tensor_copy(&input->view, given);
    else
        input->storage->entering = entering;
    if (b->is_again)
        journal_compare(input, before);
    *result = b->request->operands[entering->value->id] = input;
    return SARD_OK;
}

/* If the value fills its storage in row-major order, its step writes straight to the caller's
 * memory. Otherwise a copy does, as it must if that memory holds a past which the step reads. */
static operand *bind_output(binder *b, const stage_value *leaving) {
    operand *output = binder_operand(b, leaving->value);
    if (output->is_narrow) {
        tensor dense = output->view;
        tensor_set_dense_strides(&dense);
        output = binder_convert(b, output, dense.strides, SARD_FLOAT32);
    }
    const device *where = leaving->result < 0
                              ? output->view.device
                              : output_device(b->request->output_buffers, leaving->result);
    if (output->view.device != where && b->status == SARD_OK)
        output = binder_move(
            b, tensor_is_dense(&output->view) ? output : binder_copy_as(b, output, NULL), where,
            false);
    const bind_request *request = b->request;
    bool shares = shares_past(request->owner, leaving, request->frame, request->output_buffers);
    if (shares || output->storage->place != PLACE_SLAB || !tensor_is_dense(&output->view) ||
        output->offset != 0 || output->storage->size != tensor_bytes(&output->view))
        output = binder_copy_as(b, output, NULL);
    if (b->status == SARD_OK)
        output->storage->place = PLACE_CALLER;
    output->shares_past = shares;
    return output;
}

static sard_status bind_step(binder *b, int index) {
    b->step = b->request->stage->steps[index];
    if (!b->is_again)
        journal_open_step(b, index);
    else if (journal_replay_step(b, index))
        return SARD_OK;
    for (int k = 0; k < b->step->node_count; k++)
        TRY(infer_node(b, b->step->nodes[k]));
    TRY(bind_inferred(b, b->step));
    if (b->is_again)
        journal_compare_step(b, index);
    journal_close_step(b);
    return b->status;
}

static sard_status fill_plan(binder *b) {
    const stage *current = b->request->stage;
    plan *bound = b->plan;
    TRY(b->status);
    for (int i = 0; i < current->input_count; i++)
        TRY(bind_input(b, &current->inputs[i], &bound->inputs[i]));
    for (int index = 0; index < current->step_count; index++)
        TRY(bind_step(b, index));
    *b->task_tail = NULL; /* a replayed task still has its old successor */
    b->time++;
    for (int i = 0; i < current->output_count && b->status == SARD_OK; i++)
        if (!bound->outputs[i])
            bound->outputs[i] = bind_output(b, &current->outputs[i]);
    TRY(b->status);
    if (b->request->is_rehearsal)
        return SARD_OK;
    const device *where = b->request->prepared->device;
    if (where && where->begin_graph)
        plan_gather_transfers(bound);
    arena *temporary = &b->request->runtime->scratch;
    sard_status status = plan_lay_out(bound, NULL, b->time + 1, temporary, b->request->error);
    if (where && status == SARD_OK)
        status = plan_lay_out(bound, where, b->time + 1, temporary, b->request->error);
    arena_reset(temporary);
    if (where && status == SARD_OK)
        status = plan_upload_constants(bound, b->request->runtime->queue, b->request->error);
    return status;
}

static binder binder_start(const bind_request *request, plan *bound) {
    return (binder){.request = request,
                    .plan = bound,
                    .memory = &bound->memory,
                    .shared.memory = &bound->memory,
                    .task_tail = &bound->tasks,
                    .storage_tail = &bound->storages};
}

sard_status plan_bind(const bind_request *request, plan **result) {
    /* A few large blocks cost less than many small ones. A step takes a kilobyte or two. */
    arena memory = {.account = request->runtime->account,
                    .block_size = (size_t)request->stage->step_count * 256};
    plan *bound = arena_allocate(&memory, sizeof *bound);
    if (!bound)
        return fail_memory(request->error);
    bound->memory = memory;
    bound->grows = request->grows;
    bound->is_wide = request->is_wide;
    const stage *current = request->stage;
    steps_prefetch(current->steps, current->step_count);
    binder b = binder_start(request, bound);
    bound->inputs = binder_allocate(&b, (size_t)current->input_count, sizeof(operand *));
    bound->outputs = binder_allocate(&b, (size_t)current->output_count, sizeof(operand *));
    if (request->keeps_journal)
        bound->journal = journal_create(&b);
    sard_status status = fill_plan(&b);
    memory_free(b.call_tensors);
    if (status == SARD_OK)
        *result = bound;
    else
        plan_destroy(bound);
    return status;
}

sard_status plan_bind_again(const bind_request *request, plan *bound) {
    binder b = binder_start(request, bound);
    b.is_again = true;
    journal_rewind(&b);
    sard_status status = fill_plan(&b);
    memory_free(b.call_tensors);
    return status;
}

void plan_destroy(plan *bound) {
    slices_destroy(bound->slices);
    journal_destroy(bound->journal);
    plan_destroy_graphs(bound);
    buffer_release(bound->block);
    arena memory = bound->memory;
    arena_destroy(&memory);
}
