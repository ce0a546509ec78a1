/* The CPU's fast path rounds the input of some MatMulNBits nodes to 8 bits, as their accuracy_level
 * allows. A tolerance for that error would hide faults of a few percent. So the plain path gets the
 * same input, rounded in the same way, and the results must then agree as any others do. */
#ifndef SESSION_ROUNDED_INPUTS_H
#define SESSION_ROUNDED_INPUTS_H

#include "plan/program.h"

typedef enum input_rounding {
    ROUNDING_NONE,
    ROUNDING_KNOWN,  /* rounded_inputs_feed repeats it */
    ROUNDING_UNKNOWN /* the node may round in any way that its accuracy_level allows */
} input_rounding;

/* Notes in `roundings`, by name, what the CPU does with each MatMulNBits node that it runs. */
sard_status rounded_inputs_find(const program *prepared, table *roundings, sard_error *error);

/* Takes any node of the file's graph, which need not be resolved. */
input_rounding node_input_rounding(const table *roundings, const node *n);

/* Gives each resolved reader of `input` whose rounding is known a rounded copy of the constant
 * `from_fast`, which holds the fast path's value. */
sard_status rounded_inputs_feed(const table *roundings, graph *g, value *input,
                                const value *from_fast, sard_error *error);

#endif
