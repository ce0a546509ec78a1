/* CUDA graphs, which are built node by node. While any stream is being captured, CUDA fails
 * cudaDeviceSynchronize in every thread. So only a library's launches are captured, and only while
 * a model loads, unless the user allows more. */
#include "gpu/cuda/graph.h"

#include "gpu/cuda/tactics.h"

sard_status cuda_begin_graph(stream *queue, sard_error *error) {
    cuda_stream *self = (cuda_stream *)queue;
    TRY(CUDA_CALL(cuda_device_of(queue)->context, error, cuGraphCreate, &self->graph, 0));
    self->last_node = NULL;
    queue->builds_graph = true;
    return SARD_OK;
}

sard_status cuda_end_graph(stream *queue, cuda_graph **result, sard_error *error) {
    cuda_stream *self = (cuda_stream *)queue;
    CUcontext context = cuda_device_of(queue)->context;
    queue->builds_graph = false;
    CUgraphExec ready = NULL;
    sard_status status =
        result ? CUDA_CALL(context, error, cuGraphInstantiateWithFlags, &ready, self->graph, 0)
               : SARD_OK;
    CUDA_CALL(context, NULL, cuGraphDestroy, self->graph);
    if (result && status == SARD_OK)
        *result = (cuda_graph *)ready;
    return status;
}

/* Each node follows the one before, as on a stream. */
#define APPEND(self, error, function, ...)                                                         \
    CUDA_CALL(cuda_device_of(&(self)->base)->context, error, function, &added, (self)->graph,      \
              (self)->last_node ? &(self)->last_node : NULL, (self)->last_node != NULL,            \
              __VA_ARGS__)

sard_status cuda_add_kernel(cuda_stream *self, const CUDA_KERNEL_NODE_PARAMS *kernel,
                            sard_error *error) {
    CUgraphNode added;
    TRY(APPEND(self, error, cuGraphAddKernelNode_v2, kernel));
    self->last_node = added;
    return SARD_OK;
}

/* The node gets a copy of the graph. */
static sard_status add_child(cuda_stream *self, CUgraph child, sard_error *error) {
    CUgraphNode added;
    TRY(APPEND(self, error, cuGraphAddChildGraphNode, child));
    self->last_node = added;
    return SARD_OK;
}

/* The stream is not ordered with the default stream, and the mode is relaxed, so that other threads
 * can go on launching, allocating and waiting for their own streams. */
sard_status cuda_capture(cuda_stream *self, const gpu_tactic *tactic, const gpu_matmul *work,
                         CUgraph *result, sard_error *error) {
    cuda_device *card = cuda_device_of(&self->base);
    rwlock_lock_shared(&card->capture_lock);
    sard_status status = CUDA_CALL(card->context, error, cuStreamBeginCapture_v2, self->capturing,
                                   CU_STREAM_CAPTURE_MODE_RELAXED);
    *result = NULL;
    if (status == SARD_OK) {
        bool was_building = self->base.builds_graph;
        self->base.builds_graph = false;
        self->target = self->capturing;
        status = tactic->run(&self->base, work, error);
        self->target = self->running;
        self->base.builds_graph = was_building;
        sard_status ended = CUDA_CALL(card->context, status == SARD_OK ? error : NULL,
                                      cuStreamEndCapture, self->capturing, result);
        status = status != SARD_OK ? status : ended;
    }
    rwlock_unlock_shared(&card->capture_lock);
    if (status != SARD_OK && *result) {
        CUDA_CALL(card->context, NULL, cuGraphDestroy, *result);
        *result = NULL;
    }
    return status;
}

sard_status cuda_add_library_work(stream *queue, const gpu_tactic *tactic, const gpu_matmul *work,
                                  const gpu_recording *recording, sard_error *error) {
    cuda_stream *self = (cuda_stream *)queue;
    cuda_device *card = cuda_device_of(queue);
    /* The run before may have stopped early, so the library need not have seen these addresses. */
    TRY(cuda_check_alignment(work, error));
    CUgraph child;
    TRY(recording ? cuda_relocate(card, recording, work, &child, error)
                  : cuda_capture(self, tactic, work, &child, error));
    sard_status status = add_child(self, child, error);
    CUDA_CALL(card->context, NULL, cuGraphDestroy, child);
    return status;
}

sard_status cuda_replay(stream *queue, cuda_graph *graph, sard_error *error) {
    return CUDA_CALL(cuda_device_of(queue)->context, error, cuGraphLaunch, (CUgraphExec)graph,
                     ((cuda_stream *)queue)->running);
}

void cuda_destroy_graph(const device *owner, cuda_graph *graph) {
    CUDA_CALL(((const cuda_device *)owner)->context, NULL, cuGraphExecDestroy, (CUgraphExec)graph);
}
