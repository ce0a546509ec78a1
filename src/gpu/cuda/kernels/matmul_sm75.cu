/* GEMM and convolution in float16 on the tensor cores of sm_75, which has no asynchronous copies.
 */
#include "gpu/cuda/kernels/matmul_epilogue.cuh"

CUDA_KERNEL(mma_sm75_128x128, mma_arguments, MMA_THREADS, 2) {
    float_matmul<75, 128, 128, false>(p, pointers);
}

CUDA_KERNEL(mma_sm75_128x64, mma_arguments, MMA_THREADS, 2) {
    float_matmul<75, 128, 64, false>(p, pointers);
}

CUDA_KERNEL(mma_sm75_64x64, mma_arguments, MMA_THREADS, 2) {
    float_matmul<75, 64, 64, false>(p, pointers);
}

CUDA_KERNEL(mma_sm75_32x32, mma_arguments, MMA_THREADS, 2) {
    float_matmul<75, 32, 32, false>(p, pointers);
}
