/* For steps that move elements and keep the layout of their input. */
#ifndef CPU_MOVEMENT_LAYOUT_H
#define CPU_MOVEMENT_LAYOUT_H

#include "plan/bind/bind.h"

/* Whether the value is a tensor whose elements each take whole bytes. */
static inline bool is_movable(const value *v) {
    return v->facts.kind == SARD_KIND_TENSOR && type_in(v->facts.type, TYPES_ALL & ~TYPES_PACKED);
}

/* Whether the value's only use is as an output of its graph. Outputs are row-major. */
static inline bool is_only_output(const value *v) {
    return v->use_count == 1 && v->uses->reader == v->uses->reader->owner->results;
}

/* The axes of a tensor from the outermost in memory to the innermost. */
typedef struct axis_order {
    int axes[MAX_RANK];
} axis_order;

/* The order in which `t` lies. Axes of size 1 stay beside their neighbours. */
axis_order order_of(const tensor *t);

/* `t` with its axes in that order, and row-major strides. */
tensor tensor_in_order(const tensor *t, axis_order order);

/* Dense strides for `t` with its axes in that order. */
void strides_in_order(const tensor *t, axis_order order, int64_t *strides);

/* Binds a value that is dense with its axes in that order. */
const tensor *read_in_order(binder *b, const value *v, axis_order order);
const tensor *write_in_order(binder *b, const value *v, axis_order order);

/* The order for a result that is no smaller than the input `x`: that of `x`, but row-major where
 * the result leaves the graph, since the smaller of the two is the cheaper one to transpose. */
axis_order order_for_larger(const tensor *x, const value *result);

#endif
