/* The public functions for tensors that a caller holds on a GPU. */
#include "api/require.h"
#include "session/providers.h"
#include "session/run/devices.h"
#include "session/run/handle.h"

#include <string.h>

static sard_status open_named(const char *provider_name, int number, sard_type type,
                              const device **where, sard_error *error) {
    int choice = provider_find(provider_name, strlen(provider_name));
    if (choice <= PROVIDER_AUTO || number < 0)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "a device is cpu, cuda or opencl, with a number from 0, not %s and %d",
                    provider_name, number);
    if (choice != PROVIDER_CPU && type == SARD_STRING)
        return fail(error, SARD_INVALID_ARGUMENT, "strings cannot be on a GPU");
    sard_status status = providers_open_device(choice, number, where, error);
    if (status != SARD_OK)
        error_prefix(error, "%s:%d is not available", provider_name, number);
    return status;
}

sard_status sard_tensor_create_on(const char *provider_name, int number, sard_type type, int rank,
                                  const int64_t *shape, const void *data, sard_tensor **result,
                                  sard_error *error) {
    REQUIRE(provider_name);
    REQUIRE(result);
    const device *where;
    TRY(open_named(provider_name, number, type, &where, error));
    if (!where)
        return sard_tensor_create(type, rank, shape, data, result, error);
    tensor *on_host, owned;
    TRY(data ? sard_tensor_wrap(type, rank, shape, NULL, (void *)data, &on_host, error)
             : sard_tensor_create(type, rank, shape, NULL, &on_host, error));
    sard_status status = clone_across(NULL, &owned, on_host, where, NULL, error);
    sard_tensor_release(on_host);
    return status == SARD_OK ? tensor_to_handle(&owned, result, error) : status;
}

static sard_status place_view(tensor *view, const device *where, sard_error *error) {
    view->device = where;
    if (tensor_count(view) == 0)
        return device_tensor_allocate(view, NULL, NULL, error);
    int64_t first;
    size_t size;
    tensor_extent(view, &first, &size);
    return where->check_memory(where, (const char *)view->data + first, size, error);
}

sard_status sard_tensor_wrap_on(const char *provider_name, int number, sard_type type, int rank,
                                const int64_t *shape, const int64_t *strides, void *data,
                                sard_tensor **result, sard_error *error) {
    REQUIRE(provider_name);
    REQUIRE(result);
    const device *where;
    TRY(open_named(provider_name, number, type, &where, error));
    tensor *view;
    TRY(sard_tensor_wrap(type, rank, shape, strides, data, &view, error));
    sard_status status = where ? place_view(view, where, error) : SARD_OK;
    if (status == SARD_OK)
        *result = view;
    else
        sard_tensor_release(view);
    return status;
}

sard_status sard_tensor_copy(sard_tensor *to, const sard_tensor *from, sard_error *error) {
    REQUIRE(to);
    REQUIRE(from);
    if (to->kind != SARD_KIND_TENSOR || from->kind != SARD_KIND_TENSOR || to->type == SARD_STRING)
        return fail(error, SARD_INVALID_ARGUMENT, "only tensors of numbers can be copied into");
    if (to->type != from->type || !tensor_same_shape(to, from))
        return fail(
            error, SARD_INVALID_ARGUMENT, "%s of shape %s cannot be copied into %s of shape %s",
            sard_type_name(from->type), SHAPE_OF(from), sard_type_name(to->type), SHAPE_OF(to));
    return copy_across(NULL, to, from, error);
}

const char *sard_tensor_device(const sard_tensor *handle, int *number) {
    if (number)
        *number = handle->device ? handle->device->number : 0;
    return handle->device ? handle->device->provider_name : "cpu";
}

sard_status sard_device_wait(const char *provider_name, int number, sard_error *error) {
    REQUIRE(provider_name);
    const device *where;
    TRY(open_named(provider_name, number, SARD_TYPE_UNKNOWN, &where, error));
    return where && where->wait_for_all ? where->wait_for_all(where, error) : SARD_OK;
}
