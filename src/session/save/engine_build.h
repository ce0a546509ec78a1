/* From a source to an engine file. */
#ifndef SESSION_ENGINE_BUILD_H
#define SESSION_ENGINE_BUILD_H

#include "session/load/source.h"

/* Writes an engine of a source whose ONNX has been reached. */
sard_status engine_build(const opened_source *opened, const char *path, sard_error *error);

#endif
