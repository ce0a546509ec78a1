/* Converts a float32 model to a lower precision, in standard operators. */
#ifndef QUANTIZE_QUANTIZE_H
#define QUANTIZE_QUANTIZE_H

#include "quantize/calibration.h"

typedef enum precision {
    PRECISION_FP32,
    PRECISION_FP16,
    PRECISION_BF16,
    PRECISION_FP8,
    PRECISION_INT8,
    PRECISION_INT4
} precision;

/* Takes an optimised module, and leaves it resolved. Without calibration, int8 is dynamic. */
sard_status quantize_module(module *unit, precision wanted, const calibration *seen,
                            sard_error *error);

#endif
