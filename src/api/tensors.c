/* The public functions for tensors, sequences and maps on the host. */
#include "api/require.h"
#include "base/checked.h"
#include "base/device/pool.h"
#include "ops/core/invoke.h"
#include "ops/core/registry.h"
#include "session/run/devices.h"
#include "session/run/handle.h"

#include <string.h>

static sard_status check_type(sard_type type, sard_error *error) {
    if (!type_is_valid(type))
        return fail(error, SARD_INVALID_ARGUMENT, "%d is not an element type", (int)type);
    return SARD_OK;
}

static sard_status describe(sard_type type, int rank, const int64_t *shape, tensor *t,
                            sard_error *error) {
    TRY(check_type(type, error));
    if (rank > 0)
        REQUIRE(shape);
    TRY(shape_check(rank, shape, SARD_INVALID_ARGUMENT, error));
    /* Compilers copy this struct faster than they clear it, which shows in a tiny run. */
    static const tensor blank = {.rank = -1};
    memcpy(t, &blank, sizeof *t);
    t->type = type;
    tensor_set_shape(t, rank, shape);
    tensor_set_dense_strides(t);
    return SARD_OK;
}

sard_status sard_tensor_create(sard_type type, int rank, const int64_t *shape, const void *data,
                               sard_tensor **result, sard_error *error) {
    REQUIRE(result);
    tensor given, owned;
    TRY(describe(type, rank, shape, &given, error));
    if (data) {
        given.data = (void *)data;
        TRY(tensor_clone(&owned, &given, NULL, error));
    } else {
        owned = given;
        TRY(tensor_allocate(&owned, NULL, error));
        memset(owned.data, 0, tensor_bytes(&owned));
    }
    return tensor_to_handle(&owned, result, error);
}

sard_status sard_tensor_wrap(sard_type type, int rank, const int64_t *shape, const int64_t *strides,
                             void *data, sard_tensor **result, sard_error *error) {
    static _Alignas(16) char nothing[16];
    REQUIRE(result);
    tensor view;
    TRY(describe(type, rank, shape, &view, error));
    if (tensor_count(&view) == 0) {
        view.data = nothing;
        return tensor_to_handle(&view, result, error);
    }
    REQUIRE(data);
    size_t alignment = (size_t)clamp_i64((int64_t)type_size(type), 1, 8);
    if ((uintptr_t)data % alignment != 0)
        return fail(error, SARD_INVALID_ARGUMENT, "%s data must be aligned to %zu bytes",
                    sard_type_name(type), alignment);
    for (int axis = 0; strides && axis < rank; axis++) {
        int64_t reach;
        if (shape[axis] == 1)
            continue;
        if (!checked_multiply(strides[axis], shape[axis], &reach) || reach > MAX_ELEMENTS ||
            reach < -MAX_ELEMENTS)
            return fail(error, SARD_INVALID_ARGUMENT, "the stride of axis %d is too large", axis);
        view.strides[axis] = strides[axis];
    }
    if (type_in(type, TYPES_PACKED) && !tensor_is_dense(&view))
        return fail(error, SARD_INVALID_ARGUMENT, "a %s tensor must be dense",
                    sard_type_name(type));
    view.data = data;
    return tensor_to_handle(&view, result, error);
}

/* Operators take the items of a container to be dense. */
static sard_status fill_items(tensor *container, const tensor *const *items, size_t count,
                              sard_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (items[i]->device)
            return fail(error, SARD_INVALID_ARGUMENT,
                        "item %zu is on %s, but sequences and maps hold only tensors on the host",
                        i, device_to_text(items[i]->device).text);
        if (items[i]->kind == SARD_KIND_TENSOR && !tensor_is_dense(items[i]))
            TRY(tensor_clone(&tensor_items(container)[i], items[i], NULL, error));
        else
            tensor_items(container)[i] = tensor_share(items[i]);
    }
    return SARD_OK;
}

static sard_status create_container(sard_kind kind, sard_type type, const tensor *const *items,
                                    size_t count, sard_tensor **result, sard_error *error) {
    tensor container = {.type = type};
    TRY(tensor_allocate_items(&container, kind, count, NULL, error));
    sard_status status = fill_items(&container, items, count, error);
    if (status == SARD_OK)
        status = tensor_to_handle(&container, result, error);
    tensor_release(&container);
    return status;
}

