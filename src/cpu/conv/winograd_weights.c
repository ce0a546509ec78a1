#include "cpu/conv/winograd_weights.h"

#include "cpu/conv/phases.h"
#include "cpu/conv/winograd_derived_kernels.h"
#include "cpu/matmul/gemm.h"
#include "cpu/steps.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    GROUP = WINOGRAD_GROUP,
    LEAST_CHANNELS = 8,
    MOST_PHASED_CHANNELS = 16,
    MOST_STRIDE = 4
};

/* The convolution as Winograd sees it: over the phases, if it has a stride. */
typedef struct filter_shape {
    int64_t outputs, inputs, taps, stride;
} filter_shape;

const winograd_form *winograd_form_of(const provider *cpu, int32_t variant) {
    return &KERNELS(winograd, cpu)->forms[variant == WINOGRAD_DERIVED ? 1 : variant];
}

static int64_t stride_of(const node *n) {
    int_list strides = node_ints(n, "strides");
    return strides.count > 0 ? strides.items[0] : 1;
}

static filter_shape filter_shape_of(const node *n) {
    const int64_t *sizes = n->inputs[1]->facts.shape, stride = stride_of(n);
    return (filter_shape){.outputs = sizes[0],
                          .inputs = sizes[1] * stride * stride,
                          .taps = divide_up(sizes[2], stride),
                          .stride = stride};
}

/* Returns NULL if the filters of an ungrouped Conv over two axes could suit some form. */
static const char *why_not_filters(const node *n) {
    const int64_t *sizes = n->inputs[1]->facts.shape, stride = stride_of(n);
    if (!n->inputs[1]->is_constant)
        return "its weights are not constant";
    if (sizes[2] != sizes[3] || !list_is_all(node_ints(n, "dilations"), 1))
        return "its kernel is dilated or not square";
    if (!list_is_all(node_ints(n, "strides"), stride) || stride > MOST_STRIDE ||
        (stride > 1 && sizes[1] > MOST_PHASED_CHANNELS))
        return "a stride must be small, the same on both axes, and over few channels";
    filter_shape shape = filter_shape_of(n);
    return min_i64(shape.outputs, shape.inputs) < LEAST_CHANNELS ? "it has too few channels" : NULL;
}

/* The size of the weights that the matmuls read. */
static int64_t streamed_floats(const provider *cpu, int32_t variant, const filter_shape *shape) {
    int64_t side = variant == WINOGRAD_DERIVED ? 3 : winograd_form_of(cpu, variant)->side;
    return side * side * gemm_packed_size(cpu, shape->inputs, shape->outputs);
}

/* Estimates a matmul's time on one core, with the weights coming from memory. */
static double matmul_cycles(const provider *cpu, double multiplications, int64_t weight_floats) {
    /* Processors that stop at AVX2 draw less from memory than later ones. */
    const double bytes_per_cycle = KERNELS(gemm, cpu)->lanes == 8 ? 6.5 : 10;
    double arithmetic = multiplications / (double)(2 * KERNELS(gemm, cpu)->lanes);
    double fetching = (double)weight_floats * sizeof(float) / bytes_per_cycle;
    return fmax(arithmetic, fetching) + fmin(arithmetic, fetching) / 4;
}

static double variant_cycles(const provider *cpu, int32_t variant, const filter_shape *shape,
                             const int64_t *extent) {
    const double cycles_per_point = 5;
    const winograd_form *form = winograd_form_of(cpu, variant);
    int64_t lanes = KERNELS(gemm, cpu)->lanes, size = form->side + 1 - form->taps;
    double tiles = (double)divide_up(extent[0], size) * (double)divide_up(extent[1], size);
    double points = tiles * (double)(form->side * form->side);
    double multiplications = points * (double)gemm_packed_size(cpu, shape->inputs, shape->outputs);
    int64_t vectors = divide_up(shape->inputs, lanes) + divide_up(shape->outputs, lanes);
    if (variant == WINOGRAD_DERIVED) {
        const struct winograd_derived_kernels *derived = KERNELS(winograd_derived, cpu);
        double lone_share = fmod(tiles, WINOGRAD_QUAD) / tiles;
        multiplications *= derived->cost + lone_share * (derived->lone_cost - derived->cost);
    }
    return matmul_cycles(cpu, multiplications, streamed_floats(cpu, variant, shape)) +
           points * (double)vectors * cycles_per_point;
}

