#include "ops/index/positions.h"

#include "base/walk.h"

#include <string.h>

static sard_status read_indices(const op_call *call, int64_t **indices) {
    const tensor *given = call->inputs[1];
    *indices = op_scratch(call, tensor_count(given), sizeof(int64_t));
    if (!*indices)
        return fail_memory(call->error);
    elements_read_int64(given->type, given->data, 0, tensor_count(given), *indices);
    return SARD_OK;
}

sard_status check_index(const op_call *call, int axis, int64_t *index) {
    int64_t size = call->inputs[0]->shape[axis];
    if (*index < -size || *index >= size)
        return op_fail(call, "index %" PRId64 " is out of range for axis %d of %s", *index, axis,
                       SHAPE_OF(call->inputs[0]));
    *index += *index < 0 ? size : 0;
    return SARD_OK;
}

sard_status positions_on_axis(const op_call *call, int axis, int64_t **positions) {
    TRY(read_indices(call, positions));
    int64_t *indices = *positions, size = call->inputs[0]->shape[axis];
    for (int64_t i = 0, count = tensor_count(call->inputs[1]); i < count; i++)
        if (indices[i] < 0 || indices[i] >= size)
            TRY(check_index(call, axis, &indices[i]));
    return SARD_OK;
}

sard_status expect_element_indices(const op_call *call, int64_t axis) {
    const tensor *x = call->inputs[0], *indices = call->inputs[1];
    if (x->rank < 0)
        return SARD_OK;
    int indexed;
    TRY(op_axis(call, axis, x->rank, &indexed));
    TRY(op_expect_rank(call, 1, x->rank, x->rank));
    for (int i = 0; i < indices->rank; i++)
        if (i != indexed && dim_differs(indices->shape[i], x->shape[i]) &&
            indices->shape[i] > x->shape[i])
            return op_fail(call, "on axis %d the indices %s are larger than the data %s", i,
                           SHAPE_OF(indices), SHAPE_OF(x));
    return SARD_OK;
}

sard_status positions_of_elements(const op_call *call, int64_t axis, int64_t **positions) {
    const tensor *x = call->inputs[0];
    int indexed = axis_from_start(axis, x->rank);
    TRY(positions_on_axis(call, indexed, positions));
    /* The data as the indices cross it, without the axis that they choose on. */
    tensor crossed = *call->inputs[1];
    for (int i = 0; i < x->rank; i++)
        crossed.strides[i] = i == indexed ? 0 : x->strides[i];
    walk rows;
    walk_start(&rows, &crossed, 1, (const tensor *[]){&crossed});
    int64_t *next = *positions, stride = x->strides[indexed];
    for (int64_t row = 0; row < rows.row_count; row++, walk_next(&rows))
        for (int64_t i = 0; i < rows.row_length; i++, next++)
            *next = *next * stride + rows.offsets[0] + i * rows.steps[0];
    return SARD_OK;
}

sard_status shape_of_slices(const op_call *call, int64_t batch_axes, tensor *result) {
    const tensor *x = call->inputs[0], *indices = call->inputs[1];
    result->rank = -1;
    TRY(op_expect_rank(call, 1, 1, MAX_RANK));
    if (x->rank < 0 || indices->rank < 0)
        return SARD_OK;
    int tuple_axis = indices->rank - 1;
    if (batch_axes < 0 || batch_axes > tuple_axis || batch_axes > x->rank)
        return op_fail(call, "batch_dims is %" PRId64 ", but the data is %s and the indices are %s",
                       batch_axes, SHAPE_OF(x), SHAPE_OF(indices));
    for (int axis = 0; axis < batch_axes; axis++)
        if (dim_differs(x->shape[axis], indices->shape[axis]))
            return op_fail(call, "the data %s and the indices %s differ on batch axis %d",
                           SHAPE_OF(x), SHAPE_OF(indices), axis);
    dim depth = indices->shape[tuple_axis];
    if (!dim_is_constant(depth))
        return SARD_OK;
    if (depth > x->rank - batch_axes)
        return op_fail(call, "the indices %s name more axes than the data %s has",
                       SHAPE_OF(indices), SHAPE_OF(x));
    int first_kept = (int)(batch_axes + depth), rank = tuple_axis + x->rank - first_kept;
    TRY(op_check_rank(call, rank));
    tensor_set_shape(result, tuple_axis, indices->shape);
    for (int axis = first_kept; axis < x->rank; axis++)
        result->shape[result->rank++] = x->shape[axis];
    return SARD_OK;
}

