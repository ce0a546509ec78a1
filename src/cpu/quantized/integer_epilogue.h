/* The parts of fuse/integer_epilogue.h, as the kernels take them. */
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
