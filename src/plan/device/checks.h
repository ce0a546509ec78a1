/* The checks that a plan's kernels make of their data: an index out of range, or a value that does
 * not fit float16. The host reads them after a wait, or leaves them to a guard on the device. */
#ifndef PLAN_DEVICE_CHECKS_H
#define PLAN_DEVICE_CHECKS_H

#include "plan/bind/plan.h"

/* The `size` of an index_fault that stands for an integer divided by zero. */
#define FAULT_OF_DIVISION (-1)

/* These two read the plan's `faults_seen`. */
const node *checks_first_overflow(const plan *bound);
sard_status checks_report(const plan *bound, sard_error *error);

/* Whether NaN can show a fault in each of the stage's outputs, and destroys no input's memory. */
bool checks_suit_guard(const plan *bound, const stage *current);

/* Queues the guard of a plan whose launches are queued. */
sard_status checks_guard(plan *bound, const stage *current, stream *queue, sard_error *error);

/* Takes the stream's report, if it has one, and fails with its cause. The plan that it came from is
 * normally among those that `cached` leads to. `*is_overflow` is written on failure. */
sard_status checks_take_report(stream *queue, const plan *cached, bool *is_overflow,
                               sard_error *error);

#endif
