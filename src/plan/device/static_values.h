/* A CUDA graph holds addresses, but a stage's inputs and outputs on the device may lie elsewhere in
 * each run. One that moves is therefore made static: the kernels find it in a buffer whose address
 * stays, and it is copied there before the run, or from there afterwards. */
#ifndef PLAN_DEVICE_STATIC_VALUES_H
#define PLAN_DEVICE_STATIC_VALUES_H

#include "plan/bind/plan.h"

/* Takes a plan that points at its caller's memory. Points the static values into `*block` instead,
 * and queues the copies of the inputs. `*block` stays NULL if no value is static; otherwise the
 * caller releases it, after a failure too. */
sard_status static_values_enter(plan *bound, const stage *current, stream *queue, buffer **block,
                                sard_error *error);

/* Queues the copies of the static outputs to the caller's memory. */
sard_status static_values_leave(const plan *bound, stream *queue, sard_error *error);

#endif
