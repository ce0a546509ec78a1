/* Tells rounding from faults. A node such as QuantizeLinear or ArgMax turns a rounding error into a
 * whole step, and the later nodes spread that. So the fast path runs first and returns its values
 * at such nodes, the checkpoints. The plain path compares its own values with those, and then goes
 * on from the fast path's. No step can spread, so what still differs is a fault. */
#ifndef SESSION_CHECKPOINTS_H
#define SESSION_CHECKPOINTS_H

#include "graph/graph.h"
#include "session/verify/difference.h"
#include "session/verify/rounded_inputs.h"

typedef enum checkpoint_kind {
    CHECKPOINT_INPUT,      /* floats that a node rounds or compares; they get the usual tolerance */
    CHECKPOINT_ROWS,       /* the same, where each row is rounded on its own scale */
    CHECKPOINT_QUANTIZED,  /* a result that may be one step off, near a tie */
    CHECKPOINT_APPROXIMATE /* the result of a kernel that rounds in a way of its own */
} checkpoint_kind;

typedef struct checkpoint {
    checkpoint_kind kind;
    const char *name;
    int position; /* of the node that makes the value, in the file's graph; -1 for none */
    size_t output;
    /* On the plain path, the output that QuantizeLinear rounded and its scale; else 0. */
    size_t unrounded_output;
    double scale;
} checkpoint;

typedef struct checkpoint_list {
    checkpoint *items; /* they last as long as the model */
    size_t count;
    double least_tolerance; /* for rounding that no checkpoint can hold: see checkpoints.c */
} checkpoint_list;

/* Resolves the module, whose nodes are numbered, and appends the checkpoints to its outputs. On the
 * plain path, `fast_outputs` are the fast path's outputs, from which the graph then goes on. */
sard_status checkpoints_insert(module *unit, const table *roundings, tensor *const *fast_outputs,
                               size_t fast_count, checkpoint_list *result, sard_error *error);

/* Takes a checkpoint of the plain path, and the outputs of both. */
difference checkpoint_measure(const checkpoint *point, tensor *const *fast_outputs,
                              tensor *const *plain_outputs, double tolerance);

#endif
