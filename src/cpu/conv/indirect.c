/* Any convolution of up to three axes as a matmul. A row of A is an output pixel's patch,
 * read in place through a table of pointers, one for each kernel position. */
#include "cpu/conv/convolution.h"
#include "cpu/matmul/gemm.h"
#include "cpu/movement/copy_kernels.h"
#include "cpu/movement/layout.h"
#include "cpu/steps.h"

#include <string.h>

/* With fewer channels, a row of the kernel is read as one run, from a padded copy of the input. */
#define FEW_CHANNELS 16
#define LEAST_TRANSPOSED_PLANE 64 /* pixels */

typedef struct conv_task {
    const provider *cpu;
    const tensor *x, *y;
    const tensor *weights, *repacked; /* for weights that are not constant */
    const float *packed;
    conv_geometry geometry;
    int64_t groups, group_inputs, group_outputs, group_size; /* the size counts packed floats */
    int64_t taps, depth;
    const int64_t *tap_offsets; /* from a patch's first element; NULL when no table is needed */
    const float *zeros;
    const tensor *tables; /* one for each worker */
    const tensor *strips; /* after each table; NULL unless the result is row-major */
    gemm_split split;
    bound_epilogue epilogue;
} conv_task;

static bool is_inside(const window_axis *axis, int64_t start) {
    return start >= 0 && start + (axis->kernel - 1) * axis->dilation < axis->input;
}

static bool hits(const window_axis *axis, int64_t start, int64_t position) {
    return (uint64_t)(start + position * axis->dilation) < (uint64_t)axis->input;
}

static void fill_edge(const conv_task *task, const float *x, int64_t origin, const int64_t *starts,
                      const float **table, int64_t rows) {
    const conv_geometry *g = &task->geometry;
    const int64_t *offset = task->tap_offsets;
    for (int64_t d = 0; d < g->depth.kernel; d++) {
        for (int64_t h = 0; h < g->height.kernel; h++) {
            bool row_hits = hits(&g->depth, starts[0], d) && hits(&g->height, starts[1], h);
            for (int64_t w = 0; w < g->width.kernel; w++, offset++, table += rows)
                *table = row_hits && hits(&g->width, starts[2], w) ? x + (origin + *offset)
                                                                   : task->zeros;
        }
    }
}

static void fill_table(const conv_task *task, const float *x, const gemm_block *block,
                       const float **table) {
    const conv_geometry *g = &task->geometry;
    int64_t line = block->row / g->width.output, column = block->row % g->width.output;
    for (int64_t row = 0; row < block->rows; line++, column = 0) {
        int64_t plane = line / g->height.output;
        int64_t starts[3] = {plane % g->depth.output * g->depth.stride - g->depth.pad_begin,
                             line % g->height.output * g->height.stride - g->height.pad_begin};
        int64_t first = (plane / g->depth.output * g->depth.input + starts[0]) * g->height.input;
        bool line_is_inside = is_inside(&g->depth, starts[0]) && is_inside(&g->height, starts[1]);
        for (; column < g->width.output && row < block->rows; column++, row++) {
            starts[2] = column * g->width.stride - g->width.pad_begin;
            /* Far outside the input this wraps, and then is not used. */
            int64_t origin = (int64_t)(((uint64_t)(first + starts[1]) * (uint64_t)g->width.input +
                                        (uint64_t)starts[2]) *
                                       (uint64_t)g->channels);
            if (line_is_inside && is_inside(&g->width, starts[2]))
                for (int64_t tap = 0; tap < task->taps; tap++)
                    table[tap * block->rows + row] = x + (origin + task->tap_offsets[tap]);
            else
                fill_edge(task, x, origin, starts, table + row, block->rows);
        }
    }
}

static size_t table_bytes(const conv_task *task) {
    return (size_t)round_up(task->taps * task->split.piece_rows * (int64_t)sizeof(float *), 64);
}

/* Computes a panel at a time, and transposes it into the result while it is in cache. */
static void multiply_into_planes(const conv_task *task, gemm_block block, int worker) {
    float *strip = (float *)((char *)worker_memory(task->strips, worker) + table_bytes(task));
    const struct gemm_kernels *kernels = KERNELS(gemm, task->cpu);
    int64_t channels = task->y->shape[1], plane = tensor_span(task->y, 2, task->y->rank);
    block.c = strip;
    block.c_stride = kernels->panel;
    block.is_cold = false;
    for (int64_t end = block.column + block.columns; block.column < end;) {
        block.columns = min_i64(kernels->panel, end - block.column);
        kernels->multiply(&block);
        for (int64_t done = 0, count; done < block.rows; done += count) {
            int64_t sample = (block.row + done) / plane, pixel = (block.row + done) % plane;
            count = min_i64(block.rows - done, plane - pixel);
            KERNELS(copy, task->cpu)
                ->transpose(
                    (float *)task->y->data + (sample * channels + block.column) * plane + pixel,
                    plane, strip + done * block.c_stride, block.c_stride, count, block.columns);
        }
        block.column += block.columns;
        block.b += block.columns * block.taps * block.depth;
    }
}

