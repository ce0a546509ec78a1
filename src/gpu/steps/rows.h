/* What the steps share that treat some axes of a tensor as one row. Bit i of a mask is axis i. */
#ifndef GPU_STEPS_ROWS_H
#define GPU_STEPS_ROWS_H

#include "gpu/steps/steps.h"

#include "gpu/kernels/axis_arguments.h"

/* Gives the tensor with only the axes of the mask left. */
tensor gpu_only_axes(const tensor *t, uint32_t mask);

/* Computes dense strides with the axes of the mask innermost and in order, and the others as in
 * `x`.
 */
void gpu_strides_for_rows(const tensor *x, uint32_t mask, int64_t *strides);

/* Returns false when the axes of the mask do not make one evenly spaced row. */
bool gpu_measure_row(const tensor *x, uint32_t mask, gpu_rows *rows);

/* Shares each row among enough lanes, and sets the task's number of work-groups. */
void gpu_choose_lanes(gpu_rows *rows, gpu_task *work);

/* Places the rows of the task's result and input, which `y` and `x` view with one rank. */
void gpu_share_rows(const tensor *y, const tensor *x, uint32_t mask, gpu_rows *rows,
                    gpu_task *work);

/* Writes tensor 0 of the task in the type that the plan stores it in, and adds its RANGE_FLAG. */
void gpu_write_rows(binder *b, const value *v, const int64_t *strides, gpu_task *work);

/* Reads input 0 with contiguous rows, and writes the result likewise. */
void gpu_bind_rows(binder *b, const node *n, uint32_t mask, gpu_rows *rows, gpu_task *work);

/* Emits a stable sort of `x` along the axis, of which `values` and `places` get the first part.
 * Those two have the same shape and strides, and the places are int64. */
void gpu_emit_sort(binder *b, const tensor *values, const tensor *places, const tensor *x, int axis,
                   bool wants_largest);

#endif
