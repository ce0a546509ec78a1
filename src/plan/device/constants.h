/* Constants in a device's memory, and the account of what runs on the host beside it. */
#ifndef PLAN_DEVICE_CONSTANTS_H
#define PLAN_DEVICE_CONSTANTS_H

#include "plan/prepare/prepare.h"

/* One layout of a constant, on the program's device. */
typedef struct device_constant {
    tensor contents;
    struct device_constant *next_form, *next_in_program;
} device_constant;

/* For a device's `claim`: keeps the constant there with these strides, which are dense in some
 * order of the axes, so that binder_read_as finds it ready. Constants that device steps read are
 * otherwise kept row-major. */
sard_status preparer_place(preparer *p, value *constant, const int64_t *strides);

/* For a routine whose steps are in order: uploads the constants that the device reads, and spends
 * those that the host does not. */
sard_status place_constants(preparer *p, subgraph_plan *r);

/* Logs the routine's steps that compute on the host, in one message for each operator and reason.
 */
sard_status report_host_steps(preparer *p, const subgraph_plan *r);

void release_device_constants(program *prepared);

#endif
