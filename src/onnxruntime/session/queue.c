#include "onnxruntime/session/queue.h"

#include "base/os/thread.h"
#include "onnxruntime/session/session.h"

/* As in ONNX Runtime, all that this points to must last until the callback is called. */
typedef struct queued_run {
    struct queued_run *next;
    const OrtRunOptions *options;
    const char *const *input_names, *const *output_names;
    const OrtValue *const *inputs;
    OrtValue **outputs;
    size_t input_count, output_count;
    RunAsyncCallbackFn callback;
    void *user;
} queued_run;

static _Thread_local bool is_worker;

void queue_init(run_queue *queue) {
    mutex_init(&queue->guard);
    condition_init(&queue->is_idle);
    queue->end = &queue->first;
}

void queue_destroy(run_queue *queue) {
    condition_destroy(&queue->is_idle);
    mutex_destroy(&queue->guard);
}

bool queue_close(run_queue *queue) {
    mutex_lock(&queue->guard);
    while (queue->workers > 0 && !is_worker)
        condition_wait(&queue->is_idle, &queue->guard);
    bool is_abandoned = queue->is_abandoned = queue->workers > 0;
    mutex_unlock(&queue->guard);
    return !is_abandoned;
}

static void perform(OrtSession *session, queued_run *queued) {
    queued_run run = *queued;
    memory_free(queued);
    OrtStatus *status = Run(session, run.options, run.input_names, run.inputs, run.input_count,
                            run.output_names, run.output_count, run.outputs);
    run.callback(run.user, run.outputs, status ? 0 : run.output_count, status);
}

static void *work(void *argument) {
    OrtSession *session = argument;
    run_queue *queue = &session->queue;
    is_worker = true;
    mutex_lock(&queue->guard);
    for (queued_run *queued; (queued = queue->first);) {
        if (!(queue->first = queued->next))
            queue->end = &queue->first;
        mutex_unlock(&queue->guard);
        perform(session, queued);
        mutex_lock(&queue->guard);
    }
    bool destroys = --queue->workers == 0 && queue->is_abandoned;
    condition_broadcast(&queue->is_idle);
    mutex_unlock(&queue->guard);
    if (destroys)
        session_destroy(session);
    return NULL;
}

OrtStatus *RunAsync(OrtSession *session, const OrtRunOptions *options,
                    const char *const *input_names, const OrtValue *const *inputs,
                    size_t input_count, const char *const *output_names, size_t output_count,
                    OrtValue **outputs, RunAsyncCallbackFn callback, void *user) {
    NEED(session, output_names, outputs);
    if (input_count > 0)
        NEED(input_names, inputs);
    if (!callback)
        return status_invalid("RunAsync: 'callback' is NULL");
    queued_run *queued = memory_allocate(NULL, sizeof *queued);
    if (!queued)
        return status_memory();
    *queued = (queued_run){.options = options,
                           .input_names = input_names,
                           .inputs = inputs,
                           .input_count = input_count,
                           .output_names = output_names,
                           .outputs = outputs,
                           .output_count = output_count,
                           .callback = callback,
                           .user = user};
    run_queue *queue = &session->queue;
    mutex_lock(&queue->guard);
    if (queue->workers < queue->most_workers)
        queue->workers += thread_start(work, session);
    bool has_worker = queue->workers > 0;
    if (has_worker) {
        *queue->end = queued;
        queue->end = &queued->next;
    }
    mutex_unlock(&queue->guard);
    if (has_worker)
        return NULL;
    memory_free(queued);
    return CreateStatus(ORT_FAIL, "the system refused a thread for the run");
}
