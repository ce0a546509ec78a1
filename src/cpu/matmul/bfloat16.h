/* Matmuls whose input is rounded to bfloat16, as their weights are. The step is that of
 * cpu/quantized/weight_only.c. */
#ifndef CPU_MATMUL_BFLOAT16_H
#define CPU_MATMUL_BFLOAT16_H

#include "cpu/matmul/bfloat16_kernels.h"
#include "ops/quantized/quantized_matrix.h"
#include "plan/bind/bind.h"

/* Packs a matrix of bfloat16. The caller then calls preparer_spend. */
sard_status bfloat16_pack(preparer *p, const quantized_matrix *source, int32_t *number);

typedef struct bfloat16_matmul {
    const tensor *a, *y; /* dense */
    const uint16_t *packed;
    int64_t rows, depth, columns;
    bound_epilogue epilogue;
} bfloat16_matmul;

void bfloat16_emit(binder *b, const provider *cpu, const bfloat16_matmul *matmul);

#endif
