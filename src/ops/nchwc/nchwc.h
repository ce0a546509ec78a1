/* At its default level, ONNX Runtime saves convolutional models in its own layout, NCHWc. Channels
 * are padded to blocks of 8 or 16, and a block's channels lie together in memory. The shapes still
 * read [N, C, H, W]. Sard undoes the layout: each such value becomes a plain tensor of that shape,
 * and the operators of com.microsoft.nchwc expand into standard ones. */
#ifndef OPS_NCHWC_NCHWC_H
#define OPS_NCHWC_NCHWC_H

#include "graph/graph.h"

#define DOMAIN_NCHWC "com.microsoft.nchwc"

/* Readies a module's NCHWc nodes, if it has any, for graph_resolve. This gives them the attribute
 * "block", and checks that no other node depends on the layout. The file does not record the block
 * size, so it comes from the model's shapes, or else from `asked` if that is not 0, or else from
 * the weights, or else from this processor. */
sard_status nchwc_prepare(module *unit, int asked, sard_error *error);

/* Gives the block size that the filters show, or 0 if they show none. */
sard_status nchwc_block_of_weights(module *unit, int *block, sard_error *error);

bool is_nchwc(const node *n, const char *op_type);

#endif
