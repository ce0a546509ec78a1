#include "onnxruntime/values/values.h"

#include "onnxruntime/pairs.h"
#include "onnxruntime/values/type_info.h"

#include <string.h>

/* Values of any kind ------------------------------------------------------------------------- */

ONNXType kind_to_abi(sard_kind kind) {
    static const ONNXType kinds[] = {[SARD_KIND_TENSOR] = ONNX_TYPE_TENSOR,
                                     [SARD_KIND_SEQUENCE] = ONNX_TYPE_SEQUENCE,
                                     [SARD_KIND_MAP] = ONNX_TYPE_MAP,
                                     [SARD_KIND_NONE] = ONNX_TYPE_UNKNOWN};
    return kinds[kind];
}

OrtStatus *value_create(tensor *contents, const OrtMemoryInfo *place, OrtValue **result) {
    OrtValue *created = memory_allocate(NULL, sizeof *created);
    if (!created) {
        sard_tensor_release(contents);
        return status_memory();
    }
    *created = (OrtValue){.references = 1, .contents = contents, .place = *place};
    *result = created;
    return NULL;
}

OrtValue *value_retain(const OrtValue *shared) {
    OrtValue *same = (OrtValue *)shared;
    if (same)
        same->references++;
    return same;
}

static void release_contents(OrtValue *held) {
    size_t count = sard_tensor_count(held->contents);
    sard_tensor_release(held->contents);
    for (size_t i = 0; held->texts && i < count; i++)
        memory_free(held->texts[i]);
    for (size_t i = 0; held->items && i < count; i++)
        ReleaseValue(held->items[i]);
    memory_free(held->texts);
    memory_free(held->items);
    held->texts = NULL;
    held->items = NULL;
}

void ReleaseValue(OrtValue *held) {
    if (!held || atomic_fetch_sub(&held->references, 1) != 1)
        return;
    release_contents(held);
    if (held->owner && held->block)
        held->owner->Free(held->owner, held->block);
    memory_free(held);
}

OrtStatus *value_assign(OrtValue *target, const tensor *source) {
    tensor *t = target->contents, *copy;
    sard_error error;
    if (t->kind != SARD_KIND_TENSOR) {
        CHECK(status_of(sard_tensor_convert(source, source->type, &copy, &error), &error));
        release_contents(target);
        target->contents = copy;
        return NULL;
    }
    if (source->kind != SARD_KIND_TENSOR)
        return status_invalid("%s cannot be copied into a tensor", kind_name(source->kind));
    if (t->type != source->type || !tensor_same_shape(t, source))
        return status_invalid("%s of shape %s cannot be copied into %s of shape %s",
                              sard_type_name(source->type), SHAPE_OF(source),
                              sard_type_name(t->type), SHAPE_OF(t));
    if (t->type == SARD_STRING)
        return strings_copy(target, source);
    return status_of(sard_tensor_copy(t, source, &error), &error);
}

OrtStatus *HasValue(const OrtValue *given, int *result) {
    NEED(given, result);
    *result = given->contents->kind != SARD_KIND_NONE;
    return NULL;
}

OrtStatus *GetValueType(const OrtValue *given, ONNXType *result) {
    NEED(given, result);
    sard_kind kind = given->contents->kind;
    *result = kind_to_abi(kind == SARD_KIND_NONE ? given->empty_kind : kind);
    return NULL;
}

OrtStatus *IsTensor(const OrtValue *given, int *result) {
    NEED(given, result);
    ONNXType kind;
    CHECK(GetValueType(given, &kind));
    *result = kind == ONNX_TYPE_TENSOR;
    return NULL;
}

OrtStatus *IsSparseTensor(const OrtValue *given, int *result) {
    NEED(given, result);
    *result = 0;
    return NULL;
}

/* Making tensors ----------------------------------------------------------------------------- */

OrtStatus *tensor_from_abi(const int64_t *shape, size_t rank, ONNXTensorElementDataType type,
                           tensor *t) {
    NEED_ARRAY(shape, rank);
    CHECK(element_from_abi(type, &t->type));
    sard_error error;
    int short_rank = rank > INT32_MAX ? INT32_MAX : (int)rank;
    CHECK(status_of(shape_check(short_rank, shape, SARD_INVALID_ARGUMENT, &error), &error));
    tensor_set_shape(t, short_rank, shape);
    return NULL;
}

