/* Decides which constants are weights, and converts them to half or quantized types. */
#ifndef QUANTIZE_WEIGHTS_H
#define QUANTIZE_WEIGHTS_H

#include "ops/core/builder.h"

/* How many weights of one channel share a scale, where they are rounded in blocks. */
#define WEIGHT_BLOCK 32

typedef struct weight_axes {
    int channel; /* each position on it gives one output */
    int depth;   /* is summed over; -1 where blocks do not apply */
} weight_axes;

/* Whether the node's input is float32 weights, and enough of them to be worth converting. */
bool weight_axes_of(const node *n, int input, weight_axes *axes);

/* Whether the node is a MatMul, or a Gemm that only adds its bias to such a product. */
bool is_plain_matmul(const node *n);

/* Whether the node is a matmul or convolution with such weights, and can be computed in
 * integers. */
bool is_integer_candidate(const node *n);

typedef struct converted_weights {
    value *codes;  /* NULL when the weights must stay float32 */
    value *scales; /* NULL for a 16-bit type */
    int axis;
    int64_t block_size;
} converted_weights;

/* Rounds loaded weights to `type`, with a scale for each channel, or for each block in int4. It
 * gives no codes if the weights would overflow or lose too much. `least_scales` is NULL, or holds
 * the smallest allowed scale of each channel. */
sard_status weights_convert(builder *b, const tensor *weights, weight_axes axes, sard_type type,
                            const float *least_scales, converted_weights *result);

/* Whether rounding to `type` loses little, from the sums of the squares of weights and errors. */
bool weights_are_close(sard_type type, double energy, double noise);

/* Adds a constant that shares the tensor's memory. Gives NULL for a tensor without data. */
value *weights_share(builder *b, const tensor *contents);

/* The Cast or DequantizeLinear that gives float32 again. */
value *weights_to_float32(builder *b, const converted_weights *form);

#endif
