/* A loaded model, with a pool of contexts so that any number of threads may run it. */
#ifndef ONNXRUNTIME_SESSION_H
#define ONNXRUNTIME_SESSION_H

#include "onnxruntime/logger.h"
#include "onnxruntime/session/profile.h"
#include "onnxruntime/session/queue.h"

struct OrtSession {
    sard_model *model;
    sard_pool *pool;
    logger log;
    OrtAllocator *on_host;
    OrtAllocator *on_device;      /* NULL unless the model runs on CUDA */
    _Atomic(char *) profile_path; /* NULL while no profile is being recorded */
    uint64_t profile_start;
    run_queue queue;
};

/* The session's allocator for that memory. Fails for a device that the session does not run on. */
OrtStatus *session_allocator(const OrtSession *session, const OrtMemoryInfo *place,
                             OrtAllocator **result);

/* Frees a session whose queue has no workers. Accepts a half-built one. */
void session_destroy(OrtSession *session);

#endif
