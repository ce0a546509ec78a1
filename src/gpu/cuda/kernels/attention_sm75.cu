/* Flash attention for Turing, which has neither cp.async nor bfloat16. */
#include "gpu/cuda/kernels/attention.cuh"

CUDA_KERNEL(flash_64_sm75, attention_arguments, FLASH_THREADS, 3) {
    flash_attention<75, GPU_FLOAT16, 64>(&p, pointers);
}

CUDA_KERNEL(flash_128_sm75, attention_arguments, FLASH_THREADS, 2) {
    flash_attention<75, GPU_FLOAT16, 128>(&p, pointers);
}
