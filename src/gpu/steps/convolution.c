/* Conv, MaxPool and AveragePool over one to three axes, channels-last. */
#include "gpu/steps/image.h"
#include "plan/device/constants.h"

#include <stdlib.h>

static bool convert_axis(const window_axis *axis, gpu_window_axis *result, int *pad_after) {
    *result = (gpu_window_axis){.input = (int)axis->input,
                                .output = (int)axis->output,
                                .taps = (int)axis->kernel,
                                .stride = (int)axis->stride,
                                .dilation = (int)axis->dilation,
                                .pad = (int)axis->pad_begin};
    *pad_after = (int)axis->pad_end;
    double reach = (double)(axis->output + DEPTHWISE_COLUMNS) * (double)axis->stride +
                   (double)axis->kernel * (double)axis->dilation + (double)axis->input +
                   (double)llabs(axis->pad_begin) + (double)llabs(axis->pad_end);
    return reach < GPU_MAX_ELEMENTS;
}

bool gpu_convert_window(const window *w, gpu_window *result, int pads_after[3]) {
    static const window_axis unit = {
        .input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1};
    return convert_axis(w->rank > 2 ? &w->axes[0] : &unit, &result->depth, &pads_after[0]) &&
           convert_axis(w->rank > 1 ? &w->axes[w->rank - 2] : &unit, &result->height,
                        &pads_after[1]) &&
           convert_axis(&w->axes[w->rank - 1], &result->width, &pads_after[2]);
}

/* Measures the window of a node whose input has rank 3 to 5; `kernel` is as for window_measure.
 * Returns false if the input is empty, or the window's numbers are too large for an int. */
static bool measure_window(op_call call, const dim *kernel, gpu_window *result, int pads_after[3]) {
    window w;
    if (window_measure(&call, call.inputs[0], kernel, &w) != SARD_OK)
        return false;
    result->channels = (int)call.inputs[0]->shape[1];
    return tensor_count(call.inputs[0]) > 0 && gpu_convert_window(&w, result, pads_after);
}

/* Convolution -------------------------------------------------------------------------------- */

static bool is_depthwise(const node *n, const tensor *weights) {
    return node_int(n, "group") > 1 && weights->shape[0] == node_int(n, "group") &&
           weights->shape[1] == 1;
}

void gpu_depthwise_strides(const tensor *weights, int64_t *strides) {
    strides_channels_last(weights, strides);
    for (int axis = 0; axis < weights->rank; axis++)
        strides[axis] = axis < 2 ? 1 : strides[axis] * weights->shape[0];
}

void gpu_emit_depthwise(binder *b, gpu_task *work, const matmul_arguments *problem) {
    const gpu_window *w = &problem->window;
    const tensor *y = work->tensors[0];
    int64_t count = y->shape[0] * w->depth.output * w->height.output *
                    divide_up(w->width.output, DEPTHWISE_COLUMNS) * divide_up(w->channels, 4);
    depthwise_arguments arguments = {.count = (int)count,
                                     .type = gpu_type_of(work->tensors[1]),
                                     .weight_type = gpu_type_of(work->tensors[2]),
                                     .result_type = gpu_type_of(y),
                                     .window = *w,
                                     .epilogue = problem->epilogue};
    work->kernel = KERNEL_depthwise;
    work->groups = groups_for(count);
    work->flops = 2 * (double)tensor_count(y) * problem->depth;
    gpu_emit(b, work, &arguments, sizeof arguments);
}

static bool is_pointwise(const gpu_window_axis *axis) {
    return axis->taps == 1 && axis->stride == 1 && axis->pad == 0 && axis->output == axis->input;
}

bool gpu_measure_convolution(op_call call, gpu_matmul *result) {
    const tensor *image = call.inputs[0], *weights = call.inputs[1];
    int groups = (int)node_int(call.node, "group"), pads_after[3];
    matmul_arguments *problem = &result->arguments;
    *problem = (matmul_arguments){.columns = (int)(weights->shape[0] / groups),
                                  .depth = (int)tensor_span(weights, 1, weights->rank),
                                  .a_depth_stride = 1,
                                  .b_depth_stride = 1,
                                  .batches = {.rank = 1, .count = groups, .shape = {groups}}};
    problem->a_row_stride = problem->b_column_stride = problem->depth;
    problem->b_batch_strides[0] = problem->columns * problem->depth;
    const gpu_window *w = &problem->window;
    if (!measure_window(call, weights->shape + 2, &problem->window, pads_after))
        return false;
    double rows = (double)image->shape[0] * w->depth.output * w->height.output * w->width.output;
    problem->rows = rows <= GPU_MAX_ELEMENTS ? (int)rows : 0;
    /* With one tap and one group, the image is the matrix. */
    result->is_convolution = groups > 1 || !is_pointwise(&w->depth) || !is_pointwise(&w->height) ||
                             !is_pointwise(&w->width);
    return true;
}

int gpu_bind_conv_epilogue(binder *b, const step *s, gpu_epilogue *result, gpu_task *work) {
    const node *n = s->nodes[0];
    const value *bias = node_input(n, n->op == &op_deform_conv ? 3 : 2);
    if (bias)
        gpu_add_epilogue_op(result, &(epilogue_op){.code = EPILOGUE_ADD},
                            binder_read_dense(b, bias), work)
            ->column_stride = 1;
    int64_t strides[MAX_RANK];
    strides_channels_last(binder_peek(b, n->outputs[0]), strides);
    return gpu_bind_epilogue(b, s, &((const matmul_parameters *)s->parameters)->chain, strides, 1,
                             result, work);
}

