/* A separable triangle filter that widens when it shrinks a picture. Models are trained on Pillow's
 * pixels, so this rounds where Pillow does: the weights to 22 bits, and each pass to 8. */
#include "image/image.h"

#include "frontend/failure.h"

#include <math.h>
#include <stdlib.h>

enum {
    WEIGHT_BITS = 22
};

/* How one axis of the window maps to the source. */
typedef struct axis_map {
    int source_size;
    int64_t scaled_size;
    int64_t start;
    int count;
} axis_map;

typedef struct tap_range {
    int first, end;
} tap_range;

static double scale_of(const axis_map *axis) {
    return axis->source_size / (double)axis->scaled_size;
}

static double radius_of(const axis_map *axis) {
    return fmax(scale_of(axis), 1);
}

static double centre_of(const axis_map *axis, int position) {
    return ((double)(axis->start + position) + 0.5) * scale_of(axis);
}

static tap_range taps_of(const axis_map *axis, int position) {
    double centre = centre_of(axis, position);
    return (tap_range){(int)fmax(centre - radius_of(axis) + 0.5, 0),
                       (int)fmin(centre + radius_of(axis) + 0.5, axis->source_size)};
}

static double triangle(const axis_map *axis, int position, int tap) {
    return fmax(1 - fabs((tap - centre_of(axis, position) + 0.5) * (1 / radius_of(axis))), 0);
}

static void compute_weights(const axis_map *axis, int position, tap_range taps, int32_t *weights) {
    double total = 0;
    for (int tap = taps.first; tap < taps.end; tap++)
        total += triangle(axis, position, tap);
    for (int tap = taps.first; tap < taps.end; tap++)
        weights[tap - taps.first] =
            (int32_t)floor(0.5 + triangle(axis, position, tap) / total * (1 << WEIGHT_BITS));
}

static uint8_t weighted_sum(const uint8_t *samples, size_t step, const int32_t *weights,
                            int count) {
    int32_t sum = 1 << (WEIGHT_BITS - 1);
    for (int tap = 0; tap < count; tap++)
        sum += samples[(size_t)tap * step] * weights[tap];
    sum >>= WEIGHT_BITS;
    return (uint8_t)(sum > UINT8_MAX ? UINT8_MAX : sum);
}

/* Distances in samples between neighbours along the filtered axis, and across it. */
typedef struct pass_steps {
    size_t along, across;
} pass_steps;

static pass_steps steps_of(const image *picture, bool is_vertical) {
    size_t pixel = (size_t)picture->channels;
    size_t row = pixel * (size_t)picture->width;
    return is_vertical ? (pass_steps){row, pixel} : (pass_steps){pixel, row};
}

/* Filters the given `lines` of the source: rows, or columns if `is_vertical`. The source lacks the
 * first `skipped` samples of each. */
static sard_status filter_axis(const image *source, const axis_map *axis, bool is_vertical,
                               tap_range lines, int skipped, image *result, sard_error *error) {
    int line_count = lines.end - lines.first;
    TRY(image_create(is_vertical ? line_count : axis->count, is_vertical ? axis->count : line_count,
                     source->channels, result, error));
    int32_t *weights = calloc(2 * (size_t)ceil(radius_of(axis)) + 1, sizeof *weights);
    if (!weights) {
        image_free(result);
        return OUT_OF_MEMORY(error);
    }
    pass_steps from = steps_of(source, is_vertical);
    pass_steps to = steps_of(result, is_vertical);
    for (int position = 0; position < axis->count; position++) {
        tap_range taps = taps_of(axis, position);
        compute_weights(axis, position, taps, weights);
        const uint8_t *first = source->pixels + (size_t)(taps.first - skipped) * from.along +
                               (size_t)lines.first * from.across;
        uint8_t *target = result->pixels + (size_t)position * to.along;
        for (size_t line = 0; line < (size_t)line_count; line++)
            for (size_t channel = 0; channel < (size_t)source->channels; channel++)
                target[line * to.across + channel] =
                    weighted_sum(first + line * from.across + channel, from.along, weights,
                                 taps.end - taps.first);
    }
    free(weights);
    return SARD_OK;
}

sard_status image_resize(const image *source, int64_t width, int64_t height, image_window window,
                         image *result, sard_error *error) {
    axis_map columns = {.source_size = source->width,
                        .scaled_size = width,
                        .start = window.left,
                        .count = window.width};
    axis_map rows = {.source_size = source->height,
                     .scaled_size = height,
                     .start = window.top,
                     .count = window.height};
    /* The order changes the rounding. Pillow 13 starts with the height when that loses over twice
     * as many pixels as the width. */
    int64_t lost_rows = source->height - height;
    bool is_vertical = lost_rows > 0 && lost_rows > 2 * (source->width - width);
    const axis_map *first = is_vertical ? &rows : &columns;
    const axis_map *second = is_vertical ? &columns : &rows;
    tap_range needed = {taps_of(second, 0).first, taps_of(second, second->count - 1).end};
    image halfway;
    TRY(filter_axis(source, first, is_vertical, needed, 0, &halfway, error));
    sard_status status = filter_axis(&halfway, second, !is_vertical, (tap_range){0, first->count},
                                     needed.first, result, error);
    image_free(&halfway);
    return status;
}
