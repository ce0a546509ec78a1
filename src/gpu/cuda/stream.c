/* CUDA streams, and the work that is queued on them. */
#include "gpu/cuda/graph.h"

#include <stdlib.h>

/* Pinning memory takes about as long as a whole run, so a few closed streams are reused. */
#define MAX_IDLE_STREAMS 4

static int take_counter_set(cuda_device *card) {
    mutex_lock(&card->lock);
    int set = MMA_COUNTER_SETS - 1;
    while (set >= 0 && card->counter_set_is_taken[set])
        set--;
    if (set >= 0)
        card->counter_set_is_taken[set] = true;
    mutex_unlock(&card->lock);
    return set;
}

static void return_counter_set(cuda_device *card, int set) {
    mutex_lock(&card->lock);
    if (set >= 0)
        card->counter_set_is_taken[set] = false;
    mutex_unlock(&card->lock);
}

static void destroy_stream(cuda_stream *self) {
    return_counter_set(cuda_device_of(&self->base), self->counter_set);
    CUcontext context = cuda_device_of(&self->base)->context;
    libcuda_enter(context);
    for (size_t i = 0; i < COUNT_OF(self->marks); i++)
        if (self->marks[i])
            libcuda.cuEventDestroy_v2(self->marks[i]);
    libcuda_exit();
    cuda_staging_destroy(&self->staging, context);
    if (self->own)
        CUDA_CALL(context, NULL, cuStreamDestroy_v2, self->own);
    if (self->capturing)
        CUDA_CALL(context, NULL, cuStreamDestroy_v2, self->capturing);
    free(self);
}

static sard_status create_handle(CUcontext context, unsigned flags, CUstream *handle,
                                 sard_error *error) {
    CUstream created;
    TRY(CUDA_CALL(context, error, cuStreamCreate, &created, flags));
    *handle = created;
    return SARD_OK;
}

static sard_status take_stream(cuda_device *card, cuda_stream **result, sard_error *error) {
    mutex_lock(&card->lock);
    if ((*result = card->idle)) {
        card->idle = card->idle->next_idle;
        card->idle_count--;
    }
    mutex_unlock(&card->lock);
    if (*result)
        return SARD_OK;
    cuda_stream *self = calloc(1, sizeof *self);
    if (!self)
        return fail(error, SARD_OUT_OF_MEMORY, "out of memory");
    self->base.owner = &card->gpu.base;
    self->counter_set = take_counter_set(card);
    sard_status status = create_handle(card->context, CU_STREAM_DEFAULT, &self->own, error);
    if (status == SARD_OK)
        status = create_handle(card->context, CU_STREAM_NON_BLOCKING, &self->capturing, error);
    if (status == SARD_OK)
        *result = self;
    else
        destroy_stream(self);
    return status;
}

sard_status cuda_check_stream(const cuda_device *card, CUstream handle, sard_error *error) {
    CUcontext context;
    TRY(CUDA_CALL(card->context, error, cuStreamGetCtx, handle, &context));
    if (context != card->context)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "the stream %p does not belong to the primary context of CUDA device %d",
                    (void *)handle, card->gpu.base.number);
    return SARD_OK;
}

static sard_status open_stream(const device *owner, void *borrowed, stream **result,
                               sard_error *error) {
    cuda_device *card = (cuda_device *)owner;
    TRY(cuda_attach(card, error));
    if (borrowed)
        TRY(cuda_check_stream(card, borrowed, error));
    cuda_stream *self;
    TRY(take_stream(card, &self, error));
    self->target = self->running = self->home = borrowed ? borrowed : self->own;
    *result = &self->base;
    return SARD_OK;
}

static sard_status wait_until_idle(stream *queue, sard_error *error) {
    cuda_stream *self = (cuda_stream *)queue;
    TRY(CUDA_CALL(cuda_device_of(queue)->context, error, cuStreamSynchronize, self->running));
    self->staging.used = 0;
    self->has_deferred = false;
    return SARD_OK;
}

static void close_stream(stream *queue) {
    cuda_stream *self = (cuda_stream *)queue;
    cuda_device *card = cuda_device_of(queue);
    cuda_end_deferring(self);
    /* The user may have destroyed a borrowed stream since the last run waited for it. */
    bool is_idle =
        self->running == self->own ? wait_until_idle(queue, NULL) == SARD_OK : !self->staging.used;
    mutex_lock(&card->lock);
    bool is_kept = is_idle && card->idle_count < MAX_IDLE_STREAMS;
    if (is_kept) {
        self->next_idle = card->idle;
        card->idle = self;
        card->idle_count++;
    }
    mutex_unlock(&card->lock);
    if (!is_kept)
        destroy_stream(self);
}