static void convolve_piece(const void *arguments, int64_t index, int worker) {
    const conv_task *task = arguments;
    gemm_block block = {.taps = task->taps,
                        .depth = task->depth,
                        .a_stride = task->geometry.channels,
                        .c_stride = task->groups * task->group_outputs,
                        .epilogue = &task->epilogue};
    int64_t group = gemm_piece(&task->split, index, &block);
    const float *x = (float *)task->x->data + group * task->group_inputs;
    if (task->tap_offsets) {
        const float **table = worker_memory(task->tables, worker);
        fill_table(task, x, &block, table);
        block.a_runs = table;
        block.zeros = task->zeros;
    } else {
        block.a = x + block.row * block.a_stride;
        gemm_fetch_next_rows(&block, block.a, task->split.rows);
    }
    const float *packed = task->packed ? task->packed : task->repacked->data;
    block.b = packed + group * task->group_size + block.column * block.taps * block.depth;
    block.column += group * task->group_outputs;
    block.c = (float *)task->y->data + block.row * block.c_stride + block.column;
    if (task->strips)
        multiply_into_planes(task, block, worker);
    else
        gemm_multiply(task->cpu, block);
}

static int64_t packed_group_size(const provider *cpu, const tensor *weights, int64_t groups) {
    return gemm_packed_size(cpu, tensor_span(weights, 1, weights->rank),
                            weights->shape[0] / groups);
}

static void pack_groups(const provider *cpu, thread_pool *pool, const tensor *weights,
                        int64_t groups, float *packed) {
    int64_t taps = tensor_span(weights, 2, weights->rank), inputs = weights->shape[1];
    gemm_source source = {.data = weights->data,
                          .taps = taps,
                          .depth = inputs,
                          .columns = weights->shape[0] / groups,
                          .tap_stride = 1,
                          .depth_stride = taps,
                          .column_stride = inputs * taps};
    for (int64_t group = 0; group < groups; group++) {
        gemm_pack_in_parallel(cpu, pool, &source,
                              packed + group * packed_group_size(cpu, weights, groups));
        source.data += source.columns * source.column_stride;
    }
}

static sard_status run_convolution(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const conv_task *task = arguments;
    if (task->repacked)
        pack_groups(task->cpu, runtime->pool, task->weights, task->groups, task->repacked->data);
    parallel_for(runtime->pool, task->split.count, convolve_piece, task);
    return SARD_OK;
}

typedef struct margin_task {
    const tensor *padded;
    int64_t lines, before, inside, after; /* the last three in floats */
} margin_task;

static sard_status clear_margins(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)runtime, (void)error;
    const margin_task *task = arguments;
    float *line = task->padded->data;
    for (int64_t i = 0; i < task->lines; i++, line += task->before + task->inside + task->after) {
        memset(line, 0, (size_t)task->before * sizeof *line);
        memset(line + task->before + task->inside, 0, (size_t)task->after * sizeof *line);
    }
    return SARD_OK;
}

/* Copies the input with the padding of its last axis written out, so that the kernel's positions
 * along that axis become one run. */
static void read_padded_lines(binder *b, const value *input, conv_task *task) {
    window_axis *width = &task->geometry.width;
    const tensor *x = binder_read(b, input);
    tensor layout = *x;
    layout.shape[x->rank - 1] += width->pad_begin + width->pad_end;
    strides_channels_last(&layout, layout.strides);
    task->x = binder_scratch(b, SARD_FLOAT32, tensor_count(&layout));
    int64_t channels = task->geometry.channels;
    margin_task margins = {.padded = task->x,
                           .lines = x->shape[0] * tensor_span(x, 2, x->rank - 1),
                           .before = width->pad_begin * channels,
                           .inside = width->input * channels,
                           .after = width->pad_end * channels};
    binder_emit(b, "clear_margins", clear_margins, &margins, sizeof margins, 0);
    layout.shape[x->rank - 1] = width->input;
    binder_copy(b, binder_view(b, task->x, &layout, margins.before), x);
    task->depth *= width->kernel;
    task->taps /= width->kernel;
    *width = (window_axis){.input = width->input + width->pad_begin + width->pad_end,
                           .output = width->output,
                           .kernel = 1,
                           .stride = width->stride,
                           .dilation = 1};
}

