/* The node and its body both take (states..., scanned...) and give (states..., stacked...). */
#include "ops/control/scan_batches.h"
#include "ops/control/stack.h"

typedef struct scan_parameters {
    graph *body;
    int64_t num_scan_inputs;
    int_list scan_input_axes, scan_input_directions, scan_output_axes, scan_output_directions;
    int state_count;
} scan_parameters;

static const attribute_rule scan_attributes[] = {
    RULE(scan_parameters, body, GRAPH, .is_required = true),
    RULE(scan_parameters, num_scan_inputs, INT, .is_required = true),
    RULE(scan_parameters, scan_input_axes, INTS),
    RULE(scan_parameters, scan_input_directions, INTS),
    RULE(scan_parameters, scan_output_axes, INTS),
    RULE(scan_parameters, scan_output_directions, INTS),
    {0},
};

/* What one of the four lists says of the node's input or output `index`. */
static int64_t setting(const scan_parameters *scan, int_list list, int index) {
    return list.count ? list.items[index - scan->state_count] : 0;
}

static sard_status expect_list(int_list list, const char *name, int64_t count, sard_error *error) {
    if (list.count == 0 || list.count == count)
        return SARD_OK;
    return fail(error, SARD_INVALID_MODEL, "%s has %" PRId64 " items, but must have %" PRId64, name,
                list.count, count);
}

static sard_status scan_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)memory;
    scan_parameters *scan = parameters;
    int count = own_input_count(n);
    for (int i = 0; i < count; i++)
        if (!n->inputs[i])
            return fail(error, SARD_INVALID_MODEL, "input %d is left out, but is required", i);
    if (scan->num_scan_inputs < 1 || scan->num_scan_inputs > count)
        return fail(error, SARD_INVALID_MODEL,
                    "num_scan_inputs is %" PRId64 ", but must be from 1 to %d",
                    scan->num_scan_inputs, count);
    scan->state_count = count - (int)scan->num_scan_inputs;
    int64_t scanned = scan->num_scan_inputs, stacked = n->output_count - scan->state_count;
    if (stacked < 0)
        return fail(error, SARD_INVALID_MODEL, "it has %d states, but only %d outputs",
                    scan->state_count, n->output_count);
    TRY(expect_list(scan->scan_input_axes, "scan_input_axes", scanned, error));
    TRY(expect_list(scan->scan_input_directions, "scan_input_directions", scanned, error));
    TRY(expect_list(scan->scan_output_axes, "scan_output_axes", stacked, error));
    TRY(expect_list(scan->scan_output_directions, "scan_output_directions", stacked, error));
    return body_expect_counts(n, scan->body, count, n->output_count, error);
}

static sard_status scanned_axis(const op_call *call, int index, int *axis) {
    const scan_parameters *scan = call->parameters;
    return op_axis(call, setting(scan, scan->scan_input_axes, index), call->inputs[index]->rank,
                   axis);
}

static void set_slice_shape(tensor *slice, const tensor *x, int axis) {
    slice->rank = x->rank - 1;
    for (int i = 0; i < slice->rank; i++)
        slice->shape[i] = x->shape[i + (i >= axis)];
}

static sard_status scan_enter(const op_call *call, graph *body) {
    const scan_parameters *scan = call->parameters;
    for (int i = 0; i < own_input_count(call->node); i++) {
        const tensor *x = call->inputs[i];
        tensor *facts = body_enter(body, i, x);
        int axis;
        if (i < scan->state_count)
            tensor_set_shape(facts, x->rank, x->shape);
        else if (x->rank >= 0 && scanned_axis(call, i, &axis) == SARD_OK) /* else the rule fails */
            set_slice_shape(facts, x, axis);
    }
    return SARD_OK;
}

static sard_status scan_length(const op_call *call, dim *length) {
    const scan_parameters *scan = call->parameters;
    *length = dim_fresh(call->dims);
    for (int i = scan->state_count; i < own_input_count(call->node); i++) {
        int axis;
        if (call->inputs[i]->rank < 0)
            continue;
        TRY(scanned_axis(call, i, &axis));
        dim size = call->inputs[i]->shape[axis];
        if (dim_differs(size, *length))
            return op_fail(call, "input %d has %" PRId64 " steps, but an earlier one has %" PRId64,
                           i, size, *length);
        *length = dim_merge(*length, size);
    }
    return SARD_OK;
}

