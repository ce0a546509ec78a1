/* What a fast path needs of RoiAlign. Each reads the shapes of the call's tensors, and the dense
 * contents of its inputs 1 and 2. */
#ifndef OPS_IMAGE_ROI_ALIGN_H
#define OPS_IMAGE_ROI_ALIGN_H

#include "ops/core/op.h"

sard_status roi_align_check_indices(const op_call *call);

/* A bin's average is separable. This lists the pixels that count along one axis, 0 for height and 1
 * for width, each once with its weight, and returns how many there are. */
int64_t roi_align_weigh(const op_call *call, int64_t roi, int axis, int64_t bin, int64_t *pixels,
                        double *weights);

#endif
