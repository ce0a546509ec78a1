#include "ops/core/op.h"

sard_status op_dims(const op_call *call, int index, dim_list *list) {
    const tensor *input = op_input(call, index);
    list->count = 0;
    list->is_constant = true;
    if (!input)
        return SARD_OK;
    TRY(op_expect_rank(call, index, 0, 1));
    int64_t count = tensor_count(input);
    if (count < 0 || count > (int64_t)COUNT_OF(list->items))
        return op_fail(call, "input %d has %" PRId64 " elements; Sard's largest rank is %d", index,
                       count, MAX_RANK);
    list->count = (int)count;
    if (input->data)
        elements_read_int64(input->type, input->data, 0, count, list->items);
    for (int i = 0; i < count; i++) {
        if (!input->data)
            list->items[i] = dim_fresh(call->dims);
        else if (!input->is_symbolic)
            list->items[i] = dim_from_integer(list->items[i]);
        list->is_constant &= dim_is_constant(list->items[i]);
    }
    return SARD_OK;
}

sard_status op_axis(const op_call *call, int64_t axis, int rank, int *result) {
    if (axis < -rank || axis >= rank)
        return op_fail(call, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    *result = (int)(axis < 0 ? axis + rank : axis);
    return SARD_OK;
}

sard_status op_check_rank(const op_call *call, int rank) {
    if (rank > MAX_RANK)
        return op_fail(call, "rank %d is above Sard's largest, %d", rank, MAX_RANK);
    return SARD_OK;
}

sard_status op_axes(const op_call *call, dim_list *axes, int rank, uint32_t *mask) {
    TRY(op_check_rank(call, rank));
    *mask = 0;
    for (int i = 0; i < axes->count; i++) {
        int axis;
        TRY(op_axis(call, axes->items[i], rank, &axis));
        if (*mask >> axis & 1)
            return op_fail(call, "axis %d is listed twice", axis);
        *mask |= 1U << axis;
        axes->items[i] = axis;
    }
    return SARD_OK;
}

sard_status op_expect_rank(const op_call *call, int index, int least, int most) {
    const tensor *input = op_input(call, index);
    if (!input || input->rank < 0 || (input->rank >= least && input->rank <= most))
        return SARD_OK;
    int bound = input->rank < least ? least : most;
    const char *how = least == most ? "" : input->rank < least ? "at least " : "at most ";
    return op_fail(call, "input %d has shape %s, but its rank must be %s%d", index, SHAPE_OF(input),
                   how, bound);
}

sard_status op_expect_shape(const op_call *call, int index, int rank, const dim *shape) {
    const tensor *input = op_input(call, index);
    if (!input || input->rank < 0)
        return SARD_OK;
    bool fits = input->rank == rank;
    for (int axis = 0; fits && axis < rank; axis++)
        fits = !dim_differs(input->shape[axis], shape[axis]);
    if (!fits)
        return op_fail(call, "input %d has shape %s, but must have %s", index, SHAPE_OF(input),
                       shape_to_text(rank, shape).text);
    return SARD_OK;
}

sard_status op_expect_scalar(const op_call *call, int index) {
    const tensor *input = op_input(call, index);
    for (int axis = 0; input && axis < input->rank; axis++)
        if (dim_differs(input->shape[axis], 1))
            return op_fail(call, "input %d has shape %s, but must be a single element", index,
                           SHAPE_OF(input));
    return SARD_OK;
}

sard_status op_broadcast(const op_call *call, tensor *result, int rank, const dim *shape) {
    int larger = rank > result->rank ? rank : result->rank;
    dim sizes[MAX_RANK];
    for (int back = 1; back <= larger; back++) {
        dim a = back <= result->rank ? result->shape[result->rank - back] : 1;
        dim b = back <= rank ? shape[rank - back] : 1;
        if (a != 1 && b != 1 && dim_differs(a, b))
            return op_fail(call, "the shapes %s and %s do not broadcast", SHAPE_OF(result),
                           shape_to_text(rank, shape).text);
        sizes[larger - back] = dim_broadcast(call->dims, a, b);
    }
    tensor_set_shape(result, larger, sizes);
    return SARD_OK;
}

sard_status op_expect_broadcast(const op_call *call, const tensor *from, const tensor *to) {
    if (from->rank < 0 || to->rank < 0)
        return SARD_OK;
    bool fits = from->rank <= to->rank;
    for (int back = 1; fits && back <= from->rank; back++) {
        dim size = from->shape[from->rank - back];
        fits = size == 1 || !dim_differs(size, to->shape[to->rank - back]);
    }
    if (!fits)
        return op_fail(call, "the shape %s does not broadcast to %s", SHAPE_OF(from), SHAPE_OF(to));
    return SARD_OK;
}

void op_unknown_shape(const op_call *call, tensor *output, int rank) {
    output->rank = rank;
    for (int axis = 0; axis < rank && axis < MAX_RANK; axis++)
        output->shape[axis] = dim_fresh(call->dims);
}

sard_status op_infer_same(const op_call *call) {
    for (int i = 0; i < call->output_count; i++)
        tensor_set_shape(call->outputs[i], call->inputs[0]->rank, call->inputs[0]->shape);
    return SARD_OK;
}

sard_status op_infer_scalar(const op_call *call) {
    call->outputs[0]->rank = 0;
    return SARD_OK;
}

sard_status op_infer_broadcast(const op_call *call) {
    tensor *result = call->outputs[0];
    result->rank = 0;
    for (int i = 0; i < call->input_count; i++) {
        const tensor *input = call->inputs[i];
        if (input && input->rank < 0) {
            result->rank = -1;
            return SARD_OK;
        }
        if (input)
            TRY(op_broadcast(call, result, input->rank, input->shape));
    }
    return SARD_OK;
}

sard_status op_compute_view(const op_call *call) {
    int64_t offset = 0;
    for (int i = 0; i < call->output_count; i++) {
        tensor view = *call->outputs[i];
        if (tensor_count(&view) == 0)
            continue;
        if (!call->node->op->view(call, i, view.strides, &offset))
            return op_fail(call, "output %d is not a view of the input", i);
        view.data = (char *)call->inputs[0]->data + offset * (int64_t)type_size(view.type);
        tensor_copy(call->outputs[i], &view);
    }
    return SARD_OK;
}

void *op_scratch(const op_call *call, int64_t count, size_t item_size) {
    return arena_array(&call->runtime->scratch, (size_t)count, item_size);
}

sard_status op_allocate(const op_call *call, int output) {
    return tensor_allocate(call->outputs[output], call->runtime->account, call->error);
}
