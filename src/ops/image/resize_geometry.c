/* Works out Resize's output sizes, and which inputs each output position reads. */
#include "ops/image/resize.h"
#include "ops/image/sampling.h"

static bool is_given(const tensor *list) {
    return list && tensor_count(list) > 0;
}

static double rounded(const resize_axis *axis, double number) {
    return axis->in_float32 ? (float)number : number;
}

static sard_status list_axes(const op_call *call, dim_list *listed) {
    int_list axes = ((const resize_parameters *)call->parameters)->axes;
    int rank = call->inputs[0]->rank;
    if (axes.count > rank)
        return op_fail(call, "%" PRId64 " axes are listed, but the input has shape %s", axes.count,
                       SHAPE_OF(call->inputs[0]));
    listed->count = axes.count ? (int)axes.count : rank;
    for (int i = 0; i < listed->count; i++)
        listed->items[i] = axes.count ? axes.items[i] : i;
    uint32_t mask;
    return op_axes(call, listed, rank, &mask);
}

static sard_status apply_scale(const op_call *call, resize_axis *axis, float scale) {
    if (!(scale > 0 && scale <= (float)MAX_ELEMENTS))
        return op_fail(call, "scales holds %g, but must be positive and not above 2^48", scale);
    axis->scale = scale;
    if (truncf(scale) == scale) {
        axis->output = dim_multiply(call->dims, axis->input, (int64_t)scale);
    } else if (dim_is_constant(axis->input)) {
        /* In float32, as in ONNX's shape inference: 10 times 0.7 is 7. */
        axis->output = clamp_real((float)axis->input * scale, 0, MAX_ELEMENTS + 1);
    } else {
        axis->output = dim_fresh(call->dims);
    }
    return SARD_OK;
}

static sard_status apply_scales(const op_call *call, const dim_list *listed, resize_axis *axes) {
    const float *scales = call->inputs[RESIZE_SCALES]->data;
    for (int i = 0; i < listed->count; i++) {
        if (scales)
            TRY(apply_scale(call, &axes[listed->items[i]], scales[i]));
        else
            axes[listed->items[i]].output = dim_fresh(call->dims);
    }
    return SARD_OK;
}

static bool is_smaller(resize_ratio a, resize_ratio b) {
    return (__int128)a.output * b.input < (__int128)b.output * a.input;
}

/* Gives the listed axes, whose sizes are constants, the least or the greatest of their ratios. */
static void keep_aspect_ratio(int policy, const dim_list *listed, resize_axis *axes) {
    resize_ratio common = axes[listed->items[0]].ratio;
    for (int i = 1; i < listed->count; i++)
        if (is_smaller(axes[listed->items[i]].ratio, common) == (policy == POLICY_NOT_LARGER))
            common = axes[listed->items[i]].ratio;
    for (int i = 0; i < listed->count; i++) {
        resize_axis *axis = &axes[listed->items[i]];
        __int128 size = ((__int128)common.output * axis->input + common.input / 2) / common.input;
        axis->output = size > MAX_ELEMENTS ? MAX_ELEMENTS + 1 : (int64_t)size;
        axis->ratio = common;
    }
}

static sard_status apply_sizes(const op_call *call, const dim_list *listed, resize_axis *axes) {
    int policy = ((const resize_parameters *)call->parameters)->keep_aspect_ratio_policy;
    dim_list sizes;
    TRY(op_dims(call, RESIZE_SIZES, &sizes));
    bool is_constant = sizes.is_constant;
    for (int i = 0; i < listed->count; i++) {
        resize_axis *axis = &axes[listed->items[i]];
        axis->output = sizes.items[i];
        if (dim_is_constant(axis->output) && (axis->output < 0 || axis->output > MAX_ELEMENTS))
            return op_fail(call, "sizes holds %" PRId64 ", but must be from 0 to 2^48",
                           axis->output);
        is_constant &= dim_is_constant(axis->input);
        axis->ratio = axis->input ? (resize_ratio){.output = axis->output, .input = axis->input}
                                  : (resize_ratio){.output = 1, .input = 1};
    }
    if (policy != POLICY_STRETCH && is_constant)
        keep_aspect_ratio(policy, listed, axes);
    for (int i = 0; i < listed->count; i++) {
        resize_axis *axis = &axes[listed->items[i]];
        axis->scale = (double)axis->ratio.output / (double)axis->ratio.input;
        if (policy != POLICY_STRETCH && !is_constant)
            axis->output = dim_fresh(call->dims);
    }
    return SARD_OK;
}

static sard_status apply_roi(const op_call *call, const dim_list *listed, resize_axis *axes) {
    const tensor *roi = op_input(call, RESIZE_ROI);
    if (!roi || (roi->rank == 1 && roi->shape[0] == 0))
        return SARD_OK;
    TRY(op_expect_shape(call, RESIZE_ROI, 1, (dim[]){2 * listed->count}));
    for (int i = 0; roi->data && i < listed->count; i++) {
        axes[listed->items[i]].roi_start = real_at(roi, i);
        axes[listed->items[i]].roi_end = real_at(roi, listed->count + i);
    }
    return SARD_OK;
}

/* How much narrower the filter's steps are than the input's. */
static double filter_scale(const resize_parameters *parameters, const resize_axis *axis) {
    return parameters->antialias && axis->scale < 1 ? axis->scale : 1;
}

