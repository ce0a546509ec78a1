/* ArgMax, ArgMin and Hardmax, along any axis of any layout. */
#include "cpu/reduce/reduction.h"
#include "cpu/steps.h"

#include <string.h>

enum {
    STRIP = 256 /* lanes that are one piece of work, where they lie side by side */
};

typedef struct search_task {
    const struct reduction_kernels *kernels;
    lane_layout lanes;
    const tensor *extremes, *y;
    int64_t strips;
    bool takes_last, marks_places; /* the second for Hardmax, whose `y` lies as the input does */
} search_task;

static void mark_places(const reduction_block *block, const int64_t *places, float *y) {
    if (block->count == block->stride)
        memset(y, 0, (size_t)(block->length * block->count) * sizeof *y);
    else
        for (int64_t i = 0; i < block->length; i++)
            memset(y + i * block->stride, 0, (size_t)block->count * sizeof *y);
    for (int64_t column = 0; column < block->count; column++)
        y[places[column] * block->stride + column] = 1;
}

static void search_pieces(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const search_task *task = arguments;
    const lane_layout *lanes = &task->lanes;
    for (int64_t index = begin; index < end; index++) {
        int64_t outer = index / task->strips, column = index % task->strips * STRIP;
        int64_t first = outer * lanes->inner + column;
        int64_t offset = outer * lanes->length * lanes->inner + column, places[STRIP];
        reduction_block block = {.x = (float *)lanes->x->data + offset,
                                 .count = min_i64(STRIP, lanes->inner - column),
                                 .length = lanes->length,
                                 .stride = lanes->inner,
                                 .y = (float *)task->extremes->data + first};
        task->kernels->find(&block, task->takes_last,
                            task->marks_places ? places : (int64_t *)task->y->data + first);
        if (task->marks_places)
            mark_places(&block, places, (float *)task->y->data + offset);
    }
}

static sard_status arg_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    int axis = bound_axis(b, n);
    if (binder_peek(b, n->inputs[0])->shape[axis] > INT32_MAX)
        return binder_bind_plain(b, n);
    search_task task = {.kernels = KERNELS(reduction, s->provider),
                        .lanes = read_lanes(b, n->inputs[0], 1U << axis)};
    task.extremes = binder_scratch(b, SARD_FLOAT32, task.lanes.outer * task.lanes.inner);
    task.marks_places = n->op == &op_hardmax;
    task.y = task.marks_places ? binder_write(b, n->outputs[0], task.lanes.x->strides)
                               : write_lane_results(b, n->outputs[0], task.lanes.x, 1U << axis);
    task.strips = divide_up(task.lanes.inner, STRIP);
    task.takes_last = node_int(n, "select_last_index");
    reduction_emit(b, s->provider, "reduce",
                   (reduction_rule){.code = n->op == &op_arg_min ? REDUCTION_MIN : REDUCTION_MAX},
                   task.lanes, NULL, task.extremes);
    emit_ranges(b, "arg_extreme", search_pieces, &task, sizeof task, task.lanes.outer * task.strips,
                task.lanes.length * min_i64(task.lanes.inner, STRIP) + 16, 0);
    return SARD_OK;
}

static bool arg_accepts(const node *n) {
    return (n->op == &op_arg_max || n->op == &op_arg_min || n->op == &op_hardmax) &&
           is_float32(n->inputs[0]);
}

const step_kind cpu_arg_extreme = {.name = "arg_extreme", .accepts = arg_accepts, .bind = arg_bind};
