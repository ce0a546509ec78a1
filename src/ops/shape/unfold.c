/* ONNX Runtime's UnfoldTensor, which is PyTorch's Tensor.unfold: windows of `size` elements, `step`
 * apart along the axis `dim`. That axis counts the windows, and a new last one runs within each. */
#include "ops/core/op.h"

typedef struct unfold_parameters {
    int64_t dim, size, step;
} unfold_parameters;

static const attribute_rule unfold_attributes[] = {
    RULE(unfold_parameters, dim, INT, .integer = -1),
    RULE(unfold_parameters, size, INT, .is_required = true),
    RULE(unfold_parameters, step, INT, .integer = 1),
    {0},
};

static sard_status unfold_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)n, (void)memory;
    const unfold_parameters *given = parameters;
    if (min_i64(given->size, given->step) < 1 || max_i64(given->size, given->step) > MAX_ELEMENTS)
        return fail(error, SARD_INVALID_MODEL,
                    "size and step are %" PRId64 " and %" PRId64 ", but must be from 1 to 2^48",
                    given->size, given->step);
    return SARD_OK;
}

static sard_status unfold_infer(const op_call *call) {
    const unfold_parameters *given = call->parameters;
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    int axis;
    TRY(op_expect_rank(call, 0, 1, MAX_RANK - 1));
    TRY(op_axis(call, given->dim, x->rank, &axis));
    if (dim_is_constant(x->shape[axis]) && x->shape[axis] < given->size)
        return op_fail(call, "size is %" PRId64 ", but axis %d has only %" PRId64 " elements",
                       given->size, axis, x->shape[axis]);
    TRY(op_infer_same(call));
    dim reach = dim_add(call->dims, x->shape[axis], given->step - given->size);
    y->shape[axis] = dim_divide(call->dims, reach, given->step);
    y->shape[y->rank++] = given->size;
    return SARD_OK;
}

static sard_status unfold_compute(const op_call *call) {
    const unfold_parameters *given = call->parameters;
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    int axis;
    TRY(op_axis(call, given->dim, x->rank, &axis));
    tensor windows = *x;
    windows.rank = y->rank;
    windows.shape[axis] = y->shape[axis];
    windows.shape[x->rank] = given->size;
    windows.strides[x->rank] = x->strides[axis];
    windows.strides[axis] *= min_i64(given->step, x->shape[axis]);
    tensor_copy(y, &windows);
    return SARD_OK;
}

const op_definition op_unfold_tensor = {
    .name = "UnfoldTensor",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL},
    .moved_inputs = INPUT(0),
    .attributes = unfold_attributes,
    .setup = unfold_setup,
    .infer = unfold_infer,
    .compute = unfold_compute,
};