/* A tensor of that type and shape in the caller's memory. */
static OrtStatus *wrap(const tensor *t, const OrtMemoryInfo *place, void *data, OrtValue **result) {
    const char *provider_name;
    CHECK(place_provider(place, &provider_name));
    tensor *view;
    sard_error error;
    CHECK(status_of(sard_tensor_wrap_on(provider_name, place_is_host(place) ? 0 : place->number,
                                        t->type, t->rank, t->shape, NULL, data, &view, &error),
                    &error));
    return value_create(view, place, result);
}

static OrtStatus *allocate(const tensor *t, OrtAllocator *from, OrtValue **result) {
    const OrtMemoryInfo *place;
    CHECK(AllocatorGetInfo(from, &place));
    if (t->type == SARD_STRING) {
        tensor *strings;
        sard_error error;
        if (!place_is_host(place))
            return status_invalid("strings cannot be in the memory '%s'", place->name);
        CHECK(status_of(sard_tensor_create(t->type, t->rank, t->shape, NULL, &strings, &error),
                        &error));
        return value_create(strings, place, result);
    }
    void *block = NULL;
    if (tensor_bytes(t) > 0)
        CHECK(AllocatorAlloc(from, tensor_bytes(t), &block));
    OrtStatus *status = wrap(t, place, block, result);
    if (!status) {
        (*result)->owner = from;
        (*result)->block = block;
    } else if (block) {
        from->Free(from, block);
    }
    return status;
}

OrtStatus *CreateTensorAsOrtValue(OrtAllocator *from, const int64_t *shape, size_t rank,
                                  ONNXTensorElementDataType type, OrtValue **result) {
    NEED(from, result);
    tensor t = {0};
    CHECK(tensor_from_abi(shape, rank, type, &t));
    return allocate(&t, from, result);
}

OrtStatus *value_copy_tensor(OrtAllocator *from, const tensor *source, OrtValue **result) {
    OrtValue *copy;
    CHECK(allocate(source, from, &copy));
    OrtStatus *status = value_assign(copy, source);
    if (status)
        ReleaseValue(copy);
    else
        *result = copy;
    return status;
}

OrtStatus *CreateTensorWithDataAsOrtValue(const OrtMemoryInfo *place, void *data, size_t size,
                                          const int64_t *shape, size_t rank,
                                          ONNXTensorElementDataType type, OrtValue **result) {
    NEED(place, result);
    tensor t = {0};
    CHECK(tensor_from_abi(shape, rank, type, &t));
    if (t.type == SARD_STRING)
        return status_invalid("strings cannot be in the caller's memory; call "
                              "CreateTensorAsOrtValue and then FillStringTensor");
    if (size < tensor_bytes(&t))
        return status_invalid("%s of shape %s takes %zu bytes, but the buffer has %zu",
                              sard_type_name(t.type), SHAPE_OF(&t), tensor_bytes(&t), size);
    return wrap(&t, place, data, result);
}

OrtStatus *CreateTensorWithDataAndDeleterAsOrtValue(OrtAllocator *owner, void *data, size_t size,
                                                    const int64_t *shape, size_t rank,
                                                    ONNXTensorElementDataType type,
                                                    OrtValue **result) {
    const OrtMemoryInfo *place;
    CHECK(AllocatorGetInfo(owner, &place));
    CHECK(CreateTensorWithDataAsOrtValue(place, data, size, shape, rank, type, result));
    (*result)->owner = owner;
    (*result)->block = data;
    return NULL;
}

/* Reading tensors ---------------------------------------------------------------------------- */

OrtStatus *value_need_tensor(const OrtValue *given) {
    if (!given)
        return status_invalid("the value is NULL");
    if (given->contents->kind != SARD_KIND_TENSOR)
        return status_invalid("the value is %s, not a tensor", kind_name(given->contents->kind));
    return NULL;
}

static OrtStatus *need_numbers(const OrtValue *given) {
    CHECK(value_need_tensor(given));
    if (!value_has_numbers(given))
        return status_invalid("the tensor holds strings; call the functions for those");
    return NULL;
}

