#include "base/tensor.h"

#include "base/checked.h"
#include "base/device/pool.h"
#include "base/guard.h"
#include "base/text.h"
#include "base/walk.h"

#include <string.h>

_Static_assert(sizeof(buffer) <= MEMORY_ALIGNMENT, "the data follows the buffer");

buffer *buffer_create(allocator *account, size_t capacity) {
    const size_t start = MEMORY_ALIGNMENT + GUARD_BYTES;
    buffer *counted = memory_allocate(account, size_add(start, capacity));
    if (counted) {
        *counted = (buffer){.capacity = capacity, .data = (char *)counted + start};
        guard_forbid(counted + 1, start - sizeof *counted);
        atomic_init(&counted->references, 1);
    }
    return counted;
}

void buffer_release(buffer *counted) {
    if (!counted || atomic_fetch_sub(&counted->references, 1) != 1)
        return;
    for (size_t i = 0; i < counted->item_count; i++)
        buffer_release(((tensor *)counted->data)[i].buffer);
    if (counted->device)
        device_buffer_destroy(counted);
    else
        memory_free(counted);
}

void buffer_disown(buffer *counted) {
    if (!counted)
        return;
    for (size_t i = 0; i < counted->item_count; i++)
        buffer_disown(((tensor *)counted->data)[i].buffer);
    memory_disown(counted);
}

sard_status shape_check(int rank, const int64_t *shape, sard_status status, sard_error *error) {
    if (rank < 0 || rank > MAX_RANK)
        return fail(error, status, "rank %d is outside Sard's range of 0 to %d", rank, MAX_RANK);
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0)
            return fail(error, status, "axis %d has the negative size %" PRId64, axis, shape[axis]);
        if (!checked_multiply(count, max_i64(shape[axis], 1), &count) || count > MAX_ELEMENTS)
            return fail(error, status, "a tensor of shape %s is too large",
                        shape_to_text(rank, shape).text);
    }
    return SARD_OK;
}

void tensor_set_shape(tensor *t, int rank, const int64_t *shape) {
    t->rank = rank;
    for (int axis = 0; axis < rank; axis++)
        t->shape[axis] = shape[axis];
}

bool tensor_same_shape(const tensor *a, const tensor *b) {
    if (a->rank != b->rank || a->rank < 0)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->shape[axis] != b->shape[axis])
            return false;
    return true;
}

void tensor_set_dense_strides(tensor *t) {
    int64_t stride = 1;
    for (int axis = t->rank - 1; axis >= 0; axis--) {
        t->strides[axis] = stride;
        stride *= t->shape[axis];
    }
}

bool tensor_is_dense(const tensor *t) {
    int64_t stride = 1;
    bool dense = true;
    for (int axis = t->rank - 1; axis >= 0; axis--) {
        dense &= t->shape[axis] == 1 || t->strides[axis] == stride;
        stride *= t->shape[axis];
    }
    return dense || stride == 0;
}

static sard_status attach_buffer(tensor *t, size_t bytes, allocator *account, sard_error *error) {
    tensor_set_dense_strides(t);
    t->buffer = buffer_create(account, bytes);
    t->data = t->buffer ? t->buffer->data : NULL;
    return t->buffer ? SARD_OK : fail_memory(error);
}

sard_status tensor_allocate(tensor *t, allocator *account, sard_error *error) {
    TRY(shape_check(t->rank, t->shape, SARD_INVALID_ARGUMENT, error));
    return attach_buffer(t, tensor_bytes(t), account, error);
}

sard_status tensor_allocate_items(tensor *t, sard_kind kind, size_t count, allocator *account,
                                  sard_error *error) {
    t->kind = kind;
    t->rank = 1;
    t->shape[0] = (int64_t)count;
    TRY(attach_buffer(t, size_multiply(count, sizeof(tensor)), account, error));
    memset(t->data, 0, t->buffer->capacity);
    t->buffer->item_count = count;
    return SARD_OK;
}

tensor tensor_share(const tensor *t) {
    if (t->buffer)
        t->buffer->references++;
    return *t;
}

void tensor_release(tensor *t) {
    buffer_release(t->buffer);
    t->buffer = NULL;
    t->data = NULL;
}

static sard_status clone_items(tensor *copy, const tensor *source, allocator *account,
                               sard_error *error) {
    TRY(tensor_allocate_items(copy, source->kind, (size_t)source->shape[0], account, error));
    for (int64_t i = 0; i < source->shape[0]; i++)
        TRY(tensor_clone(&tensor_items(copy)[i], &tensor_items(source)[i], account, error));
    return SARD_OK;
}

/* Moves the strings of a dense tensor to one buffer that holds their bytes too. */
static sard_status own_strings(tensor *t, allocator *account, sard_error *error) {
    tensor borrowed = *t;
    const sard_string *from = borrowed.data;
    int64_t count = tensor_count(t);
    size_t bytes = tensor_bytes(t);
    for (int64_t i = 0; i < count; i++)
        bytes = size_add(bytes, from[i].length);
    sard_status status = attach_buffer(t, bytes, account, error);
    if (status == SARD_OK) {
        sard_string *to = t->data;
        char *next = (char *)(to + count);
        for (int64_t i = 0; i < count; next += from[i++].length) {
            if (from[i].length)
                memcpy(next, from[i].data, from[i].length);
            to[i] = (sard_string){next, from[i].length};
        }
    }
    tensor_release(&borrowed);
    return status;
}

sard_status tensor_clone(tensor *copy, const tensor *source, allocator *account,
                         sard_error *error) {
    *copy = *source;
    copy->data = NULL;
    copy->buffer = NULL;
    if (source->kind == SARD_KIND_NONE)
        return SARD_OK;
    if (source->kind != SARD_KIND_TENSOR) {
        sard_status status = clone_items(copy, source, account, error);
        if (status != SARD_OK)
            tensor_release(copy);
        return status;
    }
    if (source->type == SARD_STRING && tensor_is_dense(source)) {
        copy->data = source->data;
        return own_strings(copy, account, error);
    }
    TRY(tensor_allocate(copy, account, error));
    tensor_copy(copy, source);
    return source->type == SARD_STRING ? own_strings(copy, account, error) : SARD_OK;
}

void tensor_copy(const tensor *to, const tensor *from) {
    if (tensor_count(from) == 0)
        return;
    if (type_in(from->type, TYPES_PACKED) || (tensor_is_dense(to) && tensor_is_dense(from))) {
        memmove(to->data, from->data, tensor_bytes(from));
        return;
    }
    int64_t size = (int64_t)type_size(from->type);
    walk rows;
    walk_start(&rows, to, 2, (const tensor *[]){to, from});
    for (int64_t row = 0; row < rows.row_count; row++, walk_next(&rows))
        copy_strided((char *)to->data + rows.offsets[0] * size, rows.steps[0],
                     (const char *)from->data + rows.offsets[1] * size, rows.steps[1],
                     rows.row_length, (size_t)size);
}

const char *kind_name(sard_kind kind) {
    static const char *const names[] = {"a tensor", "a sequence", "a map", "an empty optional"};
    return names[kind];
}

shape_text shape_to_text(int rank, const int64_t *shape) {
    shape_text out = {"[...]"};
    if (rank < 0)
        return out;
    size_t length =
        sizes_format(out.text + 1, sizeof out.text - 1, ", ", (int)min_i64(rank, MAX_RANK), shape);
    memcpy(out.text + 1 + length, "]", 2);
    return out;
}
