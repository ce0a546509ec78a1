/* What the operators that sample an image share. */
#ifndef OPS_IMAGE_SAMPLING_H
#define OPS_IMAGE_SAMPLING_H

#include "ops/core/op.h"

#include <math.h>

/* How many channels share one computation of where to sample. */
#define CHANNEL_BLOCK 64

static inline double real_at(const tensor *t, int64_t index) {
    return t->type == SARD_FLOAT32 ? ((const float *)t->data)[index]
                                   : element_float64(t->type, t->data, index);
}

static inline void set_real(const tensor *t, int64_t index, double number) {
    if (t->type == SARD_FLOAT32)
        ((float *)t->data)[index] = (float)number;
    else
        elements_write_float64(t->type, t->data, index, 1, &number);
}

/* Truncates, and brings any number into [low, high]. NaN gives `low`. */
static inline int64_t clamp_real(double number, int64_t low, int64_t high) {
    return number >= (double)high ? high : number > (double)low ? (int64_t)number : low;
}

/* Keys' cubic convolution kernel. */
static inline double cubic_weight(double distance, double a) {
    double d = fabs(distance);
    if (d >= 2)
        return 0;
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

#endif