OrtStatus *GetTensorMutableData(OrtValue *given, void **result) {
    NEED(result);
    CHECK(need_numbers(given));
    *result = sard_tensor_data(given->contents);
    return NULL;
}

OrtStatus *GetTensorData(const OrtValue *given, const void **result) {
    NEED(result);
    CHECK(need_numbers(given));
    *result = sard_tensor_data(given->contents);
    return NULL;
}

OrtStatus *GetTensorSizeInBytes(const OrtValue *given, size_t *result) {
    NEED(result);
    CHECK(need_numbers(given));
    *result = tensor_bytes(given->contents);
    return NULL;
}

OrtStatus *TensorAt(OrtValue *given, const int64_t *position, size_t rank, void **result) {
    NEED(result);
    NEED_ARRAY(position, rank);
    CHECK(need_numbers(given));
    const tensor *t = given->contents;
    if (type_in(t->type, TYPES_PACKED))
        return status_invalid("an element of %s has no address", sard_type_name(t->type));
    if (rank != (size_t)t->rank)
        return status_invalid("the position has %zu axes, but the tensor has %d", rank, t->rank);
    int64_t offset = 0;
    for (int axis = 0; axis < t->rank; axis++) {
        if (position[axis] < 0 || position[axis] >= t->shape[axis])
            return status_invalid("the position %" PRId64 " is outside axis %d of the shape %s",
                                  position[axis], axis, SHAPE_OF(t));
        offset = offset * t->shape[axis] + position[axis];
    }
    *result = (char *)sard_tensor_data(t) + type_bytes(t->type, offset);
    return NULL;
}

OrtStatus *GetTensorMemoryInfo(const OrtValue *given, const OrtMemoryInfo **result) {
    NEED(result);
    CHECK(value_need_tensor(given));
    *result = &given->place;
    return NULL;
}

OrtStatus *GetTensorElementTypeAndShapeDataReference(const OrtValue *given,
                                                     ONNXTensorElementDataType *type,
                                                     const int64_t **shape, size_t *rank) {
    NEED(type, shape, rank);
    CHECK(value_need_tensor(given));
    const tensor *t = given->contents;
    *type = element_to_abi(t->type);
    *shape = t->rank > 0 ? t->shape : NULL;
    *rank = (size_t)t->rank;
    return NULL;
}

/* No function makes an OrtSyncStream, and the copies are done when this returns. */
OrtStatus *CopyTensors(const OrtEnv *env, const OrtValue *const *sources, OrtValue *const *targets,
                       OrtSyncStream *queue, size_t count) {
    (void)queue;
    NEED(env, sources, targets);
    for (size_t i = 0; i < count; i++) {
        CHECK(value_need_tensor(sources[i]));
        CHECK(value_need_tensor(targets[i]));
        CHECK(value_assign(targets[i], sources[i]->contents));
    }
    return NULL;
}

/* Values by name ----------------------------------------------------------------------------- */

named_value *named_find(const named_values *list, const char *name) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->entries[i].name, name) == 0)
            return &list->entries[i];
    return NULL;
}

OrtStatus *named_put(named_values *list, const char *name, const OrtValue *held,
                     OrtAllocator *new_place) {
    named_value *entry = named_find(list, name);
    if (!entry) {
        named_value *entries =
            memory_reserve(NULL, list->entries, &list->capacity, list->count + 1, sizeof *entries);
        if (!entries)
            return status_memory();
        list->entries = entries;
        entry = &entries[list->count];
        *entry = (named_value){0};
        CHECK(text_replace(&entry->name, name));
        list->count++;
    }
    OrtValue *earlier = entry->held;
    entry->held = value_retain(held);
    entry->new_place = new_place;
    ReleaseValue(earlier);
    return NULL;
}

OrtStatus *named_put_all(named_values *list, const named_values *source) {
    for (size_t i = 0; i < source->count; i++)
        CHECK(named_put(list, source->entries[i].name, source->entries[i].held, NULL));
    return NULL;
}

void named_truncate(named_values *list, size_t count) {
    while (list->count > count) {
        named_value *last = &list->entries[--list->count];
        memory_free(last->name);
        ReleaseValue(last->held);
    }
    if (count == 0) {
        memory_free(list->entries);
        *list = (named_values){0};
    }
}
