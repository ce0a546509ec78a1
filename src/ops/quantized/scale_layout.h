/* Where the elements of a dense input of QuantizeLinear or DequantizeLinear find their scales. */
#ifndef OPS_QUANTIZED_SCALE_LAYOUT_H
#define OPS_QUANTIZED_SCALE_LAYOUT_H

#include "ops/core/op.h"

/* The input as [outer, length, inner], around the quantised axis. */
typedef struct scale_layout {
    int64_t length, inner; /* a length of 0: one scale for the whole tensor */
    int64_t block_size;    /* 0: a scale for each position on the axis */
} scale_layout;

/* For a call of either operator that has passed its shape rule. */
scale_layout scale_layout_of(const op_call *call);

/* Where the scales for the elements from `index` on begin, and for how many elements they either
 * stay the same or follow one another. */
int64_t find_scales(scale_layout layout, int64_t index, int64_t *run, bool *stays);

#endif
