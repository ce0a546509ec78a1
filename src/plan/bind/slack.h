/* Lets one plan serve inputs that differ in a length which its steps read when they run. Internal
 * to the planner; steps call the functions of cache.h. */
#ifndef PLAN_BIND_SLACK_H
#define PLAN_BIND_SLACK_H

#include "plan/bind/plan.h"

/* The lengths that an input of the stage may have. That of a key input is its one element, and that
 * of a cache is the size of its axis 2. */
typedef struct slack {
    int reads; /* it counts only if every read of the input has accepted it */
    int64_t least, most;
} slack;

/* Whether the plan takes the inputs in the frame. */
bool inputs_fit(const plan *bound, const stage *current, const tensor *frame);

/* Gives the plan's tensors the lengths of such inputs. */
void slack_connect(const plan *bound, const stage *current, const tensor *frame);

#endif
