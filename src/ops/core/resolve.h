/* To resolve a node is to find its operator's definition and infer the facts of its outputs. */
#ifndef OPS_CORE_RESOLVE_H
#define OPS_CORE_RESOLVE_H

#include "ops/core/op.h"

/* The first call upgrades, validates and perhaps expands the node, which may remove it. Every call
 * infers the node's subgraphs and its outputs' facts, including the contents of small outputs. */
sard_status node_resolve(node *n, sard_error *error);

/* Sets the module's `has_attention` if the graph suggests so. graph_resolve starts with this. */
void graph_note_attention(const graph *g);

/* Resolves every node, in order. */
sard_status graph_resolve(graph *g, sard_error *error);

/* Refills the parameters and resolves the node, after its attributes or input count changed. */
sard_status node_refresh(node *n, sard_error *error);

/* Makes a call whose tensors are the facts of a resolved node's values. Its arrays go in
 * `memory`. */
sard_status node_call(const node *n, arena *memory, op_call *call, sard_error *error);

/* After op_infer, works out the contents of small outputs into `memory`, where they follow from the
 * inputs' facts. It fails only when memory runs out. */
sard_status op_infer_contents(op_call *call, arena *memory);

/* The number of elements, or -1 unless the facts are of a tensor whose sizes are all constants. */
int64_t facts_count(const tensor *facts);

#endif
