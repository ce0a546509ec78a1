/* What the GPU's step kinds share. To add one, define a gpu_step_kind and list it in gpu.c. */
#ifndef GPU_STEPS_STEPS_H
#define GPU_STEPS_STEPS_H

#include "fuse/epilogue.h"
#include "gpu/tactics/tactic.h"
#include "ops/core/registry.h"
#include "plan/bind/bind.h"

/* Kernels count in an int, and go a little past the end of a tensor before they test. */
#define GPU_MAX_ELEMENTS (INT32_MAX - (1 << 20))

typedef struct gpu_step_kind {
    step_kind base; /* its `bind` is gpu_bind */
    /* Binds a step whose values have at most SPACE_RANK axes and GPU_MAX_ELEMENTS elements. */
    sard_status (*bind)(binder *b, const step *s);
    /* The operators of which it takes some nodes: either a short list, or a function. */
    const op_definition *ops[4];
    bool (*knows)(const op_definition *op);
} gpu_step_kind;

extern const gpu_step_kind gpu_attention, gpu_concat, gpu_conv, gpu_elementwise, gpu_gather,
    gpu_map, gpu_matmul_kind, gpu_normalize, gpu_pool, gpu_reduce, gpu_softmax;
extern const gpu_step_kind gpu_channels, gpu_recurrent, gpu_scan, gpu_scatter, gpu_top_k,
    gpu_triangle;
extern const gpu_step_kind gpu_rotary_embedding, gpu_tensor_scatter;
extern const gpu_step_kind gpu_causal_conv, gpu_fourier, gpu_linear_attention, gpu_max_unpool,
    gpu_one_hot, gpu_reverse_sequence;

bool gpu_knows(const gpu_step_kind *kind, const op_definition *op);
sard_status gpu_bind(binder *b, const step *s);
void gpu_bind_copy(binder *b, const provider *self, const tensor *to, const tensor *from);

/* For shapes that the step's kernels cannot take, binds each of its nodes alone, or a single node
 * on the host. `reason` is logged unless it is NULL. Call it before any write. */
sard_status gpu_bind_elsewhere(binder *b, const step *s, const char *reason);

static inline const gpu_device *gpu_of(const provider *self) {
    return (const gpu_device *)self->device;
}

#define GPU_FLOATS (TYPE(FLOAT32) | TYPES_HALF)
#define GPU_BYTES (TYPE(INT8) | TYPE(UINT8))
#define GPU_MOVABLE (TYPES_REAL & ~TYPES_PACKED)
/* The kernels compute with int64, which cannot hold every uint64. */
#define GPU_INTEGERS (TYPES_INTEGER & ~TYPE(UINT64))
#define GPU_NUMBERS (GPU_FLOATS | GPU_INTEGERS)

static inline bool holds_type(const value *v, type_set types) {
    return v && v->facts.kind == SARD_KIND_TENSOR && type_in(v->facts.type, types);
}

/* Launches ----------------------------------------------------------------------------------- */

typedef struct gpu_task {
    gpu_kernel kernel;
    int64_t groups;
    const tensor *tensors[MAX_POINTERS]; /* from the binder; NULL where unused */
    double flops;
} gpu_task;

/* Whether the tensor is on the device, and the kernels' int offsets can reach all of it. */
bool gpu_is_addressable(const tensor *t);

/* Adds a launch with a copy of the kernel's arguments. */
void gpu_emit(binder *b, const gpu_task *work, const void *arguments, size_t size);

static inline int64_t groups_for(int64_t items) {
    return divide_up(items, GROUP_SIZE);
}

/* Describes a loop over the first tensor in memory order, merging axes where all the tensors'
 * strides allow. The others broadcast to the first, and NULL stands for strides of zero. Returns
 * false if the loop needs more than SPACE_RANK axes. */
bool gpu_measure(int count, const tensor *const *tensors, gpu_space *space,
                 int (*strides)[SPACE_RANK]);

/* Works like gpu_measure, but the loop is in row-major order. */
bool gpu_measure_in_order(int count, const tensor *const *tensors, gpu_space *space,
                          int (*strides)[SPACE_RANK]);

gpu_fours gpu_in_fours(gpu_space space);

/* Gives `y` the layout of the task's first input of its shape, which preserves channels-last. */
void gpu_strides_like_inputs(const tensor *y, const gpu_task *work, int64_t *strides);

