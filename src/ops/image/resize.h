/* Resize is separable: along each axis, an output position is a weighted sum of a few inputs. */
#ifndef OPS_IMAGE_RESIZE_H
#define OPS_IMAGE_RESIZE_H

#include "ops/core/op.h"

enum {
    RESIZE_ROI = 1,
    RESIZE_SCALES,
    RESIZE_SIZES
}; /* the inputs */

typedef enum resize_mode {
    RESIZE_NEAREST,
    RESIZE_LINEAR,
    RESIZE_CUBIC
} resize_mode;

typedef enum resize_coordinates {
    COORDINATES_HALF_PIXEL,
    COORDINATES_HALF_PIXEL_SYMMETRIC,
    COORDINATES_PYTORCH_HALF_PIXEL,
    COORDINATES_ALIGN_CORNERS,
    COORDINATES_ASYMMETRIC,
    COORDINATES_CROP,
    COORDINATES_HALF_PIXEL_FOR_NN
} resize_coordinates;

typedef enum resize_rounding {
    ROUND_PREFER_FLOOR,
    ROUND_PREFER_CEIL,
    ROUND_FLOOR,
    ROUND_CEIL
} resize_rounding;

typedef enum resize_policy {
    POLICY_STRETCH,
    POLICY_NOT_LARGER,
    POLICY_NOT_SMALLER
} resize_policy;

typedef struct resize_parameters {
    int mode, coordinate_transformation_mode, nearest_mode, keep_aspect_ratio_policy;
    int64_t antialias, exclude_outside;
    float cubic_coeff_a, extrapolation_value;
    int_list axes;
} resize_parameters;

typedef struct resize_ratio {
    int64_t output, input;
} resize_ratio;

typedef struct resize_axis {
    dim input, output;
    /* The rest holds only where the sizes are constants and the output is not empty. */
    bool is_identity; /* then the axis is copied, whatever its taps say */
    bool in_float32;  /* coordinates that are not exact round as ONNX Runtime's do */
    int64_t taps;
    double scale;
    resize_ratio ratio; /* the exact scale where sizes gives it; else zeros */
    double roi_start, roi_end;
} resize_axis;

/* Fills an axis for each of the input's. It needs the contents of scales and sizes, and with
 * COORDINATES_CROP, for more than the output's sizes, those of roi. */
sard_status resize_measure(const op_call *call, resize_axis *axes);

/* Gives the `axis->taps` input positions, all in range, and the weights of an output position.
 * Returns false where the output is extrapolation_value instead. */
bool resize_taps(const resize_parameters *parameters, const resize_axis *axis, int64_t position,
                 int64_t *indices, double *weights);

/* For the mode nearest: the input position, worked out in integers, or -1 where the output is
 * extrapolation_value. Returns false where that would take a rounded scale or roi. */
bool resize_nearest_exactly(const resize_parameters *parameters, const resize_axis *axis,
                            int64_t position, int64_t *index);

/* Writes extrapolation_value as one element of a type that is neither a string nor complex. */
void resize_extrapolation(const resize_parameters *parameters, sard_type type, void *element);

/* The plain kernel. */
sard_status resize_compute(const op_call *call);

#endif
