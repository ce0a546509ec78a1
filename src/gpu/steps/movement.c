/* Copies between layouts, Concat and the Gather operators. */
#include "gpu/gpu.h"
#include "gpu/steps/steps.h"
#include "ops/index/positions.h"

#include <string.h>

/* Emits a copy by tiles if the source is contiguous along another axis than the result. */
static bool emit_transpose(binder *b, gpu_task *work, gpu_space space, int (*strides)[SPACE_RANK],
                           gpu_conversion conversion) {
    int last = space.rank - 1, across = last - 1;
    while (across >= 0 && strides[1][across] != 1)
        across--;
    if (across < 0 || strides[0][last] != 1 || strides[1][last] <= 1 ||
        min_i64(space.shape[across], space.shape[last]) < TRANSPOSE_TILE / 4)
        return false;
    transpose_arguments arguments = {.batches = space,
                                     .rows = space.shape[across],
                                     .columns = space.shape[last],
                                     .element_size = (int)type_size(work->tensors[0]->type),
                                     .to_row_stride = strides[0][across],
                                     .from_column_stride = strides[1][last],
                                     .conversion = conversion};
    memcpy(arguments.strides, strides, sizeof arguments.strides);
    arguments.batches.rank--;
    arguments.batches.shape[across] = 1;
    work->kernel = KERNEL_transpose;
    work->groups = space.count / arguments.rows / arguments.columns *
                   divide_up(arguments.rows, TRANSPOSE_TILE) *
                   divide_up(arguments.columns, TRANSPOSE_TILE);
    gpu_emit(b, work, &arguments, sizeof arguments);
    return true;
}

/* Copies a tensor with more axes than the kernel takes, as slices along its shortest axis. */
static void copy_in_slices(binder *b, const tensor *to, const tensor *from) {
    int shortest = -1;
    for (int axis = 0; axis < to->rank; axis++)
        if (to->shape[axis] > 1 && (shortest < 0 || to->shape[axis] < to->shape[shortest]))
            shortest = axis;
    tensor to_slice = *to, from_slice = *from;
    to_slice.shape[shortest] = from_slice.shape[shortest] = 1;
    for (int64_t i = 0; i < to->shape[shortest]; i++)
        binder_copy(b, binder_view(b, to, &to_slice, i * to->strides[shortest]),
                    binder_view(b, from, &from_slice, i * from->strides[shortest]));
}

void gpu_bind_copy(binder *b, const provider *self, const tensor *to, const tensor *from) {
    (void)self;
    gpu_task work = {.kernel = KERNEL_copy, .tensors = {to, from}};
    if (to->type != from->type)
        work.tensors[RANGE_FLAG] = binder_overflow_check(b, to);
    copy_arguments arguments = {.element_size = (int)type_size(to->type),
                                .conversion = {.to_type = gpu_type_of(to),
                                               .from_type = gpu_type_of(from),
                                               .checks_range = work.tensors[RANGE_FLAG] != NULL}};
    /* This space remains only for a copy that is too large, which gpu_emit will refuse. */
    gpu_space space = {.rank = 1, .count = 1, .shape = {1}};
    if (tensor_count(to) <= GPU_MAX_ELEMENTS &&
        !gpu_measure(2, work.tensors, &space, arguments.strides)) {
        copy_in_slices(b, to, from);
    } else if (!emit_transpose(b, &work, space, arguments.strides, arguments.conversion)) {
        arguments.space = gpu_in_fours(space);
        work.groups = groups_for(arguments.space.items.count);
        gpu_emit(b, &work, &arguments, sizeof arguments);
    }
}

bool gpu_can_copy(const stream *queue, const tensor *to, const tensor *from) {
    return to->device == queue->owner && from->device == queue->owner && to->rank <= SPACE_RANK &&
           tensor_count(to) > 0 && gpu_is_addressable(to) && gpu_is_addressable(from);
}

sard_status gpu_copy(stream *queue, const tensor *to, const tensor *from, sard_error *error) {
    copy_arguments arguments = {.element_size = (int)type_size(to->type)};
    gpu_space space;
    gpu_measure(2, (const tensor *[]){to, from}, &space, arguments.strides);
    arguments.space = gpu_in_fours(space);
    gpu_launch work = {.kernel = KERNEL_copy,
                       .groups = (uint32_t)groups_for(arguments.space.items.count),
                       .pointers = {to->data, from->data},
                       .arguments = &arguments,
                       .argument_size = sizeof arguments};
    TRY(((const gpu_device *)queue->owner)->launch(queue, &work, error));
    return stream_finish(queue, error);
}

/* Concat ------------------------------------------------------------------------------------- */

static bool is_result(const value *v) {
    for (const use *reading = v->uses; reading; reading = reading->next)
        if (reading->reader == reading->reader->owner->results)
            return true;
    return false;
}

