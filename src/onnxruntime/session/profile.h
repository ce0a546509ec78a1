/* The files that profiles are written to. */
#ifndef ONNXRUNTIME_PROFILE_H
#define ONNXRUNTIME_PROFILE_H

#include "onnxruntime/status.h"

/* The prefix, the date and time, and ".json", to be freed with memory_free. No two calls give the
 * same path. `start` receives the time in nanoseconds since 1970. */
OrtStatus *profile_name(const char *prefix, char **path, uint64_t *start);

/* Writes the events of the pool, or of the context if that is NULL, as a Chrome trace. */
OrtStatus *profile_save(const char *path, sard_pool *pool, sard_context *context);

#endif
