/* CausalConvWithState: the depthwise kernel over the past state and the signal, which are first
 * joined channels-last. */
#include "cpu/conv/convolution.h"
#include "cpu/conv/depthwise_kernels.h"
#include "cpu/steps.h"
#include "ops/transformer/linear_attention.h"

#include <string.h>

typedef struct causal_task {
    const struct depthwise_kernels *kernels;
    const tensor *joined, *weights, *y;
    window_axis time;
    bound_epilogue epilogue;
} causal_task;

static void convolve_times(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const causal_task *task = arguments;
    int64_t length = task->time.output;
    depthwise_row job = {.width = &task->time,
                         .channels = task->y->shape[1],
                         .end_channel = task->y->shape[1],
                         .group_size = 1,
                         .kernel_rows = 1,
                         .kernel_height = 1,
                         .weights = task->weights->data,
                         .y = task->y->data,
                         .epilogue = &task->epilogue};
    for (int64_t sample = begin / length; sample * length < end; sample++) {
        job.lines[0] = (float *)task->joined->data + sample * task->time.input * job.channels;
        job.first_pixel = sample * length;
        job.begin = max_i64(begin - job.first_pixel, 0);
        job.end = min_i64(end - job.first_pixel, length);
        task->kernels->row(&job);
    }
}

static void clear_states(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const causal_task *task = arguments;
    int64_t channels = task->joined->shape[1];
    for (int64_t sample = begin; sample < end; sample++)
        memset((float *)task->joined->data + sample * task->time.input * channels, 0,
               (size_t)((task->time.kernel - 1) * channels) * sizeof(float));
}

static sard_status causal_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *x = binder_peek(b, n->inputs[CAUSAL_SIGNAL]);
    tensor whole = *x;
    int64_t channels = x->shape[1], length = x->shape[2];
    int64_t kept = binder_peek(b, n->outputs[1])->shape[2];
    if (tensor_count(x) == 0 || kept == 0)
        return binder_bind_plain(b, n);
    whole.shape[2] += kept;
    strides_channels_last(&whole, whole.strides);
    causal_task task = {
        .kernels = KERNELS(depthwise, s->provider),
        .joined = binder_view(b, binder_scratch(b, SARD_FLOAT32, tensor_count(&whole)), &whole, 0),
        .weights = binder_read_as(b, n->inputs[CAUSAL_WEIGHTS],
                                  (int64_t[]){1, channels * (kept + 1), channels}),
        .time = {.input = kept + length,
                 .output = length,
                 .kernel = kept + 1,
                 .stride = 1,
                 .dilation = 1},
        .epilogue = {.kernels = KERNELS(elementwise, s->provider),
                     .bias = binder_read_dense(b, node_input(n, CAUSAL_BIAS)),
                     .rest_count = node_int(n, "activation") != 0,
                     .rest = {{.op = {.code = EPILOGUE_SWISH, .operand = -1, .alpha = 1}}}}};
    if (node_input(n, CAUSAL_PAST_STATE))
        binder_copy_part(b, task.joined, binder_read(b, n->inputs[CAUSAL_PAST_STATE]), 2, 0);
    else
        emit_ranges(b, "clear_state", clear_states, &task, sizeof task, whole.shape[0],
                    kept * channels, 0);
    binder_copy_part(b, task.joined, binder_read(b, n->inputs[CAUSAL_SIGNAL]), 2, kept);
    whole.shape[2] = kept;
    binder_copy(b, binder_write(b, n->outputs[1], NULL),
                binder_view(b, task.joined, &whole, length * channels));
    task.y = write_channels_last(b, n->outputs[0]);
    emit_ranges(b, "causal_conv", convolve_times, &task, sizeof task, whole.shape[0] * length,
                channels * (kept + 1), 2 * (double)tensor_count(task.y) * (double)(kept + 1));
    return SARD_OK;
}

static bool causal_accepts(const node *n) {
    return n->op == &op_causal_conv_with_state && is_float32(n->inputs[CAUSAL_SIGNAL]);
}

const step_kind cpu_causal_conv = {
    .name = "causal_conv", .accepts = causal_accepts, .bind = causal_bind};
