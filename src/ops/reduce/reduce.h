/* What a fast path needs of the Reduce operators. */
#ifndef OPS_REDUCE_REDUCE_H
#define OPS_REDUCE_REDUCE_H

#include "ops/core/op.h"

/* The reduced axes of a call whose axes input, if any, is known. Bit i of `mask` is axis i. With a
 * mask of 0 each element is reduced alone, so ReduceSumSquare still squares it. */
sard_status reduce_axes(const op_call *call, uint32_t *mask);

/* Gives `y` the shape of `x` with those axes made 1, or dropped. */
void reduce_shape(const tensor *x, uint32_t mask, bool keeps_axes, tensor *y);

#endif
