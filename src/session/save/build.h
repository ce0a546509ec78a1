/* Writes a source as an engine or as standard ONNX, as sard_build describes. */
#ifndef SESSION_BUILD_H
#define SESSION_BUILD_H

#include "session/load/source.h"

sard_status source_build(opened_source *opened, const char *path, sard_error *error);

#endif
