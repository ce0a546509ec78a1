/* Conv and ConvTranspose of up to three axes whose groups are narrower than a vector: ResNeXt's
 * blocks, depth multipliers, and the depthwise forms that conv_depthwise.c leaves. */
#include "base/walk.h"
#include "cpu/conv/convolution.h"
#include "cpu/conv/grouped_kernels.h"
#include "cpu/steps.h"

#include <string.h>

enum {
    PIECE_COLUMNS = 240 /* so that a long signal is shared too */
};

typedef struct grouping {
    int64_t groups, inputs, outputs, taps; /* the channels are those of one group */
    int64_t tap_size;                      /* of the packed weights, in floats */
    bool is_transposed;
} grouping;

typedef struct grouped_task {
    const struct grouped_kernels *kernels;
    const tensor *x, *y, *tables;
    const float *weights;
    grouping g;
    conv_geometry v;
    int64_t line_pieces;
    bound_epilogue epilogue;
} grouped_task;

static grouping grouping_of(const provider *cpu, const node *n) {
    const tensor *weights = &n->inputs[1]->facts;
    grouping g = {.groups = node_int(n, "group"),
                  .taps = tensor_span(weights, 2, weights->rank),
                  .is_transposed = n->op == &op_conv_transpose};
    g.inputs = g.is_transposed ? weights->shape[0] / g.groups : weights->shape[1];
    g.outputs = g.is_transposed ? weights->shape[1] : weights->shape[0] / g.groups;
    g.tap_size = round_up(g.groups * g.outputs, KERNELS(grouped, cpu)->lanes) * g.inputs;
    return g;
}

/* Whether a kernel position joins an output position to some input position, even one outside. */
static bool find_source(const grouping *g, const window_axis *axis, int64_t position, int64_t tap,
                        int64_t *source) {
    if (!g->is_transposed) {
        *source = position * axis->stride - axis->pad_begin + tap * axis->dilation;
        return true;
    }
    int64_t distance = position + axis->pad_begin - tap * axis->dilation;
    *source = distance / axis->stride;
    return distance % axis->stride == 0;
}

static bool find_inside(const grouping *g, const window_axis *axis, int64_t position, int64_t tap,
                        int64_t *source) {
    return find_source(g, axis, position, tap, source) && *source >= 0 && *source < axis->input;
}

/* Adds the taps along one input line, for a run whose first pixel is in `column`. */
static void add_line_taps(const grouped_task *task, const float *line, const float *weights,
                          int64_t column, grouped_run *run, grouped_tap *taps) {
    const window_axis *width = &task->v.width;
    int64_t step = task->g.is_transposed ? 1 : width->stride, source;
    for (int64_t tap = 0; tap < width->kernel; tap++, weights += task->g.tap_size) {
        if (!find_source(&task->g, width, column, tap, &source) || source >= width->input)
            continue;
        int64_t begin = source < 0 ? divide_up(-source, step) : 0;
        int64_t end = min_i64(run->pixels, divide_up(width->input - source, step));
        if (begin < end)
            taps[run->tap_count++] =
                (grouped_tap){.x = line + (source + begin * step) * task->v.channels,
                              .weights = weights,
                              .begin = begin,
                              .end = end};
    }
}

static void list_taps(const grouped_task *task, int64_t line, int64_t column, grouped_run *run,
                      grouped_tap *taps) {
    const conv_geometry *v = &task->v;
    int64_t plane = line / v->height.output, sample = plane / v->depth.output, deep, down;
    run->tap_count = 0;
    for (int64_t d = 0; d < v->depth.kernel; d++) {
        if (!find_inside(&task->g, &v->depth, plane % v->depth.output, d, &deep))
            continue;
        for (int64_t h = 0; h < v->height.kernel; h++) {
            if (!find_inside(&task->g, &v->height, line % v->height.output, h, &down))
                continue;
            int64_t source = (sample * v->depth.input + deep) * v->height.input + down;
            int64_t tap = (d * v->height.kernel + h) * v->width.kernel;
            add_line_taps(task, (float *)task->x->data + source * v->width.input * v->channels,
                          task->weights + tap * task->g.tap_size, column, run, taps);
        }
    }
}

