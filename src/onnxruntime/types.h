/* The types of ONNX Runtime's C ABI, under its names. An enum has only the values that Sard uses.
 * A test compares this file and api.inc with ONNX Runtime's own header. */
#ifndef ONNXRUNTIME_TYPES_H
#define ONNXRUNTIME_TYPES_H

#include "base/os/path.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The release whose ABI this is. The version of the API is the release's minor number. */
#define ONNXRUNTIME_RELEASE "1.32.0"
#define ONNXRUNTIME_API_VERSION 32

/* Paths are wide on Windows. */
typedef native_char ORTCHAR_T;

#define OPAQUE(name) typedef struct name name
OPAQUE(OrtApi);
OPAQUE(OrtArenaCfg);
OPAQUE(OrtCompileApi);
OPAQUE(OrtCUDAProviderOptionsV2);
OPAQUE(OrtCustomOpDomain);
OPAQUE(OrtEnv);
OPAQUE(OrtEpDevice);
OPAQUE(OrtHardwareDevice);
OPAQUE(OrtIoBinding);
OPAQUE(OrtKernelContext);
OPAQUE(OrtKernelInfo);
OPAQUE(OrtKeyValuePairs);
OPAQUE(OrtLogger);
OPAQUE(OrtLoraAdapter);
OPAQUE(OrtMapTypeInfo);
OPAQUE(OrtMemoryInfo);
OPAQUE(OrtModelEditorApi);
OPAQUE(OrtModelMetadata);
OPAQUE(OrtOpAttr);
OPAQUE(OrtOptionalTypeInfo);
OPAQUE(OrtPrepackedWeightsContainer);
OPAQUE(OrtRunOptions);
OPAQUE(OrtSequenceTypeInfo);
OPAQUE(OrtSession);
OPAQUE(OrtSessionOptions);
OPAQUE(OrtShapeInferContext);
OPAQUE(OrtStatus);
OPAQUE(OrtSyncStream);
OPAQUE(OrtTensorRTProviderOptionsV2);
OPAQUE(OrtTensorTypeAndShapeInfo);
OPAQUE(OrtThreadingOptions);
OPAQUE(OrtTypeInfo);
OPAQUE(OrtValue);
#undef OPAQUE

typedef enum OrtErrorCode {
    ORT_OK = 0,
    ORT_FAIL = 1,
    ORT_INVALID_ARGUMENT = 2,
    ORT_NO_SUCHFILE = 3,
    ORT_RUNTIME_EXCEPTION = 6,
    ORT_INVALID_PROTOBUF = 7,
    ORT_NOT_IMPLEMENTED = 9,
    ORT_INVALID_GRAPH = 10,
    ORT_EP_FAIL = 11,
    ORT_MODEL_LOAD_CANCELED = 12
} OrtErrorCode;

/* Up to 23, these are the numbers of ONNX and of sard_type. */
typedef enum ONNXTensorElementDataType {
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED = 0,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2 = 24,
    ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2 = 25
} ONNXTensorElementDataType;

typedef enum ONNXType {
    ONNX_TYPE_UNKNOWN = 0,
    ONNX_TYPE_TENSOR = 1,
    ONNX_TYPE_SEQUENCE = 2,
    ONNX_TYPE_MAP = 3,
    ONNX_TYPE_OPTIONAL = 6
} ONNXType;

/* Up to the warning, these are the numbers of sard_log_level. */
typedef enum OrtLoggingLevel {
    ORT_LOGGING_LEVEL_VERBOSE = 0,
    ORT_LOGGING_LEVEL_WARNING = 2,
    ORT_LOGGING_LEVEL_FATAL = 4
} OrtLoggingLevel;

typedef enum GraphOptimizationLevel {
    ORT_DISABLE_ALL = 0,
    ORT_ENABLE_BASIC = 1,
    ORT_ENABLE_EXTENDED = 2,
    ORT_ENABLE_LAYOUT = 3,
    ORT_ENABLE_ALL = 99
} GraphOptimizationLevel;

typedef enum ExecutionMode {
    ORT_SEQUENTIAL = 0,
    ORT_PARALLEL = 1
} ExecutionMode;

typedef enum OrtLanguageProjection {
    ORT_PROJECTION_C = 0
} OrtLanguageProjection;

typedef enum OrtAllocatorType {
    OrtDeviceAllocator = 0,
    OrtArenaAllocator = 1
} OrtAllocatorType;

typedef enum OrtMemType {
    OrtMemTypeCPUOutput = -1,
    OrtMemTypeDefault = 0
} OrtMemType;

typedef enum OrtDeviceMemoryType {
    OrtDeviceMemoryType_DEFAULT = 0,
    OrtDeviceMemoryType_HOST_ACCESSIBLE = 5
} OrtDeviceMemoryType;

typedef enum OrtMemoryInfoDeviceType {
    OrtMemoryInfoDeviceType_CPU = 0,
    OrtMemoryInfoDeviceType_GPU = 1
} OrtMemoryInfoDeviceType;

typedef enum OrtHardwareDeviceType {
    OrtHardwareDeviceType_CPU = 0,
    OrtHardwareDeviceType_GPU = 1
} OrtHardwareDeviceType;

