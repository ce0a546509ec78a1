/* The tactics of the CUDA driver, and what they share. */
#ifndef GPU_CUDA_TACTICS_H
#define GPU_CUDA_TACTICS_H

#include "gpu/cuda/cuda_device.h"
#include "gpu/cuda/libraries.h"
#include "gpu/tactics/tactic.h"

extern const gpu_tactic mma_tactic, cublaslt_tactic, cudnn_tactic;
extern const gpu_tactic *const cuda_tactics[TACTIC_COUNT];

/* Each frees what its library keeps for the stream, in the stream's context. */
void cublaslt_leave_stream(cuda_stream *self);
void cudnn_leave_stream(cuda_stream *self);

/* Queues a pass that applies the epilogue to the result in place, from operation `first` on. */
sard_status cuda_run_epilogue(stream *queue, const gpu_matmul *work, int first, sard_error *error);

/* The largest power of two, up to `most`, that divides an address. */
static inline uint32_t alignment_of(const void *address, uint32_t most) {
    uintptr_t bits = (uintptr_t)address | most;
    return (uint32_t)(bits & -bits);
}

#endif
