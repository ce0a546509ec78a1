/* Where the quantised matmuls and convolutions keep their inputs: each definition's `detail`. */
#ifndef OPS_QUANTIZED_OPERANDS_H
#define OPS_QUANTIZED_OPERANDS_H

#include "ops/quantized/quantize.h"

/* An index at which op_input and node_input give NULL. */
#define NO_INPUT INT32_MAX

typedef struct quantized_operand {
    int data, scale, zero_point;
} quantized_operand;

/* Without a scale for `y`, the output is the int32 sums themselves. */
typedef struct quantized_operands {
    quantized_operand a, b, y;
    int bias;
} quantized_operands;

/* The first is for MatMulInteger and ConvInteger, and the second for the QLinear operators. */
extern const quantized_operands integer_operands, qlinear_operands;

#endif
