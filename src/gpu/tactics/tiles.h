/* How a product is cut into squares for the tiled kernels, and for those on tensor cores, which
 * work in the same way. */
#ifndef GPU_TACTICS_TILES_H
#define GPU_TACTICS_TILES_H

#include "gpu/tactics/tactic.h"

/* Sets the problem's parts, and gives the kernel and its groups. `first` is the first of four
 * kernels: GEMM with small squares and with large ones, then convolution likewise. */
gpu_launch tiles_choose(const gpu_device *gpu, gpu_kernel first, bool is_convolution,
                        matmul_arguments *problem);

/* The result as one matrix, as the kernels that finish it see it. */
parts_arguments matmul_as_matrix(const matmul_arguments *problem, bool is_convolution);

/* Queues such a kernel. `from` is its pointer 1. */
sard_status tiles_run_epilogue(stream *queue, gpu_kernel kernel, const parts_arguments *matrix,
                               const gpu_matmul *work, void *from, sard_error *error);

/* Queues the product. Without a workspace it has one part. */
sard_status tiles_run(stream *queue, gpu_kernel first, const gpu_matmul *work, sard_error *error);

extern const gpu_tactic tiled_tactic;

#endif
