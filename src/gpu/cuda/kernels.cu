/* The one unit that nvcc compiles: the shared kernels, and those of the tactics. */
#include <cuda_fp16.h>

#include "gpu/kernels/kernels.cl"

#include "gpu/cuda/mma.cuh"

/* The epilogue of a matmul that a library has computed. */
KERNEL(epilogue_in_place, parts_arguments) {
    int across = pieces_of(p.columns, 4), row = ITEM / across, column = ITEM % across * 4;
    if (row >= p.rows)
        return;
    int at = row * p.columns + column, count = p.columns - column;
    float4 x = load_four(POINTER(0), at, 1, count, p.is_half);
    store_four(POINTER(0), at, count, p.is_half,
               epilogue_four(&p.epilogue, OPERANDS, row, column, count, p.is_half, x));
}