static sard_status finish_axis(const op_call *call, resize_axis *axis) {
    const resize_parameters *parameters = call->parameters;
    if (!dim_is_constant(axis->input) || !dim_is_constant(axis->output) || axis->output == 0)
        return SARD_OK;
    if (axis->input == 0)
        return op_fail(call, "an empty axis of the input %s cannot grow to %" PRId64,
                       SHAPE_OF(call->inputs[0]), axis->output);
    axis->is_identity = axis->scale == 1 && axis->roi_start == 0 && axis->roi_end == 1;
    axis->in_float32 = parameters->mode == RESIZE_NEAREST || call->inputs[0]->type != SARD_FLOAT64;
    axis->scale = rounded(axis, axis->scale);
    double radius = (parameters->mode == RESIZE_CUBIC ? 2 : 1) / filter_scale(parameters, axis);
    axis->taps =
        parameters->mode == RESIZE_NEAREST ? 1 : 2 * clamp_real(ceil(radius), 1, MAX_ELEMENTS);
    return SARD_OK;
}

sard_status resize_measure(const op_call *call, resize_axis *axes) {
    const resize_parameters *parameters = call->parameters;
    const tensor *x = call->inputs[0];
    dim_list listed;
    TRY(list_axes(call, &listed));
    for (int i = 0; i < x->rank; i++)
        axes[i] =
            (resize_axis){.input = x->shape[i], .output = x->shape[i], .scale = 1, .roi_end = 1};
    bool has_sizes = is_given(op_input(call, RESIZE_SIZES));
    if (x->rank > 0 && has_sizes == is_given(op_input(call, RESIZE_SCALES)))
        return op_fail(call, "exactly one of scales and sizes must be given");
    if (x->rank == 0)
        return SARD_OK;
    TRY(op_expect_shape(call, has_sizes ? RESIZE_SIZES : RESIZE_SCALES, 1, (dim[]){listed.count}));
    TRY(has_sizes ? apply_sizes(call, &listed, axes) : apply_scales(call, &listed, axes));
    if (parameters->coordinate_transformation_mode == COORDINATES_CROP)
        TRY(apply_roi(call, &listed, axes));
    for (int i = 0; i < x->rank; i++)
        TRY(finish_axis(call, &axes[i]));
    return SARD_OK;
}

static double cropped_coordinate(const resize_axis *axis, double position) {
    double last = (double)(axis->input - 1);
    if (axis->output == 1)
        return 0.5 * rounded(axis, axis->roi_start + axis->roi_end) * last;
    double moved = rounded(axis, position * rounded(axis, axis->roi_end - axis->roi_start));
    return rounded(axis, axis->roi_start * last) +
           rounded(axis, rounded(axis, moved * last) / (double)(axis->output - 1));
}

static double input_coordinate(int transformation, const resize_axis *axis, double position) {
    double centre = rounded(axis, (position + 0.5) / axis->scale), input = (double)axis->input;
    switch (transformation) {
    case COORDINATES_HALF_PIXEL_SYMMETRIC: {
        double adjustment =
            rounded(axis, (double)axis->output / rounded(axis, axis->scale * input));
        return rounded(axis, input / 2 * (1 - adjustment)) + (position + 0.5) / axis->scale - 0.5;
    }
    case COORDINATES_PYTORCH_HALF_PIXEL:
        return axis->output > 1 ? centre - 0.5 : 0;
    case COORDINATES_ALIGN_CORNERS:
        return axis->output > 1 ? position * (input - 1) / (double)(axis->output - 1) : 0;
    case COORDINATES_ASYMMETRIC:
        return position / axis->scale;
    case COORDINATES_CROP:
        return cropped_coordinate(axis, position);
    case COORDINATES_HALF_PIXEL_FOR_NN:
        return centre;
    default:
        return centre - 0.5;
    }
}

static double nearest(int rounding, double coordinate) {
    switch (rounding) {
    case ROUND_PREFER_FLOOR:
        return ceil(coordinate - 0.5);
    case ROUND_PREFER_CEIL:
        return floor(coordinate + 0.5);
    case ROUND_FLOOR:
        return floor(coordinate);
    default:
        return ceil(coordinate);
    }
}

bool resize_taps(const resize_parameters *parameters, const resize_axis *axis, int64_t position,
                 int64_t *indices, double *weights) {
    if (parameters->mode == RESIZE_NEAREST &&
        resize_nearest_exactly(parameters, axis, position, indices)) {
        bool is_inside = indices[0] >= 0;
        indices[0] = is_inside ? indices[0] : 0;
        weights[0] = 1;
        return is_inside;
    }
    int transformation = parameters->coordinate_transformation_mode;
    int64_t last = axis->input - 1;
    double coordinate = rounded(axis, input_coordinate(transformation, axis, (double)position));
    bool is_inside =
        transformation != COORDINATES_CROP || (coordinate >= 0 && coordinate <= (double)last);
    if (!is_inside)
        coordinate = 0;
    if (parameters->mode == RESIZE_NEAREST) {
        indices[0] = clamp_real(nearest(parameters->nearest_mode, coordinate), 0, last);
        weights[0] = 1;
        return is_inside;
    }
    int64_t first = clamp_real(floor(coordinate), -MAX_ELEMENTS, MAX_ELEMENTS) - axis->taps / 2 + 1;
    double sum = 0;
    for (int64_t i = 0; i < axis->taps; i++) {
        double distance = ((double)(first + i) - coordinate) * filter_scale(parameters, axis);
        indices[i] = clamp_i64(first + i, 0, last);
        weights[i] = parameters->mode == RESIZE_CUBIC
                         ? cubic_weight(distance, parameters->cubic_coeff_a)
                         : fmax(0, 1 - fabs(distance));
        if (parameters->exclude_outside && indices[i] != first + i)
            weights[i] = 0;
        sum += weights[i];
    }
    for (int64_t i = 0; sum != 0 && i < axis->taps; i++)
        weights[i] /= sum;
    return is_inside;
}
