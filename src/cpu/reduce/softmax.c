/* Softmax and LogSoftmax. Short lanes are taken side by side and the others as rows, whatever the
 * layout, and the result lies that way too. */
#include "cpu/reduce/normalize_kernels.h"
#include "cpu/reduce/reduction.h"
#include "cpu/steps.h"

typedef struct softmax_task {
    const struct normalize_kernels *kernels;
    lane_layout lanes;
    const tensor *y;
    bool takes_log;
} softmax_task;

static void softmax_lanes(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const softmax_task *task = arguments;
    int64_t length = task->lanes.length, inner = task->lanes.inner;
    for (int64_t count; begin < end; begin += count) {
        int64_t offset = begin / inner * inner * length + begin % inner;
        const float *x = (float *)task->lanes.x->data + offset;
        float *y = (float *)task->y->data + offset;
        count = end - begin;
        if (length > SHORT_LANE) {
            task->kernels->softmax(x, y, count, length, task->takes_log);
        } else {
            count = min_i64(count, inner - begin % inner);
            task->kernels->softmax_columns(x, y, count, length, inner, task->takes_log);
        }
    }
}

static sard_status softmax_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    int axis = bound_axis(b, n);
    bool is_short = binder_peek(b, n->inputs[0])->shape[axis] <= SHORT_LANE;
    softmax_task task = {
        .kernels = KERNELS(normalize, s->provider),
        .lanes = (is_short ? read_lanes : read_lanes_as_rows)(b, n->inputs[0], 1U << axis),
        .takes_log = n->op == &op_log_softmax};
    task.y = binder_write(b, n->outputs[0], task.lanes.x->strides);
    emit_ranges(b, "softmax", softmax_lanes, &task, sizeof task,
                task.lanes.outer * task.lanes.inner, 4 * task.lanes.length,
                4 * (double)tensor_count(task.y));
    return SARD_OK;
}

static bool softmax_accepts(const node *n) {
    return (n->op == &op_softmax || n->op == &op_log_softmax) && is_float32(n->inputs[0]);
}

const step_kind cpu_softmax = {.name = "softmax", .accepts = softmax_accepts, .bind = softmax_bind};
