/* Integer and weight-only products on the tensor cores of sm_75. */
#include "gpu/cuda/kernels/integer_matmul.cuh"
#include "gpu/cuda/kernels/weight_only_matmul.cuh"

CUDA_KERNEL(mma_integer_sm75_128x64, integer_mma_arguments, MMA_THREADS, 2) {
    integer_matmul<75, 128, 64, false>(p, pointers);
}

CUDA_KERNEL(mma_integer_sm75_64x64, integer_mma_arguments, MMA_THREADS, 2) {
    integer_matmul<75, 64, 64, false>(p, pointers);
}

CUDA_KERNEL(mma_weight_only_sm75_128x64, weight_only_mma_arguments, MMA_THREADS, 2) {
    weight_only_matmul<75, 128, 64>(p, pointers);
}

CUDA_KERNEL(mma_weight_only_sm75_32x32, weight_only_mma_arguments, MMA_THREADS, 2) {
    weight_only_matmul<75, 32, 32>(p, pointers);
}
