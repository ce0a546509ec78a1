/* Tensors, strings, sequences, maps, and the descriptions of their types. */
#include "tour.h"

#include <string.h>

static void show_own_type(const char *label, const OrtValue *value) {
    OrtTypeInfo *info;
    OK(GetTypeInfo, value, &info);
    show_type(label, info);
}

static void tour_element_types(void) {
    for (int type = 1; type <= 26; type++) {
        if (type == SARD_STRING || type == SARD_COMPLEX64 || type == SARD_COMPLEX128)
            continue;
        OrtValue *value;
        ONNXTensorElementDataType found;
        const int64_t *shape;
        size_t size, rank;
        OK(CreateTensorAsOrtValue, &counting, SHAPE(3, 3), (ONNXTensorElementDataType)type, &value);
        OK(GetTensorSizeInBytes, value, &size);
        OK(GetTensorElementTypeAndShapeDataReference, value, &found, &shape, &rank);
        note("type %d: %zu bytes, rank %zu, %" PRId64 " rows, %d block", found, size, rank,
             shape[0], live_blocks);
        ort->ReleaseValue(value);
    }
    OrtValue *value;
    FAILS(CreateTensorAsOrtValue, &counting, SHAPE(1), (ONNXTensorElementDataType)0, &value);
    FAILS(CreateTensorAsOrtValue, &counting, SHAPE(1), (ONNXTensorElementDataType)99, &value);
    FAILS_WITH("negative", CreateTensorAsOrtValue, &counting, SHAPE(2, -1), ELEMENT(FLOAT32),
               &value);
    FAILS_WITH("too large", CreateTensorAsOrtValue, &counting, SHAPE(INT64_MAX, 4),
               ELEMENT(FLOAT32), &value);
}

static void tour_tensors(void) {
    float data[] = {1, 2, 3, 4, 5, 6};
    OrtValue *value = floats(data, SHAPE(2, 3)), *other;
    const void *same;
    void *element;
    const OrtMemoryInfo *place;
    int order;
    OK(GetTensorData, value, &same);
    OK(TensorAt, value, SHAPE(1, 2), &element);
    OK(GetTensorMemoryInfo, value, &place);
    OK(CompareMemoryInfo, place, cpu, &order);
    note("wrapped: shares %d, element %g, place %d", same == data, *(float *)element, order);
    FAILS(TensorAt, value, SHAPE(2, 0), &element);
    FAILS(TensorAt, value, SHAPE(0, -1), &element);
    FAILS(TensorAt, value, SHAPE(0), &element);
    FAILS(GetValueCount, value, &(size_t){0});
    FAILS_WITH("is NULL", CopyTensors, env, VALUES(value), &(OrtValue *){NULL}, NULL, 1);
    FAILS(CreateTensorWithDataAsOrtValue, cpu, data, 23, SHAPE(2, 3), ELEMENT(FLOAT32), &other);
    show_own_type("wrapped", value);

    ort->ReleaseValue(value);
    show_value("scalar", floats(data, NULL, 0));
    OK(CreateTensorWithDataAsOrtValue, cpu, NULL, 0, SHAPE(0, 3), ELEMENT(FLOAT32), &value);
    show_value("empty", value);

    void *block = counting.Alloc(&counting, sizeof data);
    OK(CreateTensorWithDataAndDeleterAsOrtValue, &counting, block, sizeof data, SHAPE(6),
       ELEMENT(FLOAT32), &value);
    ort->ReleaseValue(value);
    note("blocks after the deleter: %d", live_blocks);
}

