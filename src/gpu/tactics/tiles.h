/* Divides a matmul's result into tiles, for the tiled kernels. */
#ifndef GPU_TACTICS_TILES_H
#define GPU_TACTICS_TILES_H

#include "gpu/tactics/tactic.h"

/* Splits the problem's depth into parts, and chooses the kernel and its work-groups. */
gpu_launch tiles_choose(const gpu_device *gpu, bool is_convolution, matmul_arguments *problem);

/* Splits the depth for a kernel that has only small tiles, and gives its work-groups. */
int64_t tiles_choose_small(const gpu_device *gpu, matmul_arguments *problem);

/* Describes the result as one matrix, for the kernels that apply the epilogue in a second pass. */
parts_arguments matmul_as_matrix(const matmul_arguments *problem, bool is_convolution);

/* Queues a kernel that applies the epilogue in a second pass. `from` is its pointer 1. */
sard_status tiles_run_epilogue(stream *queue, gpu_kernel kernel, const parts_arguments *matrix,
                               const gpu_matmul *work, void *from, sard_error *error);

extern const gpu_tactic tiled_tactic;

#endif
