/* RoiAlign's average, channels-last: each bin is a weighted sum of whole pixels. */
#include "ops/image/roi_align.h"
#include "cpu/conv/convolution.h"
#include "cpu/image/resize_kernels.h"
#include "cpu/steps.h"
#include "ops/core/invoke.h"

typedef struct align_task {
    const struct resize_kernels *kernels;
    const node *node;
    const tensor *inputs[3], *y;
    /* Each worker has `table_size` items of each: for the rows, the columns, then their pairs. */
    const tensor *pixels, *weights;
    int64_t table_size;
    const op_call *call;
} align_task;

static void align_bin_row(const void *arguments, int64_t index, int worker) {
    const align_task *task = arguments;
    const tensor *x = task->inputs[0], *y = task->y;
    int64_t roi = index / y->shape[2], channels = x->shape[1];
    int64_t *rows = (int64_t *)task->pixels->data + worker * task->table_size;
    int64_t *columns = rows + x->shape[2], *offsets = columns + x->shape[3];
    double *down = (double *)task->weights->data + worker * task->table_size;
    double *across = down + x->shape[2];
    float *weights = (float *)(across + x->shape[3]);
    const float *image = (float *)x->data +
                         ((const int64_t *)task->inputs[2]->data)[roi] * tensor_span(x, 1, x->rank);
    int64_t height = roi_align_weigh(task->call, roi, 0, index % y->shape[2], rows, down);
    for (int64_t bin = 0; bin < y->shape[3]; bin++) {
        if (bin % 16 == 15 && task_should_stop(task->call->runtime->pool, worker))
            return;
        int64_t width = roi_align_weigh(task->call, roi, 1, bin, columns, across);
        for (int64_t row = 0; row < height; row++) {
            for (int64_t column = 0; column < width; column++) {
                offsets[row * width + column] =
                    (rows[row] * x->shape[3] + columns[column]) * channels;
                weights[row * width + column] = (float)(down[row] * across[column]);
            }
        }
        blend_pixels(task->kernels, image, channels, height * width, offsets, weights,
                     (float *)y->data + (index * y->shape[3] + bin) * channels);
    }
}

static sard_status run_align(const void *arguments, op_runtime *runtime, sard_error *error) {
    align_task task = *(const align_task *)arguments;
    tensor y = *task.y;
    task.call = &(op_call){.parameters = task.node->parameters,
                           .inputs = task.inputs,
                           .outputs = (tensor *[]){&y},
                           .runtime = runtime,
                           .error = error};
    TRY(op_blame(task.node, roi_align_check_indices(task.call), error));
    parallel_for(runtime->pool, y.shape[0] * y.shape[2], align_bin_row, &task);
    return SARD_OK;
}

static sard_status align_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    if (tensor_count(binder_peek(b, n->inputs[0])) == 0)
        return binder_bind_plain(b, n);
    const tensor *x = read_channels_last(b, n->inputs[0]);
    align_task task = {
        .kernels = KERNELS(resize, s->provider),
        .node = n,
        .inputs = {x, binder_read_dense(b, n->inputs[1]), binder_read_dense(b, n->inputs[2])},
        .y = write_channels_last(b, n->outputs[0])};
    task.table_size = round_up((x->shape[2] + 1) * (x->shape[3] + 1), 8);
    task.pixels = binder_scratch(b, SARD_INT64, binder_threads(b) * task.table_size);
    task.weights = binder_scratch(b, SARD_FLOAT64, binder_threads(b) * task.table_size);
    binder_emit(b, "roi_align", run_align, &task, sizeof task, 0);
    return SARD_OK;
}

static bool align_accepts(const node *n) {
    return n->op == &op_roi_align && is_float32(n->inputs[0]) && node_int(n, "mode") == 0;
}

const step_kind cpu_roi_align = {.name = "roi_align", .accepts = align_accepts, .bind = align_bind};
