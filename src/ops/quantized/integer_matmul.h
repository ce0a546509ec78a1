/* The standard nodes behind ONNX Runtime's 8-bit matmuls. */
#ifndef OPS_QUANTIZED_INTEGER_MATMUL_H
#define OPS_QUANTIZED_INTEGER_MATMUL_H

#include "ops/core/compose.h"

typedef struct quantized_value {
    value *data, *scale, *zero_point; /* the zero point may be NULL */
} quantized_value;

/* Cast(MatMulInteger(left, right)) * (left's scale * right's scale) + bias, which is the pattern
 * that dynamic quantisers write. The bias may be NULL. */
value *integer_matmul(builder *b, quantized_value left, quantized_value right, value *bias);

#endif
