/* Convolution by a small square kernel with fewer multiplications: transform tiles of the input,
 * multiply matrices for each point of the tile, and transform back. Tiles are anchored in each
 * sample. With few channels, a larger kernel with a stride is run over the input's phases. */
#include "cpu/kernels/winograd_derived.h"
#include "cpu/phases.h"
#include "cpu/steps.h"
#include "cpu/winograd_weights.h"

enum {
    GROUP = WINOGRAD_GROUP,
    /* Added to the stride between points, so that they do not share a cache set. */
    SKEW = 16,
    LEAST_OWN_TILES = 24, /* for each thread to take its own tiles, rather than its own groups */
    CACHED_FLOATS = 96 << 10
};

typedef struct winograd_task {
    const provider *cpu;
    const winograd_form *form;
    const tensor *x, *y;
    const tensor
        *space; /* for each worker: a block's transformed inputs, then a group's products */
    const float *packed;
    volume v;
    bool derives;
    int64_t size, points, output_channels, groups;
    int64_t depth; /* the channels, in whole vectors */
    int64_t tiles_across, sample_tiles, tiles, block_tiles;
    int64_t input_stride, product_stride; /* between points */
    int64_t *held_blocks;                 /* during a run, by worker */
    finish finish;
} winograd_task;

static void transform_inputs(const winograd_task *task, int64_t first, float *inputs) {
    const volume *v = &task->v;
    int64_t lanes = KERNELS(gemm, task->cpu)->lanes, quad = WINOGRAD_QUAD * lanes;
    winograd_tile tile = {NULL, v->height.input, v->width.input, v->channels};
    for (int64_t i = 0; i < min_i64(task->block_tiles, task->tiles - first); i++) {
        int64_t sample = (first + i) / task->sample_tiles, place = (first + i) % task->sample_tiles;
        tile.image = (float *)task->x->data + sample * tile.height * tile.width * tile.channels;
        tile.top = place / task->tiles_across * task->size - v->height.pad_begin;
        tile.left = place % task->tiles_across * task->size - v->width.pad_begin;
        int64_t in_quad = i % WINOGRAD_QUAD;
        if (task->derives)
            task->form->input(&tile,
                              inputs + (i - in_quad) * task->points * task->depth + in_quad * lanes,
                              quad, task->points * quad);
        else
            task->form->input(&tile, inputs + i * task->depth, task->input_stride, lanes);
    }
}

static void multiply_stored(const winograd_task *task, int64_t tiles, const float *inputs,
                            int64_t channel, int64_t channels, float *products) {
    const struct gemm_kernels *kernels = KERNELS(gemm, task->cpu);
    gemm_block block = {.rows = tiles,
                        .columns = round_up(channels, kernels->lanes),
                        .taps = 1,
                        .depth = task->v.channels,
                        .a_stride = task->depth,
                        .b = task->packed + channel * task->points * task->v.channels,
                        .c_stride = GROUP};
    for (int64_t point = 0; point < task->points; point++, block.b += block.depth * block.columns) {
        block.a = inputs + point * task->input_stride;
        block.c = products + point * task->product_stride;
        kernels->multiply(&block);
    }
}

static void multiply_derived(const winograd_task *task, int64_t tiles, const float *inputs,
                             int64_t channel, int64_t channels, float *products) {
    derived_block block = {tiles, task->v.channels, inputs, .point_stride = task->product_stride,
                           .tile_stride = GROUP};
    for (int64_t i = 0; i < channels; i += KERNELS(gemm, task->cpu)->lanes) {
        block.weights = task->packed + (channel + i) * 9 * block.depth;
        block.products = products + i;
        KERNELS(winograd_derived, task->cpu)->multiply(&block);
    }
}

static void finish_group(const winograd_task *task, int64_t first, const float *inputs,
                         int64_t channel, float *products) {
    const volume *v = &task->v;
    int64_t tiles = min_i64(task->block_tiles, task->tiles - first);
    int64_t channels = min_i64(GROUP, task->output_channels - channel);
    (task->derives ? multiply_derived : multiply_stored)(task, tiles, inputs, channel, channels,
                                                         products);
    winograd_tile tile = {task->y->data, v->height.output, v->width.output, task->output_channels};
    for (int64_t i = 0; i < tiles; i++) {
        int64_t sample = (first + i) / task->sample_tiles, place = (first + i) % task->sample_tiles;
        tile.top = place / task->tiles_across * task->size;
        tile.left = place % task->tiles_across * task->size;
        task->form->output(&tile, sample * tile.height * tile.width, channel, channels,
                           products + i * GROUP, task->product_stride, &task->finish);
    }
}

