/* What a device's step needs of AffineGrid. */
#ifndef OPS_IMAGE_AFFINE_GRID_H
#define OPS_IMAGE_AFFINE_GRID_H

#include "ops/core/op.h"

/* Where a position along an axis of the grid lies before the transform, from -1 to 1. */
double affine_grid_coordinate(const op_call *call, int64_t position, int64_t size);

#endif
