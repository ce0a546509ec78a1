#include "onnxruntime/values/type_info.h"

#include "base/checked.h"
#include "onnxruntime/pairs.h"
#include "onnxruntime/values/values.h"

#include <string.h>

struct OrtTensorTypeAndShapeInfo {
    ONNXTensorElementDataType type;
    bool has_shape;
    size_t rank;
    int64_t shape[MAX_RANK];
    char *axis_names[MAX_RANK]; /* NULL for an axis without a name */
};

/* The infos of maps, sequences and optionals are this same struct under other names. */
struct OrtTypeInfo {
    ONNXType kind;
    OrtTensorTypeAndShapeInfo elements; /* of a tensor; of a map, the type of its keys */
    OrtTypeInfo *inner;                 /* what any other kind holds */
};

/* ONNX Runtime has these three in another order than ONNX. */
static const sard_type last_types[] = {SARD_UINT2, SARD_INT2, SARD_FLOAT8_E8M0};

ONNXTensorElementDataType element_to_abi(sard_type type) {
    for (size_t i = 0; i < COUNT_OF(last_types); i++)
        if (type == last_types[i])
            return (ONNXTensorElementDataType)(ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2 + i);
    return (ONNXTensorElementDataType)type;
}

OrtStatus *element_from_abi(ONNXTensorElementDataType number, sard_type *result) {
    *result = (sard_type)number;
    if (!type_is_valid(number))
        return status_format(ORT_NOT_IMPLEMENTED, "%d is not an element type", (int)number);
    if (number >= ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2)
        *result = last_types[number - ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2];
    return NULL;
}

/* Tensors' types and shapes ------------------------------------------------------------------ */

static void forget_names(OrtTensorTypeAndShapeInfo *info, size_t first) {
    for (size_t axis = first; axis < MAX_RANK; axis++) {
        memory_free(info->axis_names[axis]);
        info->axis_names[axis] = NULL;
    }
}

static void describe_tensor(OrtTensorTypeAndShapeInfo *info, sard_type type, int rank,
                            const int64_t *shape) {
    info->type = element_to_abi(type);
    info->has_shape = rank >= 0;
    for (info->rank = 0; (int)info->rank < rank; info->rank++)
        info->shape[info->rank] = shape[info->rank];
}

static OrtStatus *copy_names(OrtTensorTypeAndShapeInfo *info, const char *const *names,
                             size_t count) {
    for (size_t axis = 0; axis < count; axis++)
        CHECK(text_replace(&info->axis_names[axis], names[axis]));
    return NULL;
}

static OrtStatus *check_rank(size_t rank) {
    if (rank > MAX_RANK)
        return status_invalid("rank %zu is outside Sard's range of 0 to %d", rank, MAX_RANK);
    return NULL;
}

OrtStatus *CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo **result) {
    NEED(result);
    *result = memory_allocate_zeroed(NULL, sizeof **result);
    if (!*result)
        return status_memory();
    (*result)->type = element_to_abi(SARD_FLOAT32);
    return NULL;
}

void ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo *info) {
    if (info)
        forget_names(info, 0);
    memory_free(info);
}

OrtStatus *GetTensorTypeAndShape(const OrtValue *given, OrtTensorTypeAndShapeInfo **result) {
    CHECK(value_need_tensor(given));
    CHECK(CreateTensorTypeAndShapeInfo(result));
    const tensor *t = given->contents;
    describe_tensor(*result, t->type, t->rank, t->shape);
    return NULL;
}

OrtStatus *SetTensorElementType(OrtTensorTypeAndShapeInfo *info, ONNXTensorElementDataType type) {
    NEED(info);
    info->type = type;
    return NULL;
}

OrtStatus *SetDimensions(OrtTensorTypeAndShapeInfo *info, const int64_t *shape, size_t rank) {
    NEED(info);
    NEED_ARRAY(shape, rank);
    CHECK(check_rank(rank));
    for (size_t axis = 0; axis < rank; axis++)
        if (shape[axis] < -1)
            return status_invalid("axis %zu has the size %" PRId64 "; one that may vary is -1",
                                  axis, shape[axis]);
    for (size_t axis = 0; axis < rank; axis++)
        info->shape[axis] = shape[axis];
    forget_names(info, rank);
    info->rank = rank;
    info->has_shape = true;
    return NULL;
}

