/* Collects the pieces into which each string of a tensor is cut, and lays them along a new last
 * axis. Start from `(pieces){.call = call}`. A failed allocation is reported by pieces_finish. */
#ifndef OPS_TEXT_PIECES_H
#define OPS_TEXT_PIECES_H

#include "ops/core/op.h"

typedef struct pieces {
    const op_call *call;
    sard_string *items;
    size_t count, capacity;
    bool failed;
} pieces;

void pieces_add(pieces *list, const char *data, size_t length);

/* The shape rule for output 0. */
sard_status pieces_infer(const op_call *call);

/* Makes output 0, where string i of input 0 has `counts[i]` pieces and then `padding`, and frees
 * the list. */
sard_status pieces_finish(pieces *list, const int64_t *counts, sard_string padding);

#endif
