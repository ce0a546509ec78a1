/* The table of ONNX Runtime's C API, and the functions that Sard puts in it. */
#ifndef ONNXRUNTIME_API_H
#define ONNXRUNTIME_API_H

#include "onnxruntime/types.h"
#include "sard.h"

#define FUNCTION(result, name, ...) result name(__VA_ARGS__);
#define STATUS(name, ...) OrtStatus *name(__VA_ARGS__);
#define ABSENT(name)
#define EMPTY(name)
#include "onnxruntime/api.inc"

/* Callers pass arguments to the slots that take none here, which C's calling conventions allow. */
struct OrtApi {
#define FUNCTION(result, name, ...) result (*name)(__VA_ARGS__);
#define STATUS(name, ...) OrtStatus *(*name)(__VA_ARGS__);
#define ABSENT(name) OrtStatus *(*name)(void);
#define EMPTY(name) void *(*name)(void);
#include "onnxruntime/api.inc"
};

extern const OrtApiBase api_base;

/* All that libonnxruntime exports. */
SARD_API const OrtApiBase *OrtGetApiBase(void);
SARD_API OrtStatus *OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions *options,
                                                                 int uses_arena);
SARD_API OrtStatus *OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions *options,
                                                                  int number);
SARD_API OrtStatus *OrtSessionOptionsAppendExecutionProvider_Tensorrt(OrtSessionOptions *options,
                                                                      int number);

#endif
