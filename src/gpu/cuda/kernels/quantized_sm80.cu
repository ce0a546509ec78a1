/* Integer and weight-only products on the tensor cores of sm_80 and later. The staged integer
 * kernel takes an A whose lines are not in vectors, as those of a picture's three channels are not.
 */
#include "gpu/cuda/kernels/integer_matmul.cuh"
#include "gpu/cuda/kernels/weight_only_matmul.cuh"

CUDA_KERNEL(mma_integer_async_128x128, integer_mma_arguments, MMA_THREADS, 2) {
    integer_matmul<80, 128, 128, true>(p, pointers);
}

CUDA_KERNEL(mma_integer_async_64x64, integer_mma_arguments, MMA_THREADS, 3) {
    integer_matmul<80, 64, 64, true>(p, pointers);
}

CUDA_KERNEL(mma_integer_staged_64x64, integer_mma_arguments, MMA_THREADS, 2) {
    integer_matmul<80, 64, 64, false>(p, pointers);
}

CUDA_KERNEL(mma_weight_only_128x64, weight_only_mma_arguments, MMA_THREADS, 2) {
    weight_only_matmul<80, 128, 64>(p, pointers);
}

CUDA_KERNEL(mma_weight_only_32x32, weight_only_mma_arguments, MMA_THREADS, 3) {
    weight_only_matmul<80, 32, 32>(p, pointers);
}
