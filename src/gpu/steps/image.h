/* The step kinds that resample or convolve images, and what they share. */
#ifndef GPU_STEPS_IMAGE_H
#define GPU_STEPS_IMAGE_H

#include "gpu/steps/steps.h"

#include "gpu/kernels/image_arguments.h"
#include "ops/nn/window.h"

extern const gpu_step_kind gpu_affine_grid, gpu_col2im, gpu_conv_transpose, gpu_deform_conv,
    gpu_depth_to_space, gpu_grid_sample, gpu_pad, gpu_resize, gpu_roi_align;

/* Converts a window over up to three axes, and leaves the channels to the caller. The axes that it
 * lacks come first, and have size 1. Returns false if its numbers are too large for an int. */
bool gpu_convert_window(const window *w, gpu_window *result, int pads_after[3]);

/* Emits a depthwise convolution. The task has its tensors, of which the image is channels-last and
 * the weights lie as [tap, channel]. `problem` gives the window, the depth and the epilogue. */
void gpu_emit_depthwise(binder *b, gpu_task *work, const matmul_arguments *problem);

/* Claims a convolution over one to three axes with its epilogue. Constant weights are placed with
 * the strides that `lay_out` gives. */
sard_status gpu_claim_convolution(preparer *p, const gpu_step_kind *kind, node *n,
                                  void (*lay_out)(const tensor *weights, int64_t *strides));

/* Gives the strides of weights that lie as [tap, channel]. */
void gpu_depthwise_strides(const tensor *weights, int64_t *strides);

#endif
