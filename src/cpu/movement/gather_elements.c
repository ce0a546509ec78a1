/* GatherElements in one pass, on the data and the indices as they lie. The indices are often an
 * Expand, which then costs nothing. */
#include "base/walk.h"
#include "cpu/steps.h"
#include "ops/core/invoke.h"
#include "ops/index/positions.h"

#include <string.h>

enum {
    PIECE = 8192 /* of a long row */
};

typedef struct gather_task {
    const node *node;
    const tensor *x, *indices, *y;
    int axis;
    walk rows; /* of the result, the indices, and the data without its axis */
    int64_t pieces;
    _Atomic int64_t *fault; /* during a run: an index out of range, or 0 */
} gather_task;

static inline void gather_row(const gather_task *task, const walk *rows, int64_t first,
                              int64_t size) {
    const int64_t *indices = (const int64_t *)task->indices->data + rows->offsets[1];
    const char *x = (const char *)task->x->data + rows->offsets[2] * size;
    char *y = (char *)task->y->data + rows->offsets[0] * size;
    int64_t length = task->x->shape[task->axis], stride = task->x->strides[task->axis];
    int64_t index_step = rows->steps[1], step = rows->steps[2];
    for (int64_t i = first, end = min_i64(first + PIECE, rows->row_length); i < end; i++) {
        int64_t index = indices[i * index_step], position = index < 0 ? index + length : index;
        if ((uint64_t)position >= (uint64_t)length) {
            *task->fault = index;
            return;
        }
        memcpy(y + i * size, x + (i * step + position * stride) * size, (size_t)size);
    }
}

static void gather_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const gather_task *task = arguments;
    walk rows = task->rows;
    walk_seek(&rows, begin / task->pieces);
    for (int64_t piece = begin % task->pieces; begin < end; begin++) {
        if (type_size(task->x->type) == 4)
            gather_row(task, &rows, piece * PIECE, 4);
        else
            gather_row(task, &rows, piece * PIECE, 8);
        if (++piece == task->pieces) {
            piece = 0;
            walk_next(&rows);
        }
    }
}

static sard_status run_gather(const void *arguments, op_runtime *runtime, sard_error *error) {
    gather_task task = *(const gather_task *)arguments;
    _Atomic int64_t fault = 0;
    task.fault = &fault;
    int64_t count = task.rows.row_count * task.pieces;
    parallel_ranges(runtime->pool, count,
                    grain_for(count, 4 * tensor_count(task.y) / count, runtime->pool->threads),
                    gather_rows, &task);
    int64_t index = fault;
    op_call call = {.inputs = &task.x, .runtime = runtime, .error = error};
    return op_blame(task.node, check_index(&call, task.axis, &index), error);
}

static sard_status gather_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    if (tensor_count(binder_peek(b, n->inputs[0])) == 0)
        return binder_bind_plain(b, n);
    gather_task task = {.node = n,
                        .x = binder_read(b, n->inputs[0]),
                        .indices = binder_read(b, n->inputs[1]),
                        .y = binder_write(b, n->outputs[0], NULL),
                        .axis = bound_axis(b, n)};
    tensor crossed = *task.y;
    for (int axis = 0; axis < crossed.rank; axis++)
        crossed.strides[axis] = axis == task.axis ? 0 : task.x->strides[axis];
    walk_start(&task.rows, task.y, 3, (const tensor *[]){task.y, task.indices, &crossed});
    task.pieces = divide_up(task.rows.row_length, PIECE);
    binder_emit(b, "gather_elements", run_gather, &task, sizeof task, 0);
    return SARD_OK;
}

static bool gather_accepts(const node *n) {
    return n->op == &op_gather_elements && n->inputs[1]->facts.type == SARD_INT64 &&
           type_in(n->inputs[0]->facts.type, TYPE(FLOAT32) | TYPES_INDEX);
}

const step_kind cpu_gather_elements = {
    .name = "gather_elements", .accepts = gather_accepts, .bind = gather_bind};
