/* Winograd's rounding error in each output grows with the largest input of the whole tile, and a
 * NaN or an infinity reaches all of its outputs. These kernels find the tiles where that would
 * show, and compute them by the direct algorithm. */
#ifndef CPU_CONV_WINOGRAD_OUTLIERS_KERNELS_H
#define CPU_CONV_WINOGRAD_OUTLIERS_KERNELS_H

#include "cpu/conv/winograd_kernels.h"

/* The filters of a convolution before Winograd's transform. A stride above 1 means that the input
 * is given as its phases. */
typedef struct direct_filters {
    int64_t outputs, channels, kernel, stride;
    const float *packed; /* by vector of outputs, then channel, tap and lane */
    bool is_scaled;      /* tap (y, x) of a 3x3 kernel is stored times WINOGRAD_SMALL ^ (x + y) */
} direct_filters;

/* Part of a map with the energy of each pixel. It includes the padding, and a whole vector may be
 * read from any of its pixels. */
typedef struct tile_energies {
    const float *first;
    int64_t row_stride;
    int64_t rows, columns; /* the tile's outputs that lie in the result */
} tile_energies;

typedef struct direct_tile {
    const direct_filters *filters;
    winograd_tile input, output;
    int64_t first_pixel;   /* of the sample, in the whole result */
    int64_t rows, columns; /* the tile's outputs that lie in the result */
    int64_t channel, count;
    const float *zeros; /* one pixel of padding */
    const bound_epilogue *epilogue;
} direct_tile;

struct winograd_outliers_kernels {
    /* Packs dense `weights` for `filters`, and adds their magnitudes to `gains`, by channel. */
    void (*pack)(const direct_filters *filters, const float *weights, float *packed, float *gains);
    /* A pixel's energy is the sum of the squares of its channels, each times its gain. */
    void (*measure)(const float *pixels, int64_t count, int64_t channels, const float *gains,
                    float *energies);
    /* Whether the tile is not finite, or has an output whose window is far weaker than the rest. */
    bool (*has_outlier)(const winograd_form *form, const direct_filters *filters,
                        const tile_energies *tile);
    void (*convolve)(const direct_tile *tile);
};

DECLARE_KERNELS(winograd_outliers);

#endif
