/* ConvTranspose. One matmul gives what each input pixel adds at every kernel position, and those
 * are then added into the output in the order of the positions. A piece of work is a band of the
 * output, and a slab of one group's channels.
 *
 * A Conv of stride 1 is the same with its kernel reversed. With very few output channels it is
 * faster that way, because the kernel's positions fill the vectors that the channels cannot.
 *
 * A row-major input to very few channels is not transposed. The pixels then fill the vectors, and
 * each column of the matmul becomes a plane. The sums are the same. */
#include "base/walk.h"
#include "cpu/attention/few_queries_kernels.h"
#include "cpu/conv/convolution.h"
#include "cpu/matmul/gemm.h"
#include "cpu/steps.h"
#include "ops/nn/conv_transpose.h"

#include <string.h>

enum {
    SLAB_COLUMNS = 256, /* of the matmul, where slabs of 16 channels allow */
    BAND_PIXELS = 96,   /* of the input, at least */
    BAND_FLOATS = 16384,
    FEW_CHANNELS = 4,
    MOST_PLANES = 64,
    CACHED_PIXELS = 128 /* of each plane, which the kernel reads again for every few columns */
};

/* Each slab is packed as a matrix of inputs by (position, channel). */
typedef struct slab_layout {
    int64_t groups, inputs, outputs, taps; /* the channels are those of one group */
    int64_t width, count, size;            /* of a group's slabs; the size in floats */
    bool is_reversed;
} slab_layout;

typedef struct scatter_task {
    const provider *cpu;
    const tensor *x, *y, *bias, *products;
    const tensor *weights, *repacked; /* for weights that are not constant */
    const float *packed;
    const tensor *filters; /* for a row-major input, the one slab transposed; else NULL */
    slab_layout slabs;
    window window;
    int64_t band_lines, bands, product_size; /* a line is one position on the first spatial axis */
    thread_pool *pool;
} scatter_task;

static slab_layout lay_out_slabs(const provider *cpu, const node *n, const tensor *weights) {
    slab_layout slabs = {.groups = node_int(n, "group"),
                         .taps = tensor_span(weights, 2, weights->rank),
                         .is_reversed = n->op == &op_conv};
    slabs.inputs = slabs.is_reversed ? weights->shape[1] : weights->shape[0] / slabs.groups;
    slabs.outputs = slabs.is_reversed ? weights->shape[0] / slabs.groups : weights->shape[1];
    slabs.width = min_i64(slabs.outputs, round_up(divide_up(SLAB_COLUMNS, slabs.taps), 16));
    slabs.count = divide_up(slabs.outputs, slabs.width);
    slabs.size = gemm_packed_size(cpu, slabs.inputs, slabs.taps * slabs.width);
    return slabs;
}

/* The floats that pack_slabs takes. The room of one more slab holds each before it is packed. */
static int64_t packed_size(const slab_layout *slabs, bool with_spare) {
    return (slabs->groups * slabs->count + with_spare) * slabs->size;
}

static void pack_slabs(const provider *cpu, const slab_layout *slabs, const float *weights,
                       float *packed, float *spare) {
    int64_t taps = slabs->taps, group_size = slabs->inputs * slabs->outputs * taps;
    int64_t input_stride = slabs->is_reversed ? taps : slabs->outputs * taps;
    int64_t output_stride = slabs->is_reversed ? slabs->inputs * taps : taps;
    for (int64_t slab = 0; slab < slabs->groups * slabs->count; slab++) {
        int64_t first = slab % slabs->count * slabs->width;
        int64_t width = min_i64(slabs->width, slabs->outputs - first);
        const float *from = weights + slab / slabs->count * group_size + first * output_stride;
        float *to = spare;
        for (int64_t input = 0; input < slabs->inputs; input++, from += input_stride)
            for (int64_t tap = 0; tap < taps; tap++)
                for (int64_t i = 0; i < width; i++)
                    *to++ = from[i * output_stride + (slabs->is_reversed ? taps - 1 - tap : tap)];
        gemm_pack_matrix(cpu, spare, slabs->inputs, taps * width, taps * width, 1,
                         packed + slab * slabs->size);
    }
}

/* Where the products of a piece lie, in floats. */
typedef struct product_strides {
    int64_t pixel, column;
} product_strides;

