/* Puts integer and weight-only products on tensor cores. An estimate chooses their tiles. */
#include "gpu/steps/quantized/quantized.h"

#include "gpu/cuda/kernels/quantized_arguments.h"
#include "gpu/cuda/mma.h"
#include "gpu/tactics/choices.h"
#include "plan/device/constants.h"

#include <string.h>

typedef struct mma_task {
    union {
        mma_arguments mma;
        integer_mma_arguments integer;
        weight_only_mma_arguments weight_only;
    } arguments;
    size_t size, workspace_size;
    mma_choice choice;
    const tensor *tensors[MAX_POINTERS], *workspace;
} mma_task;

bool gpu_allows_tensor_cores(const step *s) {
    const tactic_table *choices = s->provider->tactics;
    return choices && !(choices->excluded >> TACTIC_MMA & 1);
}

static sard_status run_mma(const void *arguments, op_runtime *runtime, sard_error *error) {
    mma_task task = *(const mma_task *)arguments;
    void *pointers[MAX_POINTERS];
    for (int i = 0; i < MAX_POINTERS; i++)
        pointers[i] = task.tensors[i] ? task.tensors[i]->data : NULL;
    return mma_launch(runtime->queue, &task.arguments.mma, task.size, task.choice, pointers,
                      task.workspace ? task.workspace->data : NULL, error);
}

/* Fills in all of the task that is the same for both kinds of product. Returns false if no kernel
 * takes the product. */
static bool plan(const step *s, const gpu_task *work, const gpu_matmul *product, int factor,
                 mma_task *task) {
    for (int i = 0; i < MAX_POINTERS; i++)
        if ((task->tensors[i] = work->tensors[i]) && !gpu_is_addressable(work->tensors[i]))
            return false;
    if (!gpu_allows_tensor_cores(s) || !mma_describe(product, &task->arguments.mma))
        return false;
    task->arguments.mma.b_in_vectors = true; /* packing has padded its lines */
    task->choice = (mma_choice){.factor = factor, .variant = s->provider->tactics->default_variant};
    return mma_accepts(gpu_of(s->provider), &task->arguments.mma, task->choice,
                       &task->workspace_size);
}

static void emit(binder *b, const char *name, mma_task *task, double flops) {
    if (task->workspace_size > 0 && !task->tensors[MMA_PARTS_POINTER])
        task->workspace = binder_scratch(b, SARD_UINT8, (int64_t)task->workspace_size);
    binder_emit_launch(b, name, run_mma, task, sizeof *task, flops);
}

bool gpu_emit_weight_only_mma(binder *b, const step *s, const gpu_task *work,
                              const weight_only_gemm_arguments *arguments, gpu_type factor_type) {
    gpu_matmul product = {.arguments = arguments->product};
    product.arguments.b_type = factor_type;
    mma_task task = {.arguments.weight_only.weights = arguments->weights,
                     .size = sizeof(weight_only_mma_arguments)};
    if (!plan(s, work, &product, GPU_UINT4, &task))
        return false;
    emit(b, "weight_only_mma", &task, work->flops);
    return true;
}

static bool plan_integers(const step *s, const gpu_task *work, const integer_arguments *arguments,
                          mma_task *task) {
    gpu_matmul product = {.arguments = arguments->product,
                          .is_convolution = arguments->is_convolution};
    *task =
        (mma_task){.arguments.integer.integer = *arguments, .size = sizeof(integer_mma_arguments)};
    return plan(s, work, &product, GPU_INT8, task);
}

static bool is_ordinary(float scale) {
    return scale > 0x1p-100F && scale < 0x1p100F;
}

/* The kernels divide by scales without checks, and take only int8 and uint8 operands. */
static bool suits_epilogue(const integer_arguments *arguments) {
    bool suits = arguments->y.type == GPU_FLOAT32 || is_ordinary(arguments->y.scale);
    for (int i = 0; i < arguments->product.epilogue.count; i++) {
        const gpu_epilogue_op *op = &arguments->product.epilogue.ops[i];
        suits &= op->type <= GPU_UINT8 && (op->code != EPILOGUE_QUANTIZE || is_ordinary(op->alpha));
    }
    return suits;
}

/* Sums the rows of A by multiplying it with a column of ones. Gives NULL if it cannot. */
static const tensor *emit_row_sums(binder *b, const step *s, const gpu_task *work,
                                   integer_arguments arguments) {
    integer_weights *ones = &arguments.weights;
    ones->columns = 1;
    ones->sums_at = ones->padded_depth;
    size_t size = (size_t)gpu_integer_weights_size(ones);
    char *packed = binder_allocate(b, 1, size);
    if (!packed)
        return NULL;
    matmul_arguments *product = &arguments.product;
    memset(packed, 1, (size_t)product->depth);
    *(int32_t *)(packed + ones->sums_at) = product->depth;
    product->columns = 1;
    product->y_type = arguments.y.type = GPU_FLOAT32;
    product->epilogue.count = 0;
    memset(product->b_batch_strides, 0, sizeof product->b_batch_strides);
    arguments.bias = arguments.scale = (gpu_column_operand){.operand = -1};
    arguments.has_zero_points = false;
    arguments.gives_sums = true;

    gpu_task summing = *work;
    summing.tensors[0] =
        binder_scratch(b, SARD_INT32, (int64_t)product->rows * product->batches.count);
    summing.tensors[2] = binder_upload(b, packed, size);
    mma_task task;
    if (!plan_integers(s, &summing, &arguments, &task))
        return NULL;
    emit(b, "integer_mma_row_sums", &task, 0);
    return summing.tensors[0];
}

bool gpu_emit_integer_mma(binder *b, const step *s, const gpu_task *work,
                          const integer_arguments *arguments) {
    mma_task task;
    if (!suits_epilogue(arguments) || !plan_integers(s, work, arguments, &task))
        return false;
    if (arguments->has_zero_points) {
        gpu_task with_sums = *work;
        const tensor *sums =
            work->tensors[MAX_POINTERS - 1] ? NULL : emit_row_sums(b, s, work, *arguments);
        if (!sums)
            return false;
        task.arguments.integer.row_sums_operand = gpu_add_operand(&with_sums, sums);
        memcpy(task.tensors, with_sums.tensors, sizeof task.tensors);
    }
    emit(b, "integer_mma", &task, work->flops);
    return true;
}
