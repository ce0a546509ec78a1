/* Lists that attributes give as one of several types, and finding an element in one. */
#ifndef OPS_ML_LOOKUP_H
#define OPS_ML_LOOKUP_H

#include "ops/core/op.h"

/* A list of any element type. Without the attribute, it has no type and no items. */
typedef struct column {
    sard_type type;
    const void *data;
    int64_t count;
} column;

column column_of_ints(int_list list);
column column_of_floats(float_list list);
column column_of_strings(string_list list);

/* Accepts NULL. */
column column_of_tensor(const tensor *t);

/* The first of two, unless it is empty and the second is there. */
column column_or(column first, column second);

/* Copies one element to a dense tensor of the column's type. */
void column_copy(column from, int64_t index, const tensor *to, int64_t place);

typedef struct lookup {
    column keys;
    table places; /* of keys that are strings */
    /* Keys that are numbers have a hash table of their own, whose size is a power of two. */
    struct number_slot *slots;
    uint64_t mask, secret;
} lookup;

/* Of keys that repeat, the last counts. */
sard_status lookup_build(lookup *index, column keys, arena *memory, sard_error *error);

/* The place among the keys of element `i` of `x`, or -1. `x` has strings only if the keys are.
 * Every NaN is the same key, and a float is cut to an integer where the keys are integers. */
int64_t lookup_find(const lookup *index, const tensor *x, int64_t i);

/* Does what lookup_find does for `count` elements, from `first` on. */
void lookup_find_all(const lookup *index, const tensor *x, int64_t first, int64_t count,
                     int64_t *places);

/* Fails unless `x`, if its type is known, may be looked up. */
sard_status lookup_expect(const op_call *call, const lookup *index, const tensor *x);

#endif