OrtStatus *SetSymbolicDimensions(OrtTensorTypeAndShapeInfo *info, const char **names,
                                 size_t count) {
    NEED(info);
    NEED_ARRAY(names, count);
    CHECK(check_rank(count));
    CHECK(copy_names(info, names, count));
    forget_names(info, count);
    while (info->rank < count)
        info->shape[info->rank++] = -1;
    info->has_shape = true;
    return NULL;
}

OrtStatus *GetTensorElementType(const OrtTensorTypeAndShapeInfo *info,
                                ONNXTensorElementDataType *result) {
    NEED(info, result);
    *result = info->type;
    return NULL;
}

bool TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo *info) {
    return info && info->has_shape;
}

OrtStatus *GetDimensionsCount(const OrtTensorTypeAndShapeInfo *info, size_t *result) {
    NEED(info, result);
    *result = info->rank;
    return NULL;
}

OrtStatus *GetDimensions(const OrtTensorTypeAndShapeInfo *info, int64_t *shape, size_t room) {
    NEED(info);
    NEED_ARRAY(shape, room);
    for (size_t axis = 0; axis < info->rank && axis < room; axis++)
        shape[axis] = info->shape[axis];
    return NULL;
}

OrtStatus *GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo *info, const char **names,
                                 size_t room) {
    NEED(info);
    NEED_ARRAY(names, room);
    for (size_t axis = 0; axis < info->rank && axis < room; axis++)
        names[axis] = info->axis_names[axis] ? info->axis_names[axis] : "";
    return NULL;
}

OrtStatus *GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo *info, size_t *result) {
    NEED(info, result);
    int64_t count = 1;
    for (size_t axis = 0; axis < info->rank; axis++)
        if (info->shape[axis] < 0 || !checked_multiply(count, info->shape[axis], &count))
            return status_format(ORT_FAIL, "the elements of the shape %s cannot be counted",
                                 shape_to_text((int)info->rank, info->shape).text);
    *result = (size_t)count;
    return NULL;
}

/* Types of any kind -------------------------------------------------------------------------- */

void ReleaseTypeInfo(OrtTypeInfo *info) {
    if (!info)
        return;
    ReleaseTypeInfo(info->inner);
    forget_names(&info->elements, 0);
    memory_free(info);
}

/* Adds a level at `*end`, which belongs to a chain that the caller releases after a failure. */
static OrtStatus *add_level(OrtTypeInfo **end, ONNXType kind) {
    if (!(*end = memory_allocate_zeroed(NULL, sizeof **end)))
        return status_memory();
    (*end)->kind = kind;
    return NULL;
}

static OrtStatus *give_chain(OrtStatus *status, OrtTypeInfo *chain, OrtTypeInfo **result) {
    if (status)
        ReleaseTypeInfo(chain);
    else
        *result = chain;
    return status;
}

static bool skip_word(const char **rest, const char *word) {
    bool is_there = strncmp(*rest, word, strlen(word)) == 0;
    *rest += is_there ? strlen(word) : 0;
    return is_there;
}

static sard_type read_key_type(const char **rest) {
    for (sard_type type = SARD_FLOAT32; type < TYPE_COUNT; type++) {
        const char *after = *rest;
        if (skip_word(&after, type_onnx_name(type)) && skip_word(&after, ",")) {
            *rest = after;
            return type;
        }
    }
    return SARD_TYPE_UNKNOWN;
}

/* `rest` is what remains of the port's type text, such as "map(int64,tensor(float)))". */
static OrtStatus *describe_port(const sard_port *port, const char *rest, OrtTypeInfo **end) {
    ONNXType kind = skip_word(&rest, "optional(") ? ONNX_TYPE_OPTIONAL
                    : skip_word(&rest, "seq(")    ? ONNX_TYPE_SEQUENCE
                    : skip_word(&rest, "map(")    ? ONNX_TYPE_MAP
                                                  : ONNX_TYPE_TENSOR;
    CHECK(add_level(end, kind));
    OrtTensorTypeAndShapeInfo *elements = &(*end)->elements;
    if (kind == ONNX_TYPE_MAP)
        elements->type = element_to_abi(read_key_type(&rest));
    if (kind != ONNX_TYPE_TENSOR)
        return describe_port(port, rest, &(*end)->inner);
    describe_tensor(elements, port->type, port->rank, port->shape);
    return copy_names(elements, port->axis_names, elements->rank);
}

OrtStatus *type_info_of_port(const sard_port *port, OrtTypeInfo **result) {
    OrtTypeInfo *chain = NULL;
    OrtStatus *status = describe_port(port, port->type_text, &chain);
    return give_chain(status, chain, result);
}