sard_status positions_of_slices(const op_call *call, int batch_axes, int64_t **positions,
                                int64_t *count, int64_t *length) {
    const tensor *x = call->inputs[0], *indices = call->inputs[1];
    int tuple_axis = indices->rank - 1, first_kept = batch_axes + (int)indices->shape[tuple_axis];
    int64_t *next, per_batch = tensor_span(indices, batch_axes, tuple_axis);
    *count = tensor_span(indices, 0, tuple_axis);
    *length = tensor_span(x, first_kept, x->rank);
    TRY(read_indices(call, &next));
    if (!(*positions = op_scratch(call, *count, sizeof(int64_t))))
        return fail_memory(call->error);
    for (int64_t i = 0; i < *count; i++) {
        int64_t position = batch_axes ? i / per_batch : 0;
        for (int axis = batch_axes; axis < first_kept; axis++, next++) {
            TRY(check_index(call, axis, next));
            position = position * x->shape[axis] + *next;
        }
        (*positions)[i] = position;
    }
    return SARD_OK;
}

selection select_on_axis(const tensor *x, int axis, const int64_t *positions, int64_t count) {
    if (axis < 0)
        return (selection){.outer = 1,
                           .size = tensor_count(x),
                           .inner = 1,
                           .count = count,
                           .positions = positions};
    return (selection){.outer = tensor_span(x, 0, axis),
                       .size = x->shape[axis],
                       .inner = tensor_span(x, axis + 1, x->rank),
                       .count = count,
                       .positions = positions};
}

typedef struct take_job {
    selection chosen;
    const char *from;
    char *to;
    int64_t bytes; /* at one position */
} take_job;

static inline void take_each(char *to, const char *from, const int64_t *positions, int64_t count,
                             int64_t bytes) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * bytes, from + positions[i] * bytes, (size_t)bytes);
}

void copy_positions(char *to, const char *from, const int64_t *positions, int64_t count,
                    int64_t bytes) {
    /* A constant size turns each memcpy into one move. */
    if (bytes == 1)
        take_each(to, from, positions, count, 1);
    else if (bytes == 2)
        take_each(to, from, positions, count, 2);
    else if (bytes == 4)
        take_each(to, from, positions, count, 4);
    else if (bytes == 8)
        take_each(to, from, positions, count, 8);
    else
        take_each(to, from, positions, count, bytes);
}

static void take_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const take_job *job = arguments;
    int64_t bytes = job->bytes, count = job->chosen.count;
    int64_t outer = begin / count, first = begin % count;
    for (int64_t run; begin < end; begin += run, outer++, first = 0) {
        run = min_i64(end - begin, count - first);
        const char *from = job->from + outer * job->chosen.size * bytes;
        const int64_t *positions = job->chosen.positions + first;
        copy_positions(job->to + begin * bytes, from, positions, run, bytes);
    }
}

void take_positions(const op_call *call, selection chosen) {
    const tensor *x = call->inputs[0];
    take_job job = {.chosen = chosen,
                    .from = x->data,
                    .to = call->outputs[0]->data,
                    .bytes = (int64_t)type_bytes(x->type, chosen.inner)};
    if (job.bytes > 0 && chosen.outer * chosen.count > 0)
        parallel_ranges(call->runtime->pool, chosen.outer * chosen.count,
                        divide_up(65536, job.bytes), take_range, &job);
}

sard_status shape_of_selection(const op_call *call, int64_t axis) {
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    if (!node_attribute(call->node, "axis")) {
        op_unknown_shape(call, y, 1);
    } else if (x->rank >= 0) {
        int selected;
        TRY(op_axis(call, axis, x->rank, &selected));
        tensor_set_shape(y, x->rank, x->shape);
        y->shape[selected] = dim_fresh(call->dims);
    }
    return SARD_OK;
}

int selection_axis(const op_call *call, int64_t axis) {
    return node_attribute(call->node, "axis") ? axis_from_start(axis, call->inputs[0]->rank) : -1;
}

sard_status take_selection(const op_call *call, int axis, selection chosen) {
    call->outputs[0]->shape[axis < 0 ? 0 : axis] = chosen.count;
    TRY(op_allocate(call, 0));
    take_positions(call, chosen);
    return SARD_OK;
}
