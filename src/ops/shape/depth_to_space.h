/* What a fast path needs of DepthToSpace and SpaceToDepth. */
#ifndef OPS_SHAPE_DEPTH_TO_SPACE_H
#define OPS_SHAPE_DEPTH_TO_SPACE_H

#include "ops/core/op.h"

/* For a DepthToSpace or SpaceToDepth node: makes both its tensors, with any strides, views of
 * [batch, channel, row, row in block, column in block, column]. With the long axis last, a copy's
 * rows are long. */
void view_as_blocks(const node *n, tensor *space, tensor *depth);

#endif
