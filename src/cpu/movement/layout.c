#include "cpu/movement/layout.h"

axis_order order_of(const tensor *t) {
    /* With no size below 2, no two strides are equal. */
    tensor wide = {.rank = t->rank};
    for (int axis = 0; axis < t->rank; axis++)
        wide.shape[axis] = 2;
    strides_like(&wide, t, wide.strides);
    axis_order order = {{0}};
    for (int axis = 0; axis < t->rank; axis++)
        order.axes[t->rank - 1 - __builtin_ctzll((uint64_t)wide.strides[axis])] = axis;
    return order;
}

tensor tensor_in_order(const tensor *t, axis_order order) {
    tensor result = *t;
    for (int place = 0; place < t->rank; place++)
        result.shape[place] = t->shape[order.axes[place]];
    tensor_set_dense_strides(&result);
    return result;
}

void strides_in_order(const tensor *t, axis_order order, int64_t *strides) {
    tensor ordered = tensor_in_order(t, order);
    for (int place = 0; place < t->rank; place++)
        strides[order.axes[place]] = ordered.strides[place];
}

const tensor *read_in_order(binder *b, const value *v, axis_order order) {
    int64_t strides[MAX_RANK];
    strides_in_order(binder_peek(b, v), order, strides);
    return binder_read_as(b, v, strides);
}

const tensor *write_in_order(binder *b, const value *v, axis_order order) {
    int64_t strides[MAX_RANK];
    strides_in_order(binder_peek(b, v), order, strides);
    return binder_write(b, v, strides);
}

axis_order order_for_larger(const tensor *x, const value *result) {
    tensor model = *x;
    if (is_only_output(result))
        tensor_set_dense_strides(&model);
    return order_of(&model);
}
