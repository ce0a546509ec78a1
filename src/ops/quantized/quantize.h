/* The arithmetic of linear quantisation. */
#ifndef OPS_QUANTIZED_QUANTIZE_H
#define OPS_QUANTIZED_QUANTIZE_H

#include "ops/core/op.h"

#define TYPES_BYTE (TYPE(INT8) | TYPE(UINT8))
#define TYPES_SIGNED_FLOAT8 (TYPES_FLOAT8 & ~TYPE(FLOAT8_E8M0))
#define TYPES_QUANTIZED                                                                            \
    (TYPES_BYTE | TYPE(INT16) | TYPE(UINT16) | TYPES_SIGNED_FLOAT8 | TYPES_PACKED)

/* Of QuantizeLinear and DequantizeLinear. */
typedef struct quantize_parameters {
    int64_t axis, block_size, output_dtype, precision, saturate;
} quantize_parameters;

/* converts_bytes tells whether the node is either operator, between float32 and bytes and without
 * blocks. converts_bytes_per_tensor also requires a single scale. Both accept NULL. */
bool converts_bytes(const node *n);
bool converts_bytes_per_tensor(const node *n);

/* Stores one sum of products as a QLinear operator does, in float32 arithmetic. */
void requantize_store(const tensor *y, int64_t index, double sum, float multiplier,
                      double zero_point);

/* DynamicQuantizeLinear's scale and zero point, for data from `lowest` <= 0 to `highest` >= 0. */
void dynamic_quantization(float lowest, float highest, float *scale, uint8_t *zero_point);

#endif
