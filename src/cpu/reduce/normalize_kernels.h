#ifndef CPU_REDUCE_NORMALIZE_KERNELS_H
#define CPU_REDUCE_NORMALIZE_KERNELS_H

#include "cpu/elementwise/epilogue.h"

/* Dense rows. The pointers are to row 0, also where `first` is a later one. */
typedef struct layer_rows {
    const float *x, *scale, *bias; /* `bias` may be NULL */
    float *y;
    /* Unless `residual` is NULL, x + residual is stored in `sum`, which may be `y`, and normalised.
     */
    const float *residual;
    float *sum;
    int64_t first, end, length;
    int64_t scale_stride, bias_stride; /* between rows */
    float epsilon;
    bool centers; /* LayerNormalization does, and RMSNormalization does not */
    const bound_epilogue *epilogue;
} layer_rows;

/* x / (bias + scale * the sum of the squares of the channels around it)^beta */
typedef struct lrn_window {
    int64_t channels, before, after;
    float scale, bias, beta;
} lrn_window;

struct normalize_kernels {
    void (*layer)(const layer_rows *rows);
    /* Over dense rows that are not empty. `y` may be `x`. */
    void (*softmax)(const float *x, float *y, int64_t rows, int64_t length, bool takes_log);
    /* Element i of column c is at i * stride + c. The sums run in another order than for rows. */
    void (*softmax_columns)(const float *x, float *y, int64_t columns, int64_t length,
                            int64_t stride, bool takes_log);
    /* `squares` has room for a pixel and both margins. */
    void (*lrn)(const lrn_window *window, const float *x, float *y, int64_t pixels, float *squares);
};

DECLARE_KERNELS(normalize);

#endif
