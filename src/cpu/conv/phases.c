#include "cpu/conv/phases.h"

#include "cpu/steps.h"

#include <string.h>

typedef struct phases_task {
    const tensor *x, *y;
    conv_geometry from, to;
} phases_task;

/* Copies a line of the input into the channels that stand for its row of each square. */
static void split_line(const phases_task *task, const float *x, float *y) {
    const window_axis *width = &task->from.width;
    const int64_t *strides = task->x->strides;
    int64_t step = width->stride * strides[3], channels = task->to.channels;
    for (int64_t phase = 0; phase < width->stride; phase++) {
        window_axis squares = {.input = width->input,
                               .kernel = task->to.width.input,
                               .stride = 1,
                               .dilation = width->stride,
                               .pad_begin = width->pad_begin};
        int64_t first, end;
        window_overlap(&squares, phase, &first, &end);
        for (int64_t channel = 0; channel < task->from.channels; channel++, y++) {
            int64_t origin = channel * strides[1] + (phase - width->pad_begin) * strides[3];
            _Pragma("GCC unroll 4") for (int64_t i = first; i < end; i++) y[i * channels] =
                x[origin + i * step];
        }
    }
}

static void split_lines(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const phases_task *task = arguments;
    const window_axis *height = &task->from.height;
    int64_t line_size = task->to.width.input * task->to.channels;
    for (int64_t line = begin; line < end; line++) {
        float *y = (float *)task->y->data + line * line_size;
        memset(y, 0, (size_t)line_size * sizeof *y);
        int64_t sample = line / task->to.height.input;
        int64_t top = line % task->to.height.input * height->stride - height->pad_begin;
        for (int64_t row = max_i64(top, 0); row < min_i64(top + height->stride, height->input);
             row++)
            split_line(task,
                       (float *)task->x->data + sample * task->x->strides[0] +
                           row * task->x->strides[2],
                       y + (row - top) * height->stride * task->from.channels);
    }
}

static window_axis axis_over_phases(const window_axis *axis) {
    int64_t kernel = divide_up(axis->kernel, axis->stride);
    return (window_axis){.input = axis->output + kernel - 1,
                         .output = axis->output,
                         .kernel = kernel,
                         .stride = 1,
                         .dilation = 1};
}

const tensor *read_phases(binder *b, const value *input, conv_geometry *g) {
    phases_task task = {.x = binder_read(b, input), .from = *g};
    g->channels *= g->height.stride * g->width.stride;
    g->height = axis_over_phases(&g->height);
    g->width = axis_over_phases(&g->width);
    task.to = *g;
    int64_t lines = g->batch * g->height.input, line_size = g->width.input * g->channels;
    task.y = binder_scratch(b, SARD_FLOAT32, lines * line_size);
    emit_ranges(b, "phases", split_lines, &task, sizeof task, lines, 4 * line_size, 0);
    return task.y;
}

void phase_weights(const tensor *weights, int64_t stride, float *result) {
    int64_t channels = weights->shape[1], kernel = weights->shape[2];
    int64_t taps = divide_up(kernel, stride), phases = stride * stride;
    memset(result, 0,
           (size_t)(weights->shape[0] * phases * channels * taps * taps) * sizeof *result);
    const float *from = weights->data;
    for (int64_t filter = 0; filter < weights->shape[0] * channels; filter++) {
        for (int64_t y = 0; y < kernel; y++) {
            for (int64_t x = 0; x < kernel; x++) {
                int64_t phase = filter / channels * phases + y % stride * stride + x % stride;
                int64_t plane = phase * channels + filter % channels;
                result[(plane * taps + y / stride) * taps + x / stride] = *from++;
            }
        }
    }
}
