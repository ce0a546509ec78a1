/* The two ends of squeeze-and-excitation, which would each be a pass over a wide activation.
 *
 * The mean over an image is taken line by line, so that block.c can sum each line as it makes it.
 * The Mul by one number for each sample and channel joins the pointwise convolution after it. In a
 * large image it scales the weights, and otherwise its product exists only a band at a time. */
#include "cpu/conv/convolution.h"
#include "cpu/conv/depthwise_kernels.h"
#include "cpu/matmul/gemm.h"
#include "cpu/steps.h"
#include "ops/reduce/reduce.h"

enum {
    BAND_PIXELS = 96,      /* if the weights stay in cache */
    PIXELS_PER_OUTPUT = 8, /* from which the weights are far fewer than the inputs */
    LONGEST_SIDE = 1024    /* beyond which sums in order would be too coarse */
};

node *squeeze_of(const preparer *p, const value *image) {
    node *first = NULL;
    for (const use *u = image->uses; u; u = u->next)
        if (!first || u->reader->position < first->position)
            first = u->reader;
    bool averages = first && (first->op == &op_global_average_pool || first->op == &op_reduce_mean);
    if (!averages || !p->fuses || !preparer_is_free(p, first))
        return NULL;
    const value *axes = node_input(first, 1);
    return !axes || axes->is_constant ? first : NULL;
}

bool can_squeeze(binder *b, const node *pool) {
    const tensor *x = binder_peek(b, pool->inputs[0]);
    op_call call = binder_call(b, pool);
    uint32_t axes = 0;
    bool averages_image = pool->op == &op_global_average_pool ||
                          (reduce_axes(&call, &axes) == SARD_OK && axes == (1U << 2 | 1U << 3));
    return averages_image && tensor_count(x) > 0 &&
           max_i64(x->shape[2], x->shape[3]) <= LONGEST_SIDE;
}

/* Each of its items adds up `pixels` pixels. */
typedef struct sum_task {
    const struct depthwise_kernels *kernels;
    const tensor *x, *y;
    int64_t pixels, channels;
    float divisor;
} sum_task;

static void sum_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const sum_task *task = arguments;
    for (int64_t i = begin; i < end; i++)
        task->kernels->sum_pixels((float *)task->x->data + i * task->pixels * task->channels,
                                  task->pixels, task->channels, task->channels, task->divisor,
                                  (float *)task->y->data + i * task->channels);
}

static void emit_sums(binder *b, const char *kernel, sum_task task, int64_t count) {
    emit_ranges(b, kernel, sum_range, &task, sizeof task, count, task.pixels * task.channels,
                (double)(count * task.pixels * task.channels));
}

void squeeze_lines(binder *b, const provider *cpu, const node *pool, const tensor *line_sums) {
    const int64_t *shape = binder_peek(b, pool->inputs[0])->shape;
    sum_task task = {.kernels = KERNELS(depthwise, cpu),
                     .x = line_sums,
                     .y = binder_write(b, pool->outputs[0], NULL),
                     .pixels = shape[2],
                     .channels = shape[1],
                     .divisor = (float)(shape[2] * shape[3])};
    emit_sums(b, "squeeze", task, shape[0]);
}

static sard_status squeeze_bind(binder *b, const step *s) {
    if (!can_squeeze(b, s->nodes[0]))
        return cpu_reduce.bind(b, s);
    const tensor *x = read_channels_last(b, s->nodes[0]->inputs[0]);
    int64_t lines = x->shape[0] * x->shape[2];
    sum_task task = {.kernels = KERNELS(depthwise, s->provider),
                     .x = x,
                     .y = binder_scratch(b, SARD_FLOAT32, lines * x->shape[1]),
                     .pixels = x->shape[3],
                     .channels = x->shape[1],
                     .divisor = 1};
    emit_sums(b, "sum_lines", task, lines);
    squeeze_lines(b, s->provider, s->nodes[0], task.y);
    return SARD_OK;
}

const step_kind cpu_squeeze = {.name = "squeeze", .bind = squeeze_bind};

