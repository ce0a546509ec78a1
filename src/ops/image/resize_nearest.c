/* Nearest Resize in integers. A coordinate is often a whole number or a half, where the least
 * rounding error would pick the neighbouring pixel. */
#include "ops/image/resize.h"

#include <math.h>

/* A roi counts as exact if it is a multiple of 1 / ROI_UNIT, up to ROI_LIMIT. Any other stands for
 * a number such as 0.7, which its float only comes near. */
#define ROI_UNIT 65536
#define ROI_LIMIT 256

/* Sizes are at most 2^48, so no term here passes 2^124. The denominator is positive. */
typedef struct fraction {
    __int128 numerator, denominator;
} fraction;

static fraction over(__int128 numerator, __int128 denominator) {
    return (fraction){.numerator = numerator, .denominator = denominator};
}

static bool is_exact_bound(double bound) {
    return fabs(bound) <= ROI_LIMIT && trunc(bound * ROI_UNIT) == bound * ROI_UNIT;
}

static bool is_exact(int transformation, const resize_axis *axis) {
    if (transformation == COORDINATES_CROP)
        return is_exact_bound(axis->roi_start) && is_exact_bound(axis->roi_end);
    return transformation == COORDINATES_ALIGN_CORNERS || axis->ratio.input > 0;
}

static fraction cropped_coordinate(const resize_axis *axis, __int128 position) {
    int64_t start = (int64_t)(axis->roi_start * ROI_UNIT),
            end = (int64_t)(axis->roi_end * ROI_UNIT);
    __int128 last = axis->input - 1, steps = axis->output - 1;
    if (steps == 0)
        return over((start + end) * last, 2 * (__int128)ROI_UNIT);
    return over((start * (steps - position) + end * position) * last, steps * ROI_UNIT);
}

static fraction input_coordinate(int transformation, const resize_axis *axis, __int128 position) {
    /* The scale is up / down, and the centre of the output's pixel lies at centre / (2 up). */
    __int128 up = axis->ratio.output, down = axis->ratio.input, centre = (2 * position + 1) * down;
    switch (transformation) {
    case COORDINATES_HALF_PIXEL_SYMMETRIC:
        return over(axis->input * up - axis->output * down + centre - up, 2 * up);
    case COORDINATES_PYTORCH_HALF_PIXEL:
        return axis->output > 1 ? over(centre - up, 2 * up) : over(0, 1);
    case COORDINATES_ALIGN_CORNERS:
        return axis->output > 1 ? over(position * (axis->input - 1), axis->output - 1) : over(0, 1);
    case COORDINATES_ASYMMETRIC:
        return over(position * down, up);
    case COORDINATES_CROP:
        return cropped_coordinate(axis, position);
    case COORDINATES_HALF_PIXEL_FOR_NN:
        return over(centre, 2 * up);
    default:
        return over(centre - up, 2 * up);
    }
}

static bool rounds_up(int rounding, fraction rest) {
    switch (rounding) {
    case ROUND_PREFER_FLOOR:
        return 2 * rest.numerator > rest.denominator;
    case ROUND_PREFER_CEIL:
        return 2 * rest.numerator >= rest.denominator;
    case ROUND_FLOOR:
        return false;
    default:
        return rest.numerator > 0;
    }
}

bool resize_nearest_exactly(const resize_parameters *parameters, const resize_axis *axis,
                            int64_t position, int64_t *index) {
    int transformation = parameters->coordinate_transformation_mode;
    if (!is_exact(transformation, axis))
        return false;
    fraction x = input_coordinate(transformation, axis, position);
    int64_t last = axis->input - 1;
    if (x.numerator < 0 || x.numerator > last * x.denominator)
        *index = transformation == COORDINATES_CROP ? -1 : x.numerator < 0 ? 0 : last;
    else
        *index =
            (int64_t)(x.numerator / x.denominator) +
            rounds_up(parameters->nearest_mode, over(x.numerator % x.denominator, x.denominator));
    return true;
}
