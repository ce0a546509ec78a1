/* Writes an engine file. */
#ifndef SESSION_ENGINE_BUILD_H
#define SESSION_ENGINE_BUILD_H

#include "session/load/source.h"

/* The caller has called source_reach_onnx on the source. */
sard_status engine_build(const opened_source *opened, const char *path, sard_error *error);

#endif