/* What a container holds, or an empty optional would, is described without a shape. */
static OrtStatus *describe_value(const tensor *t, bool is_held, OrtTypeInfo **end) {
    CHECK(add_level(end, kind_to_abi(t->kind)));
    if (t->kind == SARD_KIND_TENSOR)
        describe_tensor(&(*end)->elements, t->type, is_held ? -1 : t->rank, t->shape);
    if (t->kind == SARD_KIND_MAP && t->data)
        (*end)->elements.type = element_to_abi(tensor_items(t)[0].type);
    if (t->kind != SARD_KIND_MAP && t->kind != SARD_KIND_SEQUENCE)
        return NULL;
    bool shows_item = t->kind == SARD_KIND_SEQUENCE && t->shape[0] > 0;
    return describe_value(shows_item ? tensor_items(t) : &(tensor){.type = t->type}, true,
                          &(*end)->inner);
}

OrtStatus *GetTypeInfo(const OrtValue *given, OrtTypeInfo **result) {
    NEED(given, result);
    const tensor *t = given->contents, empty = {.kind = given->empty_kind, .type = t->type};
    bool is_empty = t->kind == SARD_KIND_NONE;
    OrtTypeInfo *chain = NULL;
    OrtStatus *status = describe_value(is_empty ? &empty : t, is_empty, &chain);
    return give_chain(status, chain, result);
}

static OrtStatus *copy_chain(const OrtTypeInfo *info, OrtTypeInfo **end) {
    for (; info; info = info->inner, end = &(*end)->inner) {
        CHECK(add_level(end, info->kind));
        OrtTensorTypeAndShapeInfo *elements = &(*end)->elements;
        *elements = info->elements;
        memset(elements->axis_names, 0, sizeof elements->axis_names);
        CHECK(copy_names(elements, (const char *const *)info->elements.axis_names, elements->rank));
    }
    return NULL;
}

static OrtStatus *give_inner(const void *info, OrtTypeInfo **result) {
    NEED(info, result);
    OrtTypeInfo *chain = NULL;
    OrtStatus *status = copy_chain(((const OrtTypeInfo *)info)->inner, &chain);
    return give_chain(status, chain, result);
}

OrtStatus *GetOnnxTypeFromTypeInfo(const OrtTypeInfo *info, ONNXType *result) {
    NEED(info, result);
    *result = info->kind;
    return NULL;
}

/* A cast to another kind is no failure, and gives NULL. */

OrtStatus *CastTypeInfoToTensorInfo(const OrtTypeInfo *info,
                                    const OrtTensorTypeAndShapeInfo **result) {
    NEED(info, result);
    *result = info->kind == ONNX_TYPE_TENSOR ? &info->elements : NULL;
    return NULL;
}

OrtStatus *CastTypeInfoToMapTypeInfo(const OrtTypeInfo *info, const OrtMapTypeInfo **result) {
    NEED(info, result);
    *result = info->kind == ONNX_TYPE_MAP ? (const OrtMapTypeInfo *)info : NULL;
    return NULL;
}

OrtStatus *CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo *info,
                                          const OrtSequenceTypeInfo **result) {
    NEED(info, result);
    *result = info->kind == ONNX_TYPE_SEQUENCE ? (const OrtSequenceTypeInfo *)info : NULL;
    return NULL;
}

OrtStatus *CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo *info,
                                          const OrtOptionalTypeInfo **result) {
    NEED(info, result);
    *result = info->kind == ONNX_TYPE_OPTIONAL ? (const OrtOptionalTypeInfo *)info : NULL;
    return NULL;
}

OrtStatus *GetMapKeyType(const OrtMapTypeInfo *info, ONNXTensorElementDataType *result) {
    NEED(info, result);
    *result = ((const OrtTypeInfo *)info)->elements.type;
    return NULL;
}

OrtStatus *GetMapValueType(const OrtMapTypeInfo *info, OrtTypeInfo **result) {
    return give_inner(info, result);
}

OrtStatus *GetSequenceElementType(const OrtSequenceTypeInfo *info, OrtTypeInfo **result) {
    return give_inner(info, result);
}

OrtStatus *GetOptionalContainedTypeInfo(const OrtOptionalTypeInfo *info, OrtTypeInfo **result) {
    return give_inner(info, result);
}

/* Only casts give these infos, and the OrtTypeInfo that was cast still owns them. */

void ReleaseMapTypeInfo(OrtMapTypeInfo *info) {
    (void)info;
}

void ReleaseSequenceTypeInfo(OrtSequenceTypeInfo *info) {
    (void)info;
}
