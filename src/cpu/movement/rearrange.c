/* Pad, Tile, Gather, DepthToSpace and SpaceToDepth, on the input as it lies. The first three give
 * their plain kernels' threaded copies the axes in memory order. */
#include "cpu/movement/layout.h"
#include "cpu/steps.h"
#include "ops/core/invoke.h"
#include "ops/index/positions.h"
#include "ops/shape/depth_to_space.h"
#include "ops/shape/extend.h"

/* Pad and Tile -------------------------------------------------------------------------------- */

typedef struct extend_task {
    const tensor *x, *y, *fill;
    axis_order order;
    extend_axis axes[MAX_RANK]; /* in that order */
    extend_mode mode;
} extend_task;

static sard_status run_extend(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const extend_task *task = arguments;
    tensor x = tensor_in_order(task->x, task->order), y = tensor_in_order(task->y, task->order);
    op_call call = {
        .inputs = (const tensor *[]){&x}, .outputs = (tensor *[]){&y}, .runtime = runtime};
    extend_copy(&call, task->axes, task->mode, task->fill ? task->fill->data : NULL);
    return SARD_OK;
}

static sard_status extend_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    op_call call = binder_call(b, n);
    const tensor *x = call.inputs[0];
    extend_task task = {.order = order_for_larger(x, n->outputs[0]), .mode = EXTEND_WRAP};
    extend_axis axes[MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        axes[axis] = (extend_axis){.length = x->shape[axis]};
    if (n->op == &op_pad) {
        TRY(pad_measure(&call, axes));
        task.mode = (extend_mode)node_int(n, "mode");
        task.fill = binder_read(b, node_input(n, 2));
    }
    for (int place = 0; place < x->rank; place++)
        task.axes[place] = axes[task.order.axes[place]];
    task.x = read_in_order(b, n->inputs[0], task.order);
    task.y = write_in_order(b, n->outputs[0], task.order);
    binder_emit(b, n->op == &op_pad ? "pad" : "tile", run_extend, &task, sizeof task, 0);
    return SARD_OK;
}

static bool extend_accepts(const node *n) {
    return (n->op == &op_pad || n->op == &op_tile) && is_movable(n->inputs[0]);
}

const step_kind cpu_extend = {.name = "extend", .accepts = extend_accepts, .bind = extend_bind};

/* Gather -------------------------------------------------------------------------------------- */

typedef struct gather_task {
    const node *node;
    const tensor *inputs[2], *y;
    int axis;
    selection chosen;
} gather_task;

static sard_status run_gather(const void *arguments, op_runtime *runtime, sard_error *error) {
    const gather_task *task = arguments;
    tensor y = *task->y;
    op_call call = {
        .inputs = task->inputs, .outputs = (tensor *[]){&y}, .runtime = runtime, .error = error};
    int64_t *positions;
    sard_status status = positions_on_axis(&call, task->axis, &positions);
    selection chosen = task->chosen;
    chosen.positions = positions;
    if (status == SARD_OK)
        take_positions(&call, chosen);
    arena_reset(&runtime->scratch);
    return op_blame(task->node, status, error);
}

/* The result's strides, from those of the input's other axes and of the indices' axes. */
static void join_strides(const tensor *x, int axis, const tensor *indices, int64_t *strides) {
    for (int i = 0; i < x->rank; i++)
        if (i != axis)
            strides[i < axis ? i : i - 1 + indices->rank] = x->strides[i];
    for (int i = 0; i < indices->rank; i++)
        strides[axis + i] = x->strides[axis] * tensor_span(indices, i + 1, indices->rank);
}

/* One index that is known by now selects a view. */
static bool bind_selected_view(binder *b, const node *n, int axis) {
    const tensor *x = binder_peek(b, n->inputs[0]), *indices = binder_peek(b, n->inputs[1]);
    if (!indices->data || tensor_count(indices) != 1)
        return false;
    int64_t index = element_int64(indices->type, indices->data, 0), size = x->shape[axis];
    if (index < -size || index >= size)
        return false;
    int64_t strides[MAX_RANK];
    join_strides(x, axis, indices, strides);
    binder_write_view(b, n->outputs[0], binder_read(b, n->inputs[0]), strides,
                      (index < 0 ? index + size : index) * x->strides[axis]);
    return true;
}

static sard_status gather_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    int axis = bound_axis(b, n), place = 0;
    if (bind_selected_view(b, n, axis))
        return SARD_OK;
    axis_order order = order_of(binder_peek(b, n->inputs[0]));
    const tensor *x = read_in_order(b, n->inputs[0], order);
    const tensor *indices = binder_read_dense(b, n->inputs[1]);
    while (order.axes[place] != axis)
        place++;
    tensor ordered = tensor_in_order(x, order), taken = *x;
    gather_task task = {.node = n, .inputs = {x, indices}, .axis = axis};
    task.chosen = select_on_axis(&ordered, place, NULL, tensor_count(indices));
    taken.shape[axis] = task.chosen.count;
    int64_t strides[MAX_RANK];
    strides_in_order(&taken, order, taken.strides);
    join_strides(&taken, axis, indices, strides);
    task.y = binder_write(b, n->outputs[0], strides);
    binder_emit(b, "gather", run_gather, &task, sizeof task, 0);
    return SARD_OK;
}

static bool gather_accepts(const node *n) {
    return n->op == &op_gather && is_movable(n->inputs[0]);
}

const step_kind cpu_gather = {.name = "gather", .accepts = gather_accepts, .bind = gather_bind};

/* DepthToSpace and SpaceToDepth --------------------------------------------------------------- */

static sard_status blocks_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *x = binder_read(b, n->inputs[0]);
    const tensor *y = write_in_order(b, n->outputs[0], order_for_larger(x, n->outputs[0]));
    tensor from = *x, to = *y;
    bool to_space = n->op == &op_depth_to_space;
    view_as_blocks(n, to_space ? &to : &from, to_space ? &from : &to);
    binder_copy(b, binder_view(b, y, &to, 0), binder_view(b, x, &from, 0));
    return SARD_OK;
}

static bool blocks_accepts(const node *n) {
    return (n->op == &op_depth_to_space || n->op == &op_space_to_depth) && is_movable(n->inputs[0]);
}

const step_kind cpu_space_blocks = {
    .name = "space_blocks", .accepts = blocks_accepts, .bind = blocks_bind};