static void add_run(const provider *cpu, float *y, int64_t y_stride, const float *x,
                    product_strides strides, int64_t count, int64_t width) {
    if (width > FEW_CHANNELS) {
        KERNELS(elementwise, cpu)
            ->apply(&(epilogue_op){.code = EPILOGUE_ADD},
                    (tile_operand){.data = y, .stride = y_stride, .step = 1},
                    (tile_operand){.data = x, .stride = strides.pixel, .step = 1}, y, y_stride,
                    count, width);
        return;
    }
    for (int64_t channel = 0; channel < width; channel++)
        for (int64_t i = 0; i < count; i++)
            y[i * y_stride + channel] += x[i * strides.pixel + channel * strides.column];
}

static void start_with_bias(float *y, int64_t stride, const float *bias, int64_t pixels,
                            int64_t width) {
    if (width > FEW_CHANNELS) {
        for (int64_t pixel = 0; pixel < pixels; pixel++)
            if (bias)
                memcpy(y + pixel * stride, bias, (size_t)width * sizeof *y);
            else
                memset(y + pixel * stride, 0, (size_t)width * sizeof *y);
        return;
    }
    for (int64_t channel = 0; channel < width; channel++)
        copy_strided(y + channel, stride, bias ? bias + channel : &(float){0}, 0, pixels,
                     sizeof *y);
}

/* Crops an axis to `count` outputs from `first` on. Returns the first input that reaches them. */
static int64_t crop_axis(window_axis *axis, int64_t first, int64_t count) {
    int64_t start = first + axis->pad_begin, reach = (axis->kernel - 1) * axis->dilation;
    int64_t begin = min_i64(axis->input, divide_up(max_i64(0, start - reach), axis->stride));
    int64_t end = min_i64(axis->input, divide_up(max_i64(0, start + count), axis->stride));
    axis->input = end - begin;
    axis->output = count;
    axis->pad_begin = start - begin * axis->stride;
    return begin;
}

/* The matmul stores its padding too, because whole vectors are much faster to store. */
static int64_t product_columns(const scatter_task *task, int64_t width) {
    return round_up(task->slabs.taps * width, KERNELS(gemm, task->cpu)->lanes);
}

static const float *packed_slabs(const scatter_task *task) {
    return task->packed ? task->packed : task->repacked->data;
}

static void unpack_filters(const scatter_task *task) {
    int64_t panel = KERNELS(gemm, task->cpu)->panel, inputs = task->slabs.inputs;
    int64_t padded = product_columns(task, task->slabs.width);
    for (int64_t n = 0; n < task->slabs.taps * task->slabs.width; n++) {
        int64_t first = n - n % panel;
        copy_strided((float *)task->filters->data + n * inputs, 1,
                     packed_slabs(task) + first * inputs + n % panel,
                     min_i64(panel, padded - first), inputs, sizeof(float));
    }
}

/* Uses attention's kernel, with the input's planes as the values. `x` is in the first plane. */
static void multiply_planes(const scatter_task *task, const float *x, int64_t pixels,
                            float *products) {
    few_queries job = {
        .rows = task->slabs.taps * task->slabs.width,
        .count = task->slabs.inputs,
        .values = {.type = SARD_FLOAT32,
                   .byte_stride = tensor_span(task->x, 2, task->x->rank) * (int64_t)sizeof *x},
        .scores = task->filters->data,
        .score_stride = task->slabs.inputs};
    for (int64_t first = 0; first < pixels; first += CACHED_PIXELS) {
        job.values.data = (const char *)(x + first);
        job.values.size = min_i64(CACHED_PIXELS, pixels - first);
        KERNELS(few_queries, task->cpu)->mix(&job, products + first, pixels);
    }
}

