/* Convolution of one or two axes in which each channel is its own group, and 3-wide convolution
 * in groups of about a vector, as in RegNet and ResNeXt. A window slides along each row. */
#include "cpu/conv/convolution.h"
#include "cpu/conv/depthwise_kernels.h"
#include "cpu/movement/copy_kernels.h"
#include "cpu/steps.h"
#include "ops/core/resolve.h"

enum {
    PIECE_COLUMNS = 224, /* so that a long signal is shared too */
    LARGEST_GROUP = 32   /* beyond which a matmul for each group is as fast */
};

typedef struct depthwise_task {
    const struct depthwise_kernels *kernels;
    const tensor *x, *y;
    const float *weights;
    const tensor *fed_weights; /* in their place, where they are not constant */
    conv_geometry geometry;
    int64_t group_size, row_pieces;
    bound_epilogue epilogue;
} depthwise_task;

static void convolve_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const depthwise_task *task = arguments;
    const conv_geometry *g = &task->geometry;
    int64_t line_size = g->width.input * g->channels;
    depthwise_row job = {.width = &g->width,
                         .channels = g->channels,
                         .end_channel = g->channels,
                         .group_size = task->group_size,
                         .weights = task->fed_weights ? task->fed_weights->data : task->weights,
                         .y = task->y->data,
                         .epilogue = &task->epilogue};
    for (int64_t index = begin; index < end; index++) {
        int64_t line = index / task->row_pieces;
        int64_t top = depthwise_row_start(&job, &g->height, line % g->height.output);
        top += line / g->height.output * g->height.input;
        for (int64_t r = 0; r < job.kernel_rows; r++)
            job.lines[r] = (float *)task->x->data + (top + r * g->height.dilation) * line_size;
        job.begin = index % task->row_pieces * PIECE_COLUMNS;
        job.end = min_i64(job.begin + PIECE_COLUMNS, g->width.output);
        job.first_pixel = line * g->width.output;
        depthwise_run_row(task->kernels, &job);
    }
}

/* Reads weights in the order of their packing: by tap, then by channel. */
static const tensor *read_by_tap(binder *b, const value *v) {
    const tensor *weights = binder_peek(b, v);
    int64_t strides[MAX_RANK] = {1};
    for (int axis = 1; axis < weights->rank; axis++)
        strides[axis] = weights->shape[0] * tensor_span(weights, axis + 1, weights->rank);
    return binder_read_as(b, v, strides);
}

static sard_status depthwise_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *weights = binder_peek(b, n->inputs[1]);
    depthwise_task task = {.kernels = KERNELS(depthwise, s->provider),
                           .x = read_channels_last(b, n->inputs[0]),
                           .group_size = weights->shape[1]};
    int32_t number = ((const convolution_parameters *)s->parameters)->weights;
    if (number >= 0)
        task.weights = binder_weights(b, number);
    else
        task.fed_weights = read_by_tap(b, n->inputs[1]);
    TRY(conv_geometry_measure(b, n, weights->shape + 2, &task.geometry));
    task.row_pieces = divide_up(task.geometry.width.output, PIECE_COLUMNS);
    int fused_nodes;
    task.y = convolution_bind_epilogue(b, s, &task.epilogue, &fused_nodes);
    int64_t count = task.geometry.batch * task.geometry.height.output * task.row_pieces;
    int64_t cost = tensor_count(task.y) / count * task.geometry.height.kernel * task.group_size;
    emit_ranges(b, task.group_size > 1 ? "conv_grouped_sliding" : "conv_depthwise", convolve_rows,
                &task, sizeof task, count, cost, convolution_flops(task.y, weights));
    return binder_bind_unfused(b, s, fused_nodes);
}

static int64_t along_width(const node *n, const char *attribute) {
    int_list list = node_ints(n, attribute);
    return list.count > 0 ? list.items[list.count - 1] : 1;
}

/* Narrower groups are left to grouped.c. */
static bool groups_can_slide(const provider *cpu, const node *n, const tensor *weights) {
    int64_t size = weights->shape[1], stride = along_width(n, "strides");
    return size > KERNELS(depthwise, cpu)->lanes / 2 && size <= LARGEST_GROUP &&
           weights->shape[weights->rank - 1] == 3 && along_width(n, "dilations") == 1 &&
           (stride == 1 || stride == 2) && can_pack_filters(n);
}

static sard_status depthwise_claim(preparer *p, node *n) {
    if (!is_fast_convolution(n, 4))
        return SARD_OK;
    value *weights = n->inputs[1];
    const tensor *facts = &weights->facts;
    int64_t groups = node_int(n, "group"), channels = facts->shape[0], size = facts->shape[1];
    if (facts_count(facts) <= 0 || groups < 2 || channels % groups != 0 ||
        channels / groups != size || (facts->rank == 4 && facts->shape[2] > DEPTHWISE_MOST_ROWS) ||
        (size != 1 && !(weights->is_constant && groups_can_slide(p->provider, n, facts))))
        return SARD_OK;
    convolution_parameters *parameters;
    TRY(convolution_claim(p, &cpu_conv_depthwise, n, &parameters));
    if (!weights->is_constant)
        return SARD_OK;
    if (size > 1)
        return pack_filters(p, n, &parameters->weights);
    void *packed;
    TRY(pack_float_weights(p, weights, "depthwise", 9, tensor_count(facts), &parameters->weights,
                           &packed));
    int64_t taps = tensor_span(facts, 2, facts->rank);
    if (packed)
        KERNELS(copy, p->provider)->transpose(packed, channels, facts->data, taps, channels, taps);
    preparer_spend(p, weights);
    return SARD_OK;
}

const step_kind cpu_conv_depthwise = {
    .name = "conv_depthwise", .claim = depthwise_claim, .bind = depthwise_bind};