static void tour_strings(void) {
    OrtValue *value = strings(TEXTS("one", "", "drei \xc3\xa4"), 3);
    char bytes[32] = "", *element;
    size_t length, offsets[3];
    OK(GetStringTensorDataLength, value, &length);
    OK(GetStringTensorContent, value, bytes, length, offsets, 3);
    note("content '%s' of %zu, at %zu %zu %zu", bytes, length, offsets[0], offsets[1], offsets[2]);
    FAILS(GetStringTensorContent, value, bytes, length - 1, offsets, 3);
    FAILS(GetStringTensorContent, value, bytes, length, offsets, 2);
    OK(GetStringTensorElement, value, 3, 0, bytes);
    FAILS(GetStringTensorElement, value, 2, 0, bytes);
    FAILS(GetStringTensorElement, value, sizeof bytes, 3, bytes);
    FAILS(GetStringTensorElementLength, value, 3, &length);
    FAILS(FillStringTensor, value, TEXTS("a", "b"), 2);
    FAILS(FillStringTensorElement, value, "a", 3);
    FAILS(GetResizedStringTensorElementBuffer, value, 3, 1, &element);
    FAILS(TensorAt, value, SHAPE(0), &(void *){NULL});
    FAILS(GetTensorSizeInBytes, value, &length);

    OK(FillStringTensorElement, value, "two", 1);
    OK(GetResizedStringTensorElementBuffer, value, 0, 5, &element);
    element[3] = element[4] = '!';
    OK(GetStringTensorElementLength, value, 0, &length);
    note("resized to %zu", length);
    show_value("strings", value);

    OrtValue *numbers = floats((float[]){1}, SHAPE(1));
    FAILS_WITH("not strings", FillStringTensor, numbers, TEXTS("a"), 1);
    FAILS_WITH("not strings", GetStringTensorDataLength, numbers, &length);
    ort->ReleaseValue(numbers);
}

static void tour_containers(void) {
    float data[] = {1, 2, 3};
    OrtValue *first, *second = floats(data, SHAPE(3)), *made, *item;
    OK(CreateTensorAsOrtValue, &counting, SHAPE(1), ELEMENT(FLOAT32), &first);
    void *elements;
    OK(GetTensorMutableData, first, &elements);
    *(float *)elements = 7;
    OK(CreateValue, VALUES(first, second), 2, ONNX_TYPE_SEQUENCE, &made);
    ort->ReleaseValue(first);
    note("blocks that the sequence keeps: %d", live_blocks);
    data[0] = 9;
    OK(GetValue, made, 1, &counting, &item);
    data[1] = 8;
    note("blocks with an item: %d", live_blocks);
    show_value("an item is a copy", item);
    FAILS_WITH("no item 2", GetValue, made, 2, &counting, &item);
    FAILS_WITH("no item -1", GetValue, made, -1, &counting, &item);
    FAILS_WITH("not a tensor", GetTensorMutableData, made, &elements);
    FAILS_WITH("not a tensor", GetTensorTypeAndShape, made, &(OrtTensorTypeAndShapeInfo *){NULL});
    show_own_type("sequence", made);
    show_value("a sequence shares", made);

    OrtValue *keys = strings(TEXTS("b", "a", "b"), 3), *map;
    OK(CreateValue, VALUES(keys, second), 2, ONNX_TYPE_MAP, &map);
    OK(CreateValue, VALUES(map, map), 2, ONNX_TYPE_SEQUENCE, &made);
    FAILS(GetValue, map, 2, &counting, &item);
    show_own_type("map", map);
    show_own_type("maps", made);
    show_value("map", map);
    show_value("maps", made);
    FAILS(CreateValue, VALUES(keys), 1, ONNX_TYPE_MAP, &made);
    FAILS(CreateValue, VALUES(second, keys), 2, ONNX_TYPE_MAP, &made);
    FAILS(CreateValue, VALUES(keys), 0, ONNX_TYPE_SEQUENCE, &made);
    FAILS(CreateValue, VALUES(keys), 1, ONNX_TYPE_TENSOR, &made);
    FAILS_WITH("item 1 is float32", CreateValue, VALUES(keys, second), 2, ONNX_TYPE_SEQUENCE,
               &made);
    ort->ReleaseValue(second);

    OK(CreateTensorWithDataAsOrtValue, cpu, (int64_t[]){5, -1, 2}, 24, SHAPE(3), ELEMENT(INT64),
       &first);
    OK(CreateValue, VALUES(first, keys), 2, ONNX_TYPE_MAP, &map);
    ort->ReleaseValue(first);
    ort->ReleaseValue(keys);
    show_value("a map from numbers", map);
}

