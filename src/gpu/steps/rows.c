#include "gpu/steps/rows.h"

tensor gpu_only_axes(const tensor *t, uint32_t mask) {
    tensor part = *t;
    for (int axis = 0; axis < t->rank; axis++)
        if (!(mask >> axis & 1))
            part.shape[axis] = 1;
    return part;
}

void gpu_strides_for_rows(const tensor *x, uint32_t mask, int64_t *strides) {
    tensor row = gpu_only_axes(x, mask), others = gpu_only_axes(x, ~mask);
    tensor_set_dense_strides(&row);
    strides_like(&others, x, strides);
    for (int axis = 0; axis < x->rank; axis++)
        strides[axis] = mask >> axis & 1 ? row.strides[axis] : strides[axis] * tensor_count(&row);
}

bool gpu_measure_row(const tensor *x, uint32_t mask, gpu_rows *rows) {
    tensor row = gpu_only_axes(x, mask);
    gpu_space space;
    int strides[1][SPACE_RANK];
    gpu_measure(1, (const tensor *[]){&row}, &space, strides);
    *rows = (gpu_rows){.length = space.count, .step = strides[0][0], .type = gpu_type_of(x)};
    return space.rank == 1 || space.count == 0;
}

void gpu_choose_lanes(gpu_rows *rows, gpu_task *work) {
    /* Enough lanes that each has a few loads, but across the rows at least a warp's width. */
    int most = rows->goes_across && rows->space.count > 8 ? GROUP_SIZE / 32 : GROUP_SIZE;
    for (rows->lanes = 1; rows->lanes < most && rows->lanes * 16 < rows->length;)
        rows->lanes *= 2;
    work->groups = groups_for((int64_t)rows->space.count * rows->lanes);
}

void gpu_share_rows(const tensor *y, const tensor *x, uint32_t mask, gpu_rows *rows,
                    gpu_task *work) {
    tensor starts = gpu_only_axes(y, ~mask);
    gpu_measure(2, (const tensor *[]){&starts, x}, &rows->space, rows->strides);
    rows->goes_across = rows->step != 1 && rows->strides[1][rows->space.rank - 1] == 1;
    rows->result_type = gpu_type_of(work->tensors[0]);
    rows->checks_range = work->tensors[RANGE_FLAG] != NULL;
    gpu_choose_lanes(rows, work);
    work->flops = (double)tensor_count(x);
}

void gpu_write_rows(binder *b, const value *v, const int64_t *strides, gpu_task *work) {
    work->tensors[0] = binder_write_as(b, v, strides, binder_storage_type(b, v));
    work->tensors[RANGE_FLAG] = binder_overflow_check(b, work->tensors[0]);
}

void gpu_bind_rows(binder *b, const node *n, uint32_t mask, gpu_rows *rows, gpu_task *work) {
    const tensor *x = binder_peek(b, n->inputs[0]);
    int64_t strides[MAX_RANK];
    gpu_strides_for_rows(x, mask, strides);
    bool fits = true;
    for (int axis = 0; axis < x->rank; axis++)
        fits &= !(mask >> axis & 1) || x->shape[axis] == 1 || x->strides[axis] == strides[axis];
    work->tensors[1] =
        fits ? binder_read(b, n->inputs[0]) : binder_read_as(b, n->inputs[0], strides);
    gpu_write_rows(b, n->outputs[0], strides, work);
    gpu_measure_row(work->tensors[1], mask, rows);
    gpu_share_rows(work->tensors[0], work->tensors[1], mask, rows, work);
}