static void scatter_piece(const void *arguments, int64_t index, int worker) {
    const scatter_task *task = arguments;
    const slab_layout *slabs = &task->slabs;
    const tensor *x = task->x, *y = task->y;
    int64_t slab = index % (slabs->groups * slabs->count), group = slab / slabs->count;
    int64_t band = index / (slabs->groups * slabs->count), sample = band / task->bands;
    int64_t first = slab % slabs->count * slabs->width, channel = group * slabs->outputs + first;
    int64_t width = min_i64(slabs->width, slabs->outputs - first);
    int64_t columns = product_columns(task, width);
    int64_t x_line = tensor_span(x, 3, x->rank), y_line = tensor_span(y, 3, y->rank);

    window w = task->window;
    int64_t line = band % task->bands * task->band_lines;
    int64_t x_first = crop_axis(w.axes, line, min_i64(task->band_lines, y->shape[2] - line));
    float *out = (float *)y->data + (sample * y->shape[2] + line) * y_line * y->shape[1] + channel;
    start_with_bias(out, y->shape[1], task->bias ? (float *)task->bias->data + channel : NULL,
                    w.axes[0].output * y_line, width);
    gemm_block block = {.rows = w.axes[0].input * x_line,
                        .columns = columns,
                        .taps = 1,
                        .depth = slabs->inputs,
                        .a_stride = x->shape[1],
                        .b = packed_slabs(task) + slab * slabs->size,
                        .c = (float *)task->products->data + worker * task->product_size,
                        .c_stride = columns};
    if (block.rows == 0)
        return;
    const float *image = (float *)x->data + sample * tensor_span(x, 1, x->rank);
    product_strides strides = {.pixel = columns, .column = 1};
    if (task->filters) {
        multiply_planes(task, image + x_first * x_line, block.rows, block.c);
        strides = (product_strides){.pixel = 1, .column = block.rows};
    } else {
        block.a = image + x_first * x_line * x->shape[1] + group * slabs->inputs;
        KERNELS(gemm, task->cpu)->multiply(&block);
    }
    for (int64_t tap = 0; tap < slabs->taps && !task_should_stop(task->pool, worker); tap++) {
        for (int64_t row = 0; row < block.rows / w.axes[w.rank - 1].input; row++) {
            scatter_run run = scatter_row(&w, tap, row);
            if (run.count > 0)
                add_run(task->cpu, out + run.to * y->shape[1],
                        (run.count > 1 ? run.to_step : 0) * y->shape[1],
                        block.c + run.from * strides.pixel + tap * width * strides.column, strides,
                        run.count, width);
        }
    }
}

static sard_status run_scatter(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    scatter_task task = *(const scatter_task *)arguments;
    task.pool = runtime->pool;
    if (task.repacked)
        pack_slabs(task.cpu, &task.slabs, task.weights->data, task.repacked->data,
                   (float *)task.repacked->data + packed_size(&task.slabs, false));
    if (task.filters)
        unpack_filters(&task);
    parallel_for(runtime->pool,
                 task.y->shape[0] * task.bands * task.slabs.groups * task.slabs.count,
                 scatter_piece, &task);
    return SARD_OK;
}

/* Neighbouring bands both multiply the input lines that they share, so a band takes several times
 * that many lines. Returns the most input lines that a band can have. */
static int64_t plan_bands(scatter_task *task, int threads) {
    const window_axis *axis = task->window.axes;
    int64_t line = max_i64(1, tensor_span(task->x, 3, task->x->rank));
    int64_t shared = min_i64((axis->kernel - 1) * axis->dilation / axis->stride, axis->input);
    int64_t pixels = max_i64(BAND_PIXELS, BAND_FLOATS / (task->slabs.taps * task->slabs.width));
    int64_t lines = max_i64(divide_up(pixels, line), 8 * shared);
    /* Smaller bands are better than idle threads. The bands do not change the order of any sum. */
    int64_t all_lines = divide_up(axis->output, axis->stride);
    int64_t wanted = divide_up(threads, task->y->shape[0] * task->slabs.groups * task->slabs.count);
    int64_t fewest_lines = max_i64(divide_up(BAND_PIXELS / 4, line), 4 * shared);
    task->bands = max_i64(max_i64(1, all_lines / lines), min_i64(wanted, all_lines / fewest_lines));
    lines = divide_up(all_lines, task->bands);
    task->band_lines = lines * axis->stride;
    task->bands = divide_up(axis->output, task->band_lines);
    return min_i64(axis->input, lines + shared + 1);
}

static sard_status measure(binder *b, const node *n, window *w) {
    op_call call = binder_call(b, n);
    if (n->op != &op_conv)
        return conv_transpose_measure(&call, call.inputs[0], call.inputs[1]->shape + 2, w);
    TRY(window_measure(&call, call.inputs[0], call.inputs[1]->shape + 2, w));
    for (window_axis *axis = w->axes; axis < w->axes + w->rank; axis++)
        axis->pad_begin = (axis->kernel - 1) * axis->dilation - axis->pad_begin;
    return SARD_OK;
}

