/* A tensor is a plain struct: a strided view of memory, which holds a reference to a counted buffer
 * when it owns that memory. The same struct carries what is known of a value before a run, and
 * ONNX's values that are not tensors. */
#ifndef BASE_TENSOR_H
#define BASE_TENSOR_H

#include "base/element.h"
#include "base/limits.h"
#include "base/memory.h"

#include <stdatomic.h>

typedef struct buffer {
    atomic_size_t references;
    size_t capacity;   /* in bytes */
    size_t item_count; /* tensors at the start of `data`, which are released with the buffer */
    void *data;
    const struct device *device; /* whose memory `data` is; NULL for the host's */
    /* For a cache that grows in place, in bytes; else 0. The buffer is then equal runs, one for
     * each index of the axes before the one that grows, and each is filled from its start. */
    size_t run_capacity;
    atomic_size_t run_filled;
} buffer;

/* A sequence has rank 1, and `data` holds shape[0] tensors. A map likewise holds two: its keys and
 * its values. For both, `type` is the element type of what they hold. */
typedef struct sard_tensor {
    sard_kind kind;
    sard_type type;
    int rank;         /* -1 before a run, when not known */
    bool is_symbolic; /* before a run: `data` holds int64 dims, not all of them constant */
    void *data;       /* NULL before a run, when not known; never NULL during one */
    buffer *buffer;   /* NULL when the memory is borrowed */
    int64_t shape[MAX_RANK];
    int64_t strides[MAX_RANK]; /* in elements */
    /* NULL for the host. Else `data` is an address there, and only base/device.h can reach it. */
    const struct device *device;
} tensor;

/* The buffer has one reference. After NULL, return fail_memory(). */
buffer *buffer_create(allocator *account, size_t capacity);
void buffer_release(buffer *counted);

/* Takes a buffer that nothing shares, and those of its items, off their account. Accepts NULL. */
void buffer_disown(buffer *counted);

/* Refuses a negative size and more than MAX_ELEMENTS, with `status`. */
sard_status shape_check(int rank, const int64_t *shape, sard_status status, sard_error *error);

/* The product of the sizes of the axes from `begin` up to, but not including, `end`. */
static inline int64_t tensor_span(const tensor *t, int begin, int end) {
    int64_t product = 1;
    for (int axis = begin; axis < end; axis++)
        product *= t->shape[axis];
    return product;
}

static inline int64_t tensor_count(const tensor *t) {
    return tensor_span(t, 0, t->rank);
}

/* The size of the tensor's elements if they are stored densely. */
static inline size_t tensor_bytes(const tensor *t) {
    return type_bytes(t->type, tensor_count(t));
}

static inline tensor *tensor_items(const tensor *container) {
    return (tensor *)container->data;
}

void tensor_set_shape(tensor *t, int rank, const int64_t *shape);
bool tensor_same_shape(const tensor *a, const tensor *b);

void tensor_set_dense_strides(tensor *t);

/* Whether the tensor is row-major with no gaps. The stride of an axis of size 1 does not matter. */
bool tensor_is_dense(const tensor *t);

/* Gives a tensor with a type and shape dense strides and a new buffer, not zeroed. */
sard_status tensor_allocate(tensor *t, allocator *account, sard_error *error);

/* Makes `t` a sequence or map of `count` zeroed items, each to be filled with a tensor that the
 * container then owns. */
sard_status tensor_allocate_items(tensor *t, sard_kind kind, size_t count, allocator *account,
                                  sard_error *error);

/* Returns a second reference to the same memory. */
tensor tensor_share(const tensor *t);

/* Drops the reference, if any, and leaves the tensor without data. */
void tensor_release(tensor *t);

/* A dense copy that shares nothing with `source`, not even items or the bytes of strings. */
sard_status tensor_clone(tensor *copy, const tensor *source, allocator *account, sard_error *error);

/* Copies between tensors of one type and shape, with any strides. Strings keep pointing to the same
 * bytes. Packed types must be dense. */
void tensor_copy(const tensor *to, const tensor *from);

/* For a message: "a tensor", "a sequence" and so on. */
const char *kind_name(sard_kind kind);

/* "[1, 3, ?, ?]", by value so that it can be an argument of a message. */
typedef struct shape_text {
    char text[MAX_RANK * 22 + 4];
} shape_text;

shape_text shape_to_text(int rank, const int64_t *shape);
#define SHAPE_OF(t) (shape_to_text((t)->rank, (t)->shape).text)

#endif
