/* Outputs that grow in place. Internal to the planner; steps call binder_join. */
#ifndef PLAN_BIND_JOIN_H
#define PLAN_BIND_JOIN_H

#include "plan/bind/plan.h"
#include "plan/run/profile.h"

typedef struct growth {
    const operand *past; /* empty, or a view of the stage's input number `input` */
    int input, output, axis;
    const step *step;
    struct growth *next;
} growth;

/* Binds the step and returns true, if it is a Concat whose result can grow. */
bool binder_grow_concat(binder *b, const step *s);

/* Gives the output its memory, with the past in it. A run calls it after connecting the inputs. */
sard_status growth_connect(const growth *item, const plan *bound, const stage *current,
                           tensor *frame, allocator *account, profile *log, sard_error *error);

#endif
