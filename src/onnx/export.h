/* Writes a resolved module as standard ONNX. */
#ifndef ONNX_EXPORT_H
#define ONNX_EXPORT_H

#include "base/os/temp_file.h"
#include "graph/graph.h"

/* Protobuf's limit on a message. */
#define ONNX_LARGEST_FILE ((size_t)INT32_MAX)

/* A model that is written, but not yet at its path. */
typedef struct onnx_temp_files {
    temp_file_pair files;      /* only the head, unless the weights are external */
    char *data_path;           /* the model's path and ".data" */
    const char *data_location; /* its last part, by which the model names it */
} onnx_temp_files;

/* The model has the module's ports, and the lowest opset from 18 up that has its nodes. Its weights
 * are external if it would otherwise take more than `largest_file` bytes. `defaults` is as from
 * onnx_import with `opens_defaults`; with NULL, inputs that have a default are no longer inputs.
 * The module's files must still be open. The caller destroys `result`, also after a failure. */
sard_status onnx_export(module *unit, value *const *defaults, const char *path, size_t largest_file,
                        onnx_temp_files *result, sard_error *error);

/* Whenever the process is killed, the path holds the old model whole or the new one. */
sard_status onnx_temp_files_publish(const onnx_temp_files *temp_files, sard_error *error);
void onnx_temp_files_destroy(onnx_temp_files *temp_files);

#endif
