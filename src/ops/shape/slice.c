#include "ops/core/builder.h"

typedef struct slice_axis {
    dim start, length; /* `start` is known only when the sizes are constants */
    int64_t step;
} slice_axis;

static sard_status slice_upgrade(builder *b, node *n) {
    if (n->opset >= 10)
        return SARD_OK;
    TRY(build_input_from_attribute(b, n, "starts", 1));
    TRY(build_input_from_attribute(b, n, "ends", 2));
    return build_input_from_attribute(b, n, "axes", 3);
}

static slice_axis cut_constant(int64_t size, int64_t start, int64_t end, int64_t step) {
    if (size == 0)
        return (slice_axis){.step = 1};
    bool backward = step < 0;
    start = clamp_i64(start < 0 ? start + size : start, 0, size - backward);
    end = clamp_i64(end < 0 ? end + size : end, -backward, size - backward);
    int64_t distance = max_i64(0, backward ? start - end : end - start);
    int64_t length = divide_up(distance, backward ? -step : step);
    return (slice_axis){
        .start = length > 0 ? start : 0, .length = length, .step = length > 1 ? step : 1};
}

/* Brings a start or an end to [0, size], where that can be done for every value of the symbols. */
static bool locate(dim_table *dims, dim size, dim *bound) {
    if (dim_is_constant(*bound) && *bound >= MAX_ELEMENTS)
        *bound = size;
    else if (dim_is_constant(*bound) && *bound < 0)
        *bound = *bound <= -MAX_ELEMENTS ? 0 : dim_add(dims, size, *bound);
    return *bound == 0 || *bound == size ||
           (dim_is_nonnegative(dims, *bound) &&
            dim_is_nonnegative(dims, dim_subtract(dims, size, *bound)));
}

static dim unknown_length(dim_table *dims, dim size, dim start, dim end, int64_t step) {
    dim nominal[] = {size, start, end};
    for (size_t i = 0; i < COUNT_OF(nominal); i++)
        if (!dim_is_constant(nominal[i]) && (nominal[i] = dim_nominal(dims, nominal[i])) < 0)
            return dim_fresh(dims);
    nominal[0] = min_i64(nominal[0], MAX_ELEMENTS);
    return dim_symbol(dims, cut_constant(nominal[0], nominal[1], nominal[2], step).length);
}

static dim symbolic_length(dim_table *dims, dim size, dim start, dim end, int64_t step) {
    dim from = start, to = end;
    if (step > 0 && locate(dims, size, &from) && locate(dims, size, &to)) {
        dim distance = dim_subtract(dims, to, from);
        if (distance == size || dim_is_nonnegative(dims, distance))
            return dim_divide(dims, dim_add(dims, distance, step - 1), step);
    }
    bool reverses = step == -1 && dim_is_constant(start) && dim_is_constant(end) &&
                    (start == -1 || start >= MAX_ELEMENTS) && end < -MAX_ELEMENTS;
    return reverses ? size : unknown_length(dims, size, start, end, step);
}

static slice_axis cut(dim_table *dims, dim size, dim start, dim end, dim step) {
    if (!dim_is_constant(step))
        return (slice_axis){.length = dim_fresh(dims)};
    step = clamp_i64(step, -MAX_ELEMENTS, MAX_ELEMENTS);
    /* Exporters write these for "to the end", in either direction. */
    if (end == INT64_MAX || end == INT32_MAX)
        end = step < 0 ? INT64_MIN : INT64_MAX;
    if (dim_is_constant(size) && dim_is_constant(start) && dim_is_constant(end))
        return cut_constant(size, start, end, step);
    return (slice_axis){.length = symbolic_length(dims, size, start, end, step)};
}

/* Fills `cuts` for every axis of the input. */
static sard_status slice_read(const op_call *call, slice_axis *cuts) {
    const tensor *x = call->inputs[0];
    dim_list lists[4];
    dim_list *starts = &lists[0], *ends = &lists[1], *axes = &lists[2], *steps = &lists[3];
    for (int i = 0; i < 4; i++) {
        TRY(op_dims(call, i + 1, &lists[i]));
        bool takes_default = i >= 2 && lists[i].count == 0;
        for (; takes_default && lists[i].count < starts->count; lists[i].count++)
            lists[i].items[lists[i].count] = &lists[i] == axes ? lists[i].count : 1;
        if (lists[i].count != starts->count)
            return op_fail(call, "there are %d starts, but input %d has %d elements", starts->count,
                           i + 1, lists[i].count);
    }
    for (int axis = 0; axis < x->rank; axis++)
        cuts[axis] = (slice_axis){
            .length = axes->is_constant ? x->shape[axis] : dim_fresh(call->dims), .step = 1};
    if (!axes->is_constant)
        return SARD_OK;
    uint32_t mask;
    TRY(op_axes(call, axes, x->rank, &mask));
    for (int i = 0; i < axes->count; i++) {
        int64_t axis = axes->items[i];
        if (steps->items[i] == 0)
            return op_fail(call, "the step of axis %" PRId64 " is 0", axis);
        cuts[axis] =
            cut(call->dims, x->shape[axis], starts->items[i], ends->items[i], steps->items[i]);
    }
    return SARD_OK;
}

static sard_status slice_infer(const op_call *call) {
    tensor *y = call->outputs[0];
    slice_axis cuts[MAX_RANK];
    TRY(slice_read(call, cuts));
    y->rank = call->inputs[0]->rank;
    for (int axis = 0; axis < y->rank; axis++)
        y->shape[axis] = cuts[axis].length;
    return SARD_OK;
}

static bool slice_view(const op_call *call, int output, int64_t *strides, int64_t *offset) {
    (void)output;
    const tensor *x = call->inputs[0];
    slice_axis cuts[MAX_RANK];
    if (slice_read(call, cuts) != SARD_OK)
        return false;
    *offset = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        *offset += cuts[axis].start * x->strides[axis];
        strides[axis] = cuts[axis].step * x->strides[axis];
    }
    return true;
}

const op_definition op_slice = {
    .name = "Slice",
    .inputs = {3, 5},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPES_INDEX},
    .host_inputs = INPUT(1) | INPUT(2) | INPUT(3) | INPUT(4),
    .moved_inputs = INPUT(0),
    .rows = ROWS_SLICE,
    .upgrade = slice_upgrade,
    .infer = slice_infer,
    .compute = op_compute_view,
    .view = slice_view,
};
