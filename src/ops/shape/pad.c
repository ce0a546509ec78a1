/* Pad and CenterCropPad. */
#include "ops/core/compose.h"
#include "ops/elementwise/cast.h"
#include "ops/shape/extend.h"

#include <string.h>

typedef struct pad_parameters {
    int mode; /* an extend_mode */
} pad_parameters;

static const attribute_rule pad_attributes[] = {
    RULE(pad_parameters, mode, STRING, .choices = "constant|reflect|edge|wrap"),
    {0},
};

static sard_status pad_upgrade(builder *b, node *n) {
    if (n->opset >= 11)
        return SARD_OK;
    TRY(build_input_from_attribute(b, n, n->opset < 2 ? "paddings" : "pads", 1));
    return build_input_like_first(b, n, "value", 2);
}

static void list_every_axis(dim_list *axes, int rank) {
    for (axes->count = 0; axes->count < rank; axes->count++)
        axes->items[axes->count] = axes->count;
}

/* What is added before and after every axis. The axes must be known. */
static sard_status pad_read(const op_call *call, dim *before, dim *after) {
    int rank = call->inputs[0]->rank;
    dim_list pads, axes;
    uint32_t mask;
    TRY(op_dims(call, 1, &pads));
    TRY(op_dims(call, 3, &axes));
    if (!op_input(call, 3))
        list_every_axis(&axes, rank);
    TRY(op_axes(call, &axes, rank, &mask));
    if (pads.count != 2 * axes.count)
        return op_fail(call, "there are %d pads, but %d axes need %d", pads.count, axes.count,
                       2 * axes.count);
    for (int i = 0; i < pads.count; i++)
        if (dim_is_constant(pads.items[i]) &&
            (pads.items[i] > MAX_ELEMENTS || pads.items[i] < -MAX_ELEMENTS))
            return op_fail(call, "pad %d is too large: %" PRId64, i, pads.items[i]);
    memset(before, 0, MAX_RANK * sizeof *before);
    memset(after, 0, MAX_RANK * sizeof *after);
    for (int i = 0; i < axes.count; i++) {
        before[axes.items[i]] = pads.items[i];
        after[axes.items[i]] = pads.items[axes.count + i];
    }
    return SARD_OK;
}

/* Negative pads crop first, so that the other modes continue only what is left. */
static extend_axis pad_axis(int64_t size, int64_t before, int64_t after) {
    int64_t first = clamp_i64(-before, 0, size);
    return (extend_axis){.first = first,
                         .length = max_i64(0, size - first + min_i64(after, 0)),
                         .place = max_i64(before, 0)};
}

static sard_status pad_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    TRY(op_expect_scalar(call, 2));
    if (op_input(call, 3) && !op_known(call, 3)) {
        op_unknown_shape(call, y, x->rank);
        return SARD_OK;
    }
    dim before[MAX_RANK], after[MAX_RANK];
    TRY(pad_read(call, before, after));
    bool copies_edge = ((const pad_parameters *)call->parameters)->mode != EXTEND_CONSTANT;
    y->rank = x->rank;
    for (int axis = 0; axis < y->rank; axis++) {
        dim size = x->shape[axis], added = dim_add(call->dims, before[axis], after[axis]);
        /* The symbol of a pad that is not known would pass for a number that is not negative. */
        bool is_unknown = !call->inputs[1]->data && added != 0;
        y->shape[axis] = is_unknown ? dim_fresh(call->dims) : dim_add(call->dims, size, added);
        if (!dim_is_constant(size) || !op_known(call, 1))
            continue;
        if (y->shape[axis] < 0)
            return op_fail(call, "the pads take %" PRId64 " from axis %d, which has size %" PRId64,
                           -added, axis, size);
        if (copies_edge && y->shape[axis] > 0 &&
            pad_axis(size, before[axis], after[axis]).length == 0)
            return op_fail(call, "axis %d has no elements to pad with", axis);
    }
    return SARD_OK;
}

sard_status pad_measure(const op_call *call, extend_axis *axes) {
    const tensor *x = call->inputs[0];
    dim before[MAX_RANK], after[MAX_RANK];
    TRY(pad_read(call, before, after));
    for (int axis = 0; axis < x->rank; axis++)
        axes[axis] = pad_axis(x->shape[axis], before[axis], after[axis]);
    return SARD_OK;
}

static sard_status pad_compute(const op_call *call) {
    const tensor *fill = op_input(call, 2);
    extend_axis axes[MAX_RANK];
    TRY(pad_measure(call, axes));
    extend_copy(call, axes, (extend_mode)((const pad_parameters *)call->parameters)->mode,
                fill ? fill->data : NULL);
    return SARD_OK;
}

const op_definition op_pad = {
    .name = "Pad",
    .inputs = {2, 4},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPE(INT64), LIKE(0), TYPES_INDEX},
    .host_inputs = INPUT(1) | INPUT(3),
    .moved_inputs = INPUT(0) | INPUT(2),
    .rows = ROWS_PAD,
    .attributes = pad_attributes,
    .upgrade = pad_upgrade,
    .infer = pad_infer,
    .compute = pad_compute,
};

/* In ONNX Runtime's Pad, the pads may also be a matrix of one row. */
static sard_status microsoft_pad_expand(builder *b, node *n) {
    value *pads = compose_reshape(b, n->inputs[1], INTS(b, -1)), *y;
    compose_like(b, n, &op_pad, VALUES(n->inputs[0], pads, node_input(n, 2)), &y, 1);
    return build_replace(b, n, y);
}

const op_definition op_microsoft_pad = {
    .name = "Pad",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {2, 3},
    .outputs = {1, 1},
    .expand = microsoft_pad_expand,
};

typedef struct center_crop_pad_parameters {
    int_list axes;
} center_crop_pad_parameters;

static const attribute_rule center_crop_pad_attributes[] = {
    RULE(center_crop_pad_parameters, axes, INTS),
    {0},
};

static sard_status center_crop_pad_infer(const op_call *call) {
    int_list given = ((const center_crop_pad_parameters *)call->parameters)->axes;
    int rank = call->inputs[0]->rank;
    dim_list sizes, axes;
    uint32_t mask;
    TRY(op_dims(call, 1, &sizes));
    if (sizes.count != (given.items ? given.count : rank))
        return op_fail(call, "there are %d sizes for %" PRId64 " axes", sizes.count,
                       given.items ? given.count : rank);
    list_every_axis(&axes, sizes.count);
    for (int i = 0; i < given.count; i++)
        axes.items[i] = given.items[i];
    TRY(op_axes(call, &axes, rank, &mask));
    for (int i = 0; i < axes.count; i++)
        if (dim_is_constant(sizes.items[i]) && sizes.items[i] < 0)
            return op_fail(call, "size %d is %" PRId64, i, sizes.items[i]);
    TRY(op_infer_same(call));
    for (int i = 0; i < axes.count; i++)
        call->outputs[0]->shape[axes.items[i]] = sizes.items[i];
    return SARD_OK;
}

static sard_status center_crop_pad_compute(const op_call *call) {
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    extend_axis axes[MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t added = y->shape[axis] - x->shape[axis];
        axes[axis] = pad_axis(x->shape[axis], added / 2, added - added / 2);
    }
    extend_copy(call, axes, EXTEND_CONSTANT, NULL);
    return SARD_OK;
}

const op_definition op_center_crop_pad = {
    .name = "CenterCropPad",
    .since = 18,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPES_INDEX},
    .host_inputs = INPUT(1),
    .attributes = center_crop_pad_attributes,
    .infer = center_crop_pad_infer,
    .compute = center_crop_pad_compute,
};
