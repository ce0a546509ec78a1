/* MaxPool and AveragePool over up to three axes, channels-last. */
#include "cpu/kernels/pool.h"

#include "cpu/convolution.h"
#include "cpu/kernels/quantize.h"
#include "cpu/steps.h"

#include <math.h>

typedef struct pool_task {
    const struct pool_kernels *kernels;
    const tensor *x, *y;
    volume v;
    bool is_maximum, counts_padding;
} pool_task;

/* What one output position sees along one axis. */
typedef struct reach {
    int64_t first, count; /* in the input */
    float divisor;
} reach;

static reach reach_of(const pool_task *task, const window_axis *axis, int64_t position) {
    int64_t start = position * axis->stride - axis->pad_begin, first = 0, end = axis->kernel;
    if (start >= 0 && start + (end - 1) * axis->dilation < axis->input)
        return (reach){start, end, (float)end};
    window_overlap(axis, position, &first, &end);
    /* With ceil_mode a window may also run past the padding, which never counts. */
    int64_t padded =
        min_i64(axis->kernel, divide_up(axis->input + axis->pad_end - start, axis->dilation));
    return (reach){end > first ? start + first * axis->dilation : 0, end - first,
                   (float)(task->counts_padding ? padded : end - first)};
}

/* With a stride of 1, whole windows side by side are one window with more channels. That fills the
 * vectors however few the channels are. */
static int64_t alike_windows(const window_axis *axis, int64_t position) {
    int64_t start = position - axis->pad_begin;
    if (axis->stride != 1 || start < 0)
        return 1;
    return max_i64(1, axis->input - start - (axis->kernel - 1) * axis->dilation);
}

static void pool_pixels(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const pool_task *task = arguments;
    const volume *v = &task->v;
    int64_t line_size = v->width.input * v->channels, plane_size = v->height.input * line_size;
    pool_window window = {.steps = {min_i64(v->depth.dilation, v->depth.input) * plane_size,
                                    min_i64(v->height.dilation, v->height.input) * line_size,
                                    min_i64(v->width.dilation, v->width.input) * v->channels}};
    int64_t size = (int64_t)type_size(task->x->type);
    int64_t line = begin / v->width.output, column = begin % v->width.output;
    for (int64_t pixel = begin; pixel < end; line++, column = 0) {
        int64_t plane = line / v->height.output;
        reach deep = reach_of(task, &v->depth, plane % v->depth.output);
        reach down = reach_of(task, &v->height, line % v->height.output);
        int64_t first = down.first * line_size +
                        (plane / v->depth.output * v->depth.input + deep.first) * plane_size;
        window.counts[0] = deep.count;
        window.counts[1] = down.count;
        for (int64_t run; column < v->width.output && pixel < end; column += run, pixel += run) {
            reach across = reach_of(task, &v->width, column);
            run = min_i64(alike_windows(&v->width, column), end - pixel);
            int64_t count = run * v->channels;
            void *y = (char *)task->y->data + pixel * v->channels * size;
            window.x = (char *)task->x->data + (first + across.first * v->channels) * size;
            window.counts[2] = across.count;
            if (size == 1)
                task->kernels->maximum_bytes(&window, y, count, byte_flip(task->x->type));
            else if (task->is_maximum)
                task->kernels->maximum(&window, y, count);
            else
                task->kernels->average(&window, y, count,
                                       fmaxf(deep.divisor * down.divisor * across.divisor, 1));
        }
    }
}

static sard_status run_pool(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const pool_task *task = arguments;
    const volume *v = &task->v;
    int64_t count = tensor_count(task->y) / v->channels;
    int64_t cost = v->channels * min_i64(v->depth.kernel, v->depth.input) *
                   min_i64(v->height.kernel, v->height.input) *
                   min_i64(v->width.kernel, v->width.input);
    parallel_ranges(runtime->crew, count, grain_for(count, cost, runtime->crew->threads),
                    pool_pixels, task);
    return SARD_OK;
}

static sard_status pool_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    pool_task task = {KERNELS(pool, s->provider), read_channels_last(b, n->inputs[0])};
    TRY(volume_measure(b, n, NULL, &task.v));
    task.y = write_channels_last(b, n->outputs[0]);
    task.is_maximum = n->op == &op_max_pool;
    task.counts_padding = node_int(n, "count_include_pad");
    binder_emit(b, task.is_maximum ? "pool_max" : "pool_average", run_pool, &task, sizeof task, 0);
    return SARD_OK;
}

static bool pool_accepts(const node *n) {
    return (n->op == &op_max_pool || n->op == &op_average_pool) &&
           type_in(n->inputs[0]->facts.type, TYPE(FLOAT32) | TYPE(INT8) | TYPE(UINT8)) &&
           (n->output_count == 1 || n->outputs[1]->use_count == 0) &&
           node_ints(n, "kernel_shape").count <= 3;
}

const step_kind cpu_pool = {"pool", NULL, pool_accepts, pool_bind};
