/* Conv and ConvTranspose of up to three axes whose groups do not fill a vector: ResNeXt's
 * blocks, depth multipliers, and the depthwise forms that depthwise.c leaves. */
#include "base/walk.h"
#include "cpu/conv/convolution.h"
#include "cpu/conv/grouped_kernels.h"
#include "cpu/steps.h"

#include <string.h>

enum {
    PIECE_COLUMNS = 240 /* so that a long signal is shared too */
};

typedef struct group_sizes {
    int64_t groups, inputs, outputs, taps; /* the channels are those of one group */
    int64_t tap_size;                      /* of the packed weights, in floats */
    bool is_transposed;
} group_sizes;

typedef struct grouped_task {
    const struct grouped_kernels *kernels;
    const tensor *x, *y, *tables;
    const float *weights;
    group_sizes sizes;
    conv_geometry geometry;
    int64_t line_pieces;
    bound_epilogue epilogue;
} grouped_task;

static group_sizes group_sizes_of(const provider *cpu, const node *n) {
    const tensor *weights = &n->inputs[1]->facts;
    group_sizes sizes = {.groups = node_int(n, "group"),
                         .taps = tensor_span(weights, 2, weights->rank),
                         .is_transposed = n->op == &op_conv_transpose};
    sizes.inputs = sizes.is_transposed ? weights->shape[0] / sizes.groups : weights->shape[1];
    sizes.outputs = sizes.is_transposed ? weights->shape[1] : weights->shape[0] / sizes.groups;
    sizes.tap_size =
        round_up(sizes.groups * sizes.outputs, KERNELS(grouped, cpu)->lanes) * sizes.inputs;
    return sizes;
}

/* Whether a kernel position joins an output position to some input position, even one outside. */
static bool find_source(const group_sizes *sizes, const window_axis *axis, int64_t position,
                        int64_t tap, int64_t *source) {
    if (!sizes->is_transposed) {
        *source = position * axis->stride - axis->pad_begin + tap * axis->dilation;
        return true;
    }
    int64_t distance = position + axis->pad_begin - tap * axis->dilation;
    *source = distance / axis->stride;
    return distance % axis->stride == 0;
}

static bool find_inside(const group_sizes *sizes, const window_axis *axis, int64_t position,
                        int64_t tap, int64_t *source) {
    return find_source(sizes, axis, position, tap, source) && *source >= 0 && *source < axis->input;
}

/* Adds the taps along one input line, for a run whose first pixel is in `column`. */
static void add_line_taps(const grouped_task *task, const float *line, const float *weights,
                          int64_t column, grouped_run *run, grouped_tap *taps) {
    const window_axis *width = &task->geometry.width;
    int64_t step = task->sizes.is_transposed ? 1 : width->stride, source;
    for (int64_t tap = 0; tap < width->kernel; tap++, weights += task->sizes.tap_size) {
        if (!find_source(&task->sizes, width, column, tap, &source) || source >= width->input)
            continue;
        int64_t begin = source < 0 ? divide_up(-source, step) : 0;
        int64_t end = min_i64(run->pixels, divide_up(width->input - source, step));
        if (begin < end)
            taps[run->tap_count++] =
                (grouped_tap){.x = line + (source + begin * step) * task->geometry.channels,
                              .weights = weights,
                              .begin = begin,
                              .end = end};
    }
}

static void list_taps(const grouped_task *task, int64_t line, int64_t column, grouped_run *run,
                      grouped_tap *taps) {
    const conv_geometry *g = &task->geometry;
    int64_t plane = line / g->height.output, sample = plane / g->depth.output, deep, down;
    run->tap_count = 0;
    for (int64_t d = 0; d < g->depth.kernel; d++) {
        if (!find_inside(&task->sizes, &g->depth, plane % g->depth.output, d, &deep))
            continue;
        for (int64_t h = 0; h < g->height.kernel; h++) {
            if (!find_inside(&task->sizes, &g->height, line % g->height.output, h, &down))
                continue;
            int64_t source = (sample * g->depth.input + deep) * g->height.input + down;
            int64_t tap = (d * g->height.kernel + h) * g->width.kernel;
            add_line_taps(task, (float *)task->x->data + source * g->width.input * g->channels,
                          task->weights + tap * task->sizes.tap_size, column, run, taps);
        }
    }
}

