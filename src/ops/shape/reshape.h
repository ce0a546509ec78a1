/* The view and kernel of every operator that keeps the elements in order and changes the shape. */
#ifndef OPS_SHAPE_RESHAPE_H
#define OPS_SHAPE_RESHAPE_H

#include "ops/core/op.h"

bool reshape_view(const op_call *call, int output, int64_t *strides, int64_t *offset);

#endif
