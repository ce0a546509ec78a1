#include "ops/nn/window.h"

const attribute_rule window_attributes[] = {WINDOW_RULES, {0}};

static sard_status check_list(const char *name, int_list list, int64_t least, sard_error *error) {
    for (int64_t i = 0; i < list.count; i++)
        if (list.items[i] < least || list.items[i] > INT32_MAX)
            return fail(error, SARD_INVALID_MODEL,
                        "%s holds %" PRId64 ", but must be from %" PRId64 " to %d", name,
                        list.items[i], least, INT32_MAX);
    return SARD_OK;
}

sard_status window_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)n, (void)memory;
    const window_parameters *given = parameters;
    TRY(check_list("kernel_shape", given->kernel_shape, 1, error));
    TRY(check_list("strides", given->strides, 1, error));
    TRY(check_list("dilations", given->dilations, 1, error));
    TRY(check_list("pads", given->pads, 0, error));
    return check_list("group", (int_list){&given->group, 1}, 1, error);
}

static sard_status check_length(const op_call *call, const char *name, int_list list, int wanted) {
    if (list.count != 0 && list.count != wanted)
        return op_fail(call, "%s has %" PRId64 " items, but the input needs %d", name, list.count,
                       wanted);
    return SARD_OK;
}

sard_status window_read(const op_call *call, const tensor *x, const dim *kernel, window *result) {
    const window_parameters *given = call->parameters;
    if (x->rank < 3)
        return op_fail(call, "the input has shape %s, but its rank must be at least 3",
                       SHAPE_OF(x));
    int rank = result->rank = x->rank - 2;
    TRY(check_length(call, "kernel_shape", given->kernel_shape, rank));
    TRY(check_length(call, "strides", given->strides, rank));
    TRY(check_length(call, "dilations", given->dilations, rank));
    TRY(check_length(call, "pads", given->pads, 2 * rank));
    if (!kernel && given->kernel_shape.count == 0)
        return op_fail(call, "kernel_shape is missing");
    bool is_padded = given->pads.count && given->auto_pad == PADDING_EXPLICIT;
    for (int i = 0; i < rank; i++) {
        dim size = given->kernel_shape.count ? given->kernel_shape.items[i] : kernel[i];
        if (kernel && dim_differs(size, kernel[i]))
            return op_fail(call, "kernel_shape says %" PRId64 ", but the weights have %" PRId64,
                           size, kernel[i]);
        if (dim_is_constant(size) && (size < 1 || size > INT32_MAX))
            return op_fail(call, "the kernel has the size %" PRId64, size);
        result->axes[i] = (window_axis){
            .input = x->shape[2 + i],
            .kernel = size,
            .stride = given->strides.count ? given->strides.items[i] : 1,
            .dilation = given->dilations.count ? given->dilations.items[i] : 1,
            .pad_begin = is_padded ? given->pads.items[i] : 0,
            .pad_end = is_padded ? given->pads.items[rank + i] : 0,
        };
    }
    return SARD_OK;
}

static void pad_to_same(const op_call *call, window_axis *axis, dim extent, bool is_upper) {
    axis->output =
        dim_divide(call->dims, dim_add(call->dims, axis->input, axis->stride - 1), axis->stride);
    if (!dim_is_constant(axis->input) || !dim_is_constant(extent))
        return;
    int64_t total = max_i64(0, (axis->output - 1) * axis->stride + extent - axis->input);
    axis->pad_begin = is_upper ? total / 2 : total - total / 2;
    axis->pad_end = total - axis->pad_begin;
}

/* A pool whose window overhangs the padded input by less than two strides has an empty output,
 * which is as far as ONNX Runtime goes. The window of a convolution must fit. */
static sard_status count_positions(const op_call *call, window_axis *axis, dim extent,
                                   bool is_pool) {
    bool rounds_up = ((const window_parameters *)call->parameters)->ceil_mode != 0;
    dim_table *dims = call->dims;
    dim padded = dim_add(dims, axis->input, axis->pad_begin + axis->pad_end);
    dim slack = dim_add(dims, dim_subtract(dims, padded, extent), rounds_up ? axis->stride - 1 : 0);
    if (dim_is_constant(slack) && slack < (is_pool ? 1 - 2 * axis->stride : 0))
        return op_fail(call, "the window spans %" PRId64 ", but the padded input only %" PRId64,
                       extent, padded);
    axis->output = dim_divide(dims, dim_add(dims, slack, axis->stride), axis->stride);
    if (!rounds_up)
        return SARD_OK;
    /* A window that would start in the padding at the end is dropped. */
    if (!dim_is_constant(axis->output))
        axis->output = dim_fresh(dims);
    else if ((axis->output - 1) * axis->stride >= axis->input + axis->pad_begin)
        axis->output--;
    return SARD_OK;
}

sard_status window_measure(const op_call *call, const tensor *x, const dim *kernel,
                           window *result) {
    const window_parameters *given = call->parameters;
    TRY(window_read(call, x, kernel, result));
    for (int i = 0; i < result->rank; i++) {
        window_axis *axis = &result->axes[i];
        dim extent = dim_add(call->dims, dim_multiply(call->dims, axis->kernel, axis->dilation),
                             1 - axis->dilation);
        if (given->auto_pad == PADDING_SAME_UPPER || given->auto_pad == PADDING_SAME_LOWER)
            pad_to_same(call, axis, extent, given->auto_pad == PADDING_SAME_UPPER);
        else
            TRY(count_positions(call, axis, extent, !kernel));
    }
    return SARD_OK;
}

void window_shape(const window *w, dim batch, dim channels, tensor *y) {
    y->rank = w->rank + 2;
    y->shape[0] = batch;
    y->shape[1] = channels;
    for (int i = 0; i < w->rank; i++)
        y->shape[2 + i] = w->axes[i].output;
}

sard_status conv_infer_inputs(const op_call *call, int x_index, int weight_index, int bias_index) {
    int64_t groups = ((const window_parameters *)call->parameters)->group;
    tensor x = *call->inputs[x_index];
    const tensor *weights = call->inputs[weight_index];
    if (weights->rank < 0)
        return SARD_OK;
    if (x.rank < 0)
        op_unknown_shape(call, &x, weights->rank);
    TRY(op_expect_rank(call, weight_index, x.rank, x.rank));
    window w;
    TRY(window_measure(call, &x, weights->shape + 2, &w));
    dim channels = weights->shape[0];
    if (dim_differs(x.shape[1], dim_multiply(call->dims, weights->shape[1], groups)))
        return op_fail(call,
                       "the input has %" PRId64 " channels, but the weights take %" PRId64
                       " in each of %" PRId64 " groups",
                       x.shape[1], weights->shape[1], groups);
    if (dim_is_constant(channels) && channels % groups != 0)
        return op_fail(call, "%" PRId64 " output channels do not split into %" PRId64 " groups",
                       channels, groups);
    TRY(op_expect_shape(call, bias_index, 1, &channels));
    window_shape(&w, x.shape[0], channels, call->outputs[0]);
    return SARD_OK;
}
