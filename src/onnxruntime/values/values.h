/* An OrtValue is a counted reference to a tensor, a sequence, a map or an empty optional. Where
 * ONNX Runtime gives a second handle that shares a value, Sard gives the same one again. */
#ifndef ONNXRUNTIME_VALUES_H
#define ONNXRUNTIME_VALUES_H

#include "base/tensor.h"
#include "onnxruntime/values/allocators.h"

struct OrtValue {
    atomic_size_t references;
    tensor *contents;     /* dense */
    sard_kind empty_kind; /* what an empty optional would have held */
    OrtMemoryInfo place;
    OrtAllocator *owner; /* if not NULL, it frees `block`, in which the elements lie */
    void *block;
    char **texts;     /* NULL, or by element: the bytes of each string that has been set */
    OrtValue **items; /* NULL, or the values whose memory a sequence shares */
};

ONNXType kind_to_abi(sard_kind kind);

/* Takes over `contents`, also on failure. */
OrtStatus *value_create(tensor *contents, const OrtMemoryInfo *place, OrtValue **result);

/* Another reference, for ReleaseValue. Accepts NULL. */
OrtValue *value_retain(const OrtValue *shared);

/* Refuses NULL, and a value of another kind. */
OrtStatus *value_need_tensor(const OrtValue *given);

static inline bool value_has_numbers(const OrtValue *given) {
    return given->contents->kind == SARD_KIND_TENSOR && given->contents->type != SARD_STRING;
}

/* Checks a type and a shape from the caller, and gives them to `t`. */
OrtStatus *tensor_from_abi(const int64_t *shape, size_t rank, ONNXTensorElementDataType type,
                           tensor *t);

/* A new tensor from the caller's allocator, with the elements of one that is on the host. */
OrtStatus *value_copy_tensor(OrtAllocator *from, const tensor *source, OrtValue **result);

/* Makes `target` equal to `source`. Tensors must agree in type and shape. */
OrtStatus *value_assign(OrtValue *target, const tensor *source);

/* Copies the strings between tensors of one shape. */
OrtStatus *strings_copy(OrtValue *target, const tensor *source);

/* A list of values by name, in the order of their first mention. Start from `(named_values){0}`. */
typedef struct named_value {
    char *name;
    OrtValue *held;          /* a reference of the list's own, or NULL */
    OrtAllocator *new_place; /* for an output that each run allocates; else NULL */
} named_value;

typedef struct named_values {
    named_value *entries;
    size_t count, capacity;
} named_values;

/* NULL if there is none. */
named_value *named_find(const named_values *list, const char *name);

/* Adds or replaces. */
OrtStatus *named_put(named_values *list, const char *name, const OrtValue *held,
                     OrtAllocator *new_place);

/* Adds the entries of `source`. After a failure, the list has some of them. */
OrtStatus *named_put_all(named_values *list, const named_values *source);

/* Keeps the first `count` entries. With 0, the list owns nothing afterwards. */
void named_truncate(named_values *list, size_t count);

#endif
