/* The table of CUDA's tactics, and the pass that follows a library's matmul. */
#include "gpu/cuda/tactics.h"

#include "gpu/tactics/attention.h"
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

const gpu_tactic *const cuda_tactics[TACTIC_COUNT] = {[TACTIC_TILED] = &tiled_tactic,
                                                      [TACTIC_MMA] = &mma_tactic,
                                                      [TACTIC_CUBLASLT] = &cublaslt_tactic,
                                                      [TACTIC_CUDNN] = &cudnn_tactic};

const gpu_tactic *const cuda_attention_tactics[TACTIC_COUNT] = {
    [TACTIC_TILED] = &tiled_attention_tactic,
    [TACTIC_MMA] = &flash_attention_tactic,
    [TACTIC_CUDNN] = &cudnn_attention_tactic};

sard_status cuda_check_alignment(const gpu_matmul *work, sard_error *error) {
    for (int i = 0; i < MAX_POINTERS; i++)
        if (!(work->misaligned >> i & 1) && (uintptr_t)work->pointers[i] % LIBRARY_ALIGNMENT != 0)
            return fail(error, SARD_UNSUPPORTED, "a tensor is not aligned to %d bytes",
                        LIBRARY_ALIGNMENT);
    return SARD_OK;
}