typedef struct scaled_task {
    const provider *cpu;
    const tensor *x, *scales, *y;
    const tensor *scaled; /* for each worker: a band of the input, or the weights */
    const float *weights;
    int64_t pixels, channels, band_pixels; /* the first are those of one sample */
    bool scales_weights;
    gemm_split split; /* of each sample if the weights are scaled, and otherwise of the batch */
    bound_epilogue epilogue;
} scaled_task;

static void scale_band(const scaled_task *task, int64_t row, int64_t end, float *band) {
    int64_t channels = task->channels;
    for (int64_t rows; row < end; row += rows, band += rows * channels) {
        int64_t sample = row / task->pixels;
        rows = min_i64(end, (sample + 1) * task->pixels) - row;
        KERNELS(depthwise, task->cpu)
            ->scale_pixels((float *)task->x->data + row * channels, rows, channels,
                           (float *)task->scales->data + sample * channels, band);
    }
}

static void convolve_piece(const void *arguments, int64_t index, int worker) {
    const scaled_task *task = arguments;
    float *band = worker_memory(task->scaled, worker);
    gemm_block block = {.taps = 1,
                        .depth = task->channels,
                        .a = band,
                        .a_stride = task->channels,
                        .c_stride = task->split.columns,
                        .epilogue = &task->epilogue};
    gemm_piece(&task->split, index, &block);
    block.b = task->weights + block.column * block.depth;
    for (int64_t end = block.row + block.rows; block.row < end; block.row += block.rows) {
        block.rows = divide_up(end - block.row, divide_up(end - block.row, task->band_pixels));
        block.c = (float *)task->y->data + block.row * block.c_stride + block.column;
        scale_band(task, block.row, block.row + block.rows, band);
        gemm_fetch_next_rows(&block, (float *)task->x->data + block.row * block.depth,
                             task->split.rows);
        gemm_multiply(task->cpu, block);
    }
}

static void scale_weights(const scaled_task *task, const gemm_block *block, int64_t sample,
                          float *scaled) {
    const struct gemm_kernels *gemm = KERNELS(gemm, task->cpu);
    tile_operand scales = {.data = (float *)task->scales->data + sample * block->depth,
                           .stride = 1};
    for (int64_t column = 0; column < block->columns; column += gemm->panel) {
        int64_t width = min_i64(gemm->panel, round_up(block->columns - column, gemm->lanes));
        tile_operand panel = {.data = task->weights + (block->column + column) * block->depth,
                              .stride = width,
                              .step = 1};
        KERNELS(elementwise, task->cpu)
            ->apply(&(epilogue_op){.code = EPILOGUE_MULTIPLY}, panel, scales,
                    scaled + column * block->depth, width, block->depth, width);
    }
}

static void convolve_by_scaled_weights(const void *arguments, int64_t index, int worker) {
    const scaled_task *task = arguments;
    float *weights = worker_memory(task->scaled, worker);
    gemm_block block = {.taps = 1,
                        .depth = task->channels,
                        .a_stride = task->channels,
                        .b = weights,
                        .c_stride = task->split.columns,
                        .epilogue = &task->epilogue};
    int64_t sample = gemm_piece(&task->split, index, &block);
    scale_weights(task, &block, sample, weights);
    block.row += sample * task->pixels;
    block.a = (float *)task->x->data + block.row * block.depth;
    block.c = (float *)task->y->data + block.row * block.c_stride + block.column;
    gemm_fetch_next_rows(&block, block.a, task->x->shape[0] * task->pixels);
    if (!block.next) {
        block.next = weights;
        block.next_bytes = 0;
    }
    KERNELS(gemm, task->cpu)->multiply(&block);
}

static sard_status run_scaled(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const scaled_task *task = arguments;
    parallel_for(runtime->pool, task->split.count,
                 task->scales_weights ? convolve_by_scaled_weights : convolve_piece, task);
    return SARD_OK;
}

/* Whether `scales` is [N, C, 1, 1] for an image `x` that is not empty. */
static bool scales_channels(const tensor *scales, const tensor *x) {
    return x->rank == 4 && scales->rank == 4 && scales->shape[0] == x->shape[0] &&
           scales->shape[1] == x->shape[1] && scales->shape[2] == 1 && scales->shape[3] == 1 &&
           tensor_count(x) > 0;
}

