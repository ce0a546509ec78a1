/* Chooses and launches the kernels that share the main loops on tensor cores. */
#ifndef GPU_CUDA_MMA_H
#define GPU_CUDA_MMA_H

#include "gpu/cuda/mma_layout.h"

/* Which kernels may run. Variant 0 leaves the tile and the split of the depth to an estimate. */
typedef struct mma_choice {
    int factor; /* the gpu_type that the registry must list for them */
    int variant;
} mma_choice;

/* Whether a kernel takes what mma_describe has described, and with how many bytes of workspace. */
bool mma_accepts(const gpu_device *gpu, const mma_arguments *p, mma_choice choice,
                 size_t *workspace);

/* Completes and queues the kernel's `size` bytes of arguments, which start with `p`. Without a
 * workspace, the depth is not split. */
sard_status mma_launch(stream *queue, mma_arguments *p, size_t size, mma_choice choice,
                       void *const pointers[MAX_POINTERS], void *workspace, sard_error *error);

#endif