sard_status sard_tensor_create_sequence(sard_type type, const sard_tensor *const *items,
                                        size_t count, sard_tensor **result, sard_error *error) {
    REQUIRE(result);
    REQUIRE(items || count == 0);
    TRY(check_type(type, error));
    for (size_t i = 0; i < count; i++) {
        REQUIRE(items[i]);
        if (items[i]->type != type)
            return fail(error, SARD_INVALID_ARGUMENT, "item %zu is %s, but the sequence holds %s",
                        i, sard_type_name(items[i]->type), sard_type_name(type));
        if (items[i]->kind != items[0]->kind ||
            (items[i]->kind != SARD_KIND_TENSOR && items[i]->kind != SARD_KIND_MAP))
            return fail(error, SARD_INVALID_ARGUMENT,
                        "a sequence holds only tensors or only maps, and item %zu breaks that", i);
    }
    return create_container(SARD_KIND_SEQUENCE, type, items, count, result, error);
}

sard_status sard_tensor_create_map(const sard_tensor *keys, const sard_tensor *values,
                                   sard_tensor **result, sard_error *error) {
    REQUIRE(result);
    REQUIRE(keys);
    REQUIRE(values);
    if (keys->kind != SARD_KIND_TENSOR || values->kind != SARD_KIND_TENSOR || keys->rank != 1 ||
        !tensor_same_shape(keys, values))
        return fail(error, SARD_INVALID_ARGUMENT,
                    "a map needs two tensors of rank 1 and equal length, not %s and %s",
                    SHAPE_OF(keys), SHAPE_OF(values));
    return create_container(SARD_KIND_MAP, values->type, (const tensor *[]){keys, values}, 2,
                            result, error);
}

/* Runs the Cast operator, on a node that belongs to no graph. */
static sard_status cast(const tensor *dense, sard_type type, tensor *converted, sard_error *error) {
    attribute target = {.name = "to", .kind = ATTRIBUTE_INT, .integer = type};
    node n = {.name = "conversion", .domain = "", .op_type = "Cast", .opset = OPSET_NEWEST};
    n.op = &op_cast;
    n.attributes = &target;
    n.attribute_count = 1;
    early_runtime early;
    op_runtime *runtime = early_runtime_start(&early, NULL);
    void *parameters = arena_allocate(&runtime->strings, parameters_size(op_cast.attributes));
    n.parameters = parameters;
    sard_status status = parameters ? parameters_fill(&n, op_cast.attributes, parameters, error)
                                    : fail_memory(error);
    tensor output = {0}, *outputs = &output;
    if (status == SARD_OK)
        status = op_evaluate(&(op_call){.node = &n,
                                        .parameters = parameters,
                                        .inputs = &dense,
                                        .outputs = &outputs,
                                        .input_count = 1,
                                        .output_count = 1,
                                        .runtime = runtime,
                                        .error = error});
    if (status == SARD_OK)
        status = tensor_clone(converted, &output, NULL, error);
    tensor_release(&output);
    op_runtime_destroy(runtime);
    return status;
}

sard_status sard_tensor_convert(const sard_tensor *source, sard_type type, sard_tensor **result,
                                sard_error *error) {
    REQUIRE(source);
    REQUIRE(result);
    TRY(check_type(type, error));
    tensor dense, converted;
    TRY(clone_across(NULL, &dense, source, NULL, NULL, error));
    if (source->type == type)
        return tensor_to_handle(&dense, result, error);
    sard_status status = cast(&dense, type, &converted, error);
    tensor_release(&dense);
    return status == SARD_OK ? tensor_to_handle(&converted, result, error) : status;
}

void sard_tensor_release(sard_tensor *handle) {
    handle_destroy(handle);
}

sard_kind sard_tensor_kind(const sard_tensor *handle) {
    return handle->kind;
}

sard_type sard_tensor_type(const sard_tensor *handle) {
    return handle->type;
}

int sard_tensor_rank(const sard_tensor *handle) {
    return handle->kind == SARD_KIND_NONE ? 0 : handle->rank;
}

const int64_t *sard_tensor_shape(const sard_tensor *handle) {
    return handle->shape;
}

const int64_t *sard_tensor_strides(const sard_tensor *handle) {
    return handle->strides;
}

void *sard_tensor_data(const sard_tensor *handle) {
    if (handle->device && handle->buffer)
        device_buffer_expose(handle->buffer);
    return handle->kind == SARD_KIND_TENSOR ? handle->data : NULL;
}

size_t sard_tensor_count(const sard_tensor *handle) {
    return handle->kind == SARD_KIND_NONE ? 0 : (size_t)tensor_count(handle);
}

const sard_tensor *sard_tensor_item(const sard_tensor *handle, size_t index) {
    bool has_item = handle->kind != SARD_KIND_TENSOR && index < sard_tensor_count(handle);
    return has_item ? &tensor_items(handle)[index] : NULL;
}
