/* The GPU provider: one set of steps, over whichever driver opened the device. */
#ifndef GPU_GPU_H
#define GPU_GPU_H

#include "gpu/tactics/tactic.h"
#include "plan/program.h"

/* Loads the device's kernels, and fills a provider that must outlive its programs. */
sard_status gpu_provider_open(const gpu_device *gpu, provider *result, sard_error *error);

/* Replaces the provider's table of tactics, which holds no problems, with one that gives this
 * tactic wherever it accepts the work. The self-check calls it, while there is no executor. */
void gpu_force_tactic(program *prepared, tactic_number tactic, int variant);

/* Whether gpu_copy can copy between these tensors, which have one type and shape. */
bool gpu_can_copy(const stream *queue, const tensor *to, const tensor *from);

/* Queues a kernel that copies with any strides, between tensors that do not overlap. The stream is
 * that of a program, so that its device has loaded the kernels. It ends with stream_finish. */
sard_status gpu_copy(stream *queue, const tensor *to, const tensor *from, sard_error *error);

#endif
