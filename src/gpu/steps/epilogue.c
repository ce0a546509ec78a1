/* Binds the epilogue of a step whose result is a matrix. */
#include "gpu/steps/steps.h"

gpu_link *gpu_add_link(gpu_epilogue *chain, const epilogue_link *link, const tensor *operand,
                       gpu_task *work) {
    int number = 0;
    while (operand && work->tensors[FIRST_OPERAND + number])
        number++;
    if (operand)
        work->tensors[FIRST_OPERAND + number] = operand;
    chain->links[chain->count] =
        (gpu_link){link->code, operand ? number : -1, link->alpha, link->beta};
    return &chain->links[chain->count++];
}

sard_status gpu_claim_product(preparer *p, const gpu_kind *kind, node *n, const epilogue *chain,
                              product_describer *describe) {
    step *s = preparer_add_step(p, &kind->base, n, sizeof(product_parameters));
    if (!s)
        return fail_memory(p->error);
    product_parameters *parameters = s->parameters;
    parameters->chain = *chain;
    TRY(epilogue_extend(p, s, &parameters->chain));
    return gpu_choose_tactic(p, s, describe);
}

/* The operand's strides over the result's rows and columns, if one stride serves all the rows. */
static bool strides_in_matrix(const tensor *operand, const tensor *result, int column_axis,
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
    tensor product = *binder_peek(b, s->nodes[0]->outputs[0]);
    for (int axis = 0; axis < product.rank; axis++)
        product.strides[axis] = strides[axis];
    int fused_nodes = s->node_count;
    for (const epilogue_link *link = chain->links; link < chain->links + chain->count; link++) {
        const value *v = epilogue_operand(s, link);
        int row_stride = 0, column_stride = 0;
        if (!tensor_same_shape(binder_peek(b, s->nodes[link->node]->outputs[0]), &product) ||
            (v && (work->tensors[MAX_POINTERS - 1] ||
                   !strides_in_matrix(binder_peek(b, v), &product, column_axis, &row_stride,
                                      &column_stride)))) {
            fused_nodes = link->node;
            break;
        }
        gpu_link *added = gpu_add_link(result, link, binder_read(b, v), work);
        added->row_stride = row_stride;
        added->column_stride = column_stride;
    }
    work->tensors[0] = binder_write(b, s->nodes[fused_nodes - 1]->outputs[0], strides);
    return fused_nodes;
}
