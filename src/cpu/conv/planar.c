/* Convolution and pooling of up to three axes on row-major planes: filters over a picture's own
 * channels, attention maps, signals, and MaxPool with indices. */
#include "cpu/conv/convolution.h"
#include "cpu/conv/planar_kernels.h"
#include "cpu/steps.h"

#include <math.h>
#include <string.h>

enum {
    MOST_OUTPUTS = 4,
    MOST_INPUTS = 8, /* of one group */
    LEAST_COLUMNS = 24
};

typedef struct planar_task {
    const struct planar_kernels *kernels;
    planar_code code;
    const tensor *x, *y, *bias, *indices;
    const float *weights;
    conv_geometry geometry;
    int64_t group_inputs, group_outputs, line_pieces;
    bool counts_padding;
} planar_task;

/* The part of the input that one line of the output reads. */
typedef struct line_reach {
    int64_t channel, plane; /* its own channel, and where the first plane that it reads starts */
    window_reach deep, down;
} line_reach;

static int64_t plane_size(const conv_geometry *g) {
    return g->depth.input * g->height.input * g->width.input;
}

static line_reach line_reach_of(const planar_task *task, int64_t line) {
    const conv_geometry *g = &task->geometry;
    int64_t slice = line / g->height.output, plane = slice / g->depth.output;
    return (line_reach){
        .channel = plane % task->y->shape[1],
        .plane = plane / task->group_outputs * task->group_inputs * plane_size(g),
        .deep = window_reach_of(&g->depth, slice % g->depth.output, task->counts_padding),
        .down = window_reach_of(&g->height, line % g->height.output, task->counts_padding)};
}

/* Where a line of the window starts within its plane. */
static int64_t line_place(const conv_geometry *g, const line_reach *reach, int64_t d, int64_t h) {
    int64_t slice = reach->deep.first + d * g->depth.dilation;
    return (slice * g->height.input + reach->down.first + h * g->height.dilation) * g->width.input;
}

static void take_plane(const planar_task *task, const line_reach *reach, int64_t input,
                       planar_run *run) {
    const conv_geometry *g = &task->geometry;
    const float *x = (float *)task->x->data + reach->plane + input * plane_size(g);
    int64_t filter = reach->channel * task->group_inputs + input;
    for (int64_t d = 0; d < reach->deep.count; d++) {
        for (int64_t h = 0; h < reach->down.count; h++) {
            int64_t place = line_place(g, reach, d, h);
            const float *weights = task->weights;
            if (weights)
                weights +=
                    ((filter * g->depth.kernel + reach->deep.skipped + d) * g->height.kernel +
                     reach->down.skipped + h) *
                    g->width.kernel;
            task->kernels->take_line(run, x + place, weights, task->indices ? (int32_t)place : 0);
        }
    }
}

/* Returns false, with nothing to do, for a window that is whole along the width. */
static bool average_edge(const planar_task *task, const planar_run *run, float lines, int64_t i,
                         float *y) {
    window_reach across = window_reach_of(run->width, run->begin + i, task->counts_padding);
    if (across.count == run->width->kernel)
        return false;
    y[i] = run->results[i] / fmaxf(lines * across.divisor, 1);
    return true;
}

static void store_averages(const planar_task *task, const line_reach *reach, const planar_run *run,
                           float *y) {
    float lines = reach->deep.divisor * reach->down.divisor;
    task->kernels->store(run, y, fmaxf(lines * (float)run->width->kernel, 1));
    int64_t left = 0, right = run->count - 1;
    while (left <= right && average_edge(task, run, lines, left, y))
        left++;
    while (left < right && average_edge(task, run, lines, right, y))
        right--;
}

/* A window of nothing but minus infinity gives its first element, and an empty one gives -1. */
static int64_t first_index(const conv_geometry *g, const line_reach *reach, int64_t column) {
    window_reach across = window_reach_of(&g->width, column, false);
    if (!across.count || !reach->down.count || !reach->deep.count)
        return -1;
    return reach->plane + line_place(g, reach, 0, 0) + across.first;
}

static void store_indices(const conv_geometry *g, const line_reach *reach, const planar_run *run,
                          int64_t *indices) {
    int64_t start = reach->plane + run->begin * g->width.stride - g->width.pad_begin;
    for (int64_t i = 0; i < run->count; i++, start += g->width.stride)
        indices[i] = run->places[i] == PLANAR_NO_PLACE ? first_index(g, reach, run->begin + i)
                                                       : start + run->places[i];
}

static void run_pieces(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const planar_task *task = arguments;
    const conv_geometry *g = &task->geometry;
    planar_run run = {.code = task->code, .width = &g->width};
    for (int64_t index = begin; index < end; index++) {
        int64_t line = index / task->line_pieces;
        line_reach reach = line_reach_of(task, line);
        run.begin = index % task->line_pieces * PLANAR_COLUMNS;
        run.count = min_i64(PLANAR_COLUMNS, g->width.output - run.begin);
        task->kernels->start(&run, task->bias ? ((float *)task->bias->data)[reach.channel]
                                   : task->code < PLANAR_MAXIMUM ? 0
                                                                 : -INFINITY);
        for (int64_t input = 0; input < task->group_inputs; input++)
            take_plane(task, &reach, input, &run);
        int64_t offset = line * g->width.output + run.begin;
        if (task->code == PLANAR_SUM)
            store_averages(task, &reach, &run, (float *)task->y->data + offset);
        else
            task->kernels->store(&run, (float *)task->y->data + offset, 1);
        if (task->indices)
            store_indices(g, &reach, &run, (int64_t *)task->indices->data + offset);
    }
}

