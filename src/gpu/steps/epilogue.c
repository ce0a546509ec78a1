/* Binds the epilogue of a step whose result is a matrix. */
#include "gpu/steps/steps.h"

gpu_epilogue_op *gpu_add_epilogue_op(gpu_epilogue *chain, const epilogue_op *op,
                                     const tensor *operand, gpu_task *work) {
    int number = 0;
    while (operand && work->tensors[FIRST_OPERAND + number])
        number++;
    if (operand)
        work->tensors[FIRST_OPERAND + number] = operand;
    chain->ops[chain->count] =
        (gpu_epilogue_op){.code = op->code,
                          .operand = operand ? number : -1,
                          .type = operand ? gpu_type_of(operand) : GPU_FLOAT32,
                          .alpha = op->alpha,
                          .beta = op->beta};
    return &chain->ops[chain->count++];
}

void gpu_write_result(binder *b, const value *v, const int64_t *strides, gpu_epilogue *chain,
                      gpu_task *work) {
    bool can_check = !work->tensors[MAX_POINTERS - 1] && chain->count < MAX_EPILOGUE_OPS;
    work->tensors[0] = can_check ? binder_write_as(b, v, strides, binder_storage_type(b, v))
                                 : binder_write(b, v, strides);
    const tensor *flag = binder_overflow_check(b, work->tensors[0]);
    if (flag)
        gpu_add_epilogue_op(chain, &(epilogue_op){.code = EPILOGUE_CHECK_RANGE}, flag, work)->type =
            GPU_FLOAT32;
}

sard_status gpu_claim_matmul(preparer *p, const gpu_step_kind *kind, node *n,
                             const epilogue *chain) {
    step *s = preparer_add_step(p, &kind->base, n, sizeof(matmul_parameters));
    if (!s)
        return fail_memory(p->error);
    matmul_parameters *parameters = s->parameters;
    parameters->chain = *chain;
    return epilogue_extend(p, s, &parameters->chain);
}

bool gpu_strides_in_matrix(const tensor *operand, const tensor *result, int column_axis,
                           int *row_stride, int *column_stride) {
    tensor rows = *result;
    int own = column_axis - (result->rank - operand->rank), strides[2][SPACE_RANK];
    if (column_axis >= 0)
        rows.shape[column_axis] = 1;
    gpu_space space;
    gpu_measure(2, (const tensor *[]){&rows, operand}, &space, strides);
    *row_stride = strides[1][0];
    *column_stride =
        column_axis >= 0 && own >= 0 && operand->shape[own] > 1 ? (int)operand->strides[own] : 0;
    return space.rank == 1;
}

int gpu_bind_epilogue(binder *b, const step *s, const epilogue *chain, const int64_t *strides,
                      int column_axis, gpu_epilogue *result, gpu_task *work) {
    tensor output = *binder_peek(b, s->nodes[0]->outputs[0]);
    for (int axis = 0; axis < output.rank; axis++)
        output.strides[axis] = strides[axis];
    int fused_nodes = s->node_count;
    for (const epilogue_op *op = chain->ops; op < chain->ops + chain->count; op++) {
        const value *v = epilogue_operand(s, op);
        int row_stride = 0, column_stride = 0;
        const char *reason = NULL;
        if (!tensor_same_shape(binder_peek(b, s->nodes[op->node]->outputs[0]), &output))
            reason = "it broadcasts the result to a larger shape";
        else if (v && work->tensors[MAX_POINTERS - 1])
            reason = "the kernel takes no more operands";
        else if (v && !gpu_strides_in_matrix(binder_peek(b, v), &output, column_axis, &row_stride,
                                             &column_stride))
            reason = "the rows of its operand are not evenly spaced";
        if (reason) {
            decline_fusion(s->kind->name, s->nodes[op->node], reason);
            fused_nodes = op->node;
            break;
        }
        gpu_epilogue_op *added = gpu_add_epilogue_op(result, op, binder_read(b, v), work);
        added->row_stride = row_stride;
        added->column_stride = column_stride;
    }
    gpu_write_result(b, s->nodes[fused_nodes - 1]->outputs[0], strides, result, work);
    return fused_nodes;
}
