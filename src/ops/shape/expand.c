#include "ops/core/op.h"

static sard_status expand_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    dim_list target;
    TRY(op_dims(call, 1, &target));
    TRY(op_check_rank(call, target.count));
    for (int axis = 0; axis < target.count; axis++)
        if (dim_is_constant(target.items[axis]) && target.items[axis] < 0)
            return op_fail(call, "size %d is %" PRId64, axis, target.items[axis]);
    tensor_set_shape(y, x->rank, x->shape);
    return op_broadcast(call, y, target.count, target.items);
}

static bool expand_view(const op_call *call, int output, int64_t *strides, int64_t *offset) {
    const tensor *x = call->inputs[0], *y = call->outputs[output];
    for (int axis = 0, own = x->rank - y->rank; axis < y->rank; axis++, own++)
        strides[axis] = own < 0 || x->shape[own] == 1 ? 0 : x->strides[own];
    *offset = 0;
    return true;
}

const op_definition op_expand = {
    .name = "Expand",
    .since = 8,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPE(INT64)},
    .host_inputs = INPUT(1),
    .moved_inputs = INPUT(0),
    .rows = ROWS_EXPAND,
    .infer = expand_infer,
    .compute = op_compute_view,
    .view = expand_view,
};
