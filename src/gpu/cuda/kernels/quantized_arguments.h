/* The numbers that the quantised products on tensor cores take. */
#ifndef GPU_CUDA_KERNELS_QUANTIZED_ARGUMENTS_H
#define GPU_CUDA_KERNELS_QUANTIZED_ARGUMENTS_H

#include "gpu/cuda/kernels/matmul_arguments.h"
#include "gpu/kernels/quantized/arguments.h"

/* If B has zero points, an operand holds the sums of A's rows, each code less A's zero point. They
 * lie as the result of a product with one column would. */
typedef struct integer_mma_arguments {
    mma_arguments mma;
    integer_arguments integer;
    int row_sums_operand;
} integer_mma_arguments;

/* B's type is the one to which the weights are rounded. */
typedef struct weight_only_mma_arguments {
    mma_arguments mma;
    gpu_weights weights;
} weight_only_mma_arguments;

#endif