static void tour_shape_info(void) {
    OrtTensorTypeAndShapeInfo *info;
    ONNXTensorElementDataType type;
    size_t rank, count;
    int64_t shape[3] = {0};
    const char *names[3] = {"-", "-", "-"};
    OK(CreateTensorTypeAndShapeInfo, &info);
    OK(GetTensorElementType, info, &type);
    note("a new info: type %d, has a shape %d", type, ort->TensorTypeAndShape_HasShape(info));
    OK(SetTensorElementType, info, ELEMENT(INT8));
    OK(SetDimensions, info, SHAPE(2, -1, 4));
    OK(SetSymbolicDimensions, info, TEXTS("", "width", ""), 3);
    OK(GetTensorElementType, info, &type);
    OK(GetDimensionsCount, info, &rank);
    OK(GetDimensions, info, shape, 2);
    OK(GetSymbolicDimensions, info, names, 2);
    note("type %d, rank %zu, sizes %" PRId64 " %" PRId64 ", names '%s' '%s', has a shape %d", type,
         rank, shape[1], shape[2], names[1], names[2], ort->TensorTypeAndShape_HasShape(info));
    FAILS_WITH("[2, ?, 4]", GetTensorShapeElementCount, info, &count);
    FAILS(SetDimensions, info, SHAPE(-2));
    ort->ReleaseTensorTypeAndShapeInfo(info);
    ort->ReleaseMapTypeInfo(NULL);
    ort->ReleaseSequenceTypeInfo(NULL);
}

static void tour_pairs(void) {
    OrtKeyValuePairs *pairs;
    ort->CreateKeyValuePairs(&pairs);
    ort->AddKeyValuePair(pairs, "b", "1");
    ort->AddKeyValuePair(pairs, "c", "2");
    ort->AddKeyValuePair(pairs, "a", "3");
    ort->AddKeyValuePair(pairs, "c", "4");
    ort->AddKeyValuePair(pairs, "", "5");
    ort->RemoveKeyValuePair(pairs, "b");
    ort->RemoveKeyValuePair(pairs, "absent");
    const char *const *keys, *const *texts;
    size_t count;
    ort->GetKeyValuePairs(pairs, &keys, &texts, &count);
    note("%zu pairs: a=%s c=%s, has b %d", count, ort->GetKeyValue(pairs, "a"),
         ort->GetKeyValue(pairs, "c"), ort->GetKeyValue(pairs, "b") != NULL);
    for (size_t i = 0; i < count; i++)
        expect(strcmp(ort->GetKeyValue(pairs, keys[i]), texts[i]) == 0);
    ort->ReleaseKeyValuePairs(pairs);
}

/* ONNX Runtime copies only to and from a plugin's device. */
static void copy_on_host(void) {
    float data[] = {1, 2}, copied[2] = {0};
    OrtValue *source = floats(data, SHAPE(2)), *target = floats(copied, SHAPE(2));
    OK(CopyTensors, env, VALUES(source), &target, NULL, 1);
    expect(copied[0] == 1 && copied[1] == 2);
    ort->ReleaseValue(source);
    ort->ReleaseValue(target);
}

static void misuse_values(void) {
    float data[4] = {0};
    int64_t many[13] = {0};
    OrtValue *value = strings(TEXTS("a"), 1), *numbers = floats(data, SHAPE(4)), *made;
    FAILS_WITH("holds strings", GetTensorMutableData, value, &(void *){NULL});
    FAILS_WITH("is NULL", FillStringTensor, value, TEXTS(NULL), 1);
    FAILS_WITH("out of memory", GetResizedStringTensorElementBuffer, value, 0, SIZE_MAX,
               &(char *){NULL});
    FAILS_WITH("item 1", CreateValue, VALUES(value, NULL), 2, ONNX_TYPE_SEQUENCE, &made);
    FAILS_WITH("as many keys", CreateValue, VALUES(value, numbers), 2, ONNX_TYPE_MAP, &made);
    FAILS_WITH("cannot be copied", CopyTensors, env, VALUES(value), &numbers, NULL, 1);
    FAILS_WITH("rank 13", CreateTensorAsOrtValue, &counting, many, 13, ELEMENT(FLOAT32), &made);
    FAILS_WITH("aligned", CreateTensorWithDataAsOrtValue, cpu, (char *)data + 1, 4, SHAPE(1),
               ELEMENT(FLOAT32), &made);
    FAILS_WITH("FillStringTensor", CreateTensorWithDataAsOrtValue, cpu, data, sizeof data, SHAPE(1),
               ELEMENT(STRING), &made);
    ort->ReleaseValue(value);
    ort->ReleaseValue(numbers);
    OrtTensorTypeAndShapeInfo *info;
    OK(CreateTensorTypeAndShapeInfo, &info);
    FAILS_WITH("rank 13", SetDimensions, info, many, 13);
    ort->ReleaseTensorTypeAndShapeInfo(info);
}

void tour_values(void) {
    tour_element_types();
    tour_tensors();
    tour_strings();
    tour_containers();
    tour_shape_info();
    tour_pairs();
    only_on_sard(copy_on_host);
    only_on_sard(misuse_values);
}