/* The result takes the layout of its largest input. */
static sard_status concat_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *y = binder_peek(b, n->outputs[0]), *largest = binder_peek(b, n->inputs[0]);
    for (int i = 1; i < n->input_count; i++)
        if (tensor_count(binder_peek(b, n->inputs[i])) > tensor_count(largest))
            largest = binder_peek(b, n->inputs[i]);
    int64_t strides[MAX_RANK], start = 0;
    strides_like(y, largest, strides);
    /* An output of the graph must be row-major, so any other layout would cost a second copy. */
    y = binder_write_as(b, n->outputs[0], is_result(n->outputs[0]) ? NULL : strides,
                        binder_storage_type(b, n->outputs[0]));
    int axis = axis_from_start(node_int(n, "axis"), y->rank);
    for (int i = 0; i < n->input_count; i++) {
        if (tensor_count(binder_peek(b, n->inputs[i])) == 0)
            continue;
        const tensor *part = binder_read(b, n->inputs[i]);
        binder_copy_part(b, y, part, axis, start);
        start += part->shape[axis];
    }
    return SARD_OK;
}

static bool concat_accepts(const node *n) {
    return gpu_knows(&gpu_concat, n->op) && holds_type(n->outputs[0], GPU_MOVABLE);
}

const gpu_step_kind gpu_concat = {
    .base = {.name = "concat", .accepts = concat_accepts, .bind = gpu_bind, .reads_narrow = true},
    .bind = concat_bind,
    .ops = {&op_concat}};

/* Gather ------------------------------------------------------------------------------------- */

/* Copies `count` strides of `source`, from axis `source_first` on, to `seen` from `first` on. */
static void follow_axes(tensor *seen, int first, const tensor *source, int source_first,
                        int count) {
    memcpy(seen->strides + first, source->strides + source_first, (size_t)count * sizeof(int64_t));
}

/* A Gather of one position that is known, as when query, key and value are split, is a view. */
static bool bind_selection(binder *b, const node *n) {
    const tensor *index = binder_peek(b, n->inputs[1]), *x = binder_peek(b, n->inputs[0]);
    if (n->op != &op_gather || index->rank != 0 || !index->data)
        return false;
    int axis = axis_from_start(node_int(n, "axis"), x->rank);
    int64_t position = element_int64(index->type, index->data, 0), strides[MAX_RANK];
    if (position < -x->shape[axis] || position >= x->shape[axis])
        return false;
    for (int i = 0; i < x->rank - 1; i++)
        strides[i] = x->strides[i + (i >= axis)];
    binder_write_view(b, n->outputs[0], binder_read(b, n->inputs[0]), strides,
                      (position + (position < 0 ? x->shape[axis] : 0)) * x->strides[axis]);
    return true;
}

static sard_status gather_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    if (bind_selection(b, n))
        return SARD_OK;
    const tensor *x = binder_read(b, n->inputs[0]), *indices = binder_read(b, n->inputs[1]);
    const tensor *y = binder_write_as(b, n->outputs[0], NULL, x->type);
    gather_arguments arguments = {.element_size = (int)type_size(y->type),
                                  .index_size = (int)type_size(indices->type),
                                  .tuple_length = 1};
    /* These are the data and the indices, with a stride for each axis of the result. */
    tensor data = {.rank = y->rank};
    tensor_set_shape(&data, y->rank, y->shape);
    tensor tuples = data;
    int axis = n->op == &op_gather_nd ? (int)node_int(n, "batch_dims")
                                      : axis_from_start(node_int(n, "axis"), x->rank);
    if (n->op == &op_gather_nd) {
        arguments.tuple_length = (int)indices->shape[indices->rank - 1];
        arguments.tuple_step = (int)indices->strides[indices->rank - 1];
        follow_axes(&tuples, 0, indices, 0, indices->rank - 1);
    } else {
        follow_axes(&tuples, n->op == &op_gather ? axis : 0, indices, 0, indices->rank);
    }
    int after = x->rank - axis - arguments.tuple_length;
    follow_axes(&data, 0, x, 0, axis);
    follow_axes(&data, y->rank - after, x, x->rank - after, after);
    for (int i = 0; i < arguments.tuple_length; i++) {
        arguments.axis_sizes[i] = (int)x->shape[axis + i];
        arguments.axis_strides[i] = (int)x->strides[axis + i];
    }
    gpu_measure_in_order(3, (const tensor *[]){y, &data, &tuples}, &arguments.space,
                         arguments.strides);
    gpu_task work = {.kernel = KERNEL_gather,
                     .groups = groups_for(tensor_count(y)),
                     .tensors = {y, x, indices, binder_index_check(b, n)}};
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool gather_accepts(const node *n) {
    return gpu_knows(&gpu_gather, n->op) && holds_type(n->inputs[0], GPU_MOVABLE);
}

const gpu_step_kind gpu_gather = {
    .base = {.name = "gather", .accepts = gather_accepts, .bind = gpu_bind, .reads_narrow = true},
    .bind = gather_bind,
    .ops = {&op_gather, &op_gather_elements, &op_gather_nd}};
