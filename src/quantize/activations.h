/* Makes activations 8-bit, with calibrated ranges. A layer stays a Conv, MatMul or Gemm between
 * DequantizeLinear nodes, so a provider without integer kernels can still take it. */
#ifndef QUANTIZE_ACTIVATIONS_H
#define QUANTIZE_ACTIVATIONS_H

#include "quantize/calibration.h"

/* Gives calibrated layers of the graph fixed ranges, int8 weights and an int32 bias, and counts
 * them in `*count`. A layer that would lose too much is left for the caller to convert. */
sard_status quantize_activations(graph *g, node *const *layers, size_t layer_count,
                                 const calibration *seen, int *count, sard_error *error);

#endif
