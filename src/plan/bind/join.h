/* Outputs that grow in place. Internal to the planner; steps call binder_extend. */
#ifndef PLAN_BIND_JOIN_H
#define PLAN_BIND_JOIN_H

#include "plan/bind/plan.h"
#include "plan/run/profile.h"

typedef struct growth {
    const operand *past; /* empty, or a view of the stage's input number `input` */
    int input, output, axis;
    int64_t added;
    const operand *last_keys; /* as for binder_extend */
    const step *step;
    struct growth *next;
} growth;

/* Returns the first of 2, 3, 4, 6, 8, 12 and so on that is above `length`. The capacity depends on
 * the length alone, so a plan's strides do too. */
int64_t capacity_above(int64_t length);

/* Binds the step and returns true, if it is a Concat whose result can grow. */
bool binder_grow_concat(binder *b, const step *s);

/* Gives the output its memory, with the past in it. A run calls it after connecting the inputs. */
sard_status growth_connect(const growth *item, const plan *bound, const stage *current,
                           tensor *frame, allocator *account, profile *log, sard_error *error);

#endif