typedef enum OrtExecutionProviderDevicePolicy {
    OrtExecutionProviderDevicePolicy_PREFER_GPU = 3,
    OrtExecutionProviderDevicePolicy_MAX_PERFORMANCE = 4
} OrtExecutionProviderDevicePolicy;

typedef enum OrtOpAttrType {
    ORT_OP_ATTR_UNDEFINED = 0,
    ORT_OP_ATTR_INT = 1,
    ORT_OP_ATTR_INTS = 2,
    ORT_OP_ATTR_FLOAT = 3,
    ORT_OP_ATTR_FLOATS = 4,
    ORT_OP_ATTR_STRING = 5,
    ORT_OP_ATTR_STRINGS = 6,
    ORT_OP_ATTR_TENSOR = 8
} OrtOpAttrType;

typedef enum OrtCustomOpInputOutputCharacteristic {
    INPUT_OUTPUT_REQUIRED = 0,
    INPUT_OUTPUT_OPTIONAL = 1,
    INPUT_OUTPUT_VARIADIC = 2
} OrtCustomOpInputOutputCharacteristic;

typedef void (*OrtLoggingFunction)(void *user, OrtLoggingLevel level, const char *category,
                                   const char *id, const char *location, const char *message);
/* The function owns the status. */
typedef void (*RunAsyncCallbackFn)(void *user, OrtValue **outputs, size_t count, OrtStatus *status);
/* ONNX Runtime has no name for this type. */
typedef void (*parallel_function)(void *user, size_t index);

typedef struct OrtApiBase {
    const OrtApi *(*GetApi)(uint32_t version);
    const char *(*GetVersionString)(void);
} OrtApiBase;

/* A caller's allocator has only the fields that existed in its `version`. */
typedef struct OrtAllocator {
    uint32_t version;
    void *(*Alloc)(struct OrtAllocator *self, size_t size);
    void (*Free)(struct OrtAllocator *self, void *block);
    const OrtMemoryInfo *(*Info)(const struct OrtAllocator *self);
    void *(*Reserve)(struct OrtAllocator *self, size_t size);
    OrtStatus *(*GetStats)(const struct OrtAllocator *self, OrtKeyValuePairs **result);
    void *(*AllocOnStream)(struct OrtAllocator *self, size_t size, OrtSyncStream *queue);
} OrtAllocator;

/* The next three structs end with the last field that Sard reads. */

/* One kernel of a custom operator. It too has only the fields that existed in its `version`. */
typedef struct OrtCustomOp {
    uint32_t version;
    void *(*CreateKernel)(const struct OrtCustomOp *, const OrtApi *, const OrtKernelInfo *);
    const char *(*GetName)(const struct OrtCustomOp *);
    const char *(*GetExecutionProviderType)(const struct OrtCustomOp *);
    ONNXTensorElementDataType (*GetInputType)(const struct OrtCustomOp *, size_t);
    size_t (*GetInputTypeCount)(const struct OrtCustomOp *);
    ONNXTensorElementDataType (*GetOutputType)(const struct OrtCustomOp *, size_t);
    size_t (*GetOutputTypeCount)(const struct OrtCustomOp *);
    void (*KernelCompute)(void *state, OrtKernelContext *);
    void (*KernelDestroy)(void *state);
    OrtCustomOpInputOutputCharacteristic (*GetInputCharacteristic)(const struct OrtCustomOp *,
                                                                   size_t);
    OrtCustomOpInputOutputCharacteristic (*GetOutputCharacteristic)(const struct OrtCustomOp *,
                                                                    size_t);
    OrtMemType (*GetInputMemoryType)(const struct OrtCustomOp *, size_t);
    int (*GetVariadicInputMinArity)(const struct OrtCustomOp *);
    int (*GetVariadicInputHomogeneity)(const struct OrtCustomOp *);
    int (*GetVariadicOutputMinArity)(const struct OrtCustomOp *);
    int (*GetVariadicOutputHomogeneity)(const struct OrtCustomOp *);
    OrtStatus *(*CreateKernelV2)(const struct OrtCustomOp *, const OrtApi *, const OrtKernelInfo *,
                                 void **state);
    OrtStatus *(*KernelComputeV2)(void *state, OrtKernelContext *);
    OrtStatus *(*InferOutputShapeFn)(const struct OrtCustomOp *, OrtShapeInferContext *);
    int (*GetStartVersion)(const struct OrtCustomOp *);
    int (*GetEndVersion)(const struct OrtCustomOp *);
} OrtCustomOp;

typedef struct OrtCUDAProviderOptions {
    int device_id;
    int cudnn_conv_algo_search;
    size_t gpu_mem_limit;
    int arena_extend_strategy;
    int do_copy_in_default_stream;
    int has_user_compute_stream;
    void *user_compute_stream;
} OrtCUDAProviderOptions;

typedef struct OrtEnvCreationOptions {
    uint32_t version;
    int32_t logging_severity_level;
    const char *log_id;
    OrtLoggingFunction custom_logging_function;
    void *custom_logging_param;
    const OrtThreadingOptions *threading_options;
} OrtEnvCreationOptions;

#endif
