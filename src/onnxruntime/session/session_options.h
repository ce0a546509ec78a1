/* What a program has asked of a session. The library's options are made from it when the session
 * is created, because a program may change, read back and clone all this until then. */
#ifndef ONNXRUNTIME_SESSION_OPTIONS_H
#define ONNXRUNTIME_SESSION_OPTIONS_H

#include "onnxruntime/environment.h"
#include "onnxruntime/operators/domains.h"
#include "onnxruntime/pairs.h"
#include "onnxruntime/values/values.h"

/* The settings that own no memory. */
typedef struct plain_settings {
    GraphOptimizationLevel level;
    ExecutionMode mode;
    int threads;
    bool uses_global_threads, has_arena, has_memory_pattern, prefers_gpu;
    const char *provider_name; /* Sard's name for the first that was appended; NULL for none */
    logger log;
} plain_settings;

typedef enum weights_kind {
    WEIGHTS_INITIALIZERS,
    WEIGHTS_EXTERNAL_INITIALIZERS,
    WEIGHTS_DATA_FILES, /* each is a tensor of bytes */
    WEIGHTS_KIND_COUNT
} weights_kind;

struct OrtSessionOptions {
    plain_settings plain;
    atomic_bool is_cancelled;
    char *profile_prefix, *optimized_path; /* NULL when not set */
    OrtKeyValuePairs entries;              /* of the session's configuration */
    OrtKeyValuePairs provider_entries;     /* under ONNX Runtime's keys */
    OrtKeyValuePairs fixed_axes;           /* under the names of the library's options */
    named_values weights[WEIGHTS_KIND_COUNT];
    domain_list domains;
    OrtKeyValuePairs plugins; /* the keys are the paths of libraries written for sard_plugin.h */
};

extern const OrtSessionOptions default_session_options;

/* Whether a configuration entry is "1". */
bool session_options_enable(const OrtSessionOptions *options, const char *key);

#endif
