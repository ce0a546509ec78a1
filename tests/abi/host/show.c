/* Making and printing the things that several parts of the tour use. */
#include "tour.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Atomic int live_blocks;

static void *count_allocation(OrtAllocator *self, size_t size) {
    (void)self;
    live_blocks++;
    return aligned_alloc(64, (size + 64) / 64 * 64);
}

static void count_free(OrtAllocator *self, void *block) {
    (void)self;
    live_blocks -= block != NULL;
    free(block);
}

static const OrtMemoryInfo *counting_place(const OrtAllocator *self) {
    (void)self;
    return cpu;
}

OrtAllocator counting = {
    .version = 1, .Alloc = count_allocation, .Free = count_free, .Info = counting_place};

OrtValue *floats(float *data, const int64_t *shape, size_t rank) {
    size_t size = sizeof(float);
    for (size_t axis = 0; axis < rank; axis++)
        size *= (size_t)shape[axis];
    OrtValue *value;
    OK(CreateTensorWithDataAsOrtValue, cpu, data, size, shape, rank, ELEMENT(FLOAT32), &value);
    return value;
}

OrtValue *strings(const char *const *texts, size_t count) {
    OrtValue *value;
    OrtAllocator *standard;
    OK(GetAllocatorWithDefaultOptions, &standard);
    OK(CreateTensorAsOrtValue, standard, SHAPE((int64_t)count), ELEMENT(STRING), &value);
    OK(FillStringTensor, value, texts, count);
    return value;
}

OrtSessionOptions *new_options(void) {
    OrtSessionOptions *options;
    OK(CreateSessionOptions, &options);
    OK(SetIntraOpNumThreads, options, 2);
    return options;
}

OrtSession *open_model(const char *path, OrtSessionOptions *options) {
    OrtSession *session;
    OK(CreateSession, env, path, options, &session);
    ort->ReleaseSessionOptions(options);
    return session;
}

void *read_file(const char *path, size_t *size) {
    enum {
        ROOM = 1 << 16
    };
    char *bytes = calloc(ROOM + 1, 1);
    FILE *file = fopen(path, "rb");
    expect(file);
    *size = fread(bytes, 1, ROOM, file);
    fclose(file);
    return bytes;
}

void show_text(const char *label, char *text) {
    note("%s: '%s'", label, text ? text : "(none)");
    count_free(&counting, text);
}

static void show_shape(const char *label, const OrtTensorTypeAndShapeInfo *info) {
    ONNXTensorElementDataType type;
    size_t rank;
    int64_t shape[8];
    const char *names[8];
    OK(GetTensorElementType, info, &type);
    OK(GetDimensionsCount, info, &rank);
    OK(GetDimensions, info, shape, COUNT_OF(shape));
    OK(GetSymbolicDimensions, info, names, COUNT_OF(names));
    note("%s: element type %d, rank %zu", label, type, rank);
    for (size_t axis = 0; axis < rank; axis++)
        note("%s: size %" PRId64 " '%s'", label, shape[axis], names[axis]);
}

void show_type(const char *label, OrtTypeInfo *info) {
    ONNXType kind;
    const OrtTensorTypeAndShapeInfo *elements;
    const OrtMapTypeInfo *map;
    const OrtSequenceTypeInfo *sequence;
    const OrtOptionalTypeInfo *optional;
    OK(GetOnnxTypeFromTypeInfo, info, &kind);
    OK(CastTypeInfoToTensorInfo, info, &elements);
    OK(CastTypeInfoToMapTypeInfo, info, &map);
    OK(CastTypeInfoToSequenceTypeInfo, info, &sequence);
    OK(CastTypeInfoToOptionalTypeInfo, info, &optional);
    note("%s: kind %d, casts %d%d%d%d", label, kind, !!elements, !!sequence, !!map, !!optional);
    OrtTypeInfo *inner = NULL;
    if (elements)
        show_shape(label, elements);
    if (sequence)
        OK(GetSequenceElementType, sequence, &inner);
    if (optional)
        OK(GetOptionalContainedTypeInfo, optional, &inner);
    if (map) {
        ONNXTensorElementDataType key;
        OK(GetMapKeyType, map, &key);
        OK(GetMapValueType, map, &inner);
        note("%s: key type %d", label, key);
    }
    ort->ReleaseTypeInfo(info);
    if (inner)
        show_type(label, inner);
}

static void show_elements(const char *label, OrtValue *value) {
    OrtTensorTypeAndShapeInfo *info;
    ONNXTensorElementDataType type;
    size_t count;
    void *data = NULL;
    OK(GetTensorTypeAndShape, value, &info);
    OK(GetTensorElementType, info, &type);
    OK(GetTensorShapeElementCount, info, &count);
    show_shape(label, info);
    ort->ReleaseTensorTypeAndShapeInfo(info);
    if (type != ELEMENT(STRING))
        OK(GetTensorMutableData, value, &data);
    for (size_t i = 0; i < count; i++) {
        char text[2000] = "";
        if (type == ELEMENT(STRING))
            OK(GetStringTensorElement, value, sizeof text - 1, i, text);
        else
            snprintf(text, sizeof text, "%g",
                     type == ELEMENT(FLOAT32) ? ((float *)data)[i]
                     : type == ELEMENT(INT64) ? (double)((int64_t *)data)[i]
                                              : ((unsigned char *)data)[i]);
        note("%s[%zu] = %s", label, i, text);
    }
}

void show_value(const char *label, OrtValue *value) {
    int has_value, is_tensor, is_sparse;
    OK(HasValue, value, &has_value);
    OK(IsTensor, value, &is_tensor);
    OK(IsSparseTensor, value, &is_sparse);
    note("%s: has a value %d, is a tensor %d, is sparse %d", label, has_value, is_tensor,
         is_sparse);
    if (has_value && is_tensor) {
        show_elements(label, value);
    } else if (has_value) {
        ONNXType kind;
        size_t count;
        OrtAllocator *standard;
        OK(GetValueType, value, &kind);
        OK(GetValueCount, value, &count);
        OK(GetAllocatorWithDefaultOptions, &standard);
        note("%s: kind %d, %zu items", label, kind, count);
        for (int i = 0; i < (int)count; i++) {
            OrtValue *item;
            OK(GetValue, value, i, standard, &item);
            show_value(label, item);
        }
    }
    ort->ReleaseValue(value);
}

void show_linear(const char *label, OrtSession *session, const OrtRunOptions *options) {
    float row[] = {1, 2, 3};
    OrtValue *x = floats(row, SHAPE(1, 3)), *y = NULL;
    OK(Run, session, options, TEXTS("x"), VALUES(x), 1, TEXTS("y"), 1, &y);
    ort->ReleaseValue(x);
    show_value(label, y);
}
