/* A dim is the size of one axis. It is an int64_t that holds either a constant or a handle, which
 * stands for an expression over symbols, such as batch * 12. Expressions are interned, so equal
 * handles mean equal sizes. Different handles prove nothing.
 *
 * One shape rule therefore serves both the optimiser, where sizes may be symbolic, and a run, where
 * every size is a constant and the table is NULL.
 *
 * These functions never fail. When the result is not known or memory runs out, they give a new
 * symbol. Constants saturate on overflow, and shape_check then refuses them. */
#ifndef GRAPH_DIM_H
#define GRAPH_DIM_H

#include "base/table.h"

typedef int64_t dim;

/* The expressions of one module. */
typedef struct dim_table {
    table interned; /* start from `(dim_table){.interned.memory = arena}` */
    struct dim_expression **expressions;
    size_t count, capacity;
    int64_t symbol_count;
} dim_table;

/* Handles lie in a range so far below zero that no model can mean anything by it, so negative
 * constants such as Reshape's -1 or Slice's INT64_MIN are dimensions too. */
#define DIM_FIRST_HANDLE (INT64_MIN + ((int64_t)1 << 40))
#define DIM_HANDLE_COUNT ((int64_t)1 << 40)

static inline bool dim_is_constant(dim d) {
    return d < DIM_FIRST_HANDLE || d >= DIM_FIRST_HANDLE + DIM_HANDLE_COUNT;
}

/* Makes a dim from an integer in a tensor, which must not be mistaken for a handle. */
static inline dim dim_from_integer(int64_t number) {
    return dim_is_constant(number) ? number : INT64_MIN + 1;
}

/* Whether both are constants and they differ: the only mismatch that a shape rule may report. */
static inline bool dim_differs(dim a, dim b) {
    return a != b && dim_is_constant(a) && dim_is_constant(b);
}

/* Of two dims that must be equal, returns a constant one if there is any. */
static inline dim dim_merge(dim a, dim b) {
    return dim_is_constant(a) ? a : b;
}

/* Returns a new symbol, for a size that is not known. */
dim dim_fresh(dim_table *dims);

dim dim_add(dim_table *dims, dim a, dim b);
dim dim_subtract(dim_table *dims, dim a, dim b);
dim dim_multiply(dim_table *dims, dim a, dim b);

/* Rounds toward zero. A divisor of 0 gives 0. Common factors cancel, so a symbolic divisor is taken
 * not to be 0. */
dim dim_divide(dim_table *dims, dim a, dim b);

/* Returns the size that two sizes broadcast to, assuming that they can. */
dim dim_broadcast(dim_table *dims, dim a, dim b);

/* Whether `d` is what two other sizes broadcast to. If so, this gives them. */
bool dim_split_broadcast(const dim_table *dims, dim d, dim *a, dim *b);

dim dim_product(dim_table *dims, const dim *sizes, int count);

/* Whether it is proven that `d` is at least 0. A symbol is a size, and so is. */
bool dim_is_nonnegative(const dim_table *dims, dim d);

/* Whether it is proven that `b` is 0 whenever `a` is. */
bool dim_zero_implies(const dim_table *dims, dim a, dim b);

/* A nominal size is a typical value of a symbol, such as 224, by which kernels are chosen. This
 * evaluates `d` with the nominal sizes, or returns -1 if one of its symbols has none. */
int64_t dim_nominal(const dim_table *dims, dim d);

/* Returns a new symbol that has a nominal size. */
dim dim_symbol(dim_table *dims, int64_t nominal);

/* Changes the nominal size of a symbol from dim_symbol, and of every expression that uses it. Any
 * other dim is ignored. */
void dim_set_nominal(dim_table *dims, dim symbol, int64_t nominal);

#endif
