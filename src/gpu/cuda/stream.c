/* CUDA streams, kernel launches and CUDA graphs. */
#include "gpu/cuda/tactics.h"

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
    libcuda.cuCtxPushCurrent_v2(context);
    cublaslt_leave_stream(self);
    cudnn_leave_stream(self);
    libcuda.cuCtxPopCurrent_v2(&(CUcontext){0});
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

static sard_status open_stream(const device *owner, void *borrowed, stream **result,
                               sard_error *error) {
    cuda_device *card = (cuda_device *)owner;
    TRY(cuda_attach(card, error));
    if (borrowed) {
        CUcontext context;
        TRY(CUDA_CALL(card->context, error, cuStreamGetCtx, borrowed, &context));
        if (context != card->context)
            return fail(error, SARD_INVALID_ARGUMENT,
                        "the stream %p does not belong to the primary context of CUDA device %d",
                        borrowed, owner->number);
    }
    cuda_stream *self;
    TRY(take_stream(card, &self, error));
    self->target = self->running = borrowed ? borrowed : self->own;
    *result = &self->base;
    return SARD_OK;
}

static sard_status wait(stream *queue, sard_error *error) {
    cuda_stream *self = (cuda_stream *)queue;
    TRY(CUDA_CALL(cuda_device_of(queue)->context, error, cuStreamSynchronize, self->running));
    self->staging.used = 0;
    return SARD_OK;
}

static void close_stream(stream *queue) {
    cuda_stream *self = (cuda_stream *)queue;
    cuda_device *card = cuda_device_of(queue);
    /* The user may have destroyed a borrowed stream since the last run waited for it. */
    bool is_idle = self->running == self->own ? wait(queue, NULL) == SARD_OK : !self->staging.used;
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
    const cuda_device *card = cuda_device_of(queue);
    void *parameters[] = {(void *)work->pointers, (void *)work->arguments};
    return CUDA_CALL(card->context, error, cuLaunchKernel, card->kernels[work->kernel],
                     work->groups, 1, 1, (unsigned)gpu_kernel_threads(work->kernel), 1, 1,
                     (unsigned)gpu_kernels[work->kernel].shared_bytes,
                     ((cuda_stream *)queue)->target, parameters, NULL);
}

/* The thread-local mode lets other threads go on allocating and waiting meanwhile. */
static sard_status begin_capture(stream *queue, sard_error *error) {
    cuda_stream *self = (cuda_stream *)queue;
    cuda_device *card = cuda_device_of(queue);
    rwlock_lock_shared(&card->capture_lock);
    sard_status status = CUDA_CALL(card->context, error, cuStreamBeginCapture_v2, self->capturing,
                                   CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    if (status == SARD_OK)
        self->target = self->capturing;
    else
        rwlock_unlock_shared(&card->capture_lock);
    return status;
}

static sard_status end_capture(stream *queue, cuda_graph **result, sard_error *error) {
    cuda_stream *self = (cuda_stream *)queue;
    cuda_device *card = cuda_device_of(queue);
    self->target = self->running;
    CUgraph captured;
    sard_status status =
        CUDA_CALL(card->context, error, cuStreamEndCapture, self->capturing, &captured);
    rwlock_unlock_shared(&card->capture_lock);
    TRY(status);
    CUgraphExec ready;
    status = CUDA_CALL(card->context, error, cuGraphInstantiateWithFlags, &ready, captured, 0);
    CUDA_CALL(card->context, NULL, cuGraphDestroy, captured);
    if (status == SARD_OK)
        *result = (cuda_graph *)ready;
    return status;
}

static sard_status replay(stream *queue, cuda_graph *captured, sard_error *error) {
    return CUDA_CALL(cuda_device_of(queue)->context, error, cuGraphLaunch, (CUgraphExec)captured,
                     ((cuda_stream *)queue)->running);
}

static void destroy_graph(const device *owner, cuda_graph *captured) {
    CUDA_CALL(((const cuda_device *)owner)->context, NULL, cuGraphExecDestroy,
              (CUgraphExec)captured);
}

static sard_status time_between(stream *queue, cuda_graph *captured, const CUevent events[2],
                                float *milliseconds, sard_error *error) {
    CUcontext context = cuda_device_of(queue)->context;
    CUstream running = ((cuda_stream *)queue)->running;
    TRY(CUDA_CALL(context, error, cuEventRecord, events[0], running));
    TRY(replay(queue, captured, error));
    TRY(CUDA_CALL(context, error, cuEventRecord, events[1], running));
    TRY(wait(queue, error));
    return CUDA_CALL(context, error, cuEventElapsedTime, milliseconds, events[0], events[1]);
}

static sard_status time_replay(stream *queue, cuda_graph *captured, float *milliseconds,
                               sard_error *error) {
    CUcontext context = cuda_device_of(queue)->context;
    CUevent events[2];
    TRY(CUDA_CALL(context, error, cuEventCreate, &events[0], 0));
    sard_status status = CUDA_CALL(context, error, cuEventCreate, &events[1], 0);
    if (status == SARD_OK) {
        status = time_between(queue, captured, events, milliseconds, error);
        CUDA_CALL(context, NULL, cuEventDestroy_v2, events[1]);
    }
    CUDA_CALL(context, NULL, cuEventDestroy_v2, events[0]);
    return status;
}

void cuda_add_stream_functions(gpu_device *gpu) {
    gpu->time = time_replay;
    gpu->launch = launch;
    gpu->base.open_stream = open_stream;
    gpu->base.close_stream = close_stream;
    gpu->base.upload = cuda_upload;
    gpu->base.download = cuda_download;
    gpu->base.copy = copy;
    gpu->base.wait = wait;
    gpu->base.begin_capture = begin_capture;
    gpu->base.end_capture = end_capture;
    gpu->base.replay = replay;
    gpu->base.destroy_graph = destroy_graph;
}
