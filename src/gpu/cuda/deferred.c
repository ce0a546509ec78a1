/* Work on a user's stream that nobody waits for. An event follows it. Sard's next work waits for
 * that event on the card, whichever stream it is on, and the host waits for it before it frees. */
#include "gpu/cuda/cuda_device.h"

static sard_status check_user_stream(cuda_stream *self, CUstream handle, sard_error *error) {
    const cuda_device *card = cuda_device_of(&self->base);
    CUstreamCaptureStatus capture;
    TRY(CUDA_CALL(card->context, error, cuStreamIsCapturing, handle, &capture));
    self->base.is_captured = capture != CU_STREAM_CAPTURE_STATUS_NONE;
    return self->base.is_captured ? SARD_OK : cuda_check_stream(card, handle, error);
}

/* A capture cannot depend on work outside it. Its user orders the replays. */
static sard_status switch_stream(stream *queue, void *const *users, sard_error *error) {
    cuda_stream *self = (cuda_stream *)queue;
    queue->is_captured = false;
    if (users)
        TRY(check_user_stream(self, *users, error));
    self->target = self->running = users ? *users : self->home;
    if (!self->has_deferred || queue->is_captured)
        return SARD_OK;
    return CUDA_CALL(cuda_device_of(queue)->context, error, cuStreamWaitEvent, self->running,
                     self->deferred, 0);
}

static sard_status defer(stream *queue, sard_error *error) {
    cuda_stream *self = (cuda_stream *)queue;
    cuda_device *card = cuda_device_of(queue);
    if (queue->is_captured)
        return SARD_OK;
    if (!self->deferred) {
        CUevent created;
        TRY(CUDA_CALL(card->context, error, cuEventCreate, &created, CU_EVENT_DISABLE_TIMING));
        mutex_lock(&card->deferring_lock);
        self->deferred = created;
        self->next_deferring = card->deferring;
        card->deferring = self;
        mutex_unlock(&card->deferring_lock);
    }
    self->has_deferred = true;
    return CUDA_CALL(card->context, error, cuEventRecord, self->deferred, self->running);
}

static sard_status wait_for_deferred(stream *queue, sard_error *error) {
    cuda_stream *self = (cuda_stream *)queue;
    if (!self->has_deferred)
        return SARD_OK;
    TRY(CUDA_CALL(cuda_device_of(queue)->context, error, cuEventSynchronize, self->deferred));
    self->has_deferred = false;
    self->staging.used = 0;
    return SARD_OK;
}

void cuda_wait_for_all_deferred(cuda_device *card) {
    mutex_lock(&card->deferring_lock);
    for (const cuda_stream *each = card->deferring; each; each = each->next_deferring)
        CUDA_CALL(card->context, NULL, cuEventSynchronize, each->deferred);
    mutex_unlock(&card->deferring_lock);
}

void cuda_end_deferring(cuda_stream *self) {
    cuda_device *card = cuda_device_of(&self->base);
    self->target = self->running = self->home;
    self->base.is_captured = self->base.defers = false;
    if (!self->deferred)
        return;
    wait_for_deferred(&self->base, NULL);
    mutex_lock(&card->deferring_lock);
    cuda_stream **link = &card->deferring;
    while (*link != self)
        link = &(*link)->next_deferring;
    *link = self->next_deferring;
    mutex_unlock(&card->deferring_lock);
    CUDA_CALL(card->context, NULL, cuEventDestroy_v2, self->deferred);
    self->deferred = NULL;
    self->has_deferred = false;
}

static sard_status guard(stream *queue, const fault_guard *work, sard_error *error) {
    cuda_stream *self = (cuda_stream *)queue;
    TRY(cuda_staging_open(self, error));
    const int most = MAX_POINTERS - FIRST_GUARDED;
    int done = 0;
    do {
        guard_arguments arguments = {.fault_count = work->fault_count,
                                     .plan = work->plan,
                                     .reports = done + most >= work->output_count};
        gpu_launch launch = {.kernel = KERNEL_guard,
                             .groups = 1,
                             .pointers = {(void *)queue->report, work->faults},
                             .arguments = &arguments,
                             .argument_size = sizeof arguments};
        for (int i = 0; i < most && done < work->output_count; i++, done++) {
            launch.pointers[FIRST_GUARDED + i] = work->outputs[done]->data;
            arguments.output_bytes[i] = (long long)tensor_bytes(work->outputs[done]);
        }
        TRY(cuda_device_of(queue)->gpu.launch(queue, &launch, error));
    } while (done < work->output_count);
    return SARD_OK;
}

void cuda_add_deferring_functions(gpu_device *gpu) {
    gpu->base.switch_stream = switch_stream;
    gpu->base.defer = defer;
    gpu->base.wait_for_deferred = wait_for_deferred;
    gpu->base.guard = guard;
}
