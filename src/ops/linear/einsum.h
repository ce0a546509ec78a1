/* An Einsum equation, with a label for every axis of its operands. */
#ifndef OPS_LINEAR_EINSUM_H
#define OPS_LINEAR_EINSUM_H

#include "ops/core/op.h"

/* A to Z, a to z, then the axes under an ellipsis, of which the last has the last label. */
#define LETTER_COUNT 52
#define LABEL_COUNT (LETTER_COUNT + MAX_RANK)

typedef uint64_t label_set;

typedef struct term {
    int rank;
    uint8_t labels[MAX_RANK];
} term;

typedef struct equation {
    term inputs[MAX_EINSUM_INPUTS], output;
} equation;

static inline label_set term_labels(const term *t) {
    label_set all = 0;
    for (int axis = 0; axis < t->rank; axis++)
        all |= (label_set)1 << t->labels[axis];
    return all;
}

static inline bool label_in(int label, label_set set) {
    return (set >> label & 1) != 0;
}

/* For an Einsum node whose inputs have these ranks. A failure is SARD_INVALID_MODEL. */
sard_status einsum_parse(const node *n, const int *ranks, equation *result, sard_error *error);

/* Replaces the node with transposes, sums and matmuls, where its inputs allow. */
sard_status einsum_expand(builder *b, node *n);

#endif
