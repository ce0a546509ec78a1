/* Connects a matmul's step to its tactic: autotunes while preparing, and emits the task at bind. */
#include "base/log.h"
#include "gpu/steps/steps.h"
#include "gpu/tactics/autotune.h"
#include "gpu/tactics/tiles.h"

/* Stands for a size that depends on data. */
#define UNKNOWN_SIZE 64

static bool nominal_tensor(const dim_table *dims, const value *v, tensor *result) {
    *result = (tensor){.type = v->facts.type, .rank = v->facts.rank};
    if (result->rank < 1 || result->rank > SPACE_RANK)
        return false;
    double count = 1;
    for (int axis = 0; axis < result->rank; axis++) {
        int64_t size = dim_nominal(dims, v->facts.shape[axis]);
        result->shape[axis] = size < 0 ? UNKNOWN_SIZE : size;
        count *= (double)result->shape[axis];
    }
    if (count == 0 || count > GPU_MAX_ELEMENTS)
        return false;
    tensor_set_dense_strides(result);
    return true;
}

/* A constant operand is taken for a bias, and any other for a residual. */
static void add_nominal_ops(const step *s, const epilogue *chain, gpu_matmul *nominal) {
    gpu_epilogue *ops = &nominal->arguments.epilogue;
    int columns = matmul_as_matrix(&nominal->arguments, nominal->is_convolution).columns;
    for (int i = 0; i < chain->count && ops->count < MAX_EPILOGUE_OPS; i++) {
        const epilogue_op *op = &chain->ops[i];
        const value *v = epilogue_operand(s, op);
        ops->ops[ops->count++] = (gpu_epilogue_op){.code = op->code,
                                                   .operand = v ? 0 : -1,
                                                   .alpha = op->alpha,
                                                   .beta = op->beta,
                                                   .row_stride = v && !v->is_constant ? columns : 0,
                                                   .column_stride = 1};
    }
    for (int i = 0; i < ops->count; i++)
        ops->ops[i].type = nominal->arguments.y_type;
}

sard_status gpu_choose_tactic(preparer *p, step *s, matmul_describer *describe) {
    const gpu_device *gpu = gpu_of(p->provider);
    const node *n = s->nodes[0];
    tensor a, b;
    if (!gpu->tactics || !nominal_tensor(&p->unit->dims, n->inputs[0], &a) ||
        !nominal_tensor(&p->unit->dims, n->inputs[1], &b))
        return SARD_OK;
    gpu_matmul nominal = {.allows_tf32 = p->options->allows_tf32};
    const matmul_arguments *sizes = &nominal.arguments;
    if (!describe(n, (const tensor *[]){&a, &b}, &nominal))
        return SARD_OK;
    nominal.arguments.y_type = gpu_type_of(&n->outputs[0]->facts);
    nominal.arguments.a_type = gpu_type_of(&a);
    nominal.arguments.b_type = gpu_type_of(&b);
    double results = (double)sizes->batches.count * sizes->rows * sizes->columns;
    if (results < 1 || results > GPU_MAX_ELEMENTS)
        return SARD_OK;
    matmul_parameters *parameters = s->parameters;
    add_nominal_ops(s, &parameters->chain, &nominal);
    parameters->allows_tf32 = nominal.allows_tf32;
    return autotune(p, gpu, n, &nominal, &parameters->tactic);
}

typedef struct tactic_task {
    const node *node;
    tactic_number tactic;
    gpu_matmul work; /* without its pointers */
    const tensor *tensors[MAX_POINTERS], *workspace;
    bool *has_failed;
} tactic_task;

/* A library may decline sizes or addresses that it did not see during autotuning. */
static sard_status run_tactic(const void *arguments, op_runtime *runtime, sard_error *error) {
    const tactic_task *task = arguments;
    gpu_matmul work = task->work;
    for (int i = 0; i < MAX_POINTERS; i++)
        work.pointers[i] = task->tensors[i] ? task->tensors[i]->data : NULL;
    if (!*task->has_failed) {
        const gpu_device *gpu = (const gpu_device *)runtime->queue->owner;
        sard_error reason;
        if (task->workspace) {
            char *start = task->workspace->data;
            work.workspace = start + -(uintptr_t)start % DEVICE_ALIGNMENT;
        }
        if (gpu->tactics[task->tactic]->run(runtime->queue, &work, &reason) == SARD_OK)
            return SARD_OK;
        log_message(SARD_LOG_WARNING, "%s '%s': the tactic %s is dropped for this shape: %s",
                    task->node->op_type, task->node->name, tactic_names[task->tactic],
                    reason.message);
        *task->has_failed = true;
    }
    work.workspace = NULL;
    return tiled_tactic.run(runtime->queue, &work, error);
}

bool gpu_emit_tactic(binder *b, const step *s, const gpu_task *work,
                     const matmul_arguments *problem, bool is_convolution) {
    const matmul_parameters *parameters = s->parameters;
    if (!parameters || parameters->tactic == TACTIC_TILED)
        return false;
    tactic_task task = {.node = s->nodes[0],
                        .tactic = parameters->tactic,
                        .work = {.arguments = *problem,
                                 .is_convolution = is_convolution,
                                 .allows_tf32 = parameters->allows_tf32,
                                 .variant = parameters->variant}};
    for (int i = 0; i < MAX_POINTERS; i++)
        if ((task.tensors[i] = work->tensors[i]) && !gpu_is_addressable(task.tensors[i]))
            return false;
    const gpu_device *gpu = gpu_of(s->provider);
    size_t workspace = 0;
    if (!gpu->tactics[task.tactic]->accepts(gpu, &task.work, &workspace) ||
        !(task.has_failed = binder_allocate(b, 1, sizeof(bool))))
        return false;
    if (workspace > 0)
        task.workspace = binder_scratch(b, SARD_UINT8, (int64_t)workspace + DEVICE_ALIGNMENT);
    binder_emit_launch(b, tactic_names[task.tactic], run_tactic, &task, sizeof task, work->flops);
    return true;
}