static void emit_planar(binder *b, const char *kernel, const planar_task *task, double flops) {
    const conv_geometry *g = &task->geometry;
    int64_t count = tensor_count(task->y) / g->width.output * task->line_pieces;
    int64_t lines = task->group_inputs * min_i64(g->depth.kernel, g->depth.input) *
                    min_i64(g->height.kernel, g->height.input);
    int64_t cost = (min_i64(g->width.output, PLANAR_COLUMNS) + 64) * g->width.kernel *
                   min_i64(lines, 1 << 20) / 2;
    emit_ranges(b, kernel, run_pieces, task, sizeof *task, count, cost, flops);
}

static planar_task task_for(binder *b, const step *s, const conv_geometry *g, planar_code code) {
    const node *n = s->nodes[0];
    planar_task task = {.kernels = KERNELS(planar, s->provider),
                        .code = code,
                        .x = binder_read_dense(b, n->inputs[0]),
                        .geometry = *g,
                        .group_inputs = 1,
                        .group_outputs = 1,
                        .line_pieces = divide_up(g->width.output, PLANAR_COLUMNS)};
    task.y = binder_write(b, n->outputs[0], NULL);
    return task;
}

bool planar_bind_pool(binder *b, const step *s, const conv_geometry *g) {
    const node *n = s->nodes[0];
    bool gives_indices = pool_gives_indices(n);
    if (!is_float32(n->inputs[0]) || tensor_count(binder_peek(b, n->inputs[0])) == 0 ||
        !planar_fits(g->width.kernel, g->width.stride, g->width.dilation) ||
        (gives_indices &&
         (node_int(n, "storage_order") || plane_size(g) > INT32_MAX - PLANAR_MOST_REACH)))
        return false;
    planar_task task = task_for(b, s, g,
                                gives_indices           ? PLANAR_PLACED_MAXIMUM
                                : n->op == &op_max_pool ? PLANAR_MAXIMUM
                                                        : PLANAR_SUM);
    task.indices = gives_indices ? binder_write(b, n->outputs[1], NULL) : NULL;
    task.counts_padding = node_int(n, "count_include_pad");
    emit_planar(b, "pool_planar", &task, 0);
    return true;
}

static sard_status conv_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *weights = binder_peek(b, n->inputs[1]);
    conv_geometry g;
    TRY(conv_geometry_measure(b, n, weights->shape + 2, &g));
    planar_task task = task_for(b, s, &g, PLANAR_WEIGHTED_SUM);
    task.bias = binder_read_dense(b, node_input(n, 2));
    task.weights = binder_weights(b, *(const int32_t *)s->parameters);
    task.group_inputs = weights->shape[1];
    task.group_outputs = weights->shape[0] / node_int(n, "group");
    emit_planar(b, "conv_planar", &task, convolution_flops(task.y, weights));
    return SARD_OK;
}

static int64_t along_width(const node *n, const char *attribute_name) {
    int_list list = node_ints(n, attribute_name);
    return list.count > 0 ? list.items[list.count - 1] : 1;
}

static bool suits_planes(preparer *p, const node *n) {
    if (!is_fast_convolution(n, 5) || !can_pack_filters(n))
        return false;
    const tensor *weights = &n->inputs[1]->facts, *y = &n->outputs[0]->facts;
    int64_t columns = y->rank > 0 ? dim_nominal(&p->unit->dims, y->shape[y->rank - 1]) : -1;
    /* Each output of a group reads the input lines again, so more outputs need longer lines. */
    int64_t readers = weights->shape[0] / node_int(n, "group");
    /* With one tap there is less to gain, so the channels-last kernels win with fewer inputs. */
    int64_t most_inputs = tensor_span(weights, 2, weights->rank) > 1 ? MOST_INPUTS : MOST_OUTPUTS;
    return weights->shape[0] <= MOST_OUTPUTS && weights->shape[1] <= most_inputs &&
           (columns < 0 ? 128 : columns) >= LEAST_COLUMNS * readers * readers &&
           planar_fits(weights->shape[weights->rank - 1], along_width(n, "strides"),
                       along_width(n, "dilations"));
}

static sard_status conv_claim(preparer *p, node *n) {
    if (!suits_planes(p, n))
        return SARD_OK;
    step *s = preparer_add_step(p, &cpu_conv_planar, n, sizeof(int32_t));
    if (!s)
        return fail_memory(p->error);
    value *weights = n->inputs[1];
    void *packed;
    TRY(pack_float_weights(p, weights, "planar", 6, tensor_count(&weights->facts), s->parameters,
                           &packed));
    if (packed)
        memcpy(packed, weights->facts.data, tensor_bytes(&weights->facts));
    preparer_spend(p, weights);
    return SARD_OK;
}

const step_kind cpu_conv_planar = {.name = "conv_planar", .claim = conv_claim, .bind = conv_bind};
