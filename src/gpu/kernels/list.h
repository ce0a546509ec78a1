/* The registry of kernels. Each has its name, the type of its arguments, and those fields of its
 * gpu_kernel_entry that differ from a shared kernel's. Define GPU_KERNEL before including this. */
GPU_KERNEL(copy, copy_arguments)
GPU_KERNEL(transpose, transpose_arguments)
GPU_KERNEL(gather, gather_arguments)
GPU_KERNEL(elementwise, elementwise_arguments)
GPU_KERNEL(map, map_arguments)
/* These four keep their order: see tiles.c. */
GPU_KERNEL(gemm_64, matmul_arguments)
GPU_KERNEL(gemm_128, matmul_arguments)
GPU_KERNEL(conv_64, matmul_arguments)
GPU_KERNEL(conv_128, matmul_arguments)
GPU_KERNEL(gemv, matmul_arguments)
GPU_KERNEL(add_parts, parts_arguments)
GPU_KERNEL(depthwise, depthwise_arguments)
GPU_KERNEL(pool, pool_arguments)
GPU_KERNEL(col2im, col2im_arguments)
GPU_KERNEL(remap, resample_arguments)
GPU_KERNEL(interpolate, resample_arguments)
GPU_KERNEL(grid_sample, grid_sample_arguments)
GPU_KERNEL(roi_align, roi_align_arguments)
GPU_KERNEL(deform, deform_arguments)
GPU_KERNEL(reduce, reduce_arguments)
GPU_KERNEL(softmax, softmax_arguments)
GPU_KERNEL(normalize, normalize_arguments)
GPU_KERNEL(layer_norm, layer_norm_arguments)
GPU_KERNEL(normalize_channels, channels_arguments)
GPU_KERNEL(reduce_wide, reduce_wide_arguments)
GPU_KERNEL(scan, scan_arguments)
GPU_KERNEL(merge, merge_arguments)
GPU_KERNEL(scatter, scatter_arguments)
GPU_KERNEL(triangle, triangle_arguments)
GPU_KERNEL(reverse_sequence, reverse_arguments)
GPU_KERNEL(fourier, fourier_arguments)
GPU_KERNEL(recurrent, recurrent_arguments)
/* Oclgrind would count the local memory of any kernel named attention_* as this one's too. */
GPU_KERNEL(attention, attention_arguments)
GPU_KERNEL(split_attention, split_arguments)
GPU_KERNEL(combine_attention, split_arguments)
GPU_KERNEL(token_table, table_arguments)
GPU_KERNEL(store_heads, heads_arguments)
GPU_KERNEL(tensor_scatter, tensor_scatter_arguments)
GPU_KERNEL(linear_attention, linear_attention_arguments)
GPU_KERNEL(convert, elementwise_arguments)
GPU_KERNEL(dynamic_quantize, dynamic_quantize_arguments)
GPU_KERNEL(integer_gemm, integer_arguments)
GPU_KERNEL(add_integer_parts, integer_arguments)
GPU_KERNEL(integer_depthwise, integer_arguments)
GPU_KERNEL(pack_integers, pack_arguments)
GPU_KERNEL(weight_only_gemv_1, weight_only_gemv_arguments)
GPU_KERNEL(weight_only_gemv_4, weight_only_gemv_arguments)
GPU_KERNEL(weight_only_gemm, weight_only_gemm_arguments)
GPU_KERNEL(embedding, embedding_arguments)
/* From here on, only CUDA has them. */
GPU_KERNEL(epilogue_in_place, parts_arguments)
GPU_KERNEL(guard, guard_arguments, .module = MODULE_guard)
/* Those for smaller heads come first. */
GPU_KERNEL(flash_64_sm75, attention_arguments, .module = MODULE_attention_sm75,
           .threads = FLASH_THREADS, .factors = FACTOR(FLOAT16))
GPU_KERNEL(flash_64_float16, attention_arguments, .module = MODULE_attention_sm80,
           .threads = FLASH_THREADS, .factors = FACTOR(FLOAT16))
GPU_KERNEL(flash_64_bfloat16, attention_arguments, .module = MODULE_attention_sm80,
           .threads = FLASH_THREADS, .factors = FACTOR(BFLOAT16))
GPU_KERNEL(flash_128_sm75, attention_arguments, .module = MODULE_attention_sm75,
           .threads = FLASH_THREADS, .factors = FACTOR(FLOAT16))
GPU_KERNEL(flash_128_float16, attention_arguments, .module = MODULE_attention_sm80,
           .threads = FLASH_THREADS, .factors = FACTOR(FLOAT16))
