/* The discrete Fourier transform of many lines of any length, in n log n steps. */
#ifndef OPS_SIGNAL_FFT_H
#define OPS_SIGNAL_FFT_H

#include "ops/core/op.h"

/* Where the lines of one side lie, counted in numbers of `parts` floats. Line (i, j) starts at
 * i * outer + j * inner. */
typedef struct lines {
    void *data;
    int parts;
    int64_t length, step, outer, inner;
} lines;

typedef struct transform {
    int64_t length; /* positive; input lines are cut or padded with zeros to it */
    lines in, out;
    int64_t line_count, inner_count;
    const void *window; /* or NULL */
    bool is_inverse;
    bool is_mirrored; /* the input is the first half of a real signal's spectrum */
} transform;

/* Each computes in its own type. */
sard_status transform_float32(const op_call *call, const transform *job);
sard_status transform_float64(const op_call *call, const transform *job);

/* Float32 data in float64 arithmetic. */
sard_status transform_widened(const op_call *call, const transform *job);

#endif
