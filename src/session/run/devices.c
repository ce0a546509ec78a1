#include "session/run/devices.h"

#include "gpu/gpu.h"

#include <stdio.h>

device_text device_to_text(const device *where) {
    device_text name = {"cpu"};
    if (where)
        snprintf(name.text, sizeof name.text, "%s:%d", where->provider_name, where->number);
    return name;
}

static bool are_peers(const tensor *to, const tensor *from) {
    return to->device && from->device && to->device != from->device && to->device->copy_from_peer &&
           to->device->copy_from_peer == from->device->copy_from_peer && tensor_count(from) > 0 &&
           tensor_is_dense(to) && tensor_is_dense(from);
}

/* Works like device_tensor_copy, also from a peer of the stream's device. */
static sard_status copy_on_stream(stream *queue, const tensor *to, const tensor *from,
                                  sard_error *error) {
    if (!are_peers(to, from))
        return device_tensor_copy(queue, to, from, error);
    stream *source;
    TRY(from->device->open_stream(from->device, NULL, &source, error));
    sard_status status =
        to->device->copy_from_peer(queue, to->data, source, from->data, tensor_bytes(from), error);
    if (status == SARD_OK)
        status = to->device->wait(queue, error);
    from->device->close_stream(source);
    return status;
}

sard_status copy_across(stream *queue, const tensor *to, const tensor *from, sard_error *error) {
    const device *where = to->device ? to->device : from->device;
    if (!where) {
        tensor_copy(to, from);
        return SARD_OK;
    }
    sard_status status;
    if (from->device && from->device != where && !are_peers(to, from)) {
        tensor on_host;
        TRY(clone_across(queue, &on_host, from, NULL, NULL, error));
        status = copy_across(queue, to, &on_host, error);
        tensor_release(&on_host);
    } else if (queue && queue->owner == where) {
        status = copy_on_stream(queue, to, from, error);
    } else {
        TRY(where->open_stream(where, NULL, &queue, error));
        status = copy_on_stream(queue, to, from, error);
        where->close_stream(queue);
    }
    return status;
}

sard_status copy_to_output(stream *queue, const tensor *output, const tensor *result,
                           sard_error *error) {
#ifdef HAVE_GPU
    if (queue && !tensor_is_dense(output) && gpu_can_copy(queue, output, result))
        return gpu_copy(queue, output, result, error);
#endif
    return copy_across(queue, output, result, error);
}

sard_status clone_across(stream *queue, tensor *copy, const tensor *source, const device *where,
                         allocator *account, sard_error *error) {
    if (!where && !source->device)
        return tensor_clone(copy, source, account, error);
    *copy = *source;
    copy->device = where;
    TRY(device_tensor_allocate(copy, queue, account, error));
    sard_status status = copy_across(queue, copy, source, error);
    if (status != SARD_OK)
        tensor_release(copy);
    return status;
}
