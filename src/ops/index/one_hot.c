#include "base/walk.h"
#include "ops/core/builder.h"
#include "ops/core/registry.h"
#include "ops/index/positions.h"

#include <string.h>

typedef struct one_hot_parameters {
    int64_t axis;
} one_hot_parameters;

static const attribute_rule one_hot_attributes[] = {
    RULE(one_hot_parameters, axis, INT, .integer = -1),
    {0},
};

/* In the first version a negative index is out of range, so it is moved beyond the other end. */
static sard_status one_hot_upgrade(builder *b, node *n) {
    if (n->opset >= 11 || !node_input(n, 0))
        return SARD_OK;
    value *indices = build(b, &op_cast, n->inputs, 1, WITH(SET_INT("to", SARD_INT64)));
    value *is_negative = BUILD(b, op_less, indices, build_scalar(b, SARD_INT64, 0));
    value *beyond = build_scalar(b, SARD_INT64, MAX_ELEMENTS);
    node_set_input(n, 0, BUILD(b, op_where, is_negative, beyond, indices));
    return b->status;
}

static sard_status one_hot_infer(const op_call *call) {
    const tensor *indices = call->inputs[0];
    tensor *y = call->outputs[0];
    int added;
    dim_list depth;
    TRY(op_check_rank(call, indices->rank + 1));
    TRY(op_axis(call, ((const one_hot_parameters *)call->parameters)->axis, indices->rank + 1,
                &added));
    TRY(op_expect_scalar(call, 1));
    TRY(op_expect_shape(call, 2, 1, (dim[]){2}));
    TRY(op_dims(call, 1, &depth));
    if (depth.is_constant && depth.items[0] < 0)
        return op_fail(call, "the depth is %" PRId64, depth.items[0]);
    y->rank = indices->rank + 1;
    for (int axis = 0; axis < y->rank; axis++)
        y->shape[axis] = axis == added ? depth.items[0] : indices->shape[axis - (axis > added)];
    return SARD_OK;
}

static sard_status one_hot_compute(const op_call *call) {
    const tensor *indices = call->inputs[0], *y = call->outputs[0];
    int axis = axis_from_start(((const one_hot_parameters *)call->parameters)->axis, y->rank);
    int64_t depth = y->shape[axis], inner = tensor_span(y, axis + 1, y->rank);
    int64_t lowest = indices->type == SARD_UINT64 ? 0 : -depth;
    size_t size = type_size(y->type);
    const char *off = call->inputs[2]->data, *on = off + size;
    copy_strided(y->data, 1, off, 0, tensor_count(y), size);
    for (int64_t i = 0, count = tensor_count(indices); i < count; i++) {
        int64_t index = element_int64(indices->type, indices->data, i);
        if (index < lowest || index >= depth)
            continue;
        int64_t hot = (i / inner * depth + (index < 0 ? index + depth : index)) * inner + i % inner;
        memcpy((char *)y->data + (size_t)hot * size, on, size);
    }
    return SARD_OK;
}

const op_definition op_one_hot = {
    .name = "OneHot",
    .since = 9,
    .inputs = {3, 3},
    .outputs = {1, 1},
    .input_types = {TYPES_NUMERIC, TYPES_NUMERIC, TYPES_ALL},
    .output_types = {LIKE(2)},
    .host_inputs = INPUT(1),
    .rows = ROWS_ONE_HOT,
    .attributes = one_hot_attributes,
    .upgrade = one_hot_upgrade,
    .infer = one_hot_infer,
    .compute = one_hot_compute,
};
