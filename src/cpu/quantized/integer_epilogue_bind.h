/* Claims and binds what follows an integer matmul. See integer_epilogue.h. */
#ifndef CPU_QUANTIZED_INTEGER_EPILOGUE_BIND_H
#define CPU_QUANTIZED_INTEGER_EPILOGUE_BIND_H

#include "cpu/elementwise/epilogue_bind.h"
#include "cpu/quantized/integer_epilogue.h"

/* Places among the step's nodes; 0 for a part that is missing. */
typedef struct integer_epilogue_nodes {
    int32_t widen, bias, cast, quantize;
    int32_t residual; /* the first of its nodes */
    float low, high;  /* of the residual's sum */
    epilogue chain;
} integer_epilogue_nodes;

/* Takes into a step of one node the nodes of its integer epilogue. */
sard_status integer_epilogue_claim(preparer *p, step *s, integer_epilogue_nodes *places);

/* Binds the result as epilogue_bind does, and returns how many of the step's nodes are fused. */
int integer_epilogue_bind(binder *b, const step *s, const integer_epilogue_nodes *places,
                          const int64_t *strides, int column_axis, integer_epilogue *result);

/* Reads the scale and zero point of a node for which converts_bytes_per_tensor holds. */
byte_operand read_byte_operand(binder *b, const node *n);

#endif
