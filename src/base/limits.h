/* What a file may ask of the library. Each limit lies well above what real models bring, and each
 * counts things, never time, so a model is prepared the same way on every machine. */
#ifndef BASE_LIMITS_H
#define BASE_LIMITS_H

#include <stddef.h>
#include <stdint.h>

/* Past one of these, a model or tensor is refused ---------------------------------------------- */

#define MAX_RANK 12

/* No tensor has more elements than this, nor would have if its sizes of 0 were 1. So any product of
 * a tensor's sizes, in elements or bytes, fits an int64_t. */
#define MAX_ELEMENTS ((int64_t)1 << 48)

#define MAX_NESTING 64 /* subgraphs and function calls together; types */
#define MAX_NODES 1000000
#define MAX_VALUES 4000000
#define MAX_ATTRIBUTES 256 /* of one node */
#define MAX_NODE_OUTPUTS 16384

/* Operators expand into others and patterns into programs, so the graph in memory has a limit too:
 * this much, beyond 64 times the file's size. Weights do not count. */
#define MAX_GRAPH_BYTES ((size_t)512 << 20)

/* Inlining may add this many nodes and connections between them, and may read again this many bytes
 * beyond four times the file's size. */
#define MAX_INLINED_ITEMS 1000000
#define MAX_INLINED_BYTES ((size_t)64 << 20)

/* Sparse tensors may grow to this in all, beyond 64 times the file's size. */
#define MAX_DENSIFIED_BYTES ((size_t)1 << 30)

/* Tensors may share external data, up to this in all, beyond 64 times the size of its files. */
#define MAX_SHARED_DATA_BYTES ((size_t)1 << 30)

#define MAX_EINSUM_INPUTS 32

#define MAX_REGEX_STEPS 100000
#define MAX_REGEX_REPEATS 1000
#define MAX_REGEX_NESTING 100

/* Past one of these, a constant is not folded, and the run computes it ------------------------ */

/* All the folding of one model: this much, and more in proportion to its own weights. Weights of 4
 * bits grow eightfold when they are dequantised. */
#define FOLDING_BYTES 0x1p30
#define FOLDING_OPERATIONS 0x1p29
#define FOLDING_BYTES_PER_WEIGHT_BYTE 8
#define FOLDING_OPERATIONS_PER_WEIGHT 256

/* An operator whose sizes depend on data is evaluated within this much memory. */
#define MAX_DYNAMIC_BYTES ((size_t)16 << 20)
/* Expand costs a run nothing, so it is folded only while that costs little too. */
#define MAX_EXPANDED_BYTES ((size_t)16 << 20)
/* Shape inference also computes a node's small outputs, if that takes at most this much work. */
#define MAX_SMALL_OPERATIONS 4096

#endif
