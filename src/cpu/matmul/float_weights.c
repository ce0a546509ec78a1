/* Training with weight decay leaves some weights vanishingly small. Many processors take a hundred
 * times as long over a subnormal factor or result, so those weights are packed as zeros. */
#include "cpu/movement/copy_kernels.h"
#include "cpu/steps.h"

/* A tiny weight is dropped only beside one 2^60 times its size, so rounding hides the change. */
#define TINY 0x1p-100F
#define ORDINARY 0x1p-40F

static bool is_read_elsewhere(const value *weights) {
    const buffer *counted = weights->facts.buffer;
    return weights->use_count > 1 || !counted || counted->references > 1;
}

sard_status pack_float_weights(preparer *p, value *weights, const void *form, size_t form_size,
                               int64_t floats, int32_t *number, void **data) {
    TRY(preparer_pack(p, weights, form, form_size, (size_t)floats * sizeof(float), number, data));
    if (*data && p->fuses && !is_read_elsewhere(weights))
        KERNELS(copy, p->provider)
            ->drop_tiny(weights->facts.data, tensor_count(&weights->facts), TINY, ORDINARY);
    return SARD_OK;
}
