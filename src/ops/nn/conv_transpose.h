/* Windows that scatter. Input position i, at kernel position k, adds to the output position
 * i * stride - pad_begin + k * dilation, if there is one. */
#ifndef OPS_NN_CONV_TRANSPOSE_H
#define OPS_NN_CONV_TRANSPOSE_H

#include "ops/nn/window.h"

typedef struct conv_transpose_parameters {
    window_parameters window;
    int_list output_padding, output_shape;
} conv_transpose_parameters;

/* window_measure for ConvTranspose. `pad_end` is negative where the output is longer than the
 * kernel reaches. */
sard_status conv_transpose_measure(const op_call *call, const tensor *x, const dim *kernel,
                                   window *result);

/* The window by which a call of Col2Im scatters its blocks. */
sard_status col2im_window(const op_call *call, window *result);

/* The output's size before any padding is taken off. */
dim scatter_extent(dim_table *dims, const window_axis *axis);

/* Consecutive input elements of one plane, and where they land in an output plane. */
typedef struct scatter_run {
    int64_t from, to, to_step, count;
} scatter_run;

/* The run of one input row, along the last axis, at row-major kernel position `tap`. */
scatter_run scatter_row(const window *w, int64_t tap, int64_t row);

#endif