static sard_status scan_infer(const op_call *call) {
    const scan_parameters *scan = call->parameters;
    dim length;
    TRY(scan_length(call, &length));
    for (int i = 0; i < scan->state_count; i++) {
        TRY(infer_either(call, i, call->inputs[i], body_result(scan->body, i)));
        tensor_set_shape(call->outputs[i], call->inputs[i]->rank, call->inputs[i]->shape);
    }
    for (int i = scan->state_count; i < call->output_count; i++)
        TRY(infer_stacked(call, i, scan->body, i, setting(scan, scan->scan_output_axes, i),
                          length));
    return SARD_OK;
}

static sard_status take_slice(frame *f, int index, int64_t step) {
    const scan_parameters *scan = f->call->parameters;
    const tensor *x = f->call->inputs[index];
    tensor *slice = &f->arguments[index];
    int axis;
    TRY(scanned_axis(f->call, index, &axis));
    int64_t length = x->shape[axis];
    int64_t outer = tensor_span(x, 0, axis), inner = tensor_span(x, axis + 1, x->rank);
    if (setting(scan, scan->scan_input_directions, index))
        step = length - 1 - step;
    if (outer == 1 && !type_in(x->type, TYPES_PACKED)) {
        tensor_release(slice);
        *slice = tensor_share(x);
        slice->data = (char *)x->data + type_bytes(x->type, step * inner);
        set_slice_shape(slice, x, axis);
        tensor_set_dense_strides(slice);
        return SARD_OK;
    }
    slice->type = x->type;
    set_slice_shape(slice, x, axis);
    TRY(tensor_renew(f->call, slice));
    for (int64_t row = 0; inner > 0 && row < outer; row++)
        copy_elements(slice, row * inner, x, (row * length + step) * inner, inner);
    return SARD_OK;
}

static sard_status carry_state(frame *f, int index) {
    tensor *state = &f->arguments[index], *next = &f->results[index];
    TRY(body_check_result(f->call, index, next, state));
    if (next->kind != SARD_KIND_TENSOR || !tensor_same_shape(next, state))
        return op_fail(f->call, "state %d changes its shape from %s to %s", index, SHAPE_OF(state),
                       SHAPE_OF(next));
    tensor_move(state, next);
    return SARD_OK;
}

static sard_status run_scan(frame *f) {
    const op_call *call = f->call;
    const scan_parameters *scan = call->parameters;
    int64_t length;
    TRY(scan_length(call, &length));
    for (int i = 0; i < scan->state_count; i++)
        f->arguments[i] = tensor_share(call->inputs[i]);
    for (int64_t step = 0; step < length; step++) {
        for (int i = scan->state_count; i < own_input_count(call->node); i++)
            TRY(take_slice(f, i, step));
        TRY(frame_run(f));
        for (int i = 0; i < call->output_count; i++)
            TRY(i < scan->state_count ? carry_state(f, i) : stack_push(f, i, i, length));
    }
    for (int i = 0; i < scan->state_count; i++)
        tensor_move(call->outputs[i], &f->arguments[i]);
    for (int i = scan->state_count; i < call->output_count; i++)
        TRY(stack_finish(f, i, i, setting(scan, scan->scan_output_axes, i),
                         setting(scan, scan->scan_output_directions, i)));
    return SARD_OK;
}

static sard_status scan_compute(const op_call *call) {
    return with_frame(call, ((const scan_parameters *)call->parameters)->body, run_scan);
}

const op_definition op_scan = {
    .name = "Scan",
    .since = 8,
    .inputs = {1, VARIADIC},
    .outputs = {1, VARIADIC},
    .input_types = {TYPES_ALL},
    .output_types = {TYPES_ALL},
    .flags = OP_DYNAMIC | OP_ANY_RANK | OP_TAKES_PACKED,
    .attributes = scan_attributes,
    .upgrade = scan_upgrade_batches,
    .setup = scan_setup,
    .enter = scan_enter,
    .infer = scan_infer,
    .compute = scan_compute,
};
