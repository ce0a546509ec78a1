/* ArgMax and ArgMin, along any axis of any layout. */
#include "cpu/reduce/reduction.h"
#include "cpu/steps.h"

enum {
    STRIP = 256 /* lanes that are one piece of work, where they lie side by side */
};

typedef struct search_task {
    const struct reduction_kernels *kernels;
    lane_layout lanes;
    const tensor *extremes, *y;
    int64_t strips;
    bool takes_last;
} search_task;

static void search_pieces(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const search_task *task = arguments;
    const lane_layout *lanes = &task->lanes;
    for (int64_t index = begin; index < end; index++) {
        int64_t outer = index / task->strips, column = index % task->strips * STRIP;
        int64_t first = outer * lanes->inner + column;
        reduction_block block = {.x = (float *)lanes->x->data +
                                      outer * lanes->length * lanes->inner + column,
                                 .count = min_i64(STRIP, lanes->inner - column),
                                 .length = lanes->length,
                                 .stride = lanes->inner,
                                 .y = (float *)task->extremes->data + first};
        task->kernels->find(&block, task->takes_last, (int64_t *)task->y->data + first);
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
    task.y = write_lane_results(b, n->outputs[0], task.lanes.x, 1U << axis);
    task.strips = divide_up(task.lanes.inner, STRIP);
    task.takes_last = node_int(n, "select_last_index");
    reduction_emit(b, s->provider, "reduce",
                   (reduction_rule){.code = n->op == &op_arg_max ? REDUCTION_MAX : REDUCTION_MIN},
                   task.lanes, NULL, task.extremes);
    emit_ranges(b, "arg_extreme", search_pieces, &task, sizeof task, task.lanes.outer * task.strips,
                task.lanes.length * min_i64(task.lanes.inner, STRIP) + 16, 0);
    return SARD_OK;
}

static bool arg_accepts(const node *n) {
    return (n->op == &op_arg_max || n->op == &op_arg_min) && is_float32(n->inputs[0]);
}

const step_kind cpu_arg_extreme = {.name = "arg_extreme", .accepts = arg_accepts, .bind = arg_bind};
