#include "ops/quantized/bias.h"

#include "ops/core/compose.h"

#include <math.h>

/* INFINITY unless the contents are known. */
static double largest_magnitude(builder *b, value *v) {
    if (v->is_constant && b->status == SARD_OK)
        b->status = value_load(b->owner->module, v, b->error);
    if (b->status != SARD_OK || !v->facts.data || v->facts.type != SARD_INT32)
        return INFINITY;
    double largest = 0;
    for (int64_t i = 0, count = tensor_count(&v->facts); i < count; i++)
        largest = fmax(largest, fabs((double)((const int32_t *)v->facts.data)[i]));
    return largest;
}

value *build_biased_sums(builder *b, value *sums, double largest_sum, value *bias, value *source) {
    if (largest_sum + largest_magnitude(b, source) <= INT32_MAX)
        return BUILD(b, op_add, sums, bias);
    sums = compose_cast(b, sums, SARD_INT64);
    return BUILD(b, op_add, sums, compose_cast(b, bias, SARD_INT64));
}
