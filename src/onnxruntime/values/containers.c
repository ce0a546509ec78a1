/* Sequences and maps. As in ONNX Runtime, a sequence shares the memory of its tensors, a map is a
 * copy that is sorted by key, and what is taken out of either is a copy. */
#include "base/checked.h"
#include "onnxruntime/values/values.h"

#include <stdlib.h>
#include <string.h>

typedef struct map_entry {
    int64_t number; /* the key is this or `string` */
    sard_string string;
    size_t index;
} map_entry;

static int compare_keys(const map_entry *a, const map_entry *b) {
    if (a->number != b->number)
        return a->number < b->number ? -1 : 1;
    size_t common = a->string.length < b->string.length ? a->string.length : b->string.length;
    int order = common > 0 ? memcmp(a->string.data, b->string.data, common) : 0;
    return order ? order : (a->string.length > common) - (b->string.length > common);
}

static int compare_entries(const void *left, const void *right) {
    const map_entry *a = left, *b = right;
    int order = compare_keys(a, b);
    return order ? order : (a->index > b->index) - (a->index < b->index);
}

/* Returns the number of different keys. Of equal keys, the first counts. */
static size_t sort_keys(const tensor *keys, map_entry *entries) {
    size_t count = sard_tensor_count(keys), kept = 0;
    for (size_t i = 0; i < count; i++) {
        entries[i] = (map_entry){.index = i};
        if (keys->type == SARD_STRING)
            entries[i].string = ((const sard_string *)keys->data)[i];
        else
            entries[i].number = element_int64(keys->type, keys->data, (int64_t)i);
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || compare_keys(&entries[kept - 1], &entries[i]) != 0)
            entries[kept++] = entries[i];
    return kept;
}

/* The elements of `column`, which is the keys or the values of a map, in the order of the keys. */
static OrtStatus *sort_column(const tensor *keys, const tensor *column, tensor **result) {
    size_t count = sard_tensor_count(keys), size = type_size(column->type);
    map_entry *entries = memory_allocate(NULL, size_multiply(count, sizeof *entries + size));
    if (!entries)
        return status_memory();
    char *elements = (char *)(entries + count);
    int64_t kept = (int64_t)sort_keys(keys, entries);
    for (int64_t i = 0; i < kept; i++)
        memcpy(elements + i * size, (const char *)column->data + entries[i].index * size, size);
    sard_error error;
    sard_status status = sard_tensor_create(column->type, 1, &kept, elements, result, &error);
    memory_free(entries);
    return status_of(status, &error);
}

static OrtStatus *check_map(const OrtValue *const *items, size_t count) {
    if (count != 2)
        return status_format(ORT_FAIL, "a map is made of 2 tensors, not %zu", count);
    CHECK(value_need_tensor(items[0]));
    CHECK(value_need_tensor(items[1]));
    const tensor *keys = items[0]->contents, *values = items[1]->contents;
    if (keys->device || values->device)
        return status_invalid("a map's keys and values must be on the host");
    if (keys->rank > 1 || values->rank > 1 || tensor_count(keys) != tensor_count(values))
        return status_format(ORT_FAIL,
                             "a map needs as many keys as values, in a row, not %s and %s",
                             SHAPE_OF(keys), SHAPE_OF(values));
    type_set key_types = TYPE(INT64) | TYPE(STRING);
    if (!type_in(keys->type, key_types) ||
        !type_in(values->type, key_types | TYPE(FLOAT32) | TYPE(FLOAT64)))
        return status_format(ORT_FAIL,
                             "a map is from int64 or string to those or float32 or float64, not "
                             "from %s to %s",
                             sard_type_name(keys->type), sard_type_name(values->type));
    return NULL;
}

static OrtStatus *create_map(const OrtValue *const *items, size_t count, OrtValue **result) {
    CHECK(check_map(items, count));
    tensor *keys = NULL, *values = NULL, *map;
    sard_error error;
    OrtStatus *status = sort_column(items[0]->contents, items[0]->contents, &keys);
    if (!status)
        status = sort_column(items[0]->contents, items[1]->contents, &values);
    if (!status)
        status = status_of(sard_tensor_create_map(keys, values, &map, &error), &error);
    sard_tensor_release(keys);
    sard_tensor_release(values);
    return status ? status : value_create(map, &items[0]->place, result);
}

/* `kept` is the array for the value's items. It first serves to list their contents. */
static OrtStatus *fill_sequence(const OrtValue *const *items, size_t count, void *kept,
                                OrtValue **result) {
    const tensor **contents = kept;
    for (size_t i = 0; i < count; i++) {
        if (!items[i])
            return status_invalid("item %zu of the sequence is NULL", i);
        contents[i] = items[i]->contents;
    }
    tensor *sequence;
    sard_error error;
    sard_status status =
        sard_tensor_create_sequence(contents[0]->type, contents, count, &sequence, &error);
    if (status != SARD_OK)
        return CreateStatus(ORT_FAIL, error.message);
    return value_create(sequence, &items[0]->place, result);
}

static OrtStatus *create_sequence(const OrtValue *const *items, size_t count, OrtValue **result) {
    OrtValue **kept = memory_allocate(NULL, size_multiply(count, sizeof *kept));
    OrtStatus *status = kept ? fill_sequence(items, count, kept, result) : status_memory();
    if (status) {
        memory_free(kept);
        return status;
    }
    for (size_t i = 0; i < count; i++)
        kept[i] = value_retain(items[i]);
    (*result)->items = kept;
    return NULL;
}

OrtStatus *CreateValue(const OrtValue *const *items, size_t count, ONNXType kind,
                       OrtValue **result) {
    NEED(items, result);
    if (count == 0 || (kind != ONNX_TYPE_SEQUENCE && kind != ONNX_TYPE_MAP))
        return status_format(ORT_FAIL, "CreateValue makes a sequence or a map, of 1 item or more");
    return (kind == ONNX_TYPE_MAP ? create_map : create_sequence)(items, count, result);
}

OrtStatus *GetValueCount(const OrtValue *container, size_t *result) {
    NEED(container, result);
    sard_kind kind = container->contents->kind;
    if (kind != SARD_KIND_SEQUENCE && kind != SARD_KIND_MAP)
        return status_format(ORT_FAIL, "the value is %s, not a sequence or a map", kind_name(kind));
    *result = sard_tensor_count(container->contents);
    return NULL;
}

OrtStatus *GetValue(const OrtValue *container, int index, OrtAllocator *from, OrtValue **result) {
    NEED(from, result);
    size_t count = 0;
    CHECK(GetValueCount(container, &count));
    if (index < 0 || (size_t)index >= count)
        return status_format(ORT_FAIL, "there is no item %d; the value has %zu", index, count);
    const tensor *items = tensor_items(container->contents), *item = &items[index];
    tensor *copy;
    if (item->kind != SARD_KIND_TENSOR) {
        sard_error error;
        CHECK(status_of(sard_tensor_convert(item, item->type, &copy, &error), &error));
        return value_create(copy, &container->place, result);
    }
    if (container->contents->kind == SARD_KIND_SEQUENCE)
        return value_copy_tensor(from, item, result);
    /* A map that a model has made is in the order of the model's labels. */
    CHECK(sort_column(&items[0], item, &copy));
    OrtStatus *status = value_copy_tensor(from, copy, result);
    sard_tensor_release(copy);
    return status;
}
