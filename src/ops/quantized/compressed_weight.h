/* A constant that a Cast or DequantizeLinear widens, as the optimiser and the providers see it. */
#ifndef OPS_QUANTIZED_COMPRESSED_WEIGHT_H
#define OPS_QUANTIZED_COMPRESSED_WEIGHT_H

#include "ops/core/op.h"

#define TYPES_COMMON_FLOAT8 (TYPE(FLOAT8_E4M3FN) | TYPE(FLOAT8_E5M2))

/* Blocks along a matmul's depth must have a length that is a multiple of this. */
#define COMPRESSED_BLOCK_UNIT 8

/* A weight is (code - zero point) * scale. */
typedef struct compressed_weight {
    value *codes;                /* a matrix */
    value *scales, *zero_points; /* each may be NULL */
    int axis;                    /* along which the scales vary; -1 when there is at most one */
    int64_t block_size;          /* 0: a scale for each position on the axis */
} compressed_weight;

/* Whether the node widens a matrix. Its inputs need not be constants. Accepts NULL. */
bool compressed_weight_describe(const node *n, compressed_weight *weight);

/* Whether `matmul` is a MatMul or Gemm that can take these constants, as they are, for its B. */
bool compressed_weight_suits(const compressed_weight *weight, const node *matmul);

/* A conversion records in the model's metadata that the user asked for bfloat16, because weights of
 * that type do not say so by themselves. */
sard_status record_conversion_to_bfloat16(module *unit, sard_error *error);
bool is_converted_to_bfloat16(const module *unit);

#endif
