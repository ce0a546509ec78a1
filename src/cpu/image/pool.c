/* MaxPool and AveragePool over up to three axes, channels-last. Those with few channels or
 * with indices go to planar.c. */
#include "cpu/image/pool_kernels.h"

#include "cpu/conv/convolution.h"
#include "cpu/quantized/quantize_kernels.h"
#include "cpu/steps.h"

#include <math.h>

#define FEW_CHANNELS 4

typedef struct pool_task {
    const struct pool_kernels *kernels;
    const tensor *x, *y;
    conv_geometry geometry;
    bool is_maximum, counts_padding;
} pool_task;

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
    const conv_geometry *g = &task->geometry;
    int64_t line_size = g->width.input * g->channels, plane_size = g->height.input * line_size;
    pool_window window = {.steps = {min_i64(g->depth.dilation, g->depth.input) * plane_size,
                                    min_i64(g->height.dilation, g->height.input) * line_size,
                                    min_i64(g->width.dilation, g->width.input) * g->channels}};
    int64_t size = (int64_t)type_size(task->x->type);
    int64_t line = begin / g->width.output, column = begin % g->width.output;
    for (int64_t pixel = begin; pixel < end; line++, column = 0) {
        int64_t plane = line / g->height.output;
        window_reach deep =
            window_reach_of(&g->depth, plane % g->depth.output, task->counts_padding);
        window_reach down =
            window_reach_of(&g->height, line % g->height.output, task->counts_padding);
        int64_t first = down.first * line_size +
                        (plane / g->depth.output * g->depth.input + deep.first) * plane_size;
        window.counts[0] = deep.count;
        window.counts[1] = down.count;
        for (int64_t run; column < g->width.output && pixel < end; column += run, pixel += run) {
            window_reach across = window_reach_of(&g->width, column, task->counts_padding);
            run = min_i64(alike_windows(&g->width, column), end - pixel);
            int64_t count = run * g->channels;
            void *y = (char *)task->y->data + pixel * g->channels * size;
            window.x = (char *)task->x->data + (first + across.first * g->channels) * size;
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

static sard_status pool_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    pool_task task = {.kernels = KERNELS(pool, s->provider)};
    conv_geometry *g = &task.geometry;
    TRY(conv_geometry_measure(b, n, NULL, g));
    bool suits_planes =
        g->channels <= FEW_CHANNELS && g->width.stride > 1 && g->width.output > FEW_CHANNELS;
    if ((suits_planes || pool_gives_indices(n)) && planar_bind_pool(b, s, g))
        return SARD_OK;
    if (pool_gives_indices(n))
        return binder_bind_plain(b, n);
    task.x = read_channels_last(b, n->inputs[0]);
    task.y = write_channels_last(b, n->outputs[0]);
    task.is_maximum = n->op == &op_max_pool;
    task.counts_padding = node_int(n, "count_include_pad");
    int64_t cost = g->channels * min_i64(g->depth.kernel, g->depth.input) *
                   min_i64(g->height.kernel, g->height.input) *
                   min_i64(g->width.kernel, g->width.input);
    emit_ranges(b, task.is_maximum ? "pool_max" : "pool_average", pool_pixels, &task, sizeof task,
                tensor_count(task.y) / g->channels, cost, 0);
    return SARD_OK;
}

static bool pool_accepts(const node *n) {
    return (n->op == &op_max_pool || n->op == &op_average_pool) &&
           type_in(n->inputs[0]->facts.type, TYPE(FLOAT32) | TYPE(INT8) | TYPE(UINT8)) &&
           node_ints(n, "kernel_shape").count <= 3;
}

const step_kind cpu_pool = {.name = "pool", .accepts = pool_accepts, .bind = pool_bind};