static void plan_tables(binder *b, conv_task *task) {
    const conv_geometry *g = &task->geometry;
    int64_t *offsets = binder_allocate(b, (size_t)task->taps, sizeof *offsets);
    task->tap_offsets = offsets;
    task->zeros = binder_allocate(b, (size_t)task->depth, sizeof(float));
    task->tables = binder_worker_space(b, table_bytes(task));
    for (int64_t tap = 0; offsets && tap < task->taps; tap++) {
        uint64_t line = (uint64_t)(tap / g->width.kernel), height = (uint64_t)g->height.kernel;
        line = line / height * (uint64_t)g->depth.dilation * (uint64_t)g->height.input +
               line % height * (uint64_t)g->height.dilation;
        offsets[tap] = (int64_t)((line * (uint64_t)g->width.input +
                                  (uint64_t)(tap % g->width.kernel * g->width.dilation)) *
                                 (uint64_t)g->channels);
    }
}

/* A large result that leaves the graph is written row-major at once, which saves a pass through
 * memory. A residual would have to lie as the strips do. Returns how many nodes are fused. */
static int bind_result(binder *b, const step *s, conv_task *task) {
    const value *result = step_last_node(s)->outputs[0];
    int fused_nodes = s->node_count;
    const tensor *sums = binder_peek(b, s->nodes[0]->outputs[0]);
    if (!task->split.is_cold || task->group_outputs < FEW_CHANNELS ||
        tensor_span(sums, 2, sums->rank) < LEAST_TRANSPOSED_PLANE || !is_only_output(result) ||
        !varies_only_by_channel(b, s)) {
        task->y = convolution_bind_epilogue(b, s, &task->epilogue, &fused_nodes);
        return fused_nodes;
    }
    task->epilogue = convolution_bind_band_epilogue(b, s);
    task->y = binder_write(b, result, NULL);
    int64_t floats = task->split.piece_rows * KERNELS(gemm, s->provider)->panel;
    task->strips = binder_worker_space(b, table_bytes(task) + (size_t)floats * sizeof(float));
    return fused_nodes;
}

static sard_status conv_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const convolution_parameters *parameters = s->parameters;
    const tensor *weights = binder_peek(b, n->inputs[1]);
    conv_task task = {.cpu = s->provider, .groups = node_int(n, "group")};
    conv_geometry *g = &task.geometry;
    TRY(conv_geometry_measure(b, n, weights->shape + 2, g));
    task.depth = task.group_inputs = weights->shape[1];
    task.group_outputs = weights->shape[0] / task.groups;
    task.group_size = packed_group_size(s->provider, weights, task.groups);
    task.taps = tensor_span(weights, 2, weights->rank);
    if (parameters->weights >= 0) {
        task.packed = binder_weights(b, parameters->weights);
    } else {
        task.weights = binder_read_dense(b, n->inputs[1]);
        task.repacked = binder_scratch(b, SARD_FLOAT32, task.groups * task.group_size);
    }
    const window_axis *width = &g->width;
    if (g->channels < FEW_CHANNELS && task.groups == 1 && width->kernel > 1 &&
        width->dilation == 1 && width->pad_begin + width->pad_end <= 2 * width->kernel)
        read_padded_lines(b, n->inputs[0], &task);
    else
        task.x = read_channels_last(b, n->inputs[0]);

    int64_t pixels = tensor_count(binder_peek(b, n->outputs[0])) / weights->shape[0];
    task.split = gemm_split_work(s->provider, task.groups, pixels, task.group_outputs,
                                 task.taps * task.depth, binder_threads(b));
    int fused_nodes = bind_result(b, s, &task);
    if (!reads_each_pixel(g))
        plan_tables(b, &task);
    binder_emit(b, task.tap_offsets ? "conv_indirect" : "conv_pointwise", run_convolution, &task,
                sizeof task, convolution_flops(task.y, weights));
    return binder_bind_unfused(b, s, fused_nodes);
}

bool can_pack_filters(const node *n) {
    const tensor *weights = &n->inputs[1]->facts;
    return n->inputs[1]->is_constant && weights->shape[0] % node_int(n, "group") == 0 &&
           tensor_count(weights) > 0;
}

sard_status pack_filters(preparer *p, const node *n, int32_t *number) {
    value *weights = n->inputs[1];
    int64_t groups = node_int(n, "group");
    int64_t size = groups * packed_group_size(p->provider, &weights->facts, groups);
    void *packed;
    TRY(pack_float_weights(p, weights, &groups, sizeof groups, size, number, &packed));
    if (packed)
        pack_groups(p->provider, p->pool, &weights->facts, groups, packed);
    preparer_spend(p, weights);
    return SARD_OK;
}

static sard_status conv_claim(preparer *p, node *n) {
    if (!is_fast_convolution(n, 5))
        return SARD_OK;
    convolution_parameters *parameters;
    TRY(convolution_claim(p, &cpu_conv, n, &parameters));
    return can_pack_filters(n) ? pack_filters(p, n, &parameters->weights) : SARD_OK;
}

const step_kind cpu_conv = {.name = "conv", .claim = conv_claim, .bind = conv_bind};