/* Describes the element type to a kernel that takes both integers and floats. */
map_type map_type_of(const tensor *t);

/* Adds a launch that converts `from` into `to`, which is dense and has the same shape. */
void gpu_emit_cast(binder *b, const tensor *to, const tensor *from);

/* Adds a launch that clears a dense tensor. */
void gpu_emit_zeros(binder *b, const tensor *to);

/* Epilogues ---------------------------------------------------------------------------------- */

/* Appends an operation to the epilogue, and adds its operand, if any, to the task. */
gpu_epilogue_op *gpu_add_epilogue_op(gpu_epilogue *chain, const epilogue_op *op,
                                     const tensor *operand, gpu_task *work);

/* Writes the epilogue's result as tensor 0 of the task, in the type that the plan stores it in. If
 * that could overflow, the epilogue gets a last operation that checks it. */
void gpu_write_result(binder *b, const value *v, const int64_t *strides, gpu_epilogue *chain,
                      gpu_task *work);

/* Emits `elementwise` or `convert` on the task's tensors, and fills in the result's type. */
void gpu_emit_chain(binder *b, gpu_task *work, elementwise_arguments *arguments);

/* The parameters of a MatMul, Gemm or Conv step. */
typedef struct matmul_parameters {
    epilogue chain;
} matmul_parameters;

/* Adds a step with matmul_parameters. Its epilogue is `chain`, then the nodes that can be fused. */
sard_status gpu_claim_matmul(preparer *p, const gpu_step_kind *kind, node *n,
                             const epilogue *chain);

/* Gives an operand's strides over the result's rows and columns, if one stride serves all rows. */
bool gpu_strides_in_matrix(const tensor *operand, const tensor *result, int column_axis,
                           int *row_stride, int *column_stride);

/* Writes the step's result as tensor 0 of the task, with these strides, and appends as much of
 * `chain` as fits. The result is a matrix whose columns are `column_axis`, which lies innermost; -1
 * means one column. Returns the number of fused nodes, to pass to binder_bind_unfused. */
int gpu_bind_epilogue(binder *b, const step *s, const epilogue *chain, const int64_t *strides,
                      int column_axis, gpu_epilogue *result, gpu_task *work);

/* Calls gpu_bind_epilogue for a Conv, ConvTranspose or DeformConv, whose result is channels-last
 * and whose bias comes first in the epilogue. */
int gpu_bind_conv_epilogue(binder *b, const step *s, gpu_epilogue *result, gpu_task *work);

/* Matmuls ------------------------------------------------------------------------------------ */

/* Reads the node's first two inputs as tensors 1 and 2 of the task, in one 16-bit type if both may
 * be rounded to it. NULL strides mean any. */
void gpu_read_factors(binder *b, const node *n, const int64_t *a_strides, const int64_t *b_strides,
                      gpu_task *work);

/* Fills in the sizes, strides and batches of a MatMul, Gemm or MatMulInteger of these factors. */
void gpu_measure_matmul(const node *n, const tensor *a, const tensor *b, matmul_arguments *problem);

/* Does the same for a Conv or ConvInteger. Returns false if the input is empty, or the window's
 * numbers are too large for an int. */
bool gpu_measure_convolution(op_call call, gpu_matmul *result);

/* Works like gpu_emit for a tiled kernel, and adds the problem's parts if it has several. */
void gpu_emit_in_parts(binder *b, gpu_task *work, const matmul_arguments *problem,
                       bool is_convolution, const void *arguments, size_t size);

/* Emits a GEMM or convolution. The task has its tensors, and `problem` all but its types and parts.
 */
void gpu_emit_matmul(binder *b, const step *s, gpu_task *work, matmul_arguments *problem,
                     bool is_convolution);

/* Works like gpu_emit_matmul, but only on the tiled kernels, which round no factor. */
void gpu_emit_tiled(binder *b, const step *s, gpu_task *work, matmul_arguments *problem,
                    bool is_convolution);

/* Emits the problem with its tactic, on the task's tensors. Returns false if it is left to the
 * tiled kernels. A problem that is bound while the model loads gets autotuned; see
 * tactics/choices.h. */
bool gpu_emit_tactic(binder *b, const step *s, const gpu_task *work, const gpu_matmul *problem);

#endif
