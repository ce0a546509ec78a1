/* LRN, channels-last. */
#include "cpu/conv/convolution.h"
#include "cpu/reduce/normalize_kernels.h"
#include "cpu/steps.h"

typedef struct lrn_task {
    const struct normalize_kernels *kernels;
    const tensor *x, *y, *squares;
    lrn_window window;
} lrn_task;

static int64_t padded_size(const lrn_window *window) {
    return round_up(window->before + window->channels + window->after, 16);
}

static void normalize_pixels(const void *arguments, int64_t begin, int64_t end, int worker) {
    const lrn_task *task = arguments;
    int64_t offset = begin * task->window.channels;
    task->kernels->lrn(&task->window, (float *)task->x->data + offset,
                       (float *)task->y->data + offset, end - begin,
                       (float *)task->squares->data + worker * padded_size(&task->window));
}

static sard_status lrn_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    lrn_task task = {.kernels = KERNELS(normalize, s->provider),
                     .x = read_channels_last(b, n->inputs[0])};
    int64_t size = node_int(n, "size"), channels = binder_peek(b, n->inputs[0])->shape[1];
    task.window = (lrn_window){.channels = channels,
                               .before = min_i64((size - 1) / 2, channels),
                               .after = min_i64(size / 2, channels),
                               .scale = node_float(n, "alpha") / (float)size,
                               .bias = node_float(n, "bias"),
                               .beta = node_float(n, "beta")};
    task.y = write_channels_last(b, n->outputs[0]);
    task.squares = binder_scratch(b, SARD_FLOAT32, binder_threads(b) * padded_size(&task.window));
    emit_ranges(b, "lrn", normalize_pixels, &task, sizeof task, tensor_count(task.y) / channels,
                channels * min_i64(task.window.before + 4, 1024), 0);
    return SARD_OK;
}

/* A pixel cannot be stopped halfway, and under a very wide window it could take hours. */
static bool lrn_accepts(const node *n) {
    return n->op == &op_lrn && is_float32(n->inputs[0]) && node_int(n, "size") <= 256;
}

const step_kind cpu_lrn = {.name = "lrn", .accepts = lrn_accepts, .bind = lrn_bind};
