/* The files that a model was read from, and whether any has changed since. */
#ifndef SESSION_MODEL_FILES_H
#define SESSION_MODEL_FILES_H

#include "onnx/import.h"

typedef struct model_files model_files;

sard_status model_files_create(model_files **result, sard_error *error);

/* Accepts NULL. */
void model_files_destroy(model_files *files);

/* Adds a file to the model_files in `user`, unless it has no path. A load may read a file twice,
 * and this fails if it has changed in between. */
file_listener model_files_note;

/* An absolute path, in the order of first use; NULL past the end. */
const char *model_files_path(const model_files *files, size_t index);

/* Fails, naming the first path that leads to other contents than it did, or to none. */
sard_status model_files_check(const model_files *files, sard_error *error);

/* When the newest was last modified, in nanoseconds since 1970; INT64_MIN without any. */
int64_t model_files_modified(const model_files *files);

#endif
