#include "library.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* A shape callback has no state of its own. */
static _Thread_local report shapes;
static _Thread_local bool has_shapes;

__attribute__((format(printf, 2, 3))) static void add(report *out, const char *format, ...) {
    size_t length = strlen(out->text);
    va_list rest;
    va_start(rest, format);
    vsnprintf(out->text + length, sizeof out->text - length, format, rest);
    va_end(rest);
}

static OrtStatus *add_code(report *out, const char *label, OrtStatus *status) {
    if (status && strstr(api->GetErrorMessage(status), "out of memory"))
        return status;
    add(out, "%s gives %d; ", label, status ? (int)api->GetErrorCode(status) : 0);
    if (status)
        api->ReleaseStatus(status);
    return NULL;
}

static OrtStatus *add_shape(report *out, const OrtTensorTypeAndShapeInfo *info) {
    ONNXTensorElementDataType type;
    size_t rank;
    int64_t shape[4];
    const char *names[4];
    CALL(GetTensorElementType, info, &type);
    CALL(GetDimensionsCount, info, &rank);
    CALL(GetDimensions, info, shape, rank);
    CALL(GetSymbolicDimensions, info, names, rank);
    add(out, "type %d", (int)type);
    for (size_t axis = 0; axis < rank; axis++)
        add(out, " %s:%d", names[axis], (int)shape[axis]);
    add(out, "; ");
    return NULL;
}

/* These two release their argument. */

static OrtStatus *add_type(report *out, OrtTypeInfo *info) {
    const OrtTensorTypeAndShapeInfo *elements;
    OrtStatus *status = api->CastTypeInfoToTensorInfo(info, &elements);
    status = status ? status : add_shape(out, elements);
    api->ReleaseTypeInfo(info);
    return status;
}

static OrtStatus *add_pair(report *out, OrtValue *pair) {
    int64_t *numbers;
    OrtStatus *status = api->GetTensorMutableData(pair, (void **)&numbers);
    if (!status)
        add(out, "tensor %d %d; ", (int)numbers[0], (int)numbers[1]);
    api->ReleaseValue(pair);
    return status;
}

static OrtStatus *add_raw_attribute(report *out, const OrtOpAttr *given) {
    const char *name;
    OrtOpAttrType type;
    CALL(OpAttr_GetName, given, &name);
    CALL(OpAttr_GetType, given, &type);
    add(out, "%s is %d: ", name, (int)type);
    if (type == ORT_OP_ATTR_TENSOR) {
        OrtValue *pair;
        CALL(OpAttr_GetTensorAttributeAsOrtValue, given, &pair);
        return add_pair(out, pair);
    }
    _Alignas(8) unsigned char bytes[32];
    size_t size, needed;
    CALL(ReadOpAttr, given, type, bytes, sizeof bytes, &size);
    for (size_t i = 0; i < size; i++)
        add(out, "%02x", bytes[i]);
    PASS_ON(add_code(out, ", one byte", api->ReadOpAttr(given, type, bytes, 1, &needed)));
    add(out, "needs %zu; ", needed);
    return NULL;
}

static OrtStatus *add_shapes(OrtShapeInferContext *context) {
    static const char *const names[] = {"i", "f", "s", "is", "fs", "ss", "t"};
    shapes = (report){0};
    size_t count;
    OrtTensorTypeAndShapeInfo *info;
    const OrtOpAttr *given;
    CALL(ShapeInferContext_GetInputCount, context, &count);
    CALL(ShapeInferContext_GetInputTypeShape, context, count - 1, &info);
    PASS_ON(add_shape(&shapes, info));
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        CALL(ShapeInferContext_GetAttribute, context, names[i], &given);
        PASS_ON(add_raw_attribute(&shapes, given));
    }
    PASS_ON(add_code(&shapes, "absent", api->ShapeInferContext_GetAttribute(context, "z", &given)));
    CALL(CreateTensorTypeAndShapeInfo, &info);
    OrtStatus *status = api->SetTensorElementType(info, (ONNXTensorElementDataType)SARD_STRING);
    status = status ? status : api->SetDimensions(info, (int64_t[]){1}, 1);
    status = status ? status : api->ShapeInferContext_SetOutputTypeShape(context, 0, info);
    api->ReleaseTensorTypeAndShapeInfo(info);
    return status;
}

/* Nothing reads or frees the status of a shape callback, so describe_node reports a failure. */
OrtStatus *describe_shapes(const OrtCustomOp *op, OrtShapeInferContext *context) {
    (void)op;
    OrtStatus *status = add_shapes(context);
    has_shapes = !status;
    api->ReleaseStatus(status);
    return NULL;
}

