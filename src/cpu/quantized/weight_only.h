/* What the step for compressed weights shares with other steps. */
#ifndef CPU_QUANTIZED_WEIGHT_ONLY_H
#define CPU_QUANTIZED_WEIGHT_ONLY_H

#include "cpu/quantized/weight_only_kernels.h"
#include "plan/provider.h"

/* Multiplies many rows by one panel, which it widens into `scratch` for the float GEMM. That takes
 * depth * WEIGHT_ONLY_PANEL floats. For `is_cold`, see gemm_block. */
void weight_only_multiply_widened(const provider *cpu, const weight_only_block *block,
                                  float *scratch, bool is_cold);

#endif
