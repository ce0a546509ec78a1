/* Flash attention for Ampere and later cards. */
#include "gpu/cuda/kernels/attention.cuh"

CUDA_KERNEL(flash_64_float16, attention_arguments, FLASH_THREADS, 3) {
    flash_attention<80, GPU_FLOAT16, 64>(&p, pointers);
}

CUDA_KERNEL(flash_128_float16, attention_arguments, FLASH_THREADS, 2) {
    flash_attention<80, GPU_FLOAT16, 128>(&p, pointers);
}

CUDA_KERNEL(flash_64_bfloat16, attention_arguments, FLASH_THREADS, 3) {
    flash_attention<80, GPU_BFLOAT16, 64>(&p, pointers);
}

CUDA_KERNEL(flash_128_bfloat16, attention_arguments, FLASH_THREADS, 2) {
    flash_attention<80, GPU_BFLOAT16, 128>(&p, pointers);
}