static OrtStatus *add_attributes(report *out, const OrtKernelInfo *info) {
    int64_t integers[3];
    float reals[3];
    char text[16], **texts;
    size_t size = 0, count = 2;
    CALL(KernelInfoGetAttribute_int64, info, "i", &integers[0]);
    CALL(KernelInfoGetAttribute_float, info, "f", &reals[0]);
    CALL(KernelInfoGetAttribute_string, info, "s", NULL, &size);
    CALL(KernelInfoGetAttribute_string, info, "s", text, &size);
    CALL(KernelInfoGetAttributeArray_int64, info, "is", &integers[1], &count);
    CALL(KernelInfoGetAttributeArray_float, info, "fs", &reals[1], &count);
    for (int i = 0; i < 3; i++)
        add(out, "%d %g; ", (int)integers[i], reals[i]);
    add(out, "'%s' takes %zu; ", text, size);
    size = 1;
    PASS_ON(add_code(out, "no room", api->KernelInfoGetAttribute_string(info, "s", text, &size)));
    PASS_ON(add_code(out, "absent", api->KernelInfoGetAttribute_int64(info, "z", integers)));
    PASS_ON(add_code(out, "a float", api->KernelInfoGetAttribute_int64(info, "f", integers)));

    OrtAllocator *from;
    OrtValue *pair;
    CALL(KernelInfoGetAllocator, info, OrtMemTypeDefault, &from);
    OrtStatus *status = api->KernelInfoGetAttribute_tensor(info, "t", from, &pair);
    status = status ? status : add_pair(out, pair);
    status =
        status ? status : api->KernelInfoGetAttributeArray_string(info, "ss", from, &texts, &count);
    for (size_t i = 0; !status && i < count; i++) {
        add(out, "'%s'; ", texts[i]);
        from->Free(from, texts[i]);
    }
    if (!status)
        from->Free(from, (void *)texts);
    api->ReleaseAllocator(from);
    return status;
}

static OrtStatus *add_ports(report *out, const OrtKernelInfo *info) {
    char name[32];
    size_t inputs, outputs;
    OrtTypeInfo *type;
    CALL(KernelInfo_GetInputCount, info, &inputs);
    CALL(KernelInfo_GetOutputCount, info, &outputs);
    for (size_t i = 0; i < inputs; i++) {
        int is_constant;
        const OrtValue *constant;
        const void *data;
        CALL(KernelInfo_GetInputName, info, i, name, &(size_t){sizeof name});
        CALL(KernelInfoGetConstantInput_tensor, info, i, &is_constant, &constant);
        add(out, "input '%s'; ", name);
        if (is_constant) {
            CALL(GetTensorData, constant, &data);
            add(out, "constant %d; ", (int)*(const int64_t *)data);
        }
    }
    CALL(KernelInfo_GetOutputName, info, outputs - 1, name, &(size_t){sizeof name});
    add(out, "output '%s'; ", name);
    CALL(KernelInfo_GetInputTypeInfo, info, 0, &type);
    PASS_ON(add_type(out, type));
    /* Only ONNX Runtime adds the shape that the file declares. */
    report output = {0};
    CALL(KernelInfo_GetOutputTypeInfo, info, 0, &type);
    PASS_ON(add_type(&output, type));
    add(out, "%.6s; ", output.text);
    return add_code(out, "input 9", api->KernelInfo_GetInputTypeInfo(info, 9, &type));
}

OrtStatus *describe_node(const OrtKernelInfo *info, report *out) {
    char name[32], domain[32], op_type[32];
    int since;
    CALL(KernelInfo_GetNodeName, info, name, &(size_t){sizeof name});
    CALL(KernelInfo_GetOperatorDomain, info, domain, &(size_t){sizeof domain});
    CALL(KernelInfo_GetOperatorType, info, op_type, &(size_t){sizeof op_type});
    CALL(KernelInfo_GetOperatorSinceVersion, info, &since);
    if (!has_shapes)
        return api->CreateStatus(ORT_FAIL, "the shape callback has failed");
    if (strcmp(op_type, "Shaped") == 0)
        *out = shapes;
    add(out, "%s is %s.%s since %d; ", name, domain, op_type, since);
    OrtKeyValuePairs *entries;
    CALL(KernelInfo_GetConfigEntries, info, &entries);
    const char *entry = api->GetKeyValue(entries, "kernels.greeting");
    add(out, "entry %s; ", entry ? entry : "absent");
    api->ReleaseKeyValuePairs(entries);
    const OrtLogger *log;
    CALL(KernelInfo_GetLogger, info, &log);
    CALL(Logger_LogMessage, log, ORT_LOGGING_LEVEL_WARNING, "kernel: created", "a.c", 1, "f");
    OrtKernelInfo *copy;
    CALL(CopyKernelInfo, info, &copy);
    OrtStatus *status = add_attributes(out, copy);
    api->ReleaseKernelInfo(copy);
    return status ? status : add_ports(out, info);
}

OrtStatus *describe_call(const report *node, OrtKernelContext *context) {
    report out = *node;
    size_t inputs, outputs;
    CALL(KernelContext_GetInputCount, context, &inputs);
    CALL(KernelContext_GetOutputCount, context, &outputs);
    for (size_t i = 0; i <= inputs; i++) {
        const OrtValue *input;
        CALL(KernelContext_GetInput, context, i, &input);
        add(&out, "%s; ", input ? "given" : "left out");
    }
    void *queue, *resource = NULL;
    const OrtLogger *log;
    OrtLoggingLevel level;
    CALL(KernelContext_GetGPUComputeStream, context, &queue);
    PASS_ON(add_code(&out, "a resource", api->KernelContext_GetResource(context, 1, 0, &resource)));
    add(&out, "%zu outputs, stream %d, resource %d", outputs, queue != NULL, resource != NULL);
    CALL(KernelContext_GetLogger, context, &log);
    CALL(Logger_GetLoggingSeverityLevel, log, &level);
    if (level <= ORT_LOGGING_LEVEL_WARNING)
        CALL(Logger_LogMessage, log, ORT_LOGGING_LEVEL_WARNING, "kernel: ran", "a.c", 2, "g");
    OrtValue *output;
    CALL(KernelContext_GetOutput, context, 0, (int64_t[]){1}, 1, &output);
    return api->FillStringTensorElement(output, out.text, 0);
}
