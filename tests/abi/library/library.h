/* An operator library for ONNX Runtime, whose kernels call every function that a kernel can. A
 * kernel passes on each status that it does not expect, so any call may be made to fail. */
#ifndef ABI_LIBRARY_H
#define ABI_LIBRARY_H

#include "onnxruntime/api.h"

/* The table of the latest call of RegisterCustomOps. */
extern const OrtApi *api;

#define CALL(function, ...) PASS_ON(api->function(__VA_ARGS__))
#define PASS_ON(call)                                                                              \
    do {                                                                                           \
        OrtStatus *failure = (call);                                                               \
        if (failure)                                                                               \
            return failure;                                                                        \
    } while (0)

/* describe.c: a kernel whose output is a text of all that it has been told. */
typedef struct report {
    char text[2000];
} report;
OrtStatus *describe_shapes(const OrtCustomOp *op, OrtShapeInferContext *context);
OrtStatus *describe_node(const OrtKernelInfo *info, report *out);
OrtStatus *describe_call(const report *node, OrtKernelContext *context);

/* throw.cpp: throws a class derived from std::exception, the same once more, or an int. */
void throw_something(int64_t kind);

#endif
