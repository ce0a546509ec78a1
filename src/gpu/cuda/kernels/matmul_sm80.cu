/* GEMM and convolution in float16 and bfloat16 on the tensor cores of sm_80 and later. The staged
 * kernels take the factors that cp.async cannot copy: a float32 A, and lines not in vectors. */
#include "gpu/cuda/kernels/matmul_epilogue.cuh"

CUDA_KERNEL(mma_async_128x128, mma_arguments, MMA_THREADS, 2) {
    float_matmul<80, 128, 128, true>(p, pointers);
}

CUDA_KERNEL(mma_async_128x64, mma_arguments, MMA_THREADS, 3) {
    float_matmul<80, 128, 64, true>(p, pointers);
}

CUDA_KERNEL(mma_async_64x64, mma_arguments, MMA_THREADS, 3) {
    float_matmul<80, 64, 64, true>(p, pointers);
}

CUDA_KERNEL(mma_async_32x32, mma_arguments, MMA_THREADS, 3) {
    float_matmul<80, 32, 32, true>(p, pointers);
}

CUDA_KERNEL(mma_staged_128x128, mma_arguments, MMA_THREADS, 2) {
    float_matmul<80, 128, 128, false>(p, pointers);
}

CUDA_KERNEL(mma_staged_128x64, mma_arguments, MMA_THREADS, 2) {
    float_matmul<80, 128, 64, false>(p, pointers);
}

CUDA_KERNEL(mma_staged_64x64, mma_arguments, MMA_THREADS, 3) {
    float_matmul<80, 64, 64, false>(p, pointers);
}

CUDA_KERNEL(mma_staged_32x32, mma_arguments, MMA_THREADS, 3) {
    float_matmul<80, 32, 32, false>(p, pointers);
}
