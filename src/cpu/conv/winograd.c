/* Convolution by a small square kernel with fewer multiplications: transform tiles of the input,
 * multiply matrices for each point of the tile, and transform back. Tiles are anchored in each
 * sample. With few channels, a larger kernel with a stride is run over the input's phases.
 * A tile with an outlier is computed directly: see winograd_outliers_kernels.h. */
#include "base/os/machine.h"
#include "cpu/conv/phases.h"
#include "cpu/conv/winograd_derived_kernels.h"
#include "cpu/conv/winograd_weights.h"
#include "cpu/sharing.h"
#include "cpu/steps.h"

#include <math.h>
#include <string.h>

enum {
    GROUP = WINOGRAD_GROUP,
    /* Added to the stride between points, so that they do not share a cache set. */
    SKEW = 16,
    LEAST_OWN_TILES = 24 /* for each thread to take its own tiles, rather than its own groups */
};

typedef struct winograd_task {
    const provider *cpu;
    const winograd_form *form;
    const tensor *x, *y;
    const tensor *space;    /* per worker: a block's transformed inputs, a group's products */
    const tensor *energies; /* for each sample, of every pixel that its tiles cover */
    int64_t energy_height, energy_width;
    const float *zeros;
    winograd_weights weights;
    conv_geometry geometry;
    bool derives;
    int64_t size, points, output_channels;
    int64_t groups, group_channels; /* of the output; the second divides GROUP */
    int64_t depth;                  /* the channels, in whole vectors */
    int64_t tiles_across, sample_tiles, tiles, block_tiles;
    int64_t input_stride, product_stride; /* between points */
    int64_t *held_blocks;                 /* during a run, by worker */
    bound_epilogue epilogue;
} winograd_task;

/* Fills lines of the map of energies, by which outliers are found. */
static void measure_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const winograd_task *task = arguments;
    const conv_geometry *g = &task->geometry;
    for (int64_t line = begin; line < end; line++) {
        float *energies = (float *)task->energies->data + line * task->energy_width;
        memset(energies, 0, (size_t)task->energy_width * sizeof *energies);
        int64_t sample = line / task->energy_height;
        int64_t row = line % task->energy_height - g->height.pad_begin;
        if (row < 0 || row >= g->height.input)
            continue;
        const float *pixels = (const float *)task->x->data +
                              (sample * g->height.input + row) * g->width.input * g->channels;
        KERNELS(winograd_outliers, task->cpu)
            ->measure(pixels, g->width.input, g->channels, task->weights.gains,
                      energies + g->width.pad_begin);
    }
}

/* Where a tile's first output lies. */
typedef struct tile_place {
    int64_t sample, top, left;
} tile_place;

static tile_place place_of(const winograd_task *task, int64_t tile) {
    int64_t in_sample = tile % task->sample_tiles;
    return (tile_place){.sample = tile / task->sample_tiles,
                        .top = in_sample / task->tiles_across * task->size,
                        .left = in_sample % task->tiles_across * task->size};
}

static winograd_tile input_tile(const winograd_task *task, tile_place place) {
    const conv_geometry *g = &task->geometry;
    int64_t sample_size = g->height.input * g->width.input * g->channels;
    return (winograd_tile){.image = (float *)task->x->data + place.sample * sample_size,
                           .height = g->height.input,
                           .width = g->width.input,
                           .channels = g->channels,
                           .top = place.top - g->height.pad_begin,
                           .left = place.left - g->width.pad_begin};
}

