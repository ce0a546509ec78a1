# The CPU's instruction sets, and the variants of each family of kernels. cmake/cpu_kernels.cmake
# compiles what this file lists, and writes the tables that KERNELS searches.
#
# NEEDS names the machine_feature bits that the processor must have. VECTORS names the header in
# simd/ that the kernels are written over. A set is left out if the compiler lacks its FLAGS.
instruction_set(portable VECTORS portable)
instruction_set(avx2 PROCESSOR x86_64 VECTORS avx2 NEEDS FEATURE_AVX2 FLAGS -mavx2 -mfma -mf16c)
instruction_set(avx_vnni PROCESSOR x86_64 VECTORS avx2 NEEDS FEATURE_AVX2 FEATURE_AVX_VNNI
                FLAGS -mavx2 -mfma -mf16c -mavxvnni)
set(avx512_flags -mavx512f -mavx512vl -mavx512bw -mavx512dq -mfma -mf16c)
instruction_set(avx512 PROCESSOR x86_64 VECTORS avx512 NEEDS FEATURE_AVX2 FEATURE_AVX512
                FLAGS ${avx512_flags})
instruction_set(avx512_vnni PROCESSOR x86_64 VECTORS avx512
                NEEDS FEATURE_AVX2 FEATURE_AVX512 FEATURE_AVX512_VNNI
                FLAGS ${avx512_flags} -mavx512vnni)
instruction_set(avx512_bf16 PROCESSOR x86_64 VECTORS avx512
                NEEDS FEATURE_AVX2 FEATURE_AVX512 FEATURE_AVX512_BF16
                FLAGS ${avx512_flags} -mavx512bf16)
instruction_set(neon PROCESSOR aarch64 VECTORS neon NEEDS FEATURE_NEON)
instruction_set(neon_dot PROCESSOR aarch64 VECTORS neon NEEDS FEATURE_NEON FEATURE_NEON_DOT
                FLAGS -march=armv8.2-a+dotprod)
instruction_set(neon_i8mm PROCESSOR aarch64 VECTORS neon
                NEEDS FEATURE_NEON FEATURE_NEON_DOT FEATURE_NEON_I8MM
                FLAGS -march=armv8.2-a+dotprod+i8mm)
instruction_set(neon_bf16 PROCESSOR aarch64 VECTORS neon NEEDS FEATURE_NEON FEATURE_NEON_BF16
                FLAGS -march=armv8.2-a+bf16)

# A family lists its variants best first, and ends with the portable one. FOLDER/NAME stands for
# FOLDER/NAME_kernels.c. The kernels of one family share a tile and a packing, so they always come
# from the same instruction set.
kernel_family(matmul/gemm matmul/gemv quantized/weight_only attention/attention
              attention/few_queries conv/winograd conv/winograd_derived conv/winograd_outliers
              conv/depthwise VARIANTS avx512 avx2 neon portable)
kernel_family(attention/cache VARIANTS avx512 avx2 neon portable)
kernel_family(quantized/integer_gemm VARIANTS avx512_vnni avx_vnni avx2 neon_i8mm neon_dot portable)
kernel_family(quantized/nbits/nbits VARIANTS avx512_vnni avx_vnni avx2 neon_dot portable)
kernel_family(quantized/quantize VARIANTS avx512 avx2 neon portable)
kernel_family(quantized/scaling/scaling VARIANTS avx512 avx2 neon portable)
kernel_family(matmul/float64 VARIANTS avx512 avx2 neon portable)
kernel_family(matmul/bfloat16 VARIANTS avx512_bf16 neon_bf16 portable)
kernel_family(conv/grouped VARIANTS avx512 avx2 neon portable)
kernel_family(conv/planar VARIANTS avx512 avx2 neon portable)
kernel_family(elementwise/elementwise VARIANTS avx512 avx2 neon portable)
kernel_family(elementwise/rotary VARIANTS avx512 avx2 neon portable)
kernel_family(elementwise/typed VARIANTS avx512 avx2 neon portable)
kernel_family(elementwise/arithmetic VARIANTS avx512 avx2 neon portable)
kernel_family(elementwise/cast VARIANTS avx512 avx2 neon portable)
kernel_family(reduce/wide VARIANTS avx512 avx2 neon portable)
kernel_family(reduce/reduction reduce/normalize VARIANTS avx512 avx2 neon portable)
kernel_family(recurrent/linear_attention VARIANTS avx512 avx2 neon portable)
kernel_family(recurrent/byte_gates VARIANTS avx2 neon portable)
kernel_family(image/pool VARIANTS avx512 avx2 neon portable)
kernel_family(image/resize VARIANTS avx512 avx2 neon portable)
kernel_family(movement/copy VARIANTS avx512 avx2 neon portable)
