/* Opens a source, which may be ONNX or an engine. */
#ifndef SESSION_SOURCE_H
#define SESSION_SOURCE_H

#include "engine/container.h"
#include "session/model_files.h"
#include "session/options.h"

/* A source, and the options with which to read it. */
typedef struct opened_source {
    container *engine; /* NULL for an ONNX file */
    sard_source onnx;  /* empty for an engine, where `options.attached` replaces it */
    sard_options options;
    sard_options *stored; /* holds the engine's shape hints, which count if the caller has none */
    model_files *files;   /* those that have been read so far */
} opened_source;

/* The caller closes the result, also after a failure. */
sard_status source_open(const sard_source *source, const sard_options *options,
                        opened_source *result, sard_error *error);
void source_close(opened_source *opened);

/* Verifies an engine's permanent part and attaches it to the options. Does nothing for ONNX. */
sard_status source_reach_onnx(opened_source *opened, sard_error *error);

/* Completes `files` without loading the model, by importing an ONNX file. */
sard_status source_find_files(const opened_source *opened, sard_error *error);

#endif
