/* The matmul of one row, which memory limits. It reads several panels at once, since one stream
 * does not draw all that memory can give. The packing and the bits are those of gemm_kernels.h. */
#ifndef CPU_MATMUL_GEMV_KERNELS_H
#define CPU_MATMUL_GEMV_KERNELS_H

#include "cpu/matmul/gemm_kernels.h"

#define GEMV_STREAMS 4

struct gemv_kernels {
    /* The block has one row, one tap and an epilogue. Its columns are whole panels. */
    void (*multiply)(const gemm_block *block);
};

DECLARE_KERNELS(gemv);

#endif
