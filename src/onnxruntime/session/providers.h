/* Execution providers under ONNX Runtime's names, their options, and their devices. */
#ifndef ONNXRUNTIME_PROVIDERS_H
#define ONNXRUNTIME_PROVIDERS_H

#include "onnxruntime/status.h"

/* The device that stands for a provider, by Sard's name or ONNX Runtime's. NULL if there is none.
 */
const OrtEpDevice *provider_device(const char *provider_name);

OrtStatus *session_options_append_cpu(OrtSessionOptions *options, bool has_arena);
OrtStatus *session_options_append_cuda(OrtSessionOptions *options, int number);

#endif
