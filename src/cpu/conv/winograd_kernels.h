/* The transforms of Winograd's convolution, on channels-last data. A tile has `side` squared
 * points, and for a square kernel of `taps`, side + 1 - taps outputs along each axis. */
#ifndef CPU_CONV_WINOGRAD_KERNELS_H
#define CPU_CONV_WINOGRAD_KERNELS_H

#include "cpu/elementwise/epilogue.h"

/* Six points are 0, +-SMALL, +-2 SMALL and infinity, which halves the error of the usual 1 and 2.
 * Four are 0, +-1 and infinity. */
#define WINOGRAD_SMALL 0.707106781F
#define WINOGRAD_NEAR_SCALE (-2.0F / 3) /* of the weights at +-SMALL */
#define WINOGRAD_FAR_SCALE (1.0F / 6)

#define WINOGRAD_SIDE 6 /* at most */
#define WINOGRAD_FORMS 4

/* One sample's pixels, and the place of a tile's first one, which may lie outside. */
typedef struct winograd_tile {
    float *image;
    int64_t height, width, channels;
    int64_t top, left;
} winograd_tile;

/* The points hold whole vectors. */
typedef struct winograd_form {
    int64_t side, taps;
    /* Turns `count` weights for each tap into as many for each point. */
    void (*weights)(const float *taps, float *points, int64_t point_stride, int64_t count);
    /* Transforms a tile's channels, a vector of them every `vector_stride` floats. Pixels outside
     * the image are 0. */
    void (*input)(const winograd_tile *tile, float *points, int64_t point_stride,
                  int64_t vector_stride);
    /* Writes `count` channels from `channel` on. `image` is the whole result here, and the tile's
     * sample starts at its row `first_pixel`. */
    void (*output)(const winograd_tile *tile, int64_t first_pixel, int64_t channel, int64_t count,
                   const float *points, int64_t point_stride, const bound_epilogue *bound);
} winograd_form;

struct winograd_kernels {
    winograd_form forms[WINOGRAD_FORMS]; /* those with fewer points first */
};

DECLARE_KERNELS(winograd);

#endif
