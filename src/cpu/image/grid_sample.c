/* Linear and cubic GridSample, channels-last: each point is a weighted sum of whole pixels. */
#include "ops/image/grid_sample.h"
#include "base/walk.h"
#include "cpu/conv/convolution.h"
#include "cpu/image/resize_kernels.h"
#include "cpu/steps.h"

#include <math.h>

typedef struct sample_task {
    const struct resize_kernels *kernels;
    const void *parameters;
    const tensor *inputs[2], *y;
} sample_task;

static void sample_points(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const sample_task *task = arguments;
    const tensor *x = task->inputs[0];
    op_call call = {.parameters = task->parameters, .inputs = task->inputs};
    int64_t channels = x->shape[1], points = tensor_span(task->y, 2, x->rank);
    int64_t sample_size = tensor_span(x, 1, x->rank), offsets[GRID_MOST_TAPS];
    float weights[GRID_MOST_TAPS];
    for (int64_t point = begin; point < end; point++) {
        float *y = (float *)task->y->data + point * channels;
        int64_t taps = grid_sample_weigh(&call, point, offsets, weights);
        for (int64_t tap = 0; tap < taps; tap++)
            offsets[tap] *= channels;
        if (taps < 0)
            copy_strided(y, 1, &(float){NAN}, 0, channels, sizeof *y);
        else
            blend_pixels(task->kernels, (float *)x->data + point / points * sample_size, channels,
                         taps, offsets, weights, y);
    }
}

static sard_status sample_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    if (binder_peek(b, n->inputs[0])->rank > 5)
        return binder_bind_plain(b, n);
    sample_task task = {
        .kernels = KERNELS(resize, s->provider),
        .parameters = n->parameters,
        .inputs = {read_channels_last(b, n->inputs[0]), binder_read_dense(b, n->inputs[1])},
        .y = write_channels_last(b, n->outputs[0])};
    int64_t channels = task.y->shape[1];
    emit_ranges(b, "grid_sample", sample_points, &task, sizeof task,
                tensor_count(task.y) / channels, 4 * channels + 256, 0);
    return SARD_OK;
}

static bool sample_accepts(const node *n) {
    return n->op == &op_grid_sample && is_float32(n->inputs[0]) &&
           node_int(n, "mode") != SAMPLE_NEAREST;
}

const step_kind cpu_grid_sample = {
    .name = "grid_sample", .accepts = sample_accepts, .bind = sample_bind};