static sard_status copy(stream *queue, void *to, const void *from, size_t size, sard_error *error) {
    return CUDA_CALL(cuda_device_of(queue)->context, error, cuMemcpyDtoDAsync_v2, cuda_address(to),
                     cuda_address(from), size, ((cuda_stream *)queue)->running);
}

static sard_status launch(stream *queue, const gpu_launch *work, sard_error *error) {
    cuda_stream *self = (cuda_stream *)queue;
    const cuda_device *card = cuda_device_of(queue);
    void *parameters[] = {(void *)work->pointers, (void *)work->arguments};
    CUDA_KERNEL_NODE_PARAMS kernel = {.func = card->kernels[work->kernel],
                                      .gridDimX = work->groups,
                                      .gridDimY = 1,
                                      .gridDimZ = 1,
                                      .blockDimX = (unsigned)gpu_kernel_threads(work->kernel),
                                      .blockDimY = 1,
                                      .blockDimZ = 1,
                                      .sharedMemBytes =
                                          (unsigned)gpu_kernels[work->kernel].shared_bytes,
                                      .kernelParams = parameters};
    if (queue->builds_graph)
        return cuda_add_kernel(self, &kernel, error);
    return CUDA_CALL(card->context, error, cuLaunchKernel, kernel.func, kernel.gridDimX, 1, 1,
                     kernel.blockDimX, 1, 1, kernel.sharedMemBytes, self->target, parameters, NULL);
}

static sard_status mark(stream *queue, stream_mark which, sard_error *error) {
    cuda_stream *self = (cuda_stream *)queue;
    CUcontext context = cuda_device_of(queue)->context;
    if (!self->marks[which]) {
        CUevent created;
        TRY(CUDA_CALL(context, error, cuEventCreate, &created, 0));
        self->marks[which] = created;
    }
    return CUDA_CALL(context, error, cuEventRecord, self->marks[which], self->running);
}

static sard_status time_marks(stream *queue, float *milliseconds, sard_error *error) {
    const CUevent *marks = ((cuda_stream *)queue)->marks;
    return CUDA_CALL(cuda_device_of(queue)->context, error, cuEventElapsedTime, milliseconds,
                     marks[MARK_START], marks[MARK_END]);
}

/* Without peer access, which may be enabled already, the driver itself copies through the host. */
static sard_status copy_from_peer(stream *queue, void *to, stream *source, const void *from,
                                  size_t size, sard_error *error) {
    const cuda_device *card = cuda_device_of(queue), *peer = cuda_device_of(source);
    CUstream running = ((cuda_stream *)queue)->running;
    int can_access = 0;
    TRY(CUDA_CALL(card->context, error, cuDeviceCanAccessPeer, &can_access, card->handle,
                  peer->handle));
    if (can_access)
        CUDA_CALL(card->context, NULL, cuCtxEnablePeerAccess, peer->context, 0);
    TRY(mark(source, MARK_END, error));
    TRY(CUDA_CALL(card->context, error, cuStreamWaitEvent, running,
                  ((cuda_stream *)source)->marks[MARK_END], 0));
    return CUDA_CALL(card->context, error, cuMemcpyPeerAsync, cuda_address(to), card->context,
                     cuda_address(from), peer->context, size, running);
}

void cuda_add_stream_functions(gpu_device *gpu) {
    gpu->launch = launch;
    gpu->record = cuda_record;
    gpu->destroy_recording = cuda_destroy_recording;
    gpu->add_library_work = cuda_add_library_work;
    gpu->base.open_stream = open_stream;
    gpu->base.close_stream = close_stream;
    gpu->base.upload = cuda_upload;
    gpu->base.download = cuda_download;
    gpu->base.copy = copy;
    gpu->base.copy_from_peer = copy_from_peer;
    gpu->base.wait = wait_until_idle;
    gpu->base.begin_graph = cuda_begin_graph;
    gpu->base.end_graph = cuda_end_graph;
    gpu->base.replay = cuda_replay;
    gpu->base.destroy_graph = cuda_destroy_graph;
    gpu->base.mark = mark;
    gpu->base.time_marks = time_marks;
}
