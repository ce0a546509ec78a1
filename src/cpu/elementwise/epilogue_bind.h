/* Binds a step's epilogue to its result. See epilogue.h. */
#ifndef CPU_ELEMENTWISE_EPILOGUE_BIND_H
#define CPU_ELEMENTWISE_EPILOGUE_BIND_H

#include "cpu/dispatch.h"
#include "cpu/elementwise/epilogue.h"
#include "fuse/epilogue.h"
#include "plan/bind/bind.h"

/* Binds the step's result with these strides, or row-major for NULL, and with as much of the
 * epilogue as the shapes allow. The columns are `column_axis`, which lies innermost; -1 means one
 * column. `bias` is the operator's own, dense, or NULL. Operations that belong to the step's first
 * node must fit: see epilogue_fitting_ops.
 *
 * Returns the tensor to write. The caller ends with `binder_bind_unfused(b, s, *fused_nodes)`. */
const tensor *epilogue_bind(binder *b, const step *s, const epilogue *chain, const tensor *bias,
                            const int64_t *strides, int column_axis, bound_epilogue *result,
                            int *fused_nodes);

/* How many of the chain's first operations keep the result's shape, and have no operand other than
 * a scalar, a row, a column or a whole result. */
int epilogue_fitting_ops(binder *b, const step *s, const epilogue *chain, int column_axis);

/* Binds the first `count` operations without writing the result, which would lie as `layout`. */
bound_epilogue epilogue_bind_ops(binder *b, const step *s, const epilogue *chain, int count,
                                 const tensor *bias, const tensor *layout, int column_axis);

#endif
