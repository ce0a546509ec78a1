/* The nodes that follow an integer matmul, done while its sums are in the nearest cache. Each part
 * may be missing:
 *   1. Add of an int32 bias, or a Cast to int64 and Add of an int64 bias, which needs part 2.
 *   2. Cast to float32, and an epilogue that starts with the Mul by the scale.
 *   3. QuantizeLinear.
 *   4. A residual: DequantizeLinear of this and other bytes, Add, Relu or Clip, and QuantizeLinear.
 * The arithmetic is that of the unfused nodes, bit for bit. */
#ifndef CPU_QUANTIZED_INTEGER_EPILOGUE_H
#define CPU_QUANTIZED_INTEGER_EPILOGUE_H

#include "cpu/elementwise/epilogue.h"
#include "cpu/quantized/quantize_kernels.h"
#include "ops/quantized/quantize.h"

/* One number for all columns, or one for each. */
typedef struct column_operand {
    const tensor *numbers; /* may be NULL */
    bool varies;
} column_operand;

typedef struct integer_epilogue {
    const tensor *y; /* int32, float32 or bytes */
    int64_t columns;
    column_operand bias, wide_bias, scale; /* int32, int64 and float32 */
    bound_epilogue floats;
    byte_operand quantized;
    const tensor *other; /* lies as the result does; NULL without a residual */
    byte_operand dequantized, other_scale, requantized;
    float low, high;
} integer_epilogue;

#endif
