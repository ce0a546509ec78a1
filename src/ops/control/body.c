#include "ops/control/body.h"

#include "ops/control/stack.h"

sard_status body_expect_counts(const node *n, const graph *body, int inputs, int outputs,
                               sard_error *error) {
    int taken = body->input_count - n->capture_count, given = body->results->input_count;
    if (taken != inputs)
        return fail(error, SARD_INVALID_MODEL, "the subgraph '%s' has %d inputs, but must have %d",
                    body->name, taken, inputs);
    if (given != outputs)
        return fail(error, SARD_INVALID_MODEL, "the subgraph '%s' has %d outputs, but must have %d",
                    body->name, given, outputs);
    return SARD_OK;
}

tensor *body_enter(graph *body, int index, const tensor *outer) {
    tensor *facts = &body->inputs[index]->facts;
    if (outer->type != SARD_TYPE_UNKNOWN && outer->kind != SARD_KIND_NONE) {
        facts->kind = outer->kind;
        facts->type = outer->type;
    }
    facts->rank = -1;
    return facts;
}

static bool is_typed(const tensor *t) {
    return t->type != SARD_TYPE_UNKNOWN && t->kind != SARD_KIND_NONE;
}

static bool types_conflict(const tensor *a, const tensor *b) {
    return is_typed(a) && is_typed(b) && (a->kind != b->kind || a->type != b->type);
}

static const char *value_description(const tensor *t) {
    return t->kind == SARD_KIND_TENSOR ? "tensor" : t->kind == SARD_KIND_MAP ? "map" : "sequence";
}

sard_status infer_either(const op_call *call, int output, const tensor *a, const tensor *b) {
    if (types_conflict(a, b))
        return fail(call->error, SARD_INVALID_MODEL,
                    "output %d is a %s of %s on one path, but a %s of %s on another", output,
                    value_description(a), sard_type_name(a->type), value_description(b),
                    sard_type_name(b->type));
    tensor *y = call->outputs[output];
    const tensor *typed = is_typed(a) ? a : b;
    y->kind = typed->kind;
    y->type = typed->type;
    if (a->kind != SARD_KIND_TENSOR || b->kind != SARD_KIND_TENSOR || a->rank != b->rank)
        return SARD_OK;
    y->rank = a->rank;
    for (int axis = 0; axis < y->rank; axis++)
        y->shape[axis] = a->shape[axis] == b->shape[axis] ? a->shape[axis] : dim_fresh(call->dims);
    return SARD_OK;
}

sard_status infer_stacked(const op_call *call, int output, const graph *body, int result,
                          int64_t axis, dim count) {
    const tensor *item = body_result(body, result);
    tensor *y = call->outputs[output];
    if (item->kind != SARD_KIND_TENSOR)
        return op_fail(call, "output %d stacks a %s, but only tensors can be stacked", output,
                       value_description(item));
    y->type = item->type;
    if (item->rank < 0)
        return SARD_OK;
    /* With no iterations, nothing says what the symbols stand for. */
    tensor known = *item;
    for (int i = 0; i < known.rank && (count == 0 || !dim_is_constant(count)); i++)
        if (!dim_is_constant(known.shape[i]))
            known.shape[i] = dim_fresh(call->dims);
    int place;
    return stacked_shape(call, y, &known, axis, count, &place);
}

sard_status body_check_result(const op_call *call, int index, const tensor *result,
                              const tensor *promised) {
    if (!types_conflict(result, promised))
        return SARD_OK;
    return fail(call->error, SARD_INVALID_MODEL,
                "output %d of the subgraph is a %s of %s, but must be a %s of %s", index,
                value_description(result), sard_type_name(result->type),
                value_description(promised), sard_type_name(promised->type));
}

sard_status with_frame(const op_call *call, const graph *body, frame_function *iterate) {
    int own = body->input_count - call->node->capture_count;
    size_t value_count = (size_t)own + (size_t)body->results->input_count;
    /* Not scratch memory, which the body's own kernels would reuse. */
    tensor *values = memory_allocate_zeroed(call->runtime->account,
                                            value_count * sizeof(tensor) +
                                                (size_t)call->output_count * sizeof(stack) +
                                                (size_t)body->input_count * sizeof(tensor *));
    if (!values)
        return fail_memory(call->error);
    frame f = {.call = call, .body = body, .arguments = values, .results = values + own};
    f.stacks = (stack *)(values + value_count);
    f.inputs = (const tensor **)(f.stacks + call->output_count);
    for (int i = 0; i < body->input_count; i++)
        f.inputs[i] = i < own ? &values[i] : call->inputs[own_input_count(call->node) + i - own];

    sard_status status = iterate(&f);
    for (size_t i = 0; i < value_count; i++)
        tensor_release(&values[i]);
    for (int i = 0; i < call->output_count; i++)
        tensor_release(&f.stacks[i].items);
    memory_free(values);
    return status;
}

sard_status frame_run(frame *f) {
    int count = f->body->results->input_count;
    for (int i = 0; i < count; i++)
        tensor_release(&f->results[i]);
    TRY(op_poll(f->call));
    sard_status status = f->call->runtime->run_subgraph(f->call, f->body, f->inputs, f->results);
    for (int i = 0; status != SARD_OK && i < count; i++)
        f->results[i].buffer = NULL;
    return status;
}

void tensor_move(tensor *to, tensor *from) {
    tensor_release(to);
    *to = *from;
    from->buffer = NULL;
}

sard_status tensor_renew(const op_call *call, tensor *t) {
    if (t->buffer && t->buffer->references == 1)
        return SARD_OK;
    tensor_release(t);
    return tensor_allocate(t, call->runtime->account, call->error);
}
