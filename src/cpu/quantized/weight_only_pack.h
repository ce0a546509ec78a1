/* Packs the weights of a matmul without widening them. See weight_only_kernels.h. */
#ifndef CPU_QUANTIZED_WEIGHT_ONLY_PACK_H
#define CPU_QUANTIZED_WEIGHT_ONLY_PACK_H

#include "cpu/quantized/weight_only_kernels.h"
#include "ops/quantized/compressed_weight.h"
#include "plan/prepare/prepare.h"

/* Both functions fill `layout`, and leave it to the caller to call preparer_spend. */
sard_status weight_only_pack_weight(preparer *p, const compressed_weight *weight, bool flips,
                                    weight_only_layout *layout, int32_t *number);
sard_status weight_only_pack_nbits(preparer *p, const node *n, weight_only_layout *layout,
                                   int32_t *number);

#endif
