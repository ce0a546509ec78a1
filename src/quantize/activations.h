/* Makes activations 8-bit. A layer stays a Conv, MatMul or Gemm between DequantizeLinear nodes, so
 * a provider without integer kernels can still take it. */
#ifndef QUANTIZE_ACTIVATIONS_H
#define QUANTIZE_ACTIVATIONS_H

#include "quantize/calibration.h"

/* A calibrated layer is quantized statically: it gets fixed ranges, int8 weights and an int32 bias,
 * and is counted in `*count`. Any other layer is quantized dynamically: it measures its input on
 * each run, and its weights are left for the caller to convert. */
sard_status quantize_activations(graph *g, const calibration *seen, int *count, sard_error *error);

#endif
