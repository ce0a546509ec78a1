#include "ops/nn/conv_transpose.h"

static const attribute_rule conv_transpose_attributes[] = {
    WINDOW_RULES,
    RULE(conv_transpose_parameters, output_padding, INTS),
    RULE(conv_transpose_parameters, output_shape, INTS),
    {0},
};

dim scatter_extent(dim_table *dims, const window_axis *axis) {
    dim reach = dim_add(dims, dim_multiply(dims, axis->input, axis->stride),
                        dim_multiply(dims, axis->kernel, axis->dilation));
    return dim_add(dims, reach, 1 - axis->stride - axis->dilation);
}

scatter_run scatter_row(const window *w, int64_t tap, int64_t row) {
    const window_axis *last = &w->axes[w->rank - 1];
    int64_t shift = tap % last->kernel * last->dilation - last->pad_begin;
    int64_t first = shift < 0 ? divide_up(-shift, last->stride) : 0;
    int64_t end = shift < last->output ? divide_up(last->output - shift, last->stride) : 0;
    scatter_run run = {.from = row * last->input + first,
                       .to = first * last->stride + shift,
                       .to_step = last->stride,
                       .count = max_i64(0, min_i64(end, last->input) - first)};
    int64_t pitch = 1;
    for (const window_axis *axis = last; axis != w->axes;) {
        tap /= axis->kernel;
        pitch *= axis->output;
        axis--;
        int64_t at = row % axis->input * axis->stride - axis->pad_begin +
                     tap % axis->kernel * axis->dilation;
        if (at < 0 || at >= axis->output)
            return (scatter_run){0};
        run.to += at * pitch;
        row /= axis->input;
    }
    return run;
}

/* `wanted` is the axis's item of output_shape, or NULL. */
static sard_status measure_axis(const op_call *call, window_axis *axis, int64_t extra,
                                const int64_t *wanted) {
    int auto_pad = ((const window_parameters *)call->parameters)->auto_pad;
    if (extra < 0 || extra > INT32_MAX || (wanted && *wanted < 0))
        return op_fail(call, "output_padding or output_shape holds a number out of range");
    dim full = dim_add(call->dims, scatter_extent(call->dims, axis), extra);
    if (dim_is_constant(full) && full > MAX_ELEMENTS)
        return op_fail(call, "the output would be longer than 2^48");
    if (!wanted && auto_pad != PADDING_SAME_UPPER && auto_pad != PADDING_SAME_LOWER) {
        axis->output = dim_add(call->dims, full, -(axis->pad_begin + axis->pad_end));
        axis->pad_end -= extra;
        if (dim_is_constant(axis->output) && axis->output < 0)
            return op_fail(call, "the pads take more than the output's size of %" PRId64, full);
        return SARD_OK;
    }
    axis->output = wanted ? *wanted : dim_multiply(call->dims, axis->input, axis->stride);
    if (dim_is_constant(full) && dim_is_constant(axis->output) && axis->output <= MAX_ELEMENTS) {
        int64_t total = max_i64(0, full - axis->output);
        axis->pad_begin = auto_pad == PADDING_SAME_UPPER ? total / 2 : total - total / 2;
        axis->pad_end = full - extra - axis->output - axis->pad_begin;
    }
    return SARD_OK;
}

sard_status conv_transpose_measure(const op_call *call, const tensor *x, const dim *kernel,
                                   window *result) {
    const conv_transpose_parameters *given = call->parameters;
    TRY(window_read(call, x, kernel, result));
    int_list extra = given->output_padding, wanted = given->output_shape;
    if (wanted.count == x->rank)
        wanted = (int_list){wanted.items + 2, result->rank};
    if ((extra.count && extra.count != result->rank) ||
        (wanted.count && wanted.count != result->rank))
        return op_fail(call, "output_padding and output_shape must each have %d items",
                       result->rank);
    for (int i = 0; i < result->rank; i++)
        TRY(measure_axis(call, &result->axes[i], extra.count ? extra.items[i] : 0,
                         wanted.count ? &wanted.items[i] : NULL));
    return SARD_OK;
}

