/* Linear and cubic GridSample, channels-last: each point is a weighted sum of whole pixels. */
#include "ops/image/grid_sample.h"
#include "base/walk.h"
#include "cpu/conv/convolution.h"
#include "cpu/image/resize_kernels.h"
#include "cpu/steps.h"

#include <math.h>

enum {
    FEW_CHANNELS = 3
};

typedef struct sample_task {
    const struct resize_kernels *kernels;
    const void *parameters;
    const tensor *inputs[2], *y;
} sample_task;

/* The colours of a picture fill too little of a vector to repay a call of the kernel. */
static void blend_few(const float *image, int64_t channels, int64_t taps, const int64_t *pixels,
                      const float *weights, float *y) {
    int64_t middle = channels / 2, last = channels - 1;
    float sums[FEW_CHANNELS] = {0};
    for (int64_t tap = 0; tap < taps; tap++) {
        const float *pixel = image + pixels[tap] * channels;
        sums[0] += weights[tap] * pixel[0];
        sums[1] += weights[tap] * pixel[middle];
        sums[2] += weights[tap] * pixel[last];
    }
    y[0] = sums[0];
    y[middle] = sums[1];
    y[last] = sums[2];
}

static void sample_points(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const sample_task *task = arguments;
    const tensor *x = task->inputs[0];
    op_call call = {.parameters = task->parameters, .inputs = task->inputs};
    int64_t channels = x->shape[1], points = tensor_span(task->y, 2, x->rank);
    int64_t sample_size = tensor_span(x, 1, x->rank), offsets[GRID_MOST_TAPS];
    float weights[GRID_MOST_TAPS];
    const float *image = (float *)x->data + begin / points * sample_size;
    for (int64_t point = begin, left = points - begin % points; point < end; point++, left--) {
        if (left == 0) {
            image += sample_size;
            left = points;
        }
        float *y = (float *)task->y->data + point * channels;
        int64_t taps = grid_sample_weigh(&call, point, offsets, weights);
        if (taps < 0) {
            copy_strided(y, 1, &(float){NAN}, 0, channels, sizeof *y);
        } else if (channels <= FEW_CHANNELS) {
            blend_few(image, channels, taps, offsets, weights, y);
        } else {
            for (int64_t tap = 0; tap < taps; tap++)
                offsets[tap] *= channels;
            blend_pixels(task->kernels, image, channels, taps, offsets, weights, y);
        }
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
