#include "ops/core/op.h"

typedef struct transpose_parameters {
    int_list perm;
} transpose_parameters;

static const attribute_rule transpose_attributes[] = {
    RULE(transpose_parameters, perm, INTS),
    {0},
};

static int source_axis(const op_call *call, int axis) {
    int_list perm = ((const transpose_parameters *)call->parameters)->perm;
    return perm.count ? (int)perm.items[axis] : call->inputs[0]->rank - 1 - axis;
}

static sard_status transpose_setup(const node *n, void *parameters, arena *memory,
                                   sard_error *error) {
    (void)n, (void)memory;
    int_list perm = ((const transpose_parameters *)parameters)->perm;
    uint32_t seen = 0;
    for (int64_t i = 0; i < perm.count; i++) {
        int64_t axis = perm.items[i];
        if (perm.count > MAX_RANK || axis < 0 || axis >= perm.count || seen >> axis & 1)
            return fail(error, SARD_INVALID_MODEL, "perm is not a permutation of at most %d axes",
                        MAX_RANK);
        seen |= 1U << axis;
    }
    return SARD_OK;
}

static sard_status transpose_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    int listed = (int)((const transpose_parameters *)call->parameters)->perm.count;
    if (x->rank < 0) {
        op_unknown_shape(call, y, listed ? listed : -1);
        return SARD_OK;
    }
    if (listed)
        TRY(op_expect_rank(call, 0, listed, listed));
    y->rank = x->rank;
    for (int axis = 0; axis < y->rank; axis++)
        y->shape[axis] = x->shape[source_axis(call, axis)];
    return SARD_OK;
}

static bool transpose_view(const op_call *call, int output, int64_t *strides, int64_t *offset) {
    for (int axis = 0; axis < call->outputs[output]->rank; axis++)
        strides[axis] = call->inputs[0]->strides[source_axis(call, axis)];
    *offset = 0;
    return true;
}

const op_definition op_transpose = {
    .name = "Transpose",
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL},
    .flags = OP_ANY_RANK,
    .moved_inputs = INPUT(0),
    .rows = ROWS_TRANSPOSE,
    .attributes = transpose_attributes,
    .setup = transpose_setup,
    .infer = transpose_infer,
    .compute = op_compute_view,
    .view = transpose_view,
};
