/* DeformConv over one to three axes, channels-last. The kernel `deform` samples the patches, which
 * are then multiplied as an image with a row for each output pixel and a column for each tap. */
#include "gpu/steps/image.h"

enum {
    OFFSETS = 2,
    MASK = 4
};

static gpu_window window_of_patches(const gpu_window *w, int pixels, int taps) {
    const gpu_window_axis unit = {.input = 1, .output = 1, .taps = 1, .stride = 1, .dilation = 1};
    gpu_window patches = {.depth = unit, .height = unit, .width = unit, .channels = w->channels};
    patches.height.input = patches.height.output = pixels;
    patches.width.input = patches.width.taps = taps;
    return patches;
}

static sard_status deform_conv_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *weights = binder_peek(b, n->inputs[1]), *y = binder_peek(b, n->outputs[0]);
    gpu_matmul measured;
    matmul_arguments *problem = &measured.arguments;
    if (!gpu_measure_convolution(binder_call(b, n), &measured) ||
        (double)problem->rows * problem->depth * problem->batches.count > GPU_MAX_ELEMENTS)
        return gpu_bind_elsewhere(b, s, "its input is empty, or its patches are too large");
    int taps = (int)tensor_span(weights, 2, weights->rank), channels = problem->window.channels;
    int groups = (int)node_int(n, "offset_group"), patch_count = problem->rows * taps;
    const value *mask = node_input(n, MASK);
    deform_arguments arguments = {.count =
                                      patch_count * groups * (int)divide_up(channels / groups, 4),
                                  .type = gpu_type_of(y),
                                  .rank = y->rank - 2,
                                  .offset_groups = groups,
                                  .has_mask = mask != NULL,
                                  .window = problem->window};
    const tensor *patches = binder_scratch(b, y->type, (int64_t)patch_count * channels);
    gpu_task sampling = {
        .kernel = KERNEL_deform, .groups = groups_for(arguments.count), .tensors = {patches}};
    sampling.tensors[1] = read_channels_last(b, n->inputs[0]);
    sampling.tensors[2] = read_channels_last(b, n->inputs[OFFSETS]);
    sampling.tensors[3] = mask ? read_channels_last(b, mask) : NULL;
    gpu_emit(b, &sampling, &arguments, sizeof arguments);

    gpu_task multiplying = {.tensors = {NULL, patches, read_channels_last(b, n->inputs[1])}};
    problem->window = window_of_patches(&arguments.window, (int)tensor_span(y, 2, y->rank), taps);
    int fused_nodes = gpu_bind_conv_epilogue(b, s, &problem->epilogue, &multiplying);
    gpu_emit_matmul(b, s, &multiplying, problem, problem->batches.count > 1);
    return binder_bind_unfused(b, s, fused_nodes);
}

static sard_status deform_conv_claim(preparer *p, node *n) {
    return gpu_claim_convolution(p, &gpu_deform_conv, n, strides_channels_last);
}

const gpu_step_kind gpu_deform_conv = {
    .base = {.name = "deform_conv", .claim = deform_conv_claim, .bind = gpu_bind},
    .bind = deform_conv_bind,
    .ops = {&op_deform_conv}};
