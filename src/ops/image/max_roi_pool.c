#include "ops/image/sampling.h"

typedef struct max_roi_pool_parameters {
    int_list pooled_shape;
    float spatial_scale;
} max_roi_pool_parameters;

static const attribute_rule max_roi_pool_attributes[] = {
    RULE(max_roi_pool_parameters, pooled_shape, INTS, .is_required = true),
    RULE(max_roi_pool_parameters, spatial_scale, FLOAT, .real = 1),
    {0},
};

static sard_status max_roi_pool_infer(const op_call *call) {
    int_list pooled = ((const max_roi_pool_parameters *)call->parameters)->pooled_shape;
    if (pooled.count != 2 || pooled.items[0] < 1 || pooled.items[1] < 1)
        return op_fail(call, "pooled_shape must be a positive height and width");
    TRY(op_expect_rank(call, 0, 4, 4));
    TRY(op_expect_rank(call, 1, 2, 2));
    dim count = call->inputs[1]->shape[0];
    TRY(op_expect_shape(call, 1, 2, (dim[]){count, 5}));
    tensor_set_shape(call->outputs[0], 4,
                     (dim[]){count, call->inputs[0]->shape[1], pooled.items[0], pooled.items[1]});
    return SARD_OK;
}

/* The pixels of a bin along an axis, 0 for height and 1 for width. The arithmetic is float32,
 * because its rounding decides on which side of an edge a pixel falls. */
static void bin_range(const op_call *call, int64_t roi, int axis, int64_t bin, int64_t *range) {
    float scale = ((const max_roi_pool_parameters *)call->parameters)->spatial_scale;
    float start = roundf((float)real_at(call->inputs[1], roi * 5 + 2 - axis) * scale);
    float end = roundf((float)real_at(call->inputs[1], roi * 5 + 4 - axis) * scale);
    float width = fmaxf(end - start + 1, 1) / (float)call->outputs[0]->shape[2 + axis];
    int64_t size = call->inputs[0]->shape[2 + axis];
    range[0] = clamp_real(start + floorf((float)bin * width), 0, size);
    range[1] = clamp_real(start + ceilf((float)(bin + 1) * width), 0, size);
}

/* Pools one bin of one region, in every channel. */
static void pool_bin(const void *arguments, int64_t index, int worker) {
    (void)worker;
    const op_call *call = arguments;
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    int64_t bins = y->shape[2] * y->shape[3], roi = index / bins, bin = index % bins;
    int64_t sample = (int64_t)real_at(call->inputs[1], roi * 5), rows[2], columns[2];
    int64_t width = x->shape[3], plane_size = x->shape[2] * width;
    const float *floats = x->type == SARD_FLOAT32 ? x->data : NULL;
    bin_range(call, roi, 0, bin / y->shape[3], rows);
    bin_range(call, roi, 1, bin % y->shape[3], columns);
    for (int64_t channel = 0; channel < y->shape[1]; channel++) {
        int64_t plane = (sample * x->shape[1] + channel) * plane_size;
        double largest = rows[0] < rows[1] && columns[0] < columns[1] ? -INFINITY : 0;
        bool has_nan = false;
        for (int64_t row = rows[0]; row < rows[1]; row++) {
            for (int64_t column = columns[0]; column < columns[1]; column++) {
                int64_t at = plane + row * width + column;
                double number = floats ? floats[at] : real_at(x, at);
                largest = number > largest ? number : largest;
                has_nan |= isnan(number) != 0;
            }
        }
        set_real(y, (roi * y->shape[1] + channel) * bins + bin, has_nan ? NAN : largest);
    }
}

static double max_roi_pool_work(const op_call *call) {
    return (double)tensor_count(call->outputs[0]) * (double)tensor_span(call->inputs[0], 2, 4);
}

static sard_status max_roi_pool_compute(const op_call *call) {
    const tensor *y = call->outputs[0];
    int64_t batch = call->inputs[0]->shape[0];
    for (int64_t roi = 0; roi < y->shape[0]; roi++) {
        double index = real_at(call->inputs[1], roi * 5);
        if (!(index >= 0 && index < (double)batch))
            return op_fail(call, "a region has the batch index %g, but the batch size is %" PRId64,
                           index, batch);
    }
    parallel_for(call->runtime->pool, tensor_count(y) / y->shape[1], pool_bin, call);
    return SARD_OK;
}

const op_definition op_max_roi_pool = {
    .name = "MaxRoiPool",
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT, LIKE(0)},
    .attributes = max_roi_pool_attributes,
    .infer = max_roi_pool_infer,
    .work = max_roi_pool_work,
    .compute = max_roi_pool_compute,
};
