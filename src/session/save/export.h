/* Writes a source as ONNX, optimised and converted to the precision in its options. */
#ifndef SESSION_EXPORT_H
#define SESSION_EXPORT_H

#include "onnx/export.h"
#include "session/load/source.h"

/* Whether the model that is written computes differently from its source. */
bool export_converts(const sard_options *options);

/* Call source_reach_onnx first. The caller destroys the temporary files, also on failure. */
sard_status export_source(const opened_source *opened, const char *path,
                          onnx_temp_files *temp_files, sard_error *error);

#endif