GPU_KERNEL(flash_128_bfloat16, attention_arguments, .module = MODULE_attention_sm80,
           .threads = FLASH_THREADS, .factors = FACTOR(BFLOAT16))

GPU_KERNEL(mma_sm75_128x128, mma_arguments, .module = MODULE_matmul_sm75,
           .factors = FACTOR(FLOAT16), MMA_TILE(128, 128, false))
GPU_KERNEL(mma_sm75_128x64, mma_arguments, .module = MODULE_matmul_sm75, .factors = FACTOR(FLOAT16),
           MMA_TILE(128, 64, false))
GPU_KERNEL(mma_sm75_64x64, mma_arguments, .module = MODULE_matmul_sm75, .factors = FACTOR(FLOAT16),
           MMA_TILE(64, 64, false))
GPU_KERNEL(mma_sm75_32x32, mma_arguments, .module = MODULE_matmul_sm75, .factors = FACTOR(FLOAT16),
           MMA_TILE(32, 32, false))
GPU_KERNEL(mma_async_128x128, mma_arguments, .module = MODULE_matmul_sm80, .factors = HALF_FACTORS,
           MMA_TILE(128, 128, true))
GPU_KERNEL(mma_async_128x64, mma_arguments, .module = MODULE_matmul_sm80, .factors = HALF_FACTORS,
           MMA_TILE(128, 64, true))
GPU_KERNEL(mma_async_64x64, mma_arguments, .module = MODULE_matmul_sm80, .factors = HALF_FACTORS,
           MMA_TILE(64, 64, true))
GPU_KERNEL(mma_async_32x32, mma_arguments, .module = MODULE_matmul_sm80, .factors = HALF_FACTORS,
           MMA_TILE(32, 32, true))
GPU_KERNEL(mma_staged_128x128, mma_arguments, .module = MODULE_matmul_sm80, .factors = HALF_FACTORS,
           MMA_TILE(128, 128, false))
GPU_KERNEL(mma_staged_128x64, mma_arguments, .module = MODULE_matmul_sm80, .factors = HALF_FACTORS,
           MMA_TILE(128, 64, false))
GPU_KERNEL(mma_staged_64x64, mma_arguments, .module = MODULE_matmul_sm80, .factors = HALF_FACTORS,
           MMA_TILE(64, 64, false))
GPU_KERNEL(mma_staged_32x32, mma_arguments, .module = MODULE_matmul_sm80, .factors = HALF_FACTORS,
           MMA_TILE(32, 32, false))

GPU_KERNEL(mma_integer_sm75_128x64, integer_mma_arguments, .module = MODULE_quantized_sm75,
           .factors = FACTOR(INT8), MMA_TILE(128, 64, false))
GPU_KERNEL(mma_integer_sm75_64x64, integer_mma_arguments, .module = MODULE_quantized_sm75,
           .factors = FACTOR(INT8), MMA_TILE(64, 64, false))
GPU_KERNEL(mma_integer_async_128x128, integer_mma_arguments, .module = MODULE_quantized_sm80,
           .factors = FACTOR(INT8), MMA_TILE(128, 128, true))
GPU_KERNEL(mma_integer_async_64x64, integer_mma_arguments, .module = MODULE_quantized_sm80,
           .factors = FACTOR(INT8), MMA_TILE(64, 64, true))
GPU_KERNEL(mma_integer_staged_64x64, integer_mma_arguments, .module = MODULE_quantized_sm80,
           .factors = FACTOR(INT8), MMA_TILE(64, 64, false))
/* The factor of these stands for all packed weights. */
GPU_KERNEL(mma_weight_only_sm75_128x64, weight_only_mma_arguments, .module = MODULE_quantized_sm75,
           .factors = FACTOR(UINT4), MMA_TILE(128, 64, false))
GPU_KERNEL(mma_weight_only_sm75_32x32, weight_only_mma_arguments, .module = MODULE_quantized_sm75,
           .factors = FACTOR(UINT4), MMA_TILE(32, 32, false))
GPU_KERNEL(mma_weight_only_128x64, weight_only_mma_arguments, .module = MODULE_quantized_sm80,
           .factors = FACTOR(UINT4), MMA_TILE(128, 64, false))
GPU_KERNEL(mma_weight_only_32x32, weight_only_mma_arguments, .module = MODULE_quantized_sm80,
           .factors = FACTOR(UINT4), MMA_TILE(32, 32, false))
