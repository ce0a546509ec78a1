/* Nodes that move between [batch, tokens, heads * size] and [batch, heads, tokens, size]. */
#ifndef OPS_TRANSFORMER_COMPOSE_HEADS_H
#define OPS_TRANSFORMER_COMPOSE_HEADS_H

#include "ops/core/compose.h"

/* Fails unless the attribute is a usable count of heads. */
sard_status check_head_count(const char *name, int64_t heads, sard_error *error);

value *split_heads(builder *b, value *x, int64_t heads);
value *merge_heads(builder *b, value *x);

/* Cuts the last axis into queries, keys and values, of the three sizes in `widths`. */
void split_projections(builder *b, value *x, value *widths, value *parts[3]);

#endif
