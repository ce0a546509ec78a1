/* Claims and binds what follows a product of bytes. See integer_epilogue.h. */
#ifndef CPU_QUANTIZED_INTEGER_EPILOGUE_BIND_H
#define CPU_QUANTIZED_INTEGER_EPILOGUE_BIND_H

#include "cpu/elementwise/epilogue_bind.h"
#include "cpu/quantized/integer_epilogue.h"

/* Places among the step's nodes; 0 for a part that is missing. */
typedef struct integer_epilogue_nodes {
    int32_t bias, cast, quantize;
    int32_t residual; /* the first of its nodes */
    float low, high;  /* of the residual's sum */
    epilogue chain;
} integer_epilogue_nodes;

/* Takes into a step of one node the tail that follows it. */
sard_status integer_epilogue_claim(preparer *p, step *s, integer_epilogue_nodes *tail);

/* As epilogue_bind: returns the number of the step's nodes that it covers. */
int integer_epilogue_bind(binder *b, const step *s, const integer_epilogue_nodes *tail,
                          const int64_t *strides, int column_axis, integer_epilogue *result);

/* For a node that converts_bytes_per_tensor. */
byte_operand read_byte_operand(binder *b, const node *n);

#endif