static bool can_run(const provider *cpu, int32_t variant, const filter_shape *shape) {
    return winograd_form_of(cpu, variant)->taps == shape->taps &&
           (variant != WINOGRAD_DERIVED ||
            (shape->stride == 1 && KERNELS(winograd_derived, cpu)->multiply));
}

/* Returns -1 if no variant is estimated to beat the direct algorithm. */
static int32_t fastest_variant(const preparer *p, const node *n) {
    const provider *cpu = p->provider;
    filter_shape shape = filter_shape_of(n);
    const tensor *y = &n->outputs[0]->facts;
    int64_t extent[2];
    for (int i = 0; i < 2; i++) {
        extent[i] = y->rank == 4 ? dim_nominal(&p->unit->dims, y->shape[2 + i]) : -1;
        if (extent[i] <= 0)
            extent[i] = clamp_i64(4096 / shape.outputs, 7, 56); /* as networks tend to be */
    }
    int64_t direct = gemm_packed_size(cpu, tensor_span(&n->inputs[1]->facts, 1, 4), shape.outputs);
    double least =
        matmul_cycles(cpu, (double)extent[0] * (double)extent[1] * (double)direct, direct);
    /* Each variant takes more memory than those before it, so it must be clearly faster. */
    int32_t best = -1;
    for (int32_t i = -1; i < WINOGRAD_FORMS; i++) {
        int32_t variant = i < 0 ? WINOGRAD_DERIVED : i;
        double cycles =
            can_run(cpu, variant, &shape) ? variant_cycles(cpu, variant, &shape, extent) : INFINITY;
        if (cycles < 0.9 * least) {
            best = variant;
            least = cycles;
        }
    }
    return best;
}

int32_t winograd_choose(const preparer *p, const node *n) {
    const tensor *weights = &n->inputs[1]->facts;
    if (weights->rank != 4 || node_int(n, "group") != 1 || weights->shape[2] == 1)
        return -1;
    const char *reason = why_not_filters(n);
    int32_t variant = reason ? -1 : fastest_variant(p, n);
    if (variant < 0)
        decline_fusion(cpu_conv_winograd.name, n,
                       reason ? reason : "no form is estimated to beat the direct algorithm");
    return variant;
}

typedef struct points_job {
    const provider *cpu;
    const winograd_form *form;
    const filter_shape *shape;
    const float *filters;
    float *taps, *packed; /* there is a panel of taps for each worker */
} points_job;

static void pack_panel_of_points(const void *arguments, int64_t channel, int64_t end, int worker) {
    const points_job *job = arguments;
    const provider *cpu = job->cpu;
    const winograd_form *form = job->form;
    const filter_shape *shape = job->shape;
    int64_t inputs = shape->inputs, area = shape->taps * shape->taps, filter = inputs * area;
    int64_t group = channel / GROUP * GROUP, columns = end - channel;
    float *taps = job->taps + worker * KERNELS(gemm, cpu)->panel * filter;
    gemm_pack(cpu,
              &(gemm_source){.data = job->filters + channel * filter,
                             .taps = area,
                             .depth = inputs,
                             .columns = columns,
                             .tap_stride = 1,
                             .depth_stride = area,
                             .column_stride = filter},
              taps);
    form->weights(taps, job->packed + (group * form->side * form->side + channel - group) * inputs,
                  gemm_packed_size(cpu, inputs, min_i64(GROUP, shape->outputs - group)),
                  gemm_packed_size(cpu, inputs, columns));
}

