/* Binds what follows an integer matmul. */
#ifndef CPU_QUANTIZED_INTEGER_EPILOGUE_BIND_H
#define CPU_QUANTIZED_INTEGER_EPILOGUE_BIND_H

#include "cpu/elementwise/epilogue_bind.h"
#include "cpu/quantized/integer_epilogue.h"
#include "fuse/integer_epilogue.h"

/* Binds the result as epilogue_bind does, and returns how many of the step's nodes are fused. */
int integer_epilogue_bind(binder *b, const step *s, const integer_epilogue_nodes *places,
                          const int64_t *strides, int column_axis, integer_epilogue *result);

/* Reads the scale and zero point of a node for which converts_bytes_per_tensor holds. */
byte_operand read_byte_operand(binder *b, const node *n);

#endif
