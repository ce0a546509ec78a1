#include "ops/nn/conv.h"

static void load_weights(const tiled_matmul *job, tile *part) {
    const convolution *conv = job->context;
    tile_load(part, job->call->inputs[1], part->batch % conv->groups * job->rows * job->depth,
              job->depth, false);
}

static void add_bias_and_store(const tiled_matmul *job, tile *sums) {
    const convolution *conv = job->context;
    int64_t first_channel = sums->batch % conv->groups * job->rows + sums->row;
    for (int64_t i = 0; conv->bias && i < sums->rows; i++)
        for (int64_t j = 0; j < sums->columns; j++)
            sums->reals[i][j] += ((const double *)conv->bias->data)[first_channel + i];
    matmul_store(job, sums);
}

sard_status convolve(const op_call *call, const tensor *bias,
                     void (*load_patches)(const tiled_matmul *job, tile *patches)) {
    const tensor *x = call->inputs[0], *weights = call->inputs[1], *y = call->outputs[0];
    convolution conv = {.groups = ((const window_parameters *)call->parameters)->group,
                        .group_channels = weights->shape[1],
                        .plane_size = tensor_span(x, 2, x->rank),
                        .kernel_size = tensor_span(weights, 2, x->rank),
                        .bias = bias};
    TRY(window_measure(call, x, weights->shape + 2, &conv.w));
    return matmul_run(&(tiled_matmul){.call = call,
                                      .context = &conv,
                                      .batches = x->shape[0] * conv.groups,
                                      .rows = y->shape[1] / conv.groups,
                                      .depth = conv.group_channels * conv.kernel_size,
                                      .columns = tensor_span(y, 2, y->rank),
                                      .load_left = load_weights,
                                      .load_right = load_patches,
                                      .store = add_bias_and_store});
}

/* Fills `count` columns of a tile, whose output positions run along the last axis from `first`. */
static void load_run(const tiled_matmul *job, tile *patches, int64_t column, int64_t count,
                     const int64_t *first) {
    const convolution *conv = job->context;
    const window_axis *axes = conv->w.axes;
    int last = conv->w.rank - 1;
    int64_t tap[MAX_SPATIAL] = {0};
    window_split(&conv->w, true, patches->row, tap);
    int64_t plane = patches->batch * conv->group_channels + patches->row / conv->kernel_size;
    for (int64_t row = 0; row < patches->rows; row++) {
        int64_t line = plane, at = 0;
        bool is_inside = true;
        for (int i = 0; is_inside && i <= last; i++) {
            at = first[i] * axes[i].stride - axes[i].pad_begin + tap[i] * axes[i].dilation;
            is_inside = i == last || (at >= 0 && at < axes[i].input);
            line = line * axes[i].input + (i < last && is_inside ? at : 0);
        }
        const double *x = job->call->inputs[0]->data;
        uint64_t length = is_inside ? (uint64_t)axes[last].input : 0;
        for (int64_t j = 0, step = axes[last].stride; j < count; j++, at += step)
            patches->reals[row][column + j] = (uint64_t)at < length ? x[line + at] : 0;
        int axis = last;
        for (; axis >= 0 && ++tap[axis] == axes[axis].kernel; axis--)
            tap[axis] = 0;
        plane += axis < 0;
    }
}

static void load_patches(const tiled_matmul *job, tile *patches) {
    const window *w = &((const convolution *)job->context)->w;
    for (int64_t column = 0, count; column < patches->columns; column += count) {
        int64_t first[MAX_SPATIAL] = {0};
        window_split(w, false, patches->column + column, first);
        count =
            min_i64(patches->columns - column, w->axes[w->rank - 1].output - first[w->rank - 1]);
        load_run(job, patches, column, count, first);
    }
}

static sard_status conv_infer(const op_call *call) {
    return conv_infer_inputs(call, 0, 1, 2);
}

static double conv_work(const op_call *call) {
    return conv_work_with(call, call->inputs[1]);
}

static sard_status conv_compute(const op_call *call) {
    return convolve(call, op_input(call, 2), load_patches);
}

const op_definition op_conv = {
    .name = "Conv",
    .inputs = {2, 3},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT, LIKE(0)},
    .flags = OP_ANY_RANK | OP_IN_FLOAT64,
    .rows = ROWS_SAMPLES,
    .attributes = window_attributes,
    .setup = window_setup,
    .infer = conv_infer,
    .work = conv_work,
    .compute = conv_compute,
};
