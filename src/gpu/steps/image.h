/* The step kinds that resample or convolve images, and what they share. */
#ifndef GPU_STEPS_IMAGE_H
#define GPU_STEPS_IMAGE_H

#include "gpu/steps/steps.h"

#include "gpu/kernels/image_arguments.h"
#include "ops/nn/window.h"

extern const gpu_step_kind gpu_conv_transpose, gpu_depth_to_space, gpu_grid_sample, gpu_pad,
    gpu_resize, gpu_roi_align;

/* Converts a window over up to three axes, and leaves the channels to the caller. The axes that it
 * lacks come first, and have size 1. Returns false if its numbers are too large for an int. */
bool gpu_convert_window(const window *w, gpu_window *result, int pads_after[3]);

#endif
