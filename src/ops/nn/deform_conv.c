#include "ops/nn/conv.h"

#include <math.h>

enum {
    OFFSETS = 2,
    BIAS,
    MASK
};

typedef struct deform_conv_parameters {
    window_parameters window;
    int64_t offset_group;
} deform_conv_parameters;

static const attribute_rule deform_conv_attributes[] = {
    WINDOW_RULES,
    RULE(deform_conv_parameters, offset_group, INT, .integer = 1),
    {0},
};

static sard_status deform_conv_infer(const op_call *call) {
    int64_t groups = ((const deform_conv_parameters *)call->parameters)->offset_group;
    TRY(conv_infer_inputs(call, 0, 1, BIAS));
    dim channels = call->inputs[0]->shape[1];
    if (groups < 1 || (dim_is_constant(channels) && channels % groups != 0))
        return op_fail(call, "offset_group is %" PRId64 ", but must divide the input's channels",
                       groups);
    tensor wanted = *call->outputs[0];
    int rank = wanted.rank - 2;
    wanted.shape[1] =
        dim_multiply(call->dims, dim_product(call->dims, call->inputs[1]->shape + 2, rank), groups);
    TRY(op_expect_shape(call, MASK, wanted.rank, wanted.shape));
    wanted.shape[1] = dim_multiply(call->dims, wanted.shape[1], rank);
    return op_expect_shape(call, OFFSETS, wanted.rank, wanted.shape);
}

/* Linear along every axis, with zeros round the plane. */
static double interpolate(const window *w, const double *plane, const double *point) {
    double sum = 0;
    for (unsigned corner = 0; corner < 1U << w->rank; corner++) {
        double weight = 1;
        int64_t at = 0;
        int i = 0;
        for (; i < w->rank; i++) {
            double pixel = floor(point[i]) + (corner >> i & 1);
            if (isnan(pixel))
                return NAN;
            if (pixel < 0 || pixel >= (double)w->axes[i].input)
                break;
            weight *= 1 - fabs(point[i] - pixel);
            at = at * w->axes[i].input + (int64_t)pixel;
        }
        sum += i == w->rank ? weight * plane[at] : 0;
    }
    return sum;
}

static void load_patches(const tiled_matmul *job, tile *patches) {
    const convolution *conv = job->context;
    const op_call *call = job->call;
    const window *w = &conv->w;
    const double *x = call->inputs[0]->data, *offsets = call->inputs[OFFSETS]->data;
    const double *mask = op_input(call, MASK) ? call->inputs[MASK]->data : NULL;
    int64_t channels_per_offset = call->inputs[0]->shape[1] /
                                  ((const deform_conv_parameters *)call->parameters)->offset_group;
    int64_t tap[MAX_SPATIAL], positions[TILE_SIZE][MAX_SPATIAL];
    for (int64_t j = 0; j < patches->columns; j++)
        window_split(w, false, patches->column + j, positions[j]);
    for (int64_t row = 0; row < patches->rows; row++) {
        int64_t depth = patches->row + row;
        int64_t plane = patches->batch * conv->group_channels + depth / conv->kernel_size;
        int64_t field = plane / channels_per_offset * conv->kernel_size + depth % conv->kernel_size;
        window_split(w, true, depth, tap);
        for (int64_t j = 0, column = patches->column; j < patches->columns; j++, column++) {
            double point[MAX_SPATIAL];
            for (int i = 0; i < w->rank; i++)
                point[i] = (double)(positions[j][i] * w->axes[i].stride - w->axes[i].pad_begin +
                                    tap[i] * w->axes[i].dilation) +
                           offsets[(field * w->rank + i) * job->columns + column];
            patches->reals[row][j] = interpolate(w, x + plane * conv->plane_size, point) *
                                     (mask ? mask[field * job->columns + column] : 1);
        }
    }
}

static double deform_conv_work(const op_call *call) {
    return ldexp(conv_work_with(call, call->inputs[1]), call->inputs[1]->rank);
}

static sard_status deform_conv_compute(const op_call *call) {
    return convolve(call, op_input(call, BIAS), load_patches);
}

const op_definition op_deform_conv = {
    .name = "DeformConv",
    .since = 19,
    .inputs = {3, 5},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT, LIKE(0)},
    .flags = OP_IN_FLOAT64,
    .attributes = deform_conv_attributes,
    .setup = window_setup,
    .infer = deform_conv_infer,
    .work = deform_conv_work,
    .compute = deform_conv_compute,
};
