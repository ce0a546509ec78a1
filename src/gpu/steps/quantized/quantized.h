/* The step kinds for quantised models, and what they share. */
#ifndef GPU_STEPS_QUANTIZED_QUANTIZED_H
#define GPU_STEPS_QUANTIZED_QUANTIZED_H

#include "fuse/integer_epilogue.h"
#include "gpu/steps/steps.h"
#include "ops/core/invoke.h"
#include "ops/core/resolve.h"
#include "ops/index/positions.h"
#include "ops/quantized/quantized_matrix.h"

#include "gpu/kernels/quantized/arguments.h"

extern const gpu_step_kind gpu_convert, gpu_dynamic_quantize, gpu_embedding, gpu_integer_matmul,
    gpu_weight_only;

/* Whether a QuantizeLinear or DequantizeLinear has one scale and zero point, both known. */
bool gpu_know_quantization(const node *n, gpu_quantization *result);

/* The free DequantizeLinear that makes `v` for one reader, with a known quantisation, or NULL. */
node *gpu_dequantizer_of(const preparer *p, const value *v);

/* A step whose weights are packed cannot fall back on the host. This fails if the node's first
 * input or output is too large for the kernels. */
sard_status gpu_check_packed_sizes(binder *b, const node *n);

/* Integer products ----------------------------------------------------------------------------- */

/* Whether the kernels take these weights and zero points of a MatMulInteger or ConvInteger. If so,
 * describes their packing. The tensors need no data, and `zero_points` may be NULL. */
bool gpu_measure_integer_weights(const node *n, const tensor *weights, const tensor *zero_points,
                                 pack_arguments *result);

static inline int64_t gpu_integer_weights_size(const integer_weights *packed) {
    return packed->sums_at + 2 * (int64_t)sizeof(int32_t) * packed->columns;
}

/* Packs the node's constant weights and zero points onto the device, and spends them. */
sard_status gpu_place_integer_weights(preparer *p, const node *n, const pack_arguments *packing,
                                      const tensor **result, bool *has_zero_points);

/* Works like integer_epilogue_claim, and also takes the DequantizeLinear of what the chain adds. */
sard_status gpu_claim_integer_epilogue(preparer *p, step *s, integer_epilogue_nodes *places);

/* Works like gpu_bind_epilogue, for the parts of an integer epilogue. */
int gpu_bind_integer_epilogue(binder *b, const step *s, const integer_epilogue_nodes *places,
                              const int64_t *strides, int column_axis, integer_arguments *result,
                              gpu_task *work);

/* Puts the tensor among the task's operands, and gives its number, or -1 if there is no room. */
int gpu_add_operand(gpu_task *work, const tensor *operand);

/* Weight-only products ------------------------------------------------------------------------- */

/* Whether the kernels take this matrix. */
bool gpu_can_pack_weights(const quantized_matrix *m);

/* Packs the matrix onto the device, and spends its constants. */
sard_status gpu_place_weights(preparer *p, const quantized_matrix *m, gpu_weights *layout,
                              const tensor **result);

/* Tensor cores --------------------------------------------------------------------------------- */

/* Whether the options let the step use them. */
bool gpu_allows_tensor_cores(const step *s);

/* Each emits the product on tensor cores, or returns false if the device has no kernel for it. */
bool gpu_emit_integer_mma(binder *b, const step *s, const gpu_task *work,
                          const integer_arguments *arguments);
/* A float32 A and the weights are both rounded to `factor_type`. */
bool gpu_emit_weight_only_mma(binder *b, const step *s, const gpu_task *work,
                              const weight_only_gemm_arguments *arguments, gpu_type factor_type);

#endif
