/* DeformConv of two axes: the patches of some pixels are sampled into a worker's memory, channels
 * last, and multiplied as any convolution's are. */
#include "cpu/conv/convolution.h"
#include "cpu/image/resize_kernels.h"
#include "cpu/matmul/gemm.h"
#include "cpu/steps.h"

#include <math.h>

enum {
    OFFSETS = 2,
    BIAS,
    MASK
};

#define PIECE_PIXELS 48

typedef struct deform_task {
    const provider *cpu;
    const tensor *x, *offsets, *mask, *y;
    const tensor *space; /* for each worker: the patches, then a table of their runs */
    const float *packed;
    conv_geometry geometry;
    int64_t taps, groups, offset_groups, pixels;
    bound_epilogue epilogue;
} deform_task;

/* Element `field` of a pixel, in the offsets or the mask as they lie. */
static double field_at(const tensor *t, const int64_t *place, int64_t field) {
    return ((const float *)t->data)[place[0] * t->strides[0] + field * t->strides[1] +
                                    place[1] * t->strides[2] + place[2] * t->strides[3]];
}

/* Lists the corners round a point that lie in the image. A NaN gives one whose weight is NaN. */
static int64_t weigh_corners(const conv_geometry *g, double y, double x, double scale,
                             int64_t *offsets, float *weights) {
    int64_t count = 0;
    for (int corner = 0; corner < 4; corner++) {
        double row = floor(y) + (corner >> 1), column = floor(x) + (corner & 1);
        if (isnan(row) || isnan(column) || !isfinite(scale)) {
            offsets[0] = 0;
            weights[0] = NAN;
            return g->height.input > 0 && g->width.input > 0;
        }
        if (row < 0 || row >= (double)g->height.input || column < 0 ||
            column >= (double)g->width.input)
            continue;
        offsets[count] = ((int64_t)row * g->width.input + (int64_t)column) * g->channels;
        weights[count++] = (float)((1 - fabs(y - row)) * (1 - fabs(x - column)) * scale);
    }
    return count;
}

static double tap_position(const window_axis *axis, int64_t position, int64_t tap) {
    return (double)(position * axis->stride - axis->pad_begin + tap * axis->dilation);
}

static void sample_patch(const deform_task *task, int64_t pixel, float *patch) {
    const conv_geometry *g = &task->geometry;
    int64_t line = pixel / g->width.output, channels = g->channels / task->offset_groups;
    int64_t place[] = {line / g->height.output, line % g->height.output, pixel % g->width.output};
    const float *image = (float *)task->x->data + place[0] * tensor_span(task->x, 1, 4);
    for (int64_t field = 0; field < task->offset_groups * task->taps; field++) {
        int64_t tap = field % task->taps, channel = field / task->taps * channels, offsets[4];
        double y = tap_position(&g->height, place[1], tap / g->width.kernel) +
                   field_at(task->offsets, place, 2 * field);
        double x = tap_position(&g->width, place[2], tap % g->width.kernel) +
                   field_at(task->offsets, place, 2 * field + 1);
        float weights[4];
        int64_t corners = weigh_corners(
            g, y, x, task->mask ? field_at(task->mask, place, field) : 1, offsets, weights);
        blend_pixels(KERNELS(resize, task->cpu), image + channel, channels, corners, offsets,
                     weights, patch + tap * g->channels + channel);
    }
}

static void convolve_piece(const void *arguments, int64_t index, int worker) {
    const deform_task *task = arguments;
    int64_t channels = task->geometry.channels, patch_size = task->taps * channels;
    float *patches = worker_memory(task->space, worker);
    const float **runs = (const float **)(patches + PIECE_PIXELS * patch_size);
    gemm_block block = {.rows = min_i64(PIECE_PIXELS, task->pixels - index * PIECE_PIXELS),
                        .columns = task->y->shape[1] / task->groups,
                        .taps = task->taps,
                        .depth = channels / task->groups,
                        .a_runs = runs,
                        .b = task->packed,
                        .c_stride = task->y->shape[1],
                        .epilogue = &task->epilogue,
                        .row = index * PIECE_PIXELS};
    for (int64_t row = 0; row < block.rows; row++)
        sample_patch(task, block.row + row, patches + row * patch_size);
    for (int64_t group = 0; group < task->groups; group++) {
        for (int64_t tap = 0; tap < task->taps; tap++)
            for (int64_t row = 0; row < block.rows; row++)
                runs[tap * block.rows + row] =
                    patches + row * patch_size + tap * channels + group * block.depth;
        block.column = group * block.columns;
        block.c = (float *)task->y->data + block.row * block.c_stride + block.column;
        KERNELS(gemm, task->cpu)->multiply(&block);
        block.b += gemm_packed_size(task->cpu, block.taps * block.depth, block.columns);
    }
}

static sard_status run_deform(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const deform_task *task = arguments;
    parallel_for(runtime->pool, divide_up(task->pixels, PIECE_PIXELS), convolve_piece, task);
    return SARD_OK;
}

static sard_status deform_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const convolution_parameters *parameters = s->parameters;
    const tensor *weights = binder_peek(b, n->inputs[1]);
    deform_task task = {.cpu = s->provider,
                        .x = read_channels_last(b, n->inputs[0]),
                        .offsets = binder_read(b, n->inputs[OFFSETS]),
                        .mask = binder_read(b, node_input(n, MASK)),
                        .packed = binder_weights(b, parameters->weights),
                        .taps = tensor_span(weights, 2, 4),
                        .groups = node_int(n, "group"),
                        .offset_groups = node_int(n, "offset_group")};
    TRY(conv_geometry_measure(b, n, weights->shape + 2, &task.geometry));
    int64_t strides[MAX_RANK];
    int fused_nodes;
    strides_channels_last(binder_peek(b, n->outputs[0]), strides);
    task.y = epilogue_bind(b, s, &parameters->chain, binder_read_dense(b, node_input(n, BIAS)),
                           strides, 1, &task.epilogue, &fused_nodes);
    task.pixels = tensor_count(task.y) / weights->shape[0];
    task.space = binder_worker_space(
        b, (size_t)(PIECE_PIXELS * task.taps) *
               ((size_t)task.geometry.channels * sizeof(float) + sizeof(float *)));
    binder_emit(b, "deform_conv", run_deform, &task, sizeof task,
                convolution_flops(task.y, weights));
    return binder_bind_unfused(b, s, fused_nodes);
}

static sard_status deform_claim(preparer *p, node *n) {
    if (n->op != &op_deform_conv || !is_float32(n->inputs[1]) || n->inputs[1]->facts.rank != 4 ||
        !can_pack_filters(n))
        return SARD_OK;
    convolution_parameters *parameters;
    TRY(convolution_claim(p, &cpu_deform_conv, n, &parameters));
    return pack_filters(p, n, &parameters->weights);
}

const step_kind cpu_deform_conv = {
    .name = "deform_conv", .claim = deform_claim, .bind = deform_bind};
