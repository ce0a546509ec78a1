/* ConvTranspose over one to three axes, channels-last. A matmul multiplies each input pixel by
 * every tap, so no product with an inserted zero is made. The kernel `col2im` then adds the
 * float32 products that meet in each output pixel, and applies the epilogue. Col2Im is that second
 * half by itself. */
#include "ops/nn/conv_transpose.h"
#include "gpu/steps/image.h"

/* The batches are the groups. The weights lie as [input channel, tap, output channel]. Returns
 * false if the matmul is empty or its result too large. */
static bool describe_products(const node *n, const tensor *const *inputs, gpu_matmul *result) {
    const tensor *x = inputs[0], *weights = inputs[1];
    int64_t groups = node_int(n, "group"), channels = weights->shape[0];
    if (x->rank != weights->rank || x->shape[1] != channels || channels % groups != 0 ||
        tensor_count(x) == 0 || tensor_count(weights) == 0)
        return false;
    int rows = (int)(tensor_count(x) / channels), depth = (int)(channels / groups);
    int columns = (int)tensor_span(weights, 1, weights->rank);
    result->arguments =
        (matmul_arguments){.rows = rows,
                           .columns = columns,
                           .depth = depth,
                           .a_row_stride = (int)channels,
                           .a_depth_stride = 1,
                           .b_column_stride = 1,
                           .b_depth_stride = columns,
                           .batches = {.rank = 1, .count = (int)groups, .shape = {(int)groups}},
                           .a_batch_strides = {depth},
                           .b_batch_strides = {depth * columns}};
    return (double)groups * rows * columns <= GPU_MAX_ELEMENTS;
}

static void emit_col2im(binder *b, gpu_task *work, col2im_arguments *arguments) {
    int width = arguments->group_channels;
    arguments->type = gpu_type_of(work->tensors[0]);
    arguments->count = (int)(tensor_count(work->tensors[0]) / width * divide_up(width, 4));
    work->kernel = KERNEL_col2im;
    work->groups = groups_for(arguments->count);
    gpu_emit(b, work, arguments, sizeof *arguments);
}

static sard_status conv_transpose_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *weights = binder_peek(b, n->inputs[1]), *y = binder_peek(b, n->outputs[0]);
    op_call call = binder_call(b, n);
    window w;
    TRY(conv_transpose_measure(&call, call.inputs[0], weights->shape + 2, &w));
    col2im_arguments arguments = {.group_channels = (int)weights->shape[1],
                                  .window.channels = (int)y->shape[1]};
    gpu_matmul products;
    int pads_after[3];
    if (!describe_products(n, call.inputs, &products) ||
        !gpu_convert_window(&w, &arguments.window, pads_after))
        return gpu_bind_elsewhere(b, s, "its input is empty, or its window is too large");

    matmul_arguments *problem = &products.arguments;
    gpu_task multiplying = {0};
    int64_t strides[2][MAX_RANK];
    for (int i = 0; i < 2; i++)
        strides_channels_last(call.inputs[i], strides[i]);
    gpu_read_factors(b, n, strides[0], strides[1], &multiplying);
    multiplying.tensors[0] = binder_scratch(
        b, SARD_FLOAT32, (int64_t)problem->batches.count * problem->rows * problem->columns);
    gpu_task adding = {.tensors = {NULL, multiplying.tensors[0]}};
    gpu_emit_matmul(b, s, &multiplying, problem, false);

    int fused_nodes = gpu_bind_conv_epilogue(b, s, &arguments.epilogue, &adding);
    arguments.input_pixels = problem->rows;
    emit_col2im(b, &adding, &arguments);
    return binder_bind_unfused(b, s, fused_nodes);
}

static sard_status conv_transpose_claim(preparer *p, node *n) {
    return gpu_claim_convolution(p, &gpu_conv_transpose, n, strides_channels_last);
}

const gpu_step_kind gpu_conv_transpose = {.base = {.name = "conv_transpose",
                                                   .claim = conv_transpose_claim,
                                                   .bind = gpu_bind,
                                                   .reads_narrow = true},
                                          .bind = conv_transpose_bind,
                                          .ops = {&op_conv_transpose}};

/* Col2Im ------------------------------------------------------------------------------------- */

static sard_status col2im_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *y = binder_peek(b, n->outputs[0]);
    op_call call = binder_call(b, n);
    window w;
    TRY(col2im_window(&call, &w));
    int channels = (int)y->shape[1], pads_after[3];
    col2im_arguments arguments = {.group_channels = channels, .window.channels = channels};
    if (w.rank > 3 || tensor_count(call.inputs[0]) == 0 ||
        !gpu_convert_window(&w, &arguments.window, pads_after))
        return gpu_bind_elsewhere(b, s, "its input is empty, or its window is too large");

    /* Both of these are [sample, block, tap, channel]. */
    const tensor *x = binder_read(b, n->inputs[0]);
    int64_t taps = x->shape[1] / channels, strides[MAX_RANK];
    tensor from = {.rank = 4,
                   .shape = {x->shape[0], x->shape[2], taps, channels},
                   .strides = {x->strides[0], x->strides[2], x->strides[1], x->strides[1] * taps}};
    tensor to = from;
    tensor_set_dense_strides(&to);
    const tensor *blocks = binder_scratch(b, SARD_FLOAT32, tensor_count(x));
    binder_copy(b, binder_view(b, blocks, &to, 0), binder_view(b, x, &from, 0));
    strides_channels_last(y, strides);
    emit_col2im(b, &(gpu_task){.tensors = {binder_write(b, n->outputs[0], strides), blocks}},
                &arguments);
    return SARD_OK;
}

static bool col2im_accepts(const node *n) {
    return n->op == &op_col2im && holds_type(n->inputs[0], GPU_FLOATS);
}

const gpu_step_kind gpu_col2im = {
    .base = {.name = "col2im", .accepts = col2im_accepts, .bind = gpu_bind},
    .bind = col2im_bind,
    .ops = {&op_col2im}};
