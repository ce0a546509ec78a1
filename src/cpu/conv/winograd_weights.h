/* Which of Winograd's forms a convolution takes, and its weights in that form. */
#ifndef CPU_CONV_WINOGRAD_WEIGHTS_H
#define CPU_CONV_WINOGRAD_WEIGHTS_H

#include "cpu/conv/winograd_outliers_kernels.h"
#include "cpu/matmul/gemm_kernels.h"
#include "plan/prepare/prepare.h"

/* Output channels that go through every point before the next ones do. The weights lie by group,
 * then by point, each a packed matrix. */
#define WINOGRAD_GROUP GEMM_COLUMN_UNIT

/* A variant is the number of a form, or this: 3 taps and 6 points, with the weights as in
 * winograd_derived_kernels.h. */
#define WINOGRAD_DERIVED WINOGRAD_FORMS

const winograd_form *winograd_form_of(const provider *cpu, int32_t variant);

/* The fastest variant for a float32 Conv, or -1 for the direct algorithm. It goes by the model's
 * own sizes, or else its nominal ones, so that no input changes the algorithm. */
int32_t winograd_choose(const preparer *p, const node *n);

sard_status winograd_pack(preparer *p, node *n, int32_t variant, int32_t *number);

/* The parts of what winograd_pack gives. */
typedef struct winograd_weights {
    direct_filters direct;
    /* How much each channel of the input or of its phases counts in the outputs, up to 1. */
    const float *gains;
    const float *points; /* absent from WINOGRAD_DERIVED, which works from `direct` */
} winograd_weights;

winograd_weights winograd_unpack(const provider *cpu, const node *n, int32_t variant,
                                 const tensor *weights, const float *packed);

#endif
