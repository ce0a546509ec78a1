/* The int32 bias of a quantised layer. Quantisers clip a bias that does not fit to the ends of
 * int32, where adding a sum of products to it would wrap around. */
#ifndef OPS_QUANTIZED_BIAS_H
#define OPS_QUANTIZED_BIAS_H

#include "ops/core/builder.h"

/* The largest product of two bytes, each less its zero point. */
#define LARGEST_BYTE_PRODUCT (255.0 * 255.0)

/* The exact total of int32 sums, of at most `largest_sum` in magnitude, and a bias that broadcasts
 * over them. It is int32 where that provably holds it, and else int64. `bias` is `source` or a
 * reshaping of it. */
value *build_biased_sums(builder *b, value *sums, double largest_sum, value *bias, value *source);

#endif