static bool suits_planes(const slab_layout *slabs, const tensor *x) {
    return slabs->groups == 1 && slabs->outputs <= FEW_CHANNELS &&
           slabs->taps * slabs->outputs <= MOST_PLANES && tensor_is_dense(x) &&
           tensor_span(x, 2, x->rank) >= BAND_PIXELS;
}

static sard_status scatter_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *weights = binder_peek(b, n->inputs[1]);
    if (tensor_count(weights) == 0)
        return binder_bind_plain(b, n);
    scatter_task task = {.cpu = s->provider, .slabs = lay_out_slabs(s->provider, n, weights)};
    if (suits_planes(&task.slabs, binder_peek(b, n->inputs[0]))) {
        task.x = binder_read_dense(b, n->inputs[0]);
        task.filters = binder_scratch(b, SARD_FLOAT32, tensor_count(weights));
    } else {
        task.x = read_channels_last(b, n->inputs[0]);
    }
    TRY(measure(b, n, &task.window));
    if (s->parameters) {
        task.packed = binder_weights(b, *(const int32_t *)s->parameters);
    } else {
        task.weights = binder_read_dense(b, n->inputs[1]);
        task.repacked = binder_scratch(b, SARD_FLOAT32, packed_size(&task.slabs, true));
    }
    task.bias = binder_read_dense(b, node_input(n, 2));
    task.y = write_channels_last(b, n->outputs[0]);
    int64_t pixels = plan_bands(&task, binder_threads(b)) * tensor_span(task.x, 3, task.x->rank);
    if (!checked_multiply(pixels, product_columns(&task, task.slabs.width), &task.product_size) ||
        task.product_size > MAX_ELEMENTS)
        task.product_size = MAX_ELEMENTS; /* which cannot be allocated */
    task.products = binder_scratch(b, SARD_FLOAT32, binder_threads(b) * task.product_size);
    binder_emit(b, "conv_scatter", run_scatter, &task, sizeof task,
                2 * (double)tensor_count(task.x) * (double)(task.slabs.taps * task.slabs.outputs));
    return SARD_OK;
}

static bool scatter_accepts(const node *n) {
    return n->op == &op_conv_transpose && is_float32(n->inputs[1]);
}

static bool has_few_outputs(const provider *cpu, const node *n) {
    if (!is_fast_convolution(n, 5) || !list_is_all(node_ints(n, "strides"), 1))
        return false;
    const tensor *weights = &n->inputs[1]->facts;
    return n->inputs[1]->is_constant && node_int(n, "group") == 1 && weights->shape[1] >= 16 &&
           weights->shape[0] <= KERNELS(gemm, cpu)->lanes / 4 &&
           tensor_span(weights, 2, weights->rank) > 2;
}

static sard_status scatter_claim(preparer *p, node *n) {
    if (!scatter_accepts(n) && !has_few_outputs(p->provider, n))
        return SARD_OK;
    value *weights = n->inputs[1];
    const tensor *facts = &weights->facts;
    if (facts->rank < 3 || !can_pack_filters(n))
        return SARD_OK;
    step *s = preparer_add_step(p, &cpu_conv_scatter, n, sizeof(int32_t));
    slab_layout slabs = lay_out_slabs(p->provider, n, facts);
    if (!s)
        return fail_memory(p->error);
    int64_t form[] = {slabs.groups, slabs.is_reversed, slabs.width};
    void *packed;
    TRY(pack_float_weights(p, weights, form, sizeof form, packed_size(&slabs, false), s->parameters,
                           &packed));
    if (packed) {
        float *spare = memory_allocate(p->unit->memory.account, (size_t)slabs.size * sizeof(float));
        if (!spare)
            return fail_memory(p->error);
        pack_slabs(p->provider, &slabs, facts->data, packed, spare);
        memory_free(spare);
    }
    preparer_spend(p, weights);
    return SARD_OK;
}

const step_kind cpu_conv_scatter = {.name = "conv_scatter",
                                    .claim = scatter_claim,
                                    .accepts = scatter_accepts,
                                    .bind = scatter_bind};
