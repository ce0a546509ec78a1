/* The table of CUDA's tactics, and the tactic on tensor cores. */
#include "gpu/cuda/tactics.h"

#include "gpu/tactics/tiles.h"

#include <string.h>

sard_status cuda_run_epilogue(stream *queue, const gpu_matmul *work, int first, sard_error *error) {
    parts_arguments rest = matmul_as_matrix(&work->arguments, work->is_convolution);
    rest.epilogue.count -= first;
    if (rest.epilogue.count == 0)
        return SARD_OK;
    memmove(rest.epilogue.ops, rest.epilogue.ops + first,
            (size_t)rest.epilogue.count * sizeof(gpu_epilogue_op));
    return tiles_run_epilogue(queue, KERNEL_epilogue_in_place, &rest, work, NULL, error);
}

static bool mma_accepts(const gpu_device *gpu, const gpu_matmul *work, size_t *workspace) {
    const matmul_arguments *p = &work->arguments;
    return p->a_type == p->b_type && gpu_can_multiply(gpu, KERNEL_mma_gemm_64, p->a_type) &&
           p->a_depth_stride == 1 && (p->b_depth_stride == 1 || p->b_column_stride == 1) &&
           tiled_tactic.accepts(gpu, work, workspace);
}

static sard_status mma_run(stream *queue, const gpu_matmul *work, sard_error *error) {
    return tiles_run(queue, KERNEL_mma_gemm_64, work, error);
}

static const gpu_tactic mma_tactic = {.accepts = mma_accepts, .run = mma_run};

const gpu_tactic *const cuda_tactics[TACTIC_COUNT] = {[TACTIC_TILED] = &tiled_tactic,
                                                      [TACTIC_MMA] = &mma_tactic,
                                                      [TACTIC_CUBLASLT] = &cublaslt_tactic,
                                                      [TACTIC_CUDNN] = &cudnn_tactic};
