/* A node's attributes, as a kernel and its shape callback read them. An OrtOpAttr is an attribute.
 */
#include "onnxruntime/operators/operator.h"

#include <string.h>

static const struct {
    OrtOpAttrType type;
    const char *words;
} kinds[] = {
    [ATTRIBUTE_INT] = {ORT_OP_ATTR_INT, "an integer"},
    [ATTRIBUTE_FLOAT] = {ORT_OP_ATTR_FLOAT, "a float"},
    [ATTRIBUTE_STRING] = {ORT_OP_ATTR_STRING, "a string"},
    [ATTRIBUTE_INTS] = {ORT_OP_ATTR_INTS, "a list of integers"},
    [ATTRIBUTE_FLOATS] = {ORT_OP_ATTR_FLOATS, "a list of floats"},
    [ATTRIBUTE_STRINGS] = {ORT_OP_ATTR_STRINGS, "a list of strings"},
    [ATTRIBUTE_TENSOR] = {ORT_OP_ATTR_TENSOR, "a tensor"},
    [ATTRIBUTE_GRAPH] = {ORT_OP_ATTR_UNDEFINED, "a graph"},
    [ATTRIBUTE_TYPE] = {ORT_OP_ATTR_UNDEFINED, "a type"},
};

OrtStatus *give_items(const void *items, size_t needed, size_t item_size, void *array,
                      size_t *count) {
    NEED(count);
    size_t room = array ? *count : needed;
    *count = needed;
    if (room < needed)
        return status_invalid("the result has %zu items, but the buffer holds %zu", needed, room);
    if (array && needed > 0)
        memcpy(array, items, needed * item_size);
    return NULL;
}

static OrtStatus *need_kind(const attribute *given, attribute_kind kind) {
    if (given->kind != kind)
        return status_format(ORT_FAIL, "the attribute '%s' is %s, not %s", given->name,
                             kinds[given->kind].words, kinds[kind].words);
    return NULL;
}

static OrtStatus *need_attribute(const OrtKernelInfo *info, const char *name, attribute_kind kind) {
    NEED(info, name);
    const attribute *given = node_attribute(info->source, name);
    return given ? need_kind(given, kind)
                 : status_format(ORT_FAIL, "the node has no attribute '%s'", name);
}

OrtStatus *KernelInfoGetAttribute_float(const OrtKernelInfo *info, const char *name,
                                        float *result) {
    NEED(result);
    CHECK(need_attribute(info, name, ATTRIBUTE_FLOAT));
    *result = node_attribute(info->source, name)->real;
    return NULL;
}

OrtStatus *KernelInfoGetAttribute_int64(const OrtKernelInfo *info, const char *name,
                                        int64_t *result) {
    NEED(result);
    CHECK(need_attribute(info, name, ATTRIBUTE_INT));
    *result = node_attribute(info->source, name)->integer;
    return NULL;
}

OrtStatus *KernelInfoGetAttribute_string(const OrtKernelInfo *info, const char *name, char *bytes,
                                         size_t *size) {
    CHECK(need_attribute(info, name, ATTRIBUTE_STRING));
    sard_string string = node_attribute(info->source, name)->string;
    return give_items(string.data, string.length + 1, 1, bytes, size);
}

OrtStatus *KernelInfoGetAttributeArray_float(const OrtKernelInfo *info, const char *name,
                                             float *array, size_t *count) {
    CHECK(need_attribute(info, name, ATTRIBUTE_FLOATS));
    float_list list = node_attribute(info->source, name)->reals;
    return give_items(list.items, (size_t)list.count, sizeof *array, array, count);
}

OrtStatus *KernelInfoGetAttributeArray_int64(const OrtKernelInfo *info, const char *name,
                                             int64_t *array, size_t *count) {
    CHECK(need_attribute(info, name, ATTRIBUTE_INTS));
    int_list list = node_attribute(info->source, name)->integers;
    return give_items(list.items, (size_t)list.count, sizeof *array, array, count);
}

/* The caller frees each string and the array. Without `result`, it asks only for the count. */
OrtStatus *KernelInfoGetAttributeArray_string(const OrtKernelInfo *info, const char *name,
                                              OrtAllocator *from, char ***result, size_t *count) {
    NEED(from, count);
    CHECK(need_attribute(info, name, ATTRIBUTE_STRINGS));
    string_list list = node_attribute(info->source, name)->strings;
    *count = (size_t)list.count;
    if (!result)
        return NULL;
    void *block = NULL;
    if (list.count > 0)
        CHECK(give_memory(from, *count * sizeof(char *), &block));
    char **texts = block;
    for (int64_t i = 0; i < list.count; i++) {
        OrtStatus *status = give_text(from, list.items[i].data, list.items[i].length, &texts[i]);
        if (status) {
            while (i-- > 0)
                from->Free(from, texts[i]);
            from->Free(from, block);
            return status;
        }
    }
    *result = texts;
    return NULL;
}

OrtStatus *KernelInfoGetAttribute_tensor(const OrtKernelInfo *info, const char *name,
                                         OrtAllocator *from, OrtValue **result) {
    NEED(from, result);
    CHECK(need_attribute(info, name, ATTRIBUTE_TENSOR));
    return value_copy_tensor(from, node_attribute(info->source, name)->contents, result);
}

OrtStatus *OpAttr_GetName(const OrtOpAttr *given, const char **result) {
    NEED(given, result);
    *result = ((const attribute *)given)->name;
    return NULL;
}

OrtStatus *OpAttr_GetType(const OrtOpAttr *given, OrtOpAttrType *result) {
    NEED(given, result);
    *result = kinds[((const attribute *)given)->kind].type;
    return NULL;
}

OrtStatus *OpAttr_GetTensorAttributeAsOrtValue(const OrtOpAttr *given, OrtValue **result) {
    NEED(given, result);
    CHECK(need_kind((const attribute *)given, ATTRIBUTE_TENSOR));
    return value_copy_tensor(host_allocator(false), ((const attribute *)given)->contents, result);
}

/* Each string of a list ends with a NUL. A single string has none. */
OrtStatus *ReadOpAttr(const OrtOpAttr *shown, OrtOpAttrType type, void *bytes, size_t room,
                      size_t *size) {
    NEED(shown, size);
    NEED_ARRAY(bytes, room);
    const attribute *given = (const attribute *)shown;
    *size = 0;
    if (type != kinds[given->kind].type || type == ORT_OP_ATTR_UNDEFINED ||
        type == ORT_OP_ATTR_TENSOR)
        return status_invalid("the attribute '%s' is %s, which cannot be read as type %d",
                              given->name, kinds[given->kind].words, (int)type);
    tensor contents = attribute_as_tensor(given);
    const sard_string *pieces = contents.data;
    size_t count = (size_t)tensor_count(&contents), gap = given->kind == ATTRIBUTE_STRINGS;
    sard_string numbers = {contents.data, tensor_bytes(&contents)};
    if (contents.type != SARD_STRING) {
        pieces = &numbers;
        count = 1;
    }
    for (size_t i = 0; i < count; i++)
        *size += pieces[i].length + gap;
    if (room < *size)
        return status_invalid("the attribute '%s' takes %zu bytes, but the buffer has %zu",
                              given->name, *size, room);
    char *next = bytes;
    for (size_t i = 0; room > 0 && i < count; i++) {
        if (pieces[i].length > 0)
            memcpy(next, pieces[i].data, pieces[i].length);
        next += pieces[i].length;
        if (gap)
            *next++ = '\0';
    }
    return NULL;
}