/* The pixels of a transposed convolution that are a stride apart share their taps, and so a run. */
static void convolve_pieces(const void *arguments, int64_t begin, int64_t end, int worker) {
    const grouped_task *task = arguments;
    const grouping *g = &task->g;
    const window_axis *width = &task->v.width;
    grouped_tap *taps = (grouped_tap *)task->tables->data + worker * g->taps;
    int64_t channels = g->groups * g->outputs, phases = g->is_transposed ? width->stride : 1;
    grouped_run run = {.taps = taps,
                       .x_step = (g->is_transposed ? 1 : min_i64(width->stride, width->input)) *
                                 task->v.channels,
                       .y_step = min_i64(phases, width->output) * channels,
                       .groups = g->groups,
                       .inputs = g->inputs,
                       .outputs = g->outputs,
                       .y = task->y->data,
                       .epilogue = &task->epilogue};
    for (int64_t index = begin; index < end; index++) {
        int64_t line = index / task->line_pieces,
                column = index % task->line_pieces * PIECE_COLUMNS;
        int64_t count = min_i64(PIECE_COLUMNS, width->output - column);
        int64_t pixel = line * width->output + column;
        for (int64_t phase = 0; phase < min_i64(phases, count); phase++) {
            run.pixels = divide_up(count - phase, phases);
            run.y_offset = (pixel + phase) * channels;
            list_taps(task, line, column + phase, &run, taps);
            task->kernels->convolve(&run);
        }
        epilogue_apply_rest(&task->epilogue, run.y + pixel * channels, channels, pixel, 0, count,
                            channels);
    }
}

static sard_status run_grouped(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const grouped_task *task = arguments;
    int64_t count =
        task->v.batch * task->v.depth.output * task->v.height.output * task->line_pieces;
    int64_t cost = min_i64(task->v.width.output, PIECE_COLUMNS) * task->g.tap_size * task->g.taps;
    parallel_ranges(runtime->pool, count, grain_for(count, cost / 4, runtime->pool->threads),
                    convolve_pieces, task);
    return SARD_OK;
}

static sard_status grouped_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    grouped_task task = {.kernels = KERNELS(grouped, s->provider),
                         .x = read_channels_last(b, n->inputs[0]),
                         .g = grouping_of(s->provider, n)};
    task.weights = binder_weights(b, ((const convolution_parameters *)s->parameters)->weights);
    TRY(conv_geometry_measure(b, n, n->inputs[1]->facts.shape + 2, &task.v));
    task.line_pieces = divide_up(task.v.width.output, PIECE_COLUMNS);
    task.tables = binder_scratch(b, SARD_UINT8,
                                 binder_threads(b) * task.g.taps * (int64_t)sizeof(grouped_tap));
    int fused_nodes;
    task.y = convolution_bind_epilogue(b, s, &task.epilogue, &fused_nodes);
    binder_emit(b, "conv_grouped", run_grouped, &task, sizeof task,
                convolution_flops(task.g.is_transposed ? task.x : task.y, &n->inputs[1]->facts));
    return binder_bind_unfused(b, s, fused_nodes);
}

static void pack(const grouping *g, int64_t lanes, const float *weights, float *packed) {
    memset(packed, 0, (size_t)(g->taps * g->tap_size) * sizeof *packed);
    for (int64_t output = 0; output < g->groups * g->outputs; output++) {
        for (int64_t input = 0; input < g->inputs; input++) {
            int64_t transposed =
                (output / g->outputs * g->inputs + input) * g->outputs + output % g->outputs;
            int64_t pair = g->is_transposed ? transposed : output * g->inputs + input;
            copy_strided(packed + (output / lanes * g->inputs + input) * lanes + output % lanes,
                         g->tap_size, weights + pair * g->taps, 1, g->taps, sizeof *packed);
        }
    }
}

static bool fits_vectors(const grouping *g, int64_t lanes) {
    int64_t channels = g->groups * g->outputs;
    for (int64_t first = 0; first < channels; first += lanes) {
        int64_t last = min_i64(first + lanes, channels) - 1;
        if ((last / g->outputs - first / g->outputs + 1) * g->inputs > lanes)
            return false;
    }
    return g->outputs <= lanes / 2 || g->inputs == 1;
}

static sard_status grouped_claim(preparer *p, node *n) {
    if (n->op != &op_conv && n->op != &op_conv_transpose)
        return SARD_OK;
    value *weights = n->inputs[1];
    const tensor *facts = &weights->facts;
    int64_t groups = node_int(n, "group"), lanes = KERNELS(grouped, p->provider)->lanes;
    if (groups < 2 || !weights->is_constant || !is_float32(weights) || facts->rank < 3 ||
        facts->rank > 5 || tensor_count(facts) == 0 || facts->shape[0] % groups != 0)
        return SARD_OK;
    grouping g = grouping_of(p->provider, n);
    if (!fits_vectors(&g, lanes))
        return SARD_OK;
    convolution_parameters *parameters;
    TRY(convolution_claim(p, &cpu_conv_grouped, n, &parameters));
    int64_t form[] = {g.groups, g.is_transposed};
    void *packed;
    TRY(pack_float_weights(p, weights, form, sizeof form, g.taps * g.tap_size, &parameters->weights,
                           &packed));
    if (packed)
        pack(&g, lanes, facts->data, packed);
    preparer_spend(p, weights);
    return SARD_OK;
}

const step_kind cpu_conv_grouped = {
    .name = "conv_grouped", .claim = grouped_claim, .bind = grouped_bind};
