/* From a source to an engine, or to standard ONNX, as sard_build describes. */
#ifndef API_BUILD_H
#define API_BUILD_H

#include "api/source.h"

sard_status source_build(opened_source *opened, const char *path, sard_error *error);

#endif