static sard_status pack_points(preparer *p, const winograd_form *form, const tensor *weights,
                               const filter_shape *shape, float *packed) {
    int64_t filter = shape->inputs * shape->taps * shape->taps;
    int64_t panel = KERNELS(gemm, p->provider)->panel;
    int64_t columns = panel * min_i64(p->pool->threads, divide_up(shape->outputs, panel));
    int64_t phased = shape->stride > 1 ? shape->outputs : 0;
    float *taps = memory_allocate(p->unit->memory.account,
                                  (size_t)((columns + phased) * filter) * sizeof *taps);
    if (!taps)
        return fail_memory(p->error);
    float *filters = phased ? taps + columns * filter : weights->data;
    if (phased)
        phase_weights(weights, shape->stride, filters);
    points_job job = {.cpu = p->provider,
                      .form = form,
                      .shape = shape,
                      .filters = filters,
                      .taps = taps,
                      .packed = packed};
    parallel_ranges(p->pool, shape->outputs, panel, pack_panel_of_points, &job);
    memory_free(taps);
    return SARD_OK;
}

/* A block holds the direct filters, the gains and then the points. These are offsets in floats. */
typedef struct block_layout {
    int64_t gains, points;
} block_layout;

static block_layout lay_out(const provider *cpu, const tensor *weights, int64_t stride) {
    int64_t lanes = KERNELS(gemm, cpu)->lanes, line = MEMORY_ALIGNMENT / sizeof(float);
    int64_t gains = round_up(weights->shape[0], lanes) * tensor_span(weights, 1, 4);
    return (block_layout){.gains = gains,
                          .points = round_up(gains + weights->shape[1] * stride * stride, line)};
}

winograd_weights winograd_unpack(const provider *cpu, const node *n, int32_t variant,
                                 const tensor *weights, const float *packed) {
    block_layout layout = lay_out(cpu, weights, stride_of(n));
    return (winograd_weights){.direct = {.outputs = weights->shape[0],
                                         .channels = weights->shape[1],
                                         .kernel = weights->shape[2],
                                         .stride = stride_of(n),
                                         .packed = packed,
                                         .is_scaled = variant == WINOGRAD_DERIVED},
                              .gains = packed + layout.gains,
                              .points = packed + layout.points};
}

/* Weights that are not finite give gains that are not, so that every tile is computed directly. */
static void pack_direct(const provider *cpu, const direct_filters *filters, const float *weights,
                        const block_layout *layout, float *packed) {
    const float least_gain = 0x1p-40F; /* keeps the products with it normal */
    float *gains = packed + layout->gains, largest = FLT_MIN;
    memset(gains, 0, (size_t)(layout->points - layout->gains) * sizeof *gains);
    KERNELS(winograd_outliers, cpu)->pack(filters, weights, packed, gains);
    for (int64_t c = 0; c < filters->channels; c++)
        largest = fmaxf(largest, gains[c]);
    for (int64_t c = 0; c < filters->channels; c++)
        gains[c] = gains[c] / largest + least_gain;
    for (int64_t c = filters->channels; c < filters->channels * filters->stride * filters->stride;
         c++)
        gains[c] = gains[c - filters->channels];
}

sard_status winograd_pack(preparer *p, node *n, int32_t variant, int32_t *number) {
    const provider *cpu = p->provider;
    value *weights = n->inputs[1];
    filter_shape shape = filter_shape_of(n);
    block_layout layout = lay_out(cpu, &weights->facts, shape.stride);
    bool stores_points = variant != WINOGRAD_DERIVED;
    char form[] = {'w', 'i', 'n', 'o', (char)variant, (char)shape.stride};
    void *packed;
    TRY(pack_float_weights(p, weights, form, sizeof form,
                           layout.points +
                               (stores_points ? streamed_floats(cpu, variant, &shape) : 0),
                           number, &packed));
    if (packed) {
        winograd_weights parts = winograd_unpack(cpu, n, variant, &weights->facts, packed);
        pack_direct(cpu, &parts.direct, weights->facts.data, &layout, packed);
    }
    if (packed && stores_points)
        TRY(pack_points(p, winograd_form_of(cpu, variant), &weights->facts, &shape,
                        (float *)packed + layout.points));
    preparer_spend(p, weights);
    return SARD_OK;
}
