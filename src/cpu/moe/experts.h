/* One layer of all the experts of a MoE or QMoE. Each expert's matrix is packed as that of a single
 * matmul would be, and the same kernels multiply by it. */
#ifndef CPU_MOE_EXPERTS_H
#define CPU_MOE_EXPERTS_H

#include "cpu/quantized/nbits/step.h"
#include "cpu/quantized/weight_only_pack.h"

/* The most columns in a block, and the unit of its first column. */
#define EXPERT_BLOCK_COLUMNS ((int64_t)WEIGHT_ONLY_STREAMS * WEIGHT_ONLY_PANEL)

typedef enum expert_format {
    EXPERTS_FLOAT32,     /* see gemm_kernels.h */
    EXPERTS_WEIGHT_ONLY, /* see weight_only_kernels.h */
    EXPERTS_INTEGER      /* see nbits_kernels.h */
} expert_format;

typedef struct packed_experts {
    int32_t format, weights;
    int64_t depth, columns, expert_bytes;
    union {
        weight_only_layout weight_only;
        nbits_layout integer;
    };
} packed_experts;

/* Packs the matrices, and spends their constants. `may_round` lets the input be rounded to 8 bits.
 */
sard_status experts_pack(preparer *p, const quantized_matrix *matrices, bool may_round,
                         packed_experts *packed);

/* Some rows by some of one expert's columns. The pointers are to whole rows. */
typedef struct expert_block {
    const uint8_t *weights; /* the expert's */
    const float *bias;      /* the expert's; may be NULL */
    const float *a;
    float *c;
    int64_t rows, column, columns;
} expert_block;

/* The scratch memory that experts_multiply needs for up to `rows` rows. */
size_t experts_scratch_bytes(const provider *cpu, const packed_experts *packed, int64_t rows);

void experts_multiply(const provider *cpu, const packed_experts *packed, const expert_block *block,
                      void *scratch);

#endif