static sard_status conv_transpose_infer(const op_call *call) {
    int64_t groups = ((const window_parameters *)call->parameters)->group;
    tensor x = *call->inputs[0];
    const tensor *weights = call->inputs[1];
    if (weights->rank < 0)
        return SARD_OK;
    if (x.rank < 0)
        op_unknown_shape(call, &x, weights->rank);
    TRY(op_expect_rank(call, 1, x.rank, x.rank));
    window w;
    TRY(conv_transpose_measure(call, &x, weights->shape + 2, &w));
    dim taken = weights->shape[0], channels = dim_multiply(call->dims, weights->shape[1], groups);
    if (dim_differs(x.shape[1], taken))
        return op_fail(call, "the input has %" PRId64 " channels, but the weights take %" PRId64,
                       x.shape[1], taken);
    if (dim_is_constant(taken) && taken % groups != 0)
        return op_fail(call, "%" PRId64 " channels do not split into %" PRId64 " groups", taken,
                       groups);
    TRY(op_expect_shape(call, 2, 1, &channels));
    window_shape(&w, x.shape[0], channels, call->outputs[0]);
    return SARD_OK;
}

typedef struct scatter_job {
    const op_call *call;
    window w;
} scatter_job;

static void fill_plane(const void *arguments, int64_t plane, int worker) {
    const scatter_job *job = arguments;
    const op_call *call = job->call;
    const tensor *x = call->inputs[0], *weights = call->inputs[1], *y = call->outputs[0];
    int64_t x_size = tensor_span(x, 2, x->rank), y_size = tensor_span(y, 2, x->rank);
    int64_t taps = tensor_span(weights, 2, x->rank), channel = plane % y->shape[1];
    int64_t group_inputs = x->shape[1] / ((const window_parameters *)call->parameters)->group;
    int64_t first_input = channel / weights->shape[1] * group_inputs;
    const double *from =
        (const double *)x->data + (plane / y->shape[1] * x->shape[1] + first_input) * x_size;
    double *to = (double *)y->data + plane * y_size;
    for (int64_t i = 0; i < y_size; i++)
        to[i] = op_input(call, 2) ? ((const double *)call->inputs[2]->data)[channel] : 0;
    int64_t rows = x_size && group_inputs ? tensor_span(x, 2, x->rank - 1) : 0;
    for (int64_t tap = 0; rows && tap < taps && !task_should_stop(call->runtime->pool, worker);
         tap++) {
        for (int64_t row = 0; row < rows; row++) {
            scatter_run run = scatter_row(&job->w, tap, row);
            for (int64_t input = 0; input < group_inputs; input++) {
                int64_t filter =
                    (first_input + input) * weights->shape[1] + channel % weights->shape[1];
                double weight = ((const double *)weights->data)[filter * taps + tap];
                for (int64_t i = 0; i < run.count; i++)
                    to[run.to + i * run.to_step] += weight * from[input * x_size + run.from + i];
            }
        }
    }
}

static double conv_transpose_work(const op_call *call) {
    const tensor *weights = call->inputs[1];
    return (double)tensor_count(call->inputs[0]) * (double)tensor_span(weights, 1, weights->rank);
}

static sard_status conv_transpose_compute(const op_call *call) {
    scatter_job job = {.call = call};
    TRY(conv_transpose_measure(call, call->inputs[0], call->inputs[1]->shape + 2, &job.w));
    parallel_for(call->runtime->pool, tensor_span(call->outputs[0], 0, 2), fill_plane, &job);
    return SARD_OK;
}

const op_definition op_conv_transpose = {
    .name = "ConvTranspose",
    .inputs = {2, 3},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT, LIKE(0)},
    .flags = OP_ANY_RANK | OP_IN_FLOAT64,
    .rows = ROWS_SAMPLES,
    .attributes = conv_transpose_attributes,
    .setup = window_setup,
    .infer = conv_transpose_infer,
    .work = conv_transpose_work,
    .compute = conv_transpose_compute,
};
