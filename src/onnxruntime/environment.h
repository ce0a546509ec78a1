/* The process's one OrtEnv, which holds what its sessions start from. */
#ifndef ONNXRUNTIME_ENVIRONMENT_H
#define ONNXRUNTIME_ENVIRONMENT_H

#include "onnxruntime/logger.h"

struct OrtThreadingOptions {
    int count;
    bool flushes_subnormals;
};

typedef struct environment_settings {
    logger log;
    bool has_global_threads;
    OrtThreadingOptions global_threads; /* for sessions that have none of their own */
    /* These two are for sessions with the entry "session.use_env_allocators". */
    OrtAllocator *host_allocator; /* NULL unless one is registered */
    size_t memory_limit;          /* of the registered arena; 0 for none */
} environment_settings;

/* A copy, since other threads may change the environment. */
environment_settings environment_read(const OrtEnv *env);

#endif
