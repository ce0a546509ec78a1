/* The binder's part in mixed precision: float32 values that a device stores in 16 bits. */
#include "plan/bind/plan.h"

#include <string.h>

sard_type binder_factor_type(binder *b, const value *v) {
    bool is_narrow =
        v->narrow_type != SARD_TYPE_UNKNOWN && (v->is_constant || !b->request->is_wide);
    return is_narrow ? v->narrow_type : binder_peek(b, v)->type;
}

/* A value leaves its stage in its declared type. */
sard_type binder_storage_type(binder *b, const value *v) {
    bool stays_wide = v->stays_wide || b->request->owner->slots[v->id] >= 0;
    return stays_wide ? binder_peek(b, v)->type : binder_factor_type(b, v);
}

void binder_mark_narrow(binder *b, operand *output) {
    tensor *declared = binder_allocate(b, 1, sizeof *declared);
    if (!declared)
        return;
    *declared = output->view;
    declared->type = SARD_FLOAT32;
    output->declared = declared;
    output->is_narrow = true;
}

/* Views the tensor without the axes that only repeat it, so that no element is written twice. */
static const tensor *view_unrepeated(binder *b, const tensor *t, const int64_t *strides) {
    tensor layout = *t;
    for (int axis = 0; axis < t->rank; axis++)
        if (strides[axis] == 0)
            layout.shape[axis] = min_i64(layout.shape[axis], 1);
    return binder_view(b, t, &layout, 0);
}

/* The strides may have gaps and repeats, so the storage is as large as their extent. */
operand *binder_convert(binder *b, operand *source, const int64_t *strides, sard_type type) {
    const tensor *from = binder_touch(b, source);
    operand *copy = binder_new_operand(b, from);
    copy->view.type = type;
    copy->is_narrow = type != SARD_FLOAT32;
    if (strides)
        memcpy(copy->view.strides, strides, (size_t)from->rank * sizeof *strides);
    binder_give_storage(b, copy, PLACE_SLAB);
    if (b->status != SARD_OK || tensor_count(from) == 0)
        return copy;
    int64_t first;
    tensor_extent(&copy->view, &first, &copy->storage->size);
    copy->offset = -first;
    binder_copy(b, view_unrepeated(b, &copy->view, copy->view.strides),
                view_unrepeated(b, from, copy->view.strides));
    return copy;
}

const tensor *binder_overflow_check(binder *b, const tensor *written) {
    if (b->status != SARD_OK || written->type != SARD_FLOAT16 ||
        !((const operand *)written)->is_narrow)
        return NULL;
    const tensor *flag = binder_index_check(b, b->step->nodes[0]);
    if (b->status == SARD_OK)
        b->plan->checks->is_overflow = true;
    return flag;
}
