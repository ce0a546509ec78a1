/* Linear quantisation beyond quantize_kernels.h, bit for bit as in the plain kernels. */
#ifndef CPU_QUANTIZED_SCALING_SCALING_KERNELS_H
#define CPU_QUANTIZED_SCALING_SCALING_KERNELS_H

#include "cpu/quantized/quantize_kernels.h"

/* Consecutive elements that share a scale and a zero point, or whose scales and zero points are
 * consecutive too. The levels are integers of 8 or 16 bits, or int32 without zero points. */
typedef struct scaled_run {
    sard_type type; /* of the levels and the zero points */
    const void *x;
    void *y;
    const float *scales;
    const void *zero_points; /* may be NULL */
    int64_t count;
    bool shares_scale;
} scaled_run;

typedef enum byte_operation {
    BYTES_KEEP, /* has one operand */
    BYTES_ADD,
    BYTES_MULTIPLY
} byte_operation;

struct scaling_kernels {
    void (*quantize)(const scaled_run *run); /* not to int32 */
    void (*dequantize)(const scaled_run *run);
    /* Dequantises the operands, combines them, and quantises the result. `scales` has those of a, b
     * and y. */
    void (*requantize)(byte_operation operation, const uint8_t *a, const uint8_t *b, uint8_t *y,
                       int64_t count, const byte_scale *scales);
};

DECLARE_KERNELS(scaling);

#endif
