/* Concat. The result lies as its largest input does. */
#include "base/walk.h"
#include "cpu/movement/layout.h"
#include "cpu/steps.h"

#include <string.h>

enum {
    LONG_ROW = 1 << 16, /* bytes; from here on, threads share a row */
    BAND = 1 << 14      /* bytes of the result that are filled from every input before the next */
};

/* An input that gives a run of bytes to each row of the result. */
typedef struct part {
    const tensor *x;
    int64_t place, length, stride;
} part;

typedef struct concat_task {
    const tensor *y;
    part *parts;
    int part_count;
    int64_t rows, row_bytes;
} concat_task;

static void join_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const concat_task *task = arguments;
    char *y = task->y->data;
    for (int64_t band = divide_up(BAND, task->row_bytes); begin < end; begin += band) {
        int64_t last = min_i64(begin + band, end);
        for (const part *p = task->parts; p < task->parts + task->part_count; p++)
            for (int64_t row = begin; row < last; row++)
                memcpy(y + row * task->row_bytes + p->place, (char *)p->x->data + row * p->stride,
                       (size_t)p->length);
    }
}

/* Makes `x` a part of the task, if it lies in runs that are worth a memcpy each. */
static bool add_part(concat_task *task, const tensor *target, const tensor *x, int64_t offset) {
    int64_t size = (int64_t)type_size(x->type), length = tensor_count(x) / task->rows;
    walk rows;
    walk_start_in_memory_order(&rows, 2, (const tensor *[]){target, x});
    if (task->row_bytes >= LONG_ROW || rows.rank > 1 || rows.row_length != length ||
        rows.steps[0] != 1 || rows.steps[1] != 1)
        return false;
    task->parts[task->part_count++] = (part){.x = x,
                                             .place = offset * size,
                                             .length = length * size,
                                             .stride = rows.rank ? rows.strides[0][1] * size : 0};
    return true;
}

static sard_status concat_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *model = binder_peek(b, n->inputs[0]);
    for (int i = 1; i < n->input_count; i++)
        if (tensor_count(binder_peek(b, n->inputs[i])) > tensor_count(model))
            model = binder_peek(b, n->inputs[i]);
    const tensor *y = write_in_order(b, n->outputs[0], order_for_larger(model, n->outputs[0]));
    int axis = bound_axis(b, n);
    int64_t row_length = y->shape[axis] * y->strides[axis], offset = 0;
    concat_task task = {.y = y,
                        .parts = binder_allocate(b, (size_t)n->input_count, sizeof(part)),
                        .rows = tensor_count(y) / row_length,
                        .row_bytes = row_length * (int64_t)type_size(y->type)};
    for (int i = 0; task.parts && i < n->input_count; i++) {
        const tensor *x = binder_read(b, n->inputs[i]);
        tensor target = *y;
        target.shape[axis] = x->shape[axis];
        if (x->shape[axis] > 0 && !add_part(&task, &target, x, offset))
            binder_copy(b, binder_view(b, y, &target, offset), x);
        offset += x->shape[axis] * y->strides[axis];
    }
    if (task.part_count > 0)
        emit_ranges(b, "concat", join_rows, &task, sizeof task, task.rows, task.row_bytes / 4, 0);
    return SARD_OK;
}

static bool concat_accepts(const node *n) {
    return n->op == &op_concat && is_movable(n->outputs[0]);
}

const step_kind cpu_concat = {.name = "concat", .accepts = concat_accepts, .bind = concat_bind};
