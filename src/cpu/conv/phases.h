/* A convolution of stride s is one of stride 1 over the input's phases: each square of s by s
 * pixels becomes one pixel with s * s times the channels, and the kernel shrinks likewise. */
#ifndef CPU_CONV_PHASES_H
#define CPU_CONV_PHASES_H

#include "cpu/conv/convolution.h"

/* Emits the copy of a rank-4 input into its phases, channels-last and with the padding written out,
 * and makes `g` describe the convolution over those. Its kernel and stride are square. */
const tensor *read_phases(binder *b, const value *input, conv_geometry *g);

/* Rearranges [outputs, channels, k, k] as the dense weights of that convolution. */
void phase_weights(const tensor *weights, int64_t stride, float *result);

#endif
