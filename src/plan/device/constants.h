/* Uploads constants to a device, and reports the steps that remain on the host. */
#ifndef PLAN_DEVICE_CONSTANTS_H
#define PLAN_DEVICE_CONSTANTS_H

#include "plan/prepare/prepare.h"

/* One layout of a constant, on the program's device. */
typedef struct device_constant {
    tensor contents;
    struct device_constant *next_form, *next_in_program;
} device_constant;

/* Uploads the constant with these strides, which are dense in some order of the axes, so that
 * binder_read_as needs no copy. A `claim` calls it. By default a device constant is row-major.
 * One that widens a 16-bit constant is stored in that type. */
sard_status preparer_place(preparer *p, value *constant, const int64_t *strides);

typedef struct device_packing {
    const void *form; /* describes the packing, in bytes that include no padding */
    size_t form_size;
    int64_t size;
    void (*pack)(const void *source, void *zeros);
    const void *source;
} device_packing;

/* Loads the constant, packs it and uploads the block, unless the device has that block already. The
 * result lasts as long as the program. The caller then spends the constant. */
sard_status preparer_place_packed(preparer *p, value *constant, const device_packing *packing,
                                  const tensor **result);

/* For a device step's `bind`: gives a tensor that lasts as long as the program, for tasks to read.
 */
const tensor *binder_read_packed(binder *b, const tensor *packed);

/* Uploads the constants that the device reads, and frees the host's copy of those that only the
 * device reads. The steps must be in order. */
sard_status place_constants(preparer *p, subgraph_plan *sub);

/* For a device step's `bind`: gives `size` bytes from binder_allocate as a tensor on the device.
 * They are uploaded once, after the last step is bound, so the caller may fill them later. */
const tensor *binder_upload(binder *b, void *bytes, size_t size);

/* Works like binder_upload, and gives a float32 tensor. */
const tensor *binder_upload_floats(binder *b, float *floats, int64_t count);

/* Says why the step runs on the host. It is NULL for a step on the device or without work. */
const char *step_host_reason(const program *prepared, const step *s);

/* Logs the steps that compute on the host, in one message for each operator and reason. */
sard_status report_host_steps(preparer *p, const subgraph_plan *sub);

void release_device_constants(program *prepared);

#endif
