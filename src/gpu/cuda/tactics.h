/* The tactics of the CUDA driver, and what they share. */
#ifndef GPU_CUDA_TACTICS_H
#define GPU_CUDA_TACTICS_H

#include "gpu/cuda/cuda_device.h"
#include "gpu/cuda/libraries.h"
#include "gpu/tactics/tactic.h"

extern const gpu_tactic mma_tactic, cublaslt_tactic, cudnn_tactic, cudnn_attention_tactic;
extern const gpu_tactic *const cuda_tactics[TACTIC_COUNT];
extern const gpu_tactic *const cuda_attention_tactics[TACTIC_COUNT];

/* Queues a pass that applies the epilogue to the result in place, from operation `first` on. */
sard_status cuda_run_epilogue(stream *queue, const gpu_matmul *work, int first, sard_error *error);

/* Declines work in which a caller's tensor lacks the alignment that the plan counted on. */
sard_status cuda_check_alignment(const gpu_matmul *work, sard_error *error);

/* With float32 sums, a library takes factors of one type, and gives that type or float32. */
static inline bool library_takes_types(const gpu_device *gpu, const matmul_arguments *p) {
    return p->a_type == p->b_type && (p->y_type == p->a_type || p->y_type == GPU_FLOAT32) &&
           (p->a_type == GPU_FLOAT32 || p->a_type == GPU_FLOAT16 ||
            (p->a_type == GPU_BFLOAT16 && gpu->architecture >= 80));
}

/* Whether the result and both factors have LIBRARY_ALIGNMENT. */
static inline bool has_aligned_matrices(const gpu_matmul *work) {
    return work->misaligned % (1 << FIRST_OPERAND) == 0;
}

/* Whether the operation adds an operand that a library can read: aligned, with dense rows. */
static inline bool adds_dense_rows(const gpu_matmul *work, const gpu_epilogue_op *op) {
    return (op->code == EPILOGUE_ADD || (op->code == EPILOGUE_ADD_SCALED && op->alpha == 1)) &&
           op->operand >= 0 && op->column_stride == 1 &&
           !(work->misaligned >> (FIRST_OPERAND + op->operand) & 1);
}

#endif
