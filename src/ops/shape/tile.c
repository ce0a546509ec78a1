#include "ops/core/builder.h"
#include "ops/core/registry.h"
#include "ops/shape/extend.h"

/* The first version takes one count and its axis. The repeats are then ones with that count put
 * in. */
static sard_status tile_upgrade(builder *b, node *n) {
    if (n->opset >= 6 || n->input_count != 3 || !n->inputs[0] || !n->inputs[1] || !n->inputs[2])
        return SARD_OK;
    value *one = build_ints(b, (int64_t[]){1}, 1);
    value *count = BUILD(b, op_reshape, BUILD(b, op_cast_like, n->inputs[1], one), one);
    value *axis = BUILD(b, op_reshape, BUILD(b, op_cast_like, n->inputs[2], one), one);
    value *rank = BUILD(b, op_shape, BUILD(b, op_shape, n->inputs[0]));
    value *ones = BUILD(b, op_expand, build_scalar(b, SARD_INT64, 1), rank);
    node_set_input(n, 1, BUILD(b, op_scatter_elements, ones, axis, count));
    return node_resize_inputs(n, 2) ? b->status : fail_memory(b->error);
}

static sard_status tile_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    dim_list repeats;
    TRY(op_dims(call, 1, &repeats));
    if (repeats.count != x->rank)
        return op_fail(call, "there are %d repeats for an input of shape %s", repeats.count,
                       SHAPE_OF(x));
    y->rank = x->rank;
    for (int axis = 0; axis < y->rank; axis++) {
        if (dim_is_constant(repeats.items[axis]) && repeats.items[axis] < 0)
            return op_fail(call, "repeat %d is %" PRId64, axis, repeats.items[axis]);
        y->shape[axis] = dim_multiply(call->dims, x->shape[axis], repeats.items[axis]);
    }
    return SARD_OK;
}

static sard_status tile_compute(const op_call *call) {
    const tensor *x = call->inputs[0];
    extend_axis axes[MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        axes[axis] = (extend_axis){.length = x->shape[axis]};
    extend_copy(call, axes, EXTEND_WRAP, NULL);
    return SARD_OK;
}

const op_definition op_tile = {
    .name = "Tile",
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPE(INT64)},
    .host_inputs = INPUT(1),
    .moved_inputs = INPUT(0),
    .rows = ROWS_TILE,
    .upgrade = tile_upgrade,
    .infer = tile_infer,
    .compute = tile_compute,
};
