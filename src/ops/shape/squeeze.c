/* Squeeze, Unsqueeze and Flatten: reshapes that are described by axes. */
#include "ops/core/compose.h"
#include "ops/shape/reshape.h"

static sard_status axes_upgrade(builder *b, node *n) {
    return n->opset < 13 ? build_input_from_attribute(b, n, "axes", 1) : SARD_OK;
}

static sard_status squeeze_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    dim_list axes;
    TRY(op_dims(call, 1, &axes));
    if (!axes.is_constant) {
        /* Several axes may turn out to repeat, so they do not tell how many are dropped. */
        op_unknown_shape(call, y, axes.count == 1 ? x->rank - 1 : -1);
        return SARD_OK;
    }
    uint32_t dropped = 0;
    for (int i = 0, axis; i < axes.count; i++) {
        TRY(op_axis(call, axes.items[i], x->rank, &axis));
        if (dim_differs(x->shape[axis], 1))
            return op_fail(call, "axis %d of %s does not have size 1", axis, SHAPE_OF(x));
        dropped |= 1U << axis;
    }
    int rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        if (axes.count == 0 && !dim_is_constant(x->shape[axis]))
            return SARD_OK; /* it may turn out to be 1, so the rank is not known */
        if (axes.count == 0 ? x->shape[axis] != 1 : !(dropped >> axis & 1))
            y->shape[rank++] = x->shape[axis];
    }
    y->rank = rank;
    return SARD_OK;
}

const op_definition op_squeeze = {
    .name = "Squeeze",
    .inputs = {1, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPE(INT64)},
    .host_inputs = INPUT(1),
    .moved_inputs = INPUT(0),
    .rows = ROWS_SQUEEZE,
    .upgrade = axes_upgrade,
    .infer = squeeze_infer,
    .compute = op_compute_view,
    .view = reshape_view,
};

static sard_status unsqueeze_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    dim_list axes;
    TRY(op_dims(call, 1, &axes));
    if (!axes.is_constant) {
        op_unknown_shape(call, y, x->rank + axes.count);
        return SARD_OK;
    }
    uint32_t added;
    TRY(op_axes(call, &axes, x->rank + axes.count, &added));
    y->rank = x->rank + axes.count;
    for (int axis = 0, next = 0; axis < y->rank; axis++)
        y->shape[axis] = added >> axis & 1 ? 1 : x->shape[next++];
    return SARD_OK;
}

const op_definition op_unsqueeze = {
    .name = "Unsqueeze",
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPE(INT64)},
    .host_inputs = INPUT(1),
    .moved_inputs = INPUT(0),
    .rows = ROWS_UNSQUEEZE,
    .upgrade = axes_upgrade,
    .infer = unsqueeze_infer,
    .compute = op_compute_view,
    .view = reshape_view,
};

static sard_status expand_dims_expand(builder *b, node *n) {
    compose_expect_type(b, n->inputs[1], "the axis", TYPES_INDEX, "int32 or int64");
    value *axes = compose_reshape(b, compose_cast(b, n->inputs[1], SARD_INT64), INTS(b, 1));
    return build_replace(b, n, BUILD(b, op_unsqueeze, n->inputs[0], axes));
}

const op_definition op_expand_dims = {
    .name = "ExpandDims",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .expand = expand_dims_expand,
};

typedef struct flatten_parameters {
    int64_t axis;
} flatten_parameters;

static const attribute_rule flatten_attributes[] = {
    RULE(flatten_parameters, axis, INT, .integer = 1),
    {0},
};

static sard_status flatten_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    if (x->rank < 0) {
        op_unknown_shape(call, y, 2);
        return SARD_OK;
    }
    int64_t given = ((const flatten_parameters *)call->parameters)->axis;
    int axis = x->rank;
    if (given != x->rank)
        TRY(op_axis(call, given, x->rank, &axis));
    y->rank = 2;
    y->shape[0] = dim_product(call->dims, x->shape, axis);
    y->shape[1] = dim_product(call->dims, x->shape + axis, x->rank - axis);
    return SARD_OK;
}

const op_definition op_flatten = {
    .name = "Flatten",
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL},
    .flags = OP_ANY_RANK,
    .moved_inputs = INPUT(0),
    .rows = ROWS_FLATTEN,
    .attributes = flatten_attributes,
    .infer = flatten_infer,
    .compute = op_compute_view,
    .view = reshape_view,
};
