/* The graphs of the self-check that launch the kernels for quantised models. */
#ifndef SESSION_GPU_CHECK_QUANTIZED_H
#define SESSION_GPU_CHECK_QUANTIZED_H

#include "ops/core/builder.h"

/* Writes floats from -1 to 1, or integers from -128 to 127, that depend only on the seed. */
void fill_randomly(const tensor *t, uint32_t seed);

/* Each builds a graph on the input, and gives its output. The first three take only float32. */
value *make_integer_conv(builder *b, value *x);
value *make_integer_depthwise(builder *b, value *x);
value *make_dynamic_mat_mul(builder *b, value *x);
value *make_mat_mul_nbits(builder *b, value *x);
value *make_embedding(builder *b, value *x);

#endif
