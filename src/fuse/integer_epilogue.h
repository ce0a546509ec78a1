/* The nodes that follow an integer matmul, done while its sums are in the nearest cache. Each part
 * may be missing:
 *   1. Add of an int32 bias, or a Cast to int64 and Add of an int64 bias, which needs part 2.
 *   2. Cast to float32, and an epilogue that starts with the Mul by the scale.
 *   3. QuantizeLinear.
 *   4. A residual: DequantizeLinear of this and other bytes, Add, Relu or Clip, and QuantizeLinear.
 * The arithmetic is that of the unfused nodes, bit for bit. */
#ifndef FUSE_INTEGER_EPILOGUE_H
#define FUSE_INTEGER_EPILOGUE_H

#include "fuse/epilogue.h"

/* Places among the step's nodes; 0 for a part that is missing. */
typedef struct integer_epilogue_nodes {
    int32_t widen, bias, cast, quantize;
    int32_t residual; /* the first of its nodes */
    float low, high;  /* of the residual's sum */
    epilogue chain;
} integer_epilogue_nodes;

/* Takes into a step of one node the nodes of its integer epilogue. */
sard_status integer_epilogue_claim(preparer *p, step *s, integer_epilogue_nodes *places);

/* Reads the other input of the step's node at `place`, which follows the one before it. Gives NULL
 * unless that input is one number, or one for each position on the sums' `column_axis`. */
const tensor *integer_epilogue_read_row(binder *b, const step *s, int place, int column_axis);

#endif
