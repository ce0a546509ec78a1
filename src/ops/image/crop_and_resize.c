/* ONNX Runtime's CropAndResize, which is TensorFlow's with the channels first. A box is (top, left,
 * bottom, right), where 0 and 1 are the centres of the image's first and last pixels. */
#include "ops/image/roi_align.h"
#include "ops/image/sampling.h"

enum {
    IMAGES,
    BOXES,
    BATCH_INDICES,
    CROP_SIZE
};

enum {
    BILINEAR,
    NEAREST
};

typedef struct crop_and_resize_parameters {
    int mode;
    float extrapolation_value;
} crop_and_resize_parameters;

static const attribute_rule crop_and_resize_attributes[] = {
    RULE(crop_and_resize_parameters, mode, STRING, .choices = "bilinear|nearest"),
    RULE(crop_and_resize_parameters, extrapolation_value, FLOAT),
    {0},
};

static sard_status crop_and_resize_infer(const op_call *call) {
    TRY(op_expect_rank(call, IMAGES, 4, 4));
    TRY(op_expect_rank(call, BATCH_INDICES, 1, 1));
    dim count = call->inputs[BATCH_INDICES]->shape[0];
    TRY(op_expect_shape(call, BOXES, 2, (dim[]){count, 4}));
    TRY(op_expect_shape(call, CROP_SIZE, 1, (dim[]){2}));
    dim_list size;
    TRY(op_dims(call, CROP_SIZE, &size));
    for (int i = 0; i < 2; i++)
        if (dim_is_constant(size.items[i]) && size.items[i] < 1)
            return op_fail(call, "crop_size holds %" PRId64 ", but must be positive",
                           size.items[i]);
    tensor_set_shape(call->outputs[0], 4,
                     (dim[]){count, call->inputs[IMAGES]->shape[1], size.items[0], size.items[1]});
    return SARD_OK;
}

/* Along one axis, the two pixels that a sample lies between, and the weight of the second. */
typedef struct sample_axis {
    bool is_inside;
    int64_t low, high;
    double weight;
} sample_axis;

/* `axis` is 0 for height and 1 for width. The arithmetic is float32's, as in ONNX Runtime, since
 * its rounding decides whether a sample on the image's edge is inside. */
static sample_axis locate(const op_call *call, int64_t box, int axis, int64_t index) {
    int64_t last_pixel = call->inputs[IMAGES]->shape[2 + axis] - 1;
    int64_t last_index = call->outputs[0]->shape[2 + axis] - 1;
    float start = (float)real_at(call->inputs[BOXES], box * 4 + axis);
    float end = (float)real_at(call->inputs[BOXES], box * 4 + 2 + axis);
    float extent = (float)last_pixel, at = start * extent;
    if (last_index == 0)
        at = (start + end) / 2 * extent;
    else if (index == last_index)
        at = end * extent;
    else if (index > 0)
        at += (float)index * ((end - start) * extent / (float)last_index);
    if (!(at >= 0 && at <= extent))
        return (sample_axis){.is_inside = false};
    if (((const crop_and_resize_parameters *)call->parameters)->mode == NEAREST)
        at = roundf(at);
    return (sample_axis){.is_inside = true,
                         .low = clamp_real(at, 0, last_pixel),
                         .high = clamp_real(ceilf(at), 0, last_pixel),
                         .weight = at - floorf(at)};
}

/* A sample that falls on a pixel is that pixel, even if it is infinite. */
static double blend(double low, double high, double weight) {
    return weight == 0 ? low : low * (1 - weight) + high * weight;
}

static inline double sample_row(const tensor *x, int64_t row, sample_axis across) {
    return blend(real_at(x, row * x->shape[3] + across.low),
                 real_at(x, row * x->shape[3] + across.high), across.weight);
}

/* A position is one pixel of one crop, with all its channels. */
static void sample_positions(const void *arguments, int64_t first, int64_t end, int worker) {
    (void)worker;
    const op_call *call = arguments;
    const crop_and_resize_parameters *given = call->parameters;
    const tensor *x = call->inputs[IMAGES], *y = call->outputs[0];
    const tensor *indices = call->inputs[BATCH_INDICES];
    int64_t channels = y->shape[1], plane = tensor_span(y, 2, 4);
    for (int64_t position = first; position < end; position++) {
        int64_t box = position / plane, pixel = position % plane;
        int64_t image = element_int64(indices->type, indices->data, box);
        sample_axis down = locate(call, box, 0, pixel / y->shape[3]);
        sample_axis across = locate(call, box, 1, pixel % y->shape[3]);
        for (int64_t channel = 0; channel < channels; channel++) {
            int64_t top = (image * channels + channel) * x->shape[2];
            double sample = given->extrapolation_value;
            if (down.is_inside && across.is_inside)
                sample = blend(sample_row(x, top + down.low, across),
                               sample_row(x, top + down.high, across), down.weight);
            set_real(y, (box * channels + channel) * plane + pixel, sample);
        }
    }
}

static sard_status crop_and_resize_compute(const op_call *call) {
    const tensor *y = call->outputs[0];
    TRY(roi_align_check_indices(call));
    parallel_ranges(call->runtime->pool, tensor_count(y) / y->shape[1],
                    divide_up(8192, y->shape[1]), sample_positions, call);
    return SARD_OK;
}

const op_definition op_crop_and_resize = {
    .name = "CropAndResize",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {4, 4},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT, LIKE(0), TYPES_INDEX},
    .host_inputs = INPUT(CROP_SIZE),
    .attributes = crop_and_resize_attributes,
    .infer = crop_and_resize_infer,
    .compute = crop_and_resize_compute,
};
