/* Describes a matmul's operands to the kernels on tensor cores. */
#ifndef GPU_CUDA_MMA_LAYOUT_H
#define GPU_CUDA_MMA_LAYOUT_H

#include "gpu/cuda/kernels/matmul_arguments.h"
#include "gpu/tactics/tactic.h"

static inline int mma_type_size(int type) {
    return type == GPU_FLOAT32 ? 4 : type == GPU_FLOAT16 || type == GPU_BFLOAT16 ? 2 : 1;
}

/* Fills in all that depends on neither the tile nor the pointers, which it takes to be aligned.
 * Returns false if the result is empty, or the kernels cannot read the factors' layout. */
bool mma_describe(const gpu_matmul *work, mma_arguments *p);

/* Fills in the order of the thread blocks. The matmul's `parts` must be set. */
void mma_set_tile(mma_arguments *p, int rows, int columns);

/* Notes that whatever starts at an unaligned address is not in vectors. */
void mma_check_alignment(mma_arguments *p, void *const pointers[MAX_POINTERS]);

#endif
