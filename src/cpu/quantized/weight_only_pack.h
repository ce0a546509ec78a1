/* Packs the weights of a matmul without widening them. See weight_only_kernels.h. */
#ifndef CPU_QUANTIZED_WEIGHT_ONLY_PACK_H
#define CPU_QUANTIZED_WEIGHT_ONLY_PACK_H

#include "cpu/quantized/weight_only_kernels.h"
#include "ops/quantized/quantized_matrix.h"
#include "plan/prepare/prepare.h"

/* The size of a packed matrix. */
static inline int64_t weight_only_matrix_bytes(const weight_only_layout *layout) {
    return divide_up(layout->columns, WEIGHT_ONLY_PANEL) * weight_only_panel_bytes(layout);
}

/* Fills `layout` and packs the matrices, one after another. The caller then calls preparer_spend.
 */
sard_status weight_only_pack(preparer *p, const quantized_matrix *source,
                             weight_only_layout *layout, int32_t *number);

#endif
