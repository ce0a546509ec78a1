/* ScatterElements, ScatterND and MaxUnpool. The updates are sorted by their targets, so that one
 * thread can apply those of each target in order, and the result has the plain kernel's bits. */
#include "gpu/steps/rows.h"
#include "ops/index/positions.h"

/* These are in the order of the attribute `reduction`. */
static const int codes[] = {SCATTER_REPLACE, MAP_ADD, MAP_MULTIPLY, MAP_MAX, MAP_MIN};

static const tensor *scratch_like(binder *b, sard_type type, const tensor *layout) {
    return binder_view(b, binder_scratch(b, type, tensor_count(layout)), layout, 0);
}

/* Emits the launch that checks the indices, and gives the offset in `y` that each of them names.
 * Those of ScatterND's tuples are in one line. */
static const tensor *emit_targets(binder *b, const node *n, const tensor *y, const tensor *indices,
                                  int axis) {
    bool has_tuples = n->op == &op_scatter_nd;
    gather_arguments arguments = {.element_size = sizeof(int32_t),
                                  .index_size = (int)type_size(indices->type),
                                  .gives_offsets = true,
                                  .refuses_negative = n->op == &op_max_unpool,
                                  .tuple_length = 1};
    tensor tuples = *indices;
    if (has_tuples) {
        arguments.tuple_length = (int)tuples.shape[--tuples.rank];
        arguments.tuple_step = (int)tuples.strides[tuples.rank];
    }
    for (int i = 0; i < arguments.tuple_length; i++) {
        arguments.axis_sizes[i] = (int)y->shape[axis + i];
        arguments.axis_strides[i] = (int)y->strides[axis + i];
    }
    /* This is the result as the indices cross it, without the axes that they choose on. */
    tensor crossed = tuples, layout = tuples;
    for (int i = 0; i < tuples.rank; i++)
        crossed.strides[i] = has_tuples || i == axis ? 0 : y->strides[i];
    tensor_set_dense_strides(&layout);
    gpu_measure_in_order(3, (const tensor *[]){&layout, &crossed, &tuples}, &arguments.space,
                         arguments.strides);
    if (has_tuples)
        layout = (tensor){.rank = 1, .shape = {arguments.space.count}, .strides = {1}};
    gpu_task work = {
        .kernel = KERNEL_gather,
        .groups = groups_for(arguments.space.count),
        .tensors = {scratch_like(b, SARD_INT32, &layout), NULL, indices, binder_index_check(b, n)}};
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return work.tensors[0];
}

static void emit_updates(binder *b, const node *n, const tensor *y, const tensor *indices,
                         const tensor *updates, int axis) {
    int64_t count = tensor_count(updates);
    if (count == 0)
        return;
    const tensor *targets = emit_targets(b, n, y, indices, axis);
    const tensor *sorted = scratch_like(b, SARD_INT32, targets);
    const tensor *numbers = scratch_like(b, SARD_INT64, targets);
    gpu_emit_sort(b, sorted, numbers, targets, axis, false);
    scatter_arguments arguments = {.count = (int)count,
                                   .slice = (int)(count / tensor_count(targets)),
                                   .length = (int)targets->shape[axis],
                                   .step = (int)targets->strides[axis],
                                   .code = codes[node_int(n, "reduction")],
                                   .type = map_type_of(y)};
    gpu_task work = {.kernel = KERNEL_scatter,
                     .groups = groups_for(count),
                     .tensors = {y, updates, sorted, numbers},
                     .flops = (double)count};
    gpu_emit(b, &work, &arguments, sizeof arguments);
}

static sard_status scatter_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *x = binder_read(b, n->inputs[0]), *y = binder_write(b, n->outputs[0], NULL);
    binder_copy(b, y, x);
    const tensor *indices = binder_read(b, n->inputs[1]);
    emit_updates(b, n, y, indices, binder_read_dense(b, n->inputs[2]),
                 axis_from_start(node_int(n, "axis"), y->rank));
    return SARD_OK;
}

static bool scatter_accepts(const node *n) {
    return gpu_knows(&gpu_scatter, n->op) &&
           holds_type(n->inputs[0], node_int(n, "reduction") ? GPU_NUMBERS : GPU_MOVABLE);
}

const gpu_step_kind gpu_scatter = {
    .base = {.name = "scatter", .accepts = scatter_accepts, .bind = gpu_bind},
    .bind = scatter_bind,
    .ops = {&op_scatter_elements, &op_scatter_nd}};

/* MaxUnpool ---------------------------------------------------------------------------------- */

static const tensor *flattened(binder *b, const tensor *dense) {
    return binder_view(b, dense,
                       &(tensor){.rank = 1, .shape = {tensor_count(dense)}, .strides = {1}}, 0);
}

static sard_status max_unpool_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *x = binder_read_dense(b, n->inputs[0]);
    const tensor *indices = flattened(b, binder_read_dense(b, n->inputs[1]));
    const tensor *y = flattened(b, binder_write(b, n->outputs[0], NULL));
    gpu_emit_zeros(b, y);
    emit_updates(b, n, y, indices, x, 0);
    return SARD_OK;
}

static bool max_unpool_accepts(const node *n) {
    return n->op == &op_max_unpool && holds_type(n->inputs[0], GPU_FLOATS);
}

const gpu_step_kind gpu_max_unpool = {
    .base = {.name = "max_unpool", .accepts = max_unpool_accepts, .bind = gpu_bind},
    .bind = max_unpool_bind,
    .ops = {&op_max_unpool}};
