/* Names devices, and copies tensors between them. */
#ifndef SESSION_DEVICES_H
#define SESSION_DEVICES_H

#include "base/device.h"

/* "cpu" for NULL, else as in "cuda:0". By value, so that it can be an argument of a message. */
typedef struct device_text {
    char text[32];
} device_text;

device_text device_to_text(const device *where);

/* tensor_copy for tensors on any devices. `queue` is NULL, or a stream to use if it suits. */
sard_status copy_across(stream *queue, const tensor *to, const tensor *from, sard_error *error);

/* Works like copy_across, with the stream of a run or NULL. A strided output on that stream's
 * device is written by a kernel, so the result must not overlap it. */
sard_status copy_to_output(stream *queue, const tensor *output, const tensor *result,
                           sard_error *error);

/* tensor_clone from any device to `where`. Only tensors of numbers leave the host. */
sard_status clone_across(stream *queue, tensor *copy, const tensor *source, const device *where,
                         allocator *account, sard_error *error);

#endif