/* A worker transforms a block's inputs for itself, and keeps them for the block's next group. That
 * is cheaper than passing them between processors. */
static void run_group(const void *arguments, int64_t index, int worker) {
    const winograd_task *task = arguments;
    int64_t block = index / task->groups, first = block * task->block_tiles;
    float *inputs = worker_memory(task->space, worker);
    if (task->held_blocks[worker] != block)
        transform_inputs(task, first, inputs);
    task->held_blocks[worker] = block;
    finish_group(task, first, inputs, index % task->groups * GROUP,
                 inputs + task->points * task->input_stride);
}

static sard_status run_winograd(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    winograd_task task = *(const winograd_task *)arguments;
    int64_t held_blocks[MAX_THREADS];
    for (int worker = 0; worker < runtime->crew->threads; worker++)
        held_blocks[worker] = -1;
    task.held_blocks = held_blocks;
    parallel_for(runtime->crew, divide_up(task.tiles, task.block_tiles) * task.groups, run_group,
                 &task);
    return SARD_OK;
}

/* A block should fit in cache, but have enough tiles to be worth fetching the weights for. */
static int64_t choose_block_tiles(const winograd_task *task, int threads) {
    int64_t weight_floats = task->points * task->depth * task->output_channels;
    int64_t fitting = CACHED_FLOATS / (task->points * (task->depth + GROUP));
    int64_t least = task->derives                                ? WINOGRAD_QUAD
                    : weight_floats > 2 * (int64_t)CACHED_FLOATS ? 54
                                                                 : 18;
    int64_t blocks = divide_up(task->tiles, clamp_i64(fitting, least, 96));
    if (task->tiles >= LEAST_OWN_TILES * (int64_t)threads || blocks * task->groups < threads)
        blocks = round_up(blocks, threads);
    return round_up(divide_up(task->tiles, blocks), task->derives ? WINOGRAD_QUAD : 1);
}

static sard_status winograd_bind(binder *b, const step *s) {
    static const char *const names[] = {"conv_winograd_2", "conv_winograd_3", "conv_winograd_4"};
    const node *n = s->nodes[0];
    const convolution_parameters *parameters = s->parameters;
    const tensor *weights = binder_peek(b, n->inputs[1]);
    winograd_task task = {s->provider, .packed = binder_weights(b, parameters->weights),
                          .derives = parameters->variant == WINOGRAD_DERIVED,
                          .output_channels = weights->shape[0],
                          .groups = divide_up(weights->shape[0], GROUP)};
    volume *v = &task.v;
    TRY(volume_measure(b, n, weights->shape + 2, v));
    task.x =
        v->width.stride > 1 ? read_phases(b, n->inputs[0], v) : read_channels_last(b, n->inputs[0]);
    int fused_nodes;
    task.y = convolution_finish(b, s, &task.finish, &fused_nodes);
    task.form = winograd_form_of(s->provider, parameters->variant);
    task.points = task.form->side * task.form->side;
    task.size = task.form->side + 1 - task.form->taps;
    task.depth = round_up(v->channels, KERNELS(gemm, s->provider)->lanes);
    task.tiles_across = divide_up(v->width.output, task.size);
    task.sample_tiles = task.tiles_across * divide_up(v->height.output, task.size);
    task.tiles = v->batch * task.sample_tiles;
    task.block_tiles = choose_block_tiles(&task, binder_threads(b));
    task.input_stride = round_up(task.block_tiles * task.depth, 2 * (int64_t)SKEW) + SKEW;
    task.product_stride = task.block_tiles * GROUP + SKEW;
    task.space = binder_worker_space(
        b, (size_t)(task.points * (task.input_stride + task.product_stride)) * sizeof(float));
    binder_emit(b, task.derives ? "conv_winograd_derived" : names[task.size - 2], run_winograd,
                &task, sizeof task, convolution_flops(task.y, weights));
    return binder_bind_unfused(b, s, fused_nodes);
}

static sard_status winograd_claim(preparer *p, node *n) {
    int32_t variant = p->fuses && is_fast_convolution(n, 4) ? winograd_choose(p, n) : -1;
    if (variant < 0)
        return SARD_OK;
    convolution_parameters *parameters;
    TRY(convolution_claim(p, &cpu_conv_winograd, n, &parameters));
    parameters->variant = variant;
    return winograd_pack(p, n, variant, &parameters->weights);
}

const step_kind cpu_conv_winograd = {"conv_winograd", winograd_claim, NULL, winograd_bind};
