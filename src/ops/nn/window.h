/* The sliding window that convolution and pooling share. */
#ifndef OPS_NN_WINDOW_H
#define OPS_NN_WINDOW_H

#include "ops/core/op.h"

#define MAX_SPATIAL (MAX_RANK - 2)

typedef enum padding_mode {
    PADDING_EXPLICIT,
    PADDING_SAME_UPPER,
    PADDING_SAME_LOWER,
    PADDING_VALID
} padding_mode;

/* The parameters of Conv and of the pooling operators are this struct, or start with it. */
typedef struct window_parameters {
    int auto_pad; /* a padding_mode */
    int_list kernel_shape, strides, dilations, pads;
    int64_t group;
    int64_t ceil_mode; /* only pooling has it: no window of a convolution passes the padding */
} window_parameters;

#define WINDOW_RULES                                                                               \
    RULE(window_parameters, auto_pad, STRING, .choices = "NOTSET|SAME_UPPER|SAME_LOWER|VALID"),    \
        RULE(window_parameters, kernel_shape, INTS), RULE(window_parameters, strides, INTS),       \
        RULE(window_parameters, dilations, INTS), RULE(window_parameters, pads, INTS),             \
        RULE(window_parameters, group, INT, .integer = 1)

/* The rules of an operator that has no other attributes. */
extern const attribute_rule window_attributes[];

/* Output position o, at kernel position k, reads input o * stride - pad_begin + k * dilation. */
typedef struct window_axis {
    dim input, output, kernel;
    int64_t stride, dilation;
    int64_t pad_begin, pad_end; /* known only when the sizes are constants */
} window_axis;

typedef struct window {
    int rank;
    window_axis axes[MAX_SPATIAL];
} window;

/* An operator's `setup`: refuses sizes that are not positive, or too large to compute with. */
sard_status window_setup(const node *n, void *parameters, arena *memory, sard_error *error);

/* Fills a window, except for the output sizes and the padding that auto_pad implies. `x` has the
 * shape [N, C, spatial...]. `kernel` has a size for each spatial axis; NULL means kernel_shape. */
sard_status window_read(const op_call *call, const tensor *x, const dim *kernel, window *result);

/* Calls window_read, then fills in the outputs and the padding. Without `kernel` it measures a
 * pool, whose output may be empty. */
sard_status window_measure(const op_call *call, const tensor *x, const dim *kernel, window *result);

/* Gives `y` the shape [N, channels, outputs...]. */
void window_shape(const window *w, dim batch, dim channels, tensor *y);

/* The kernel positions, from `*first` up to `*end`, that fall inside the input. */
static inline void window_overlap(const window_axis *axis, int64_t position, int64_t *first,
                                  int64_t *end) {
    int64_t start = position * axis->stride - axis->pad_begin;
    *first = start < 0 ? divide_up(-start, axis->dilation) : 0;
    *end = start < axis->input ? divide_up(axis->input - start, axis->dilation) : 0;
    *end = max_i64(*first, min_i64(*end, axis->kernel));
}

/* The `work` of a convolution with these weights. */
static inline double conv_work_with(const op_call *call, const tensor *weights) {
    return (double)tensor_count(call->outputs[0]) * (double)tensor_span(weights, 1, weights->rank);
}

/* The shape rule of a convolution whose input, weights and optional bias are these inputs. */
sard_status conv_infer_inputs(const op_call *call, int x_index, int weight_index, int bias_index);

#endif
