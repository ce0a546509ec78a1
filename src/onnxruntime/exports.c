/* All that libonnxruntime exports. Sard's other libraries leave this file out, so that they can
 * share a process with ONNX Runtime. */
#include "onnxruntime/session/providers.h"

const OrtApiBase *OrtGetApiBase(void) {
    return &api_base;
}

OrtStatus *OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions *options,
                                                        int uses_arena) {
    return session_options_append_cpu(options, uses_arena);
}

OrtStatus *OrtSessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions *options, int number) {
    return session_options_append_cuda(options, number);
}

OrtStatus *OrtSessionOptionsAppendExecutionProvider_Tensorrt(OrtSessionOptions *options,
                                                             int number) {
    return session_options_append_cuda(options, number);
}
