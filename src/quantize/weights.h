/* Which constants are weights, and their narrow forms. */
#ifndef QUANTIZE_WEIGHTS_H
#define QUANTIZE_WEIGHTS_H

#include "ops/core/builder.h"

typedef struct weight_axes {
    int channel; /* each position on it gives one output */
    int depth;   /* is summed over; -1 where blocks do not apply */
} weight_axes;

/* Whether the node's input is float32 weights, and enough of them to be worth narrowing. */
bool weight_axes_of(const node *n, int input, weight_axes *axes);

/* Whether the node is a product of an activation and such weights that integers can compute. */
bool is_integer_candidate(const node *n);

typedef struct narrowed {
    value *codes;  /* NULL when the weights must stay wide */
    value *scales; /* NULL for a 16-bit type */
    int axis;
    int64_t block_size;
} narrowed;

/* Rounds loaded weights to `type`: with a scale for each channel, or for int4 each block. It gives
 * no codes if the weights would overflow or lose too much. `least_scales` is NULL, or by channel.
 */
sard_status weights_narrow(builder *b, const tensor *weights, weight_axes axes, sard_type type,
                           const float *least_scales, narrowed *result);

/* The Cast or DequantizeLinear that gives float32 again. */
value *weights_widen(builder *b, const narrowed *form);

#endif