static sard_status conv_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *weights = binder_peek(b, n->inputs[1]);
    gpu_matmul measured;
    if (!gpu_measure_convolution(binder_call(b, n), &measured))
        return gpu_bind_elsewhere(b, s, "its input is empty, or its window is too large");
    matmul_arguments problem = measured.arguments;

    int64_t image_strides[MAX_RANK], strides[MAX_RANK];
    strides_channels_last(binder_peek(b, n->inputs[0]), image_strides);
    gpu_task work = {0};
    if (is_depthwise(n, weights)) {
        gpu_depthwise_strides(weights, strides);
        work.tensors[1] = binder_read_as(b, n->inputs[0], image_strides);
        work.tensors[2] = binder_read_as(b, n->inputs[1], strides);
    } else {
        strides_channels_last(weights, strides);
        gpu_read_factors(b, n, image_strides, strides, &work);
    }
    int fused_nodes = gpu_bind_conv_epilogue(b, s, &problem.epilogue, &work);
    if (is_depthwise(n, weights))
        gpu_emit_depthwise(b, &work, &problem);
    else
        gpu_emit_matmul(b, s, &work, &problem, measured.is_convolution);
    return binder_bind_unfused(b, s, fused_nodes);
}

sard_status gpu_claim_convolution(preparer *p, const gpu_step_kind *kind, node *n,
                                  void (*lay_out)(const tensor *weights, int64_t *strides)) {
    if (!gpu_knows(kind, n->op) || !holds_type(n->inputs[1], GPU_FLOATS))
        return SARD_OK;
    value *weights = n->inputs[1];
    if (weights->facts.rank < 3 || weights->facts.rank > 5)
        return SARD_OK;
    if (weights->is_constant) {
        int64_t strides[MAX_RANK];
        lay_out(&weights->facts, strides);
        TRY(preparer_place(p, weights, strides));
    }
    return gpu_claim_matmul(p, kind, n, &(epilogue){0});
}

static sard_status conv_claim(preparer *p, node *n) {
    bool lies_by_taps = n->op == &op_conv && is_depthwise(n, &n->inputs[1]->facts);
    return gpu_claim_convolution(p, &gpu_conv, n,
                                 lies_by_taps ? gpu_depthwise_strides : strides_channels_last);
}

const gpu_step_kind gpu_conv = {
    .base = {.name = "conv", .claim = conv_claim, .bind = gpu_bind, .reads_narrow = true},
    .bind = conv_bind,
    .ops = {&op_conv}};

/* Pooling ------------------------------------------------------------------------------------ */

/* MaxPool's indices count the elements of a channel in row-major or in column-major order. */
static void bind_places(binder *b, const node *n, const int64_t *strides, pool_arguments *arguments,
                        gpu_task *work) {
    const gpu_window *w = &arguments->window;
    bool is_column_major = node_int(n, "storage_order") != 0;
    arguments->gives_places = true;
    arguments->place_strides[0] = is_column_major ? 1 : w->height.input * w->width.input;
    arguments->place_strides[1] = is_column_major ? w->depth.input : w->width.input;
    arguments->place_strides[2] = is_column_major ? w->depth.input * w->height.input : 1;
    work->tensors[2] = binder_write(b, n->outputs[1], strides);
}

static sard_status pool_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *y = binder_peek(b, n->outputs[0]);
    pool_arguments arguments = {
        .count = (int)(tensor_count(y) / y->shape[1] * divide_up(y->shape[1], 4)),
        .is_maximum = n->op == &op_max_pool,
        .counts_padding = node_int(n, "count_include_pad") != 0};
    if (!measure_window(binder_call(b, n), NULL, &arguments.window, arguments.pads_after))
        return gpu_bind_elsewhere(b, s, "its input is empty, or its window is too large");
    int64_t strides[MAX_RANK];
    strides_channels_last(y, strides);
    gpu_task work = {.kernel = KERNEL_pool, .groups = groups_for(arguments.count)};
    work.tensors[1] = read_channels_last(b, n->inputs[0]);
    /* The result fits any type that the input does. */
    sard_type type = binder_storage_type(b, n->outputs[0]);
    work.tensors[0] =
        binder_write_as(b, n->outputs[0], strides, type == work.tensors[1]->type ? type : y->type);
    if (n->output_count > 1 && n->outputs[1]->use_count > 0)
        bind_places(b, n, strides, &arguments, &work);
    arguments.type = gpu_type_of(work.tensors[1]);
    arguments.result_type = gpu_type_of(work.tensors[0]);
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool pool_accepts(const node *n) {
    return gpu_knows(&gpu_pool, n->op) &&
           holds_type(n->inputs[0], GPU_FLOATS | (n->op == &op_max_pool ? GPU_BYTES : 0)) &&
           node_ints(n, "kernel_shape").count <= 3;
}

const gpu_step_kind gpu_pool = {
    .base = {.name = "pool", .accepts = pool_accepts, .bind = gpu_bind, .reads_narrow = true},
    .bind = pool_bind,
    .ops = {&op_max_pool, &op_average_pool}};
