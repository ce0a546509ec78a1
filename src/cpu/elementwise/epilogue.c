#include "cpu/elementwise/epilogue_bind.h"

static int64_t size_along(const tensor *operand, const tensor *result, int axis) {
    int own = axis - (result->rank - operand->rank);
    return axis < 0 || own < 0 ? 1 : operand->shape[own];
}

/* How many rows of the result the operand has values for. */
static int64_t rows_of(const tensor *operand, const tensor *result, int column_axis) {
    return tensor_count(operand) / size_along(operand, result, column_axis);
}

static bool operand_fits(const tensor *operand, const tensor *result, int column_axis) {
    if (tensor_count(operand) == 0)
        return false;
    int64_t rows = rows_of(operand, result, column_axis);
    return rows == 1 || rows == rows_of(result, result, column_axis);
}

static bound_epilogue_op bind_op(binder *b, const step *s, const epilogue_op *op,
                                 const tensor *result, int column_axis) {
    const value *v = epilogue_operand(s, op);
    if (!v)
        return (bound_epilogue_op){.op = *op};
    const tensor *given = binder_peek(b, v);
    tensor aligned = *result;
    for (int axis = 0; axis < result->rank; axis++)
        aligned.shape[axis] = size_along(given, result, axis);
    strides_like(&aligned, result, aligned.strides);
    int64_t columns = size_along(given, result, column_axis);
    return (bound_epilogue_op){
        .op = *op,
        .operand = binder_read_as(b, v, aligned.strides + result->rank - given->rank),
        .stride = rows_of(given, result, column_axis) > 1 ? columns : 0,
        .step = columns > 1};
}

/* Moves an operation into the part that is done in registers, if it is next in that fixed order. */
static bool take_in_registers(bound_epilogue *bound, const bound_epilogue_op *item) {
    if (bound->rest_count > 0 || bound->clamps)
        return false;
    bool adds_rows = item->op.code == EPILOGUE_ADD && item->step == 1 && !bound->residual;
    if (adds_rows && item->stride == 0 && !bound->bias) {
        bound->bias = item->operand;
    } else if (adds_rows && item->stride != 0) {
        bound->residual = item->operand;
    } else if (item->op.code == EPILOGUE_CLAMP) {
        bound->clamps = true;
        bound->low = item->op.alpha;
        bound->high = item->op.beta;
    } else {
        return false;
    }
    return true;
}

int epilogue_fitting_ops(binder *b, const step *s, const epilogue *chain, int column_axis) {
    const tensor *result = binder_peek(b, s->nodes[0]->outputs[0]);
    for (int i = 0; i < chain->count; i++) {
        const node *n = s->nodes[chain->ops[i].node];
        const tensor *operand = binder_peek(b, epilogue_operand(s, &chain->ops[i]));
        bool widens = !tensor_same_shape(binder_peek(b, n->outputs[0]), result);
        if (widens || (operand && !operand_fits(operand, result, column_axis))) {
            decline_fusion(s->kind->name, n,
                           widens
                               ? "it broadcasts the result to a larger shape"
                               : "its operand is not a scalar, a row, a column or a whole result");
            return i;
        }
    }
    return chain->count;
}

bound_epilogue epilogue_bind_ops(binder *b, const step *s, const epilogue *chain, int count,
                                 const tensor *bias, const tensor *layout, int column_axis) {
    bound_epilogue result = {.kernels = KERNELS(elementwise, s->provider), .bias = bias};
    for (int i = 0; i < count; i++) {
        bound_epilogue_op item = bind_op(b, s, &chain->ops[i], layout, column_axis);
        if (!take_in_registers(&result, &item))
            result.rest[result.rest_count++] = item;
    }
    return result;
}

const tensor *epilogue_bind(binder *b, const step *s, const epilogue *chain, const tensor *bias,
                            const int64_t *strides, int column_axis, bound_epilogue *result,
                            int *fused_nodes) {
    int count = epilogue_fitting_ops(b, s, chain, column_axis);
    *fused_nodes = count < chain->count ? chain->ops[count].node : s->node_count;
    const tensor *y = binder_write(b, s->nodes[*fused_nodes - 1]->outputs[0], strides);
    *result = epilogue_bind_ops(b, s, chain, count, bias, y, column_axis);
    return y;
}

void epilogue_apply(const bound_epilogue *bound, float *tile, int64_t stride, int64_t row,
                    int64_t column, int64_t rows, int64_t columns) {
    bound_epilogue first = {.kernels = bound->kernels};
    if (bound->bias)
        first.rest[first.rest_count++] =
            (bound_epilogue_op){.op = {.code = EPILOGUE_ADD}, .operand = bound->bias, .step = 1};
    if (bound->residual)
        first.rest[first.rest_count++] = (bound_epilogue_op){
            .op = {.code = EPILOGUE_ADD}, .operand = bound->residual, .stride = stride, .step = 1};
    if (bound->clamps)
        first.rest[first.rest_count++] = (bound_epilogue_op){
            .op = {.code = EPILOGUE_CLAMP, .alpha = bound->low, .beta = bound->high}};
    epilogue_apply_rest(&first, tile, stride, row, column, rows, columns);
    epilogue_apply_rest(bound, tile, stride, row, column, rows, columns);
}
