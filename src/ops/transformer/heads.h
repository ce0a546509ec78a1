/* Tensors that hold several heads: [batch, heads, tokens, size], or with the heads side by side,
 * [batch, tokens, heads * size]. */
#ifndef OPS_TRANSFORMER_HEADS_H
#define OPS_TRANSFORMER_HEADS_H

#include "ops/core/op.h"

/* The four sizes of an input of either form. `heads` is the attribute `name`, which counts only at
 * rank 3. */
sard_status heads_shape(const op_call *call, int index, const char *name, int64_t heads,
                        dim shape[4]);

/* A view of rank 4 of either form. `heads` is positive. */
tensor heads_view(const tensor *t, int64_t heads);

/* The offset, in elements, of one token's vector in such a view. */
static inline int64_t heads_offset(const tensor *view, int64_t sample, int64_t head,
                                   int64_t token) {
    return sample * view->strides[0] + head * view->strides[1] + token * view->strides[2];
}

#endif