/* In a transposed convolution, pixels that are a stride apart share their taps and form a run. */
static void convolve_pieces(const void *arguments, int64_t begin, int64_t end, int worker) {
    const grouped_task *task = arguments;
    const group_sizes *sizes = &task->sizes;
    const window_axis *width = &task->geometry.width;
    grouped_tap *taps = (grouped_tap *)task->tables->data + worker * sizes->taps;
    int64_t channels = sizes->groups * sizes->outputs,
            phases = sizes->is_transposed ? width->stride : 1;
    grouped_run run = {.taps = taps,
                       .x_step = (sizes->is_transposed ? 1 : min_i64(width->stride, width->input)) *
                                 task->geometry.channels,
                       .y_step = min_i64(phases, width->output) * channels,
                       .groups = sizes->groups,
                       .inputs = sizes->inputs,
                       .outputs = sizes->outputs,
                       .y = task->y->data,
                       .epilogue = &task->epilogue};
    for (int64_t index = begin; index < end; index++) {
        int64_t line = index / task->line_pieces;
        int64_t column = index % task->line_pieces * PIECE_COLUMNS;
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

static sard_status grouped_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    grouped_task task = {.kernels = KERNELS(grouped, s->provider),
                         .x = read_channels_last(b, n->inputs[0]),
                         .sizes = group_sizes_of(s->provider, n)};
    task.weights = binder_weights(b, ((const convolution_parameters *)s->parameters)->weights);
    conv_geometry *g = &task.geometry;
    TRY(conv_geometry_measure(b, n, n->inputs[1]->facts.shape + 2, g));
    task.line_pieces = divide_up(g->width.output, PIECE_COLUMNS);
    task.tables = binder_scratch(
        b, SARD_UINT8, binder_threads(b) * task.sizes.taps * (int64_t)sizeof(grouped_tap));
    int fused_nodes;
    task.y = convolution_bind_epilogue(b, s, &task.epilogue, &fused_nodes);
    int64_t count = g->batch * g->depth.output * g->height.output * task.line_pieces;
    int64_t cost =
        min_i64(g->width.output, PIECE_COLUMNS) * task.sizes.tap_size * task.sizes.taps / 4;
    emit_ranges(
        b, "conv_grouped", convolve_pieces, &task, sizeof task, count, cost,
        convolution_flops(task.sizes.is_transposed ? task.x : task.y, &n->inputs[1]->facts));
    return binder_bind_unfused(b, s, fused_nodes);
}

static void pack(const group_sizes *sizes, int64_t lanes, const float *weights, float *packed) {
    memset(packed, 0, (size_t)(sizes->taps * sizes->tap_size) * sizeof *packed);
    for (int64_t output = 0; output < sizes->groups * sizes->outputs; output++) {
        for (int64_t input = 0; input < sizes->inputs; input++) {
            int64_t transposed =
                (output / sizes->outputs * sizes->inputs + input) * sizes->outputs +
                output % sizes->outputs;
            int64_t pair = sizes->is_transposed ? transposed : output * sizes->inputs + input;
            copy_strided(packed + (output / lanes * sizes->inputs + input) * lanes + output % lanes,
                         sizes->tap_size, weights + pair * sizes->taps, 1, sizes->taps,
                         sizeof *packed);
        }
    }
}

static bool fits_vectors(const group_sizes *sizes, int64_t lanes) {
    int64_t channels = sizes->groups * sizes->outputs;
    for (int64_t first = 0; first < channels; first += lanes) {
        int64_t last = min_i64(first + lanes, channels) - 1;
        if ((last / sizes->outputs - first / sizes->outputs + 1) * sizes->inputs > lanes)
            return false;
    }
    return sizes->outputs <= lanes / 2 || sizes->inputs == 1;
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
    group_sizes sizes = group_sizes_of(p->provider, n);
    if (!fits_vectors(&sizes, lanes))
        return SARD_OK;
    convolution_parameters *parameters;
    TRY(convolution_claim(p, &cpu_conv_grouped, n, &parameters));
    int64_t form[] = {sizes.groups, sizes.is_transposed};
    void *packed;
    TRY(pack_float_weights(p, weights, form, sizeof form, sizes.taps * sizes.tap_size,
                           &parameters->weights, &packed));
    if (packed)
        pack(&sizes, lanes, facts->data, packed);
    preparer_spend(p, weights);
    return SARD_OK;
}

const step_kind cpu_conv_grouped = {
    .name = "conv_grouped", .claim = grouped_claim, .bind = grouped_bind};
