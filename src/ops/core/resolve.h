/* Ties nodes to their operators' records, and works out the facts of their outputs. */
#ifndef OPS_CORE_RESOLVE_H
#define OPS_CORE_RESOLVE_H

#include "ops/core/op.h"

/* The first time: upgrades, validates and perhaps expands the node, which may remove it. Every
 * time: infers its subgraphs and its outputs' facts, with the contents of those that are small. */
sard_status node_resolve(node *n, sard_error *error);

/* node_resolve on every node, in order. */
sard_status graph_resolve(graph *g, sard_error *error);

/* Fills the parameters again after the attributes or the number of inputs changed, then resolves.
 */
sard_status node_refresh(node *n, sard_error *error);

/* A call on the facts of a resolved node's values, with its arrays in `memory`. */
sard_status node_call(const node *n, arena *memory, op_call *call, sard_error *error);

/* After op_infer, works out the contents of small outputs into `memory`, where they follow from the
 * inputs' facts. It fails only when memory runs out. */
sard_status op_infer_contents(op_call *call, arena *memory);

/* The number of elements, or -1 unless the facts are of a tensor whose sizes are all constants. */
int64_t facts_count(const tensor *facts);

#endif
