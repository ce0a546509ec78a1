/* The signal operators take their sizes as single integers. */
#ifndef OPS_SIGNAL_SIZE_H
#define OPS_SIGNAL_SIZE_H

#include "ops/core/op.h"

/* Reads a host input that must be at least `least`. Leaves `size` alone if it is left out. */
static inline sard_status read_size(const op_call *call, int index, const char *name, int64_t least,
                                    dim *size) {
    const tensor *input = op_input(call, index);
    if (!input)
        return SARD_OK;
    TRY(op_expect_scalar(call, index));
    *size = input->data ? element_int64(input->type, input->data, 0) : dim_fresh(call->dims);
    if (op_known(call, index) && (*size < least || *size > MAX_ELEMENTS))
        return op_fail(call, "%s is %" PRId64 ", but must be from %" PRId64 " to 2^48", name, *size,
                       least);
    return SARD_OK;
}

#endif
