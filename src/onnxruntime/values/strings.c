/* Tensors of strings. A string that the caller sets gets a block of its own, and the tensor's
 * element is pointed at it, so a sequence that shares the tensor sees the change. */
#include "base/checked.h"
#include "onnxruntime/values/values.h"

#include <string.h>

static sard_string *strings_of(const OrtValue *given) {
    return given->contents->data;
}

static size_t count_of(const OrtValue *given) {
    return sard_tensor_count(given->contents);
}

static OrtStatus *need_strings(const OrtValue *given) {
    CHECK(value_need_tensor(given));
    if (given->contents->type != SARD_STRING)
        return status_invalid("the tensor holds %s, not strings",
                              sard_type_name(given->contents->type));
    return NULL;
}

static OrtStatus *need_element(const OrtValue *given, size_t index) {
    CHECK(need_strings(given));
    if (index >= count_of(given))
        return status_invalid("there is no string %zu; the tensor has %zu", index, count_of(given));
    return NULL;
}

/* Makes an element `length` bytes long. It starts with `start`, and zeros fill the rest. */
static OrtStatus *set_string(OrtValue *target, size_t index, sard_string start, size_t length) {
    if (!target->texts &&
        !(target->texts = memory_allocate_zeroed(NULL, count_of(target) * sizeof(char *))))
        return status_memory();
    char *bytes = memory_allocate_zeroed(NULL, size_add(length, 1));
    if (!bytes)
        return status_memory();
    if (start.length > 0)
        memcpy(bytes, start.data, start.length < length ? start.length : length);
    memory_free(target->texts[index]);
    target->texts[index] = bytes;
    strings_of(target)[index] = (sard_string){bytes, length};
    return NULL;
}

OrtStatus *strings_copy(OrtValue *target, const tensor *source) {
    const sard_string *strings = source->data;
    for (size_t i = 0; i < count_of(target); i++)
        CHECK(set_string(target, i, strings[i], strings[i].length));
    return NULL;
}

OrtStatus *FillStringTensorElement(OrtValue *target, const char *string, size_t index) {
    NEED(string);
    CHECK(need_element(target, index));
    size_t length = strlen(string);
    return set_string(target, index, (sard_string){string, length}, length);
}

OrtStatus *FillStringTensor(OrtValue *target, const char *const *strings, size_t count) {
    NEED_ARRAY(strings, count);
    CHECK(need_strings(target));
    if (count != count_of(target))
        return status_invalid("%zu strings were given, but the tensor has %zu", count,
                              count_of(target));
    for (size_t i = 0; i < count; i++)
        CHECK(FillStringTensorElement(target, strings[i], i));
    return NULL;
}

OrtStatus *GetResizedStringTensorElementBuffer(OrtValue *target, size_t index, size_t length,
                                               char **result) {
    NEED(result);
    CHECK(need_element(target, index));
    CHECK(set_string(target, index, strings_of(target)[index], length));
    *result = target->texts[index];
    return NULL;
}

OrtStatus *GetStringTensorElementLength(const OrtValue *given, size_t index, size_t *result) {
    NEED(result);
    CHECK(need_element(given, index));
    *result = strings_of(given)[index].length;
    return NULL;
}

OrtStatus *GetStringTensorDataLength(const OrtValue *given, size_t *result) {
    NEED(result);
    CHECK(need_strings(given));
    *result = 0;
    for (size_t i = 0; i < count_of(given); i++)
        *result += strings_of(given)[i].length;
    return NULL;
}

static OrtStatus *need_room(const void *bytes, size_t room, size_t length) {
    NEED_ARRAY(bytes, length);
    if (room < length)
        return status_format(ORT_FAIL, "the text takes %zu bytes, but the buffer has %zu", length,
                             room);
    return NULL;
}

OrtStatus *GetStringTensorElement(const OrtValue *given, size_t room, size_t index, void *bytes) {
    CHECK(need_element(given, index));
    sard_string string = strings_of(given)[index];
    CHECK(need_room(bytes, room, string.length));
    if (string.length > 0)
        memcpy(bytes, string.data, string.length);
    return NULL;
}

OrtStatus *GetStringTensorContent(const OrtValue *given, void *bytes, size_t room, size_t *offsets,
                                  size_t count) {
    NEED_ARRAY(offsets, count);
    size_t length, next = 0;
    CHECK(GetStringTensorDataLength(given, &length));
    if (count != count_of(given))
        return status_format(ORT_FAIL, "there is room for %zu offsets, but the tensor has %zu",
                             count, count_of(given));
    CHECK(need_room(bytes, room, length));
    for (size_t i = 0; i < count; i++) {
        sard_string string = strings_of(given)[i];
        if (string.length > 0)
            memcpy((char *)bytes + next, string.data, string.length);
        offsets[i] = next;
        next += string.length;
    }
    return NULL;
}
