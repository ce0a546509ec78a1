/* What a fast path needs of MatMulBnb4. */
#ifndef OPS_QUANTIZED_MAT_MUL_BNB4_H
#define OPS_QUANTIZED_MAT_MUL_BNB4_H

#include "ops/core/op.h"

enum {
    BNB4_INPUT,
    BNB4_CODES,
    BNB4_ABSMAX
};

/* Writes `count` weights of the flattened [N, K] matrix, from number `first` on. */
void bnb4_dequantize(const op_call *call, int64_t first, int64_t count, float *to);

#endif
