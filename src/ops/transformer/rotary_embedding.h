/* ONNX's RotaryEmbedding, as its fast paths see it. */
#ifndef OPS_TRANSFORMER_ROTARY_EMBEDDING_H
#define OPS_TRANSFORMER_ROTARY_EMBEDDING_H

#include "ops/transformer/heads.h"

enum {
    ROTARY_INPUT,
    ROTARY_COSINES,
    ROTARY_SINES,
    ROTARY_POSITIONS
};

/* The last size of the cosines and sines is the number of pairs that turn. Pair i is the elements
 * 2i and 2i + 1 of a head when interleaved, and otherwise i and i + pairs. */
typedef struct rotary_parameters {
    int64_t interleaved, num_heads, rotary_embedding_dim;
} rotary_parameters;

/* Fails if a position has no row of cosines. */
sard_status rotary_check_positions(const op_call *call);

#endif