static void transform_inputs(const winograd_task *task, int64_t first, float *inputs) {
    int64_t lanes = KERNELS(gemm, task->cpu)->lanes, quad = WINOGRAD_QUAD * lanes;
    for (int64_t i = 0; i < min_i64(task->block_tiles, task->tiles - first); i++) {
        winograd_tile tile = input_tile(task, place_of(task, first + i));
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
    int64_t depth = task->geometry.channels;
    int64_t packed_first = channel / GROUP * GROUP;
    int64_t point_floats =
        depth * round_up(min_i64(GROUP, task->output_channels - packed_first), kernels->lanes);
    gemm_block block = {.rows = tiles,
                        .columns = round_up(channels, kernels->lanes),
                        .taps = 1,
                        .depth = depth,
                        .a_stride = task->depth,
                        .b = task->weights.points +
                             (packed_first * task->points + channel - packed_first) * depth,
                        .c_stride = GROUP};
    for (int64_t point = 0; point < task->points; point++, block.b += point_floats) {
        if (task->group_channels < GROUP) { /* other threads read the weights in between */
            block.next = block.b + point_floats;
            block.next_bytes = depth * block.columns * (int64_t)sizeof(float);
        }
        block.a = inputs + point * task->input_stride;
        block.c = products + point * task->product_stride;
        kernels->multiply(&block);
    }
}

static void multiply_derived(const winograd_task *task, int64_t tiles, const float *inputs,
                             int64_t channel, int64_t channels, float *products) {
    derived_block block = {.tiles = tiles,
                           .depth = task->geometry.channels,
                           .inputs = inputs,
                           .point_stride = task->product_stride,
                           .tile_stride = GROUP};
    for (int64_t i = 0; i < channels; i += KERNELS(gemm, task->cpu)->lanes) {
        block.weights = task->weights.direct.packed + (channel + i) * 9 * block.depth;
        block.products = products + i;
        KERNELS(winograd_derived, task->cpu)->multiply(&block);
    }
}

/* Writes `count` channels of a tile's outputs: from its products, unless it has an outlier. */
static void write_tile(const winograd_task *task, tile_place place, int64_t channel, int64_t count,
                       const float *products) {
    const struct winograd_outliers_kernels *outliers = KERNELS(winograd_outliers, task->cpu);
    winograd_tile output = {.image = task->y->data,
                            .height = task->geometry.height.output,
                            .width = task->geometry.width.output,
                            .channels = task->output_channels,
                            .top = place.top,
                            .left = place.left};
    int64_t first_pixel = place.sample * output.height * output.width;
    int64_t energy_row = place.sample * task->energy_height + place.top;
    tile_energies energies = {.first = (const float *)task->energies->data +
                                       energy_row * task->energy_width + place.left,
                              .row_stride = task->energy_width,
                              .rows = min_i64(task->size, output.height - place.top),
                              .columns = min_i64(task->size, output.width - place.left)};
    if (outliers->has_outlier(task->form, &task->weights.direct, &energies))
        outliers->convolve(&(direct_tile){.filters = &task->weights.direct,
                                          .input = input_tile(task, place),
                                          .output = output,
                                          .first_pixel = first_pixel,
                                          .rows = energies.rows,
                                          .columns = energies.columns,
                                          .channel = channel,
                                          .count = count,
                                          .zeros = task->zeros,
                                          .epilogue = &task->epilogue});
    else
        task->form->output(&output, first_pixel, channel, count, products, task->product_stride,
                           &task->epilogue);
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
    float *products = inputs + task->points * task->input_stride;
    int64_t tiles = min_i64(task->block_tiles, task->tiles - first);
    int64_t channel = index % task->groups * task->group_channels;
    int64_t count = min_i64(task->group_channels, task->output_channels - channel);
    (task->derives ? multiply_derived : multiply_stored)(task, tiles, inputs, channel, count,
                                                         products);
    for (int64_t i = 0; i < tiles; i++)
        write_tile(task, place_of(task, first + i), channel, count, products + i * GROUP);
}

static sard_status run_winograd(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    winograd_task task = *(const winograd_task *)arguments;
    int64_t held_blocks[MAX_THREADS];
    for (int worker = 0; worker < runtime->pool->threads; worker++)
        held_blocks[worker] = -1;
    task.held_blocks = held_blocks;
    int64_t lines = task.geometry.batch * task.energy_height, cost = task.energy_width * task.depth;
    parallel_ranges(runtime->pool, lines, grain_for(lines, cost, runtime->pool->threads),
                    measure_rows, &task);
    parallel_for(runtime->pool, divide_up(task.tiles, task.block_tiles) * task.groups, run_group,
                 &task);
    return SARD_OK;
}

/* A block should fit in cache, but have enough tiles to be worth fetching the weights for. */
static int64_t choose_block_tiles(const winograd_task *task, int threads) {
    int64_t weight_floats = task->points * task->depth * task->output_channels;
    int64_t cached_floats = machine_cache_size() * 3 / 4 / (int64_t)sizeof(float);
    int64_t fitting = cached_floats / (task->points * (task->depth + GROUP));
    int64_t least = task->derives ? WINOGRAD_QUAD : weight_floats > 2 * cached_floats ? 54 : 18;
    int64_t blocks = divide_up(task->tiles, clamp_i64(fitting, least, 96));
    if (task->tiles >= LEAST_OWN_TILES * (int64_t)threads || blocks * task->groups < threads)
        blocks = round_up(blocks, threads);
    return round_up(divide_up(task->tiles, blocks), task->derives ? WINOGRAD_QUAD : 1);
}

/* Narrower groups repeat the input's transform, and smaller blocks the fetching of the weights. */
static void split_for_many(winograd_task *task, int threads) {
    const double transform_channels = 10, fetch_tiles = 2; /* that cost as much as these do */
    int64_t unit = task->derives ? WINOGRAD_QUAD : 1, most_tiles = choose_block_tiles(task, 1);
    double least = INFINITY;
    for (int64_t channels = GROUP; channels >= KERNELS(gemm, task->cpu)->panel; channels /= 2) {
        int64_t groups = divide_up(task->output_channels, channels);
        for (int64_t tiles = most_tiles; tiles > 0; tiles -= unit) {
            int64_t count = divide_up(task->tiles, tiles) * groups;
            int64_t groups_per_transform = min_i64(divide_up(count, threads), groups);
            double cost = ((double)tiles + fetch_tiles) * (double)channels +
                          (double)tiles * transform_channels / (double)groups_per_transform;
            double time = loop_time(count, cost, threads);
            if (time >= least)
                continue;
            least = time;
            task->block_tiles = tiles;
            task->groups = groups;
            task->group_channels = channels;
        }
    }
}

static sard_status winograd_bind(binder *b, const step *s) {
    static const char *const names[] = {"conv_winograd_2", "conv_winograd_3", "conv_winograd_4"};
    const node *n = s->nodes[0];
    const convolution_parameters *parameters = s->parameters;
    const tensor *weights = binder_peek(b, n->inputs[1]);
    winograd_task task = {.cpu = s->provider,
                          .weights = winograd_unpack(s->provider, n, parameters->variant, weights,
                                                     binder_weights(b, parameters->weights)),
                          .derives = parameters->variant == WINOGRAD_DERIVED,
                          .output_channels = weights->shape[0],
                          .groups = divide_up(weights->shape[0], GROUP),
                          .group_channels = GROUP};
    conv_geometry *g = &task.geometry;
    TRY(conv_geometry_measure(b, n, weights->shape + 2, g));
    task.x =
        g->width.stride > 1 ? read_phases(b, n->inputs[0], g) : read_channels_last(b, n->inputs[0]);
    int fused_nodes;
    task.y = convolution_bind_epilogue(b, s, &task.epilogue, &fused_nodes);
    task.form = winograd_form_of(s->provider, parameters->variant);
    task.points = task.form->side * task.form->side;
    task.size = task.form->side + 1 - task.form->taps;
    task.depth = round_up(g->channels, KERNELS(gemm, s->provider)->lanes);
    task.tiles_across = divide_up(g->width.output, task.size);
    int64_t tiles_down = divide_up(g->height.output, task.size);
    task.sample_tiles = task.tiles_across * tiles_down;
    task.energy_height = tiles_down * task.size + task.form->taps - 1;
    task.energy_width = task.tiles_across * task.size + task.form->taps - 1;
    task.energies = binder_scratch(b, SARD_FLOAT32,
                                   g->batch * task.energy_height * task.energy_width +
                                       KERNELS(gemm, s->provider)->lanes);
    task.zeros = binder_allocate(b, (size_t)g->channels, sizeof(float));
    task.tiles = g->batch * task.sample_tiles;
    task.block_tiles = choose_block_tiles(&task, binder_threads(b));
    double work = (double)(task.tiles * task.points) * (double)(task.depth * task.output_channels);
    if (binder_threads(b) >= MANY_THREADS && work >= 1 << 19)
        split_for_many(&task, binder_threads(b));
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

const step_kind cpu_conv_winograd = {
    .name = "conv_winograd", .claim = winograd_claim, .bind = winograd_bind};