static sard_status scaled_bind(binder *b, const step *s) {
    value *const *factors = s->nodes[0]->inputs;
    const step conv = {.provider = s->provider,
                       .kind = &cpu_conv,
                       .nodes = s->nodes + 1,
                       .node_count = s->node_count - 1,
                       .parameters = s->parameters};
    int gate = scales_channels(binder_peek(b, factors[1]), binder_peek(b, factors[0]));
    if (!scales_channels(binder_peek(b, factors[gate]), binder_peek(b, factors[!gate]))) {
        decline_fusion(s->kind->name, s->nodes[0], "it does not scale each sample's channels");
        binder_bind_alone(b, s, 0);
        return binder_bind_part(b, &conv);
    }
    const tensor *weights = binder_peek(b, conv.nodes[0]->inputs[1]);
    scaled_task task = {
        .cpu = s->provider,
        .x = read_channels_last(b, factors[!gate]),
        .scales = binder_read_dense(b, factors[gate]),
        .weights = binder_weights(b, ((const convolution_parameters *)s->parameters)->weights),
        .channels = weights->shape[1]};
    task.pixels = tensor_span(task.x, 2, 4);
    /* Scaled weights round otherwise, so no batch may turn the Mul into one that is not fused. */
    const tensor *facts[] = {&factors[0]->facts, &factors[1]->facts};
    task.scales_weights = task.pixels >= PIXELS_PER_OUTPUT * weights->shape[0] &&
                          facts[0]->rank == facts[1]->rank &&
                          facts[0]->shape[0] == facts[1]->shape[0];
    int64_t samples = task.x->shape[0], matmuls = task.scales_weights ? samples : 1;
    task.split = gemm_split_work(s->provider, matmuls, samples / matmuls * task.pixels,
                                 weights->shape[0], task.channels, binder_threads(b));
    task.band_pixels =
        tensor_count(weights) <= GEMM_CACHED_FLOATS ? BAND_PIXELS : task.split.piece_rows;
    int64_t floats = task.scales_weights
                         ? gemm_packed_size(s->provider, task.channels, weights->shape[0])
                         : task.band_pixels * task.channels;
    task.scaled = binder_worker_space(b, (size_t)floats * sizeof(float));
    int fused_nodes;
    task.y = convolution_bind_epilogue(b, &conv, &task.epilogue, &fused_nodes);
    binder_emit(b, task.scales_weights ? "conv_scaled_weights" : "conv_pointwise_scaled",
                run_scaled, &task, sizeof task, convolution_flops(task.y, weights));
    return binder_bind_unfused(b, &conv, fused_nodes);
}

static bool may_be_scales(const value *v) {
    return v->facts.rank == 4 && v->facts.shape[2] == 1 && v->facts.shape[3] == 1;
}

/* Lets the plain convolution claim its nodes, then takes them into this step. */
static sard_status scaled_claim(preparer *p, node *n) {
    if (n->op != &op_mul || may_be_scales(n->inputs[0]) == may_be_scales(n->inputs[1]))
        return SARD_OK;
    node *conv = fusible_reader(p, cpu_conv_scaled.name, n->outputs[0], is_pointwise_convolution);
    if (!conv || conv->inputs[0] != n->outputs[0])
        return SARD_OK;
    TRY(cpu_conv.claim(p, conv));
    const step *part = preparer_step_of(p, conv);
    step *s = preparer_add_step(p, &cpu_conv_scaled, n, sizeof(convolution_parameters));
    if (!s)
        return fail_memory(p->error);
    *(convolution_parameters *)s->parameters = *(const convolution_parameters *)part->parameters;
    for (int k = 0; k < part->node_count; k++)
        TRY(preparer_take(p, s, part->nodes[k]));
    return SARD_OK;
}

const step_kind cpu_conv_scaled = {
    .name = "conv_scaled", .claim = scaled_claim, .bind = scaled_bind};
