#include "session/run/feeds.h"

#include "session/run/devices.h"

#include <string.h>

sard_status check_input(const sard_port *port, const tensor *given, sard_error *error) {
    if (given->kind == SARD_KIND_NONE && port->is_optional)
        return SARD_OK;
    if (given->kind != port->kind)
        return fail(error, SARD_INVALID_ARGUMENT, "input '%s' is %s, but the model expects %s",
                    port->name, kind_name(given->kind), port->type_text);
    if (port->type != SARD_TYPE_UNKNOWN && given->type != port->type)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "input '%s' has type %s, but the model expects %s", port->name,
                    sard_type_name(given->type), sard_type_name(port->type));
    if (given->kind == SARD_KIND_SEQUENCE && given->shape[0] > 0) {
        sard_kind held = tensor_items(given)->kind;
        if ((held == SARD_KIND_MAP) != (strstr(port->type_text, "map(") != NULL))
            return fail(error, SARD_INVALID_ARGUMENT,
                        "input '%s' holds %s, but the model expects %s", port->name,
                        kind_name(held), port->type_text);
    }
    if (given->kind != SARD_KIND_TENSOR || port->rank < 0)
        return SARD_OK;
    if (port->rank == 0 && tensor_count(given) == 1)
        return SARD_OK;
    if (given->rank != port->rank)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "input '%s' has shape %s, of rank %d, but the model expects %s, of rank %d",
                    port->name, SHAPE_OF(given), given->rank, SHAPE_OF(port), port->rank);
    for (int axis = 0; axis < port->rank; axis++)
        if (port->shape[axis] >= 0 && given->shape[axis] != port->shape[axis])
            return fail(error, SARD_INVALID_ARGUMENT,
                        "input '%s' has shape %s, but the model expects %s: axis %d is %" PRId64
                        ", not %" PRId64,
                        port->name, SHAPE_OF(given), SHAPE_OF(port), axis, given->shape[axis],
                        port->shape[axis]);
    return SARD_OK;
}

sard_status check_place(const char *role, const sard_port *port, const tensor *given,
                        const device *where, sard_error *error) {
    if (given->device && given->device != where)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "%s '%s' is on %s, but the model runs on %s; copy it to the host, or load the "
                    "model on that device",
                    role, port->name, device_to_text(given->device).text,
                    device_to_text(where).text);
    return SARD_OK;
}

sard_status check_bound_output(const sard_port *port, const tensor *bound, const tensor *result,
                               sard_error *error) {
    if (bound->kind != SARD_KIND_TENSOR || result->kind != SARD_KIND_TENSOR ||
        result->type == SARD_STRING)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "output '%s' cannot be bound: only tensors of numbers can", port->name);
    if (bound->type != result->type || !tensor_same_shape(bound, result))
        return fail(error, SARD_INVALID_ARGUMENT,
                    "output '%s' is %s of shape %s, but is bound to %s of shape %s", port->name,
                    sard_type_name(result->type), SHAPE_OF(result), sard_type_name(bound->type),
                    SHAPE_OF(bound));
    return SARD_OK;
}
