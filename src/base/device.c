#include "base/device.h"

#include "base/checked.h"
#include "base/device/pool.h"

sard_status stream_refuse_capture(const char *reason, sard_error *error) {
    return fail(error, SARD_UNSUPPORTED, "this run cannot be captured in a CUDA graph: %s", reason);
}

sard_status device_tensor_allocate(tensor *t, const stream *queue, allocator *account,
                                   sard_error *error) {
    t->buffer = NULL;
    t->data = NULL;
    if (queue && queue->is_captured)
        return stream_refuse_capture(
            "an output is an input or a constant, is strided, or overlaps another tensor", error);
    TRY(shape_check(t->rank, t->shape, SARD_INVALID_ARGUMENT, error));
    tensor_set_dense_strides(t);
    if (queue && queue->pool && queue->owner == t->device)
        TRY(device_pool_take(queue->pool, tensor_bytes(t), &t->buffer, error));
    else
        TRY(device_buffer_create(t->device, account, tensor_bytes(t), &t->buffer, error));
    t->data = t->buffer->data;
    return SARD_OK;
}

void tensor_extent(const tensor *t, int64_t *first, size_t *size) {
    int64_t below = 0, above = 1;
    for (int axis = 0; axis < t->rank; axis++)
        *(t->strides[axis] < 0 ? &below : &above) += (t->shape[axis] - 1) * t->strides[axis];
    *first = -(int64_t)type_bytes(t->type, -below);
    *size = type_bytes(t->type, above - below);
}

/* Makes a host tensor with the same strides. A tensor that is on the host is its own mirror. */
static sard_status mirror(stream *queue, const tensor *t, bool needs_contents, tensor *result,
                          sard_error *error) {
    *result = *t;
    result->buffer = NULL;
    result->device = NULL;
    if (!t->device)
        return SARD_OK;
    int64_t first;
    size_t size;
    tensor_extent(t, &first, &size);
    TRY(device_buffer_create(NULL, NULL, size, &result->buffer, error));
    result->data = (char *)result->buffer->data - first;
    if (!needs_contents)
        return SARD_OK;
    return t->device->download(queue, result->buffer->data, (char *)t->data + first, size, error);
}

static sard_status copy_mirrored(stream *queue, const tensor *to, const tensor *from,
                                 tensor mirrors[2], sard_error *error) {
    TRY(mirror(queue, from, true, &mirrors[0], error));
    TRY(mirror(queue, to, !tensor_is_dense(to), &mirrors[1], error));
    tensor_copy(&mirrors[1], &mirrors[0]);
    if (!to->device)
        return SARD_OK;
    int64_t first;
    size_t size;
    tensor_extent(to, &first, &size);
    return to->device->upload(queue, (char *)to->data + first, mirrors[1].buffer->data, size,
                              error);
}

static bool are_apart(const void *a, const void *b, size_t size) {
    return (uintptr_t)a + size <= (uintptr_t)b || (uintptr_t)b + size <= (uintptr_t)a;
}

sard_status device_tensor_copy(stream *queue, const tensor *to, const tensor *from,
                               sard_error *error) {
    if (tensor_count(from) == 0)
        return SARD_OK;
    bool is_dense = tensor_is_dense(to) && tensor_is_dense(from);
    bool is_direct = is_dense && to->device && from->device &&
                     are_apart(to->data, from->data, tensor_bytes(from));
    if (queue->is_captured && !is_direct)
        return stream_refuse_capture("a tensor must pass through the host", error);
    if (is_dense && from->device && !to->device)
        return from->device->download(queue, to->data, from->data, tensor_bytes(from), error);
    if (is_dense && to->device && !from->device) {
        TRY(to->device->upload(queue, to->data, from->data, tensor_bytes(from), error));
    } else if (is_direct) {
        TRY(to->device->copy(queue, to->data, from->data, tensor_bytes(from), error));
    } else {
        tensor mirrors[2] = {0};
        sard_status status = copy_mirrored(queue, to, from, mirrors, error);
        tensor_release(&mirrors[0]);
        tensor_release(&mirrors[1]);
        TRY(status);
    }
    return to->device ? stream_finish(queue, error) : SARD_OK;
}
