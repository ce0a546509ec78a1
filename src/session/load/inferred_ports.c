#include "session/load/inferred_ports.h"

#include <string.h>

/* The most parts of one size's expression that are searched for a name. */
#define MOST_VISITS 256

/* Maps the symbol of each named axis of an input to that name. */
static bool index_axis_names(const module *unit, table *names) {
    for (int i = 0; i < unit->main->input_count; i++) {
        const tensor *facts = &unit->main->inputs[i]->facts;
        for (int axis = 0; axis < facts->rank; axis++) {
            const char *name = unit->inputs[i].axis_names[axis];
            if (name && !table_put(names, &facts->shape[axis], sizeof(dim), (void *)name))
                return false;
        }
    }
    return true;
}

/* Axes of different inputs have different symbols, so a broadcast may join two of one name. */
static const char *name_of(const dim_table *dims, const table *names, dim size, int *visits) {
    dim left, right;
    if (!dim_split_broadcast(dims, size, &left, &right))
        return table_find(names, &size, sizeof size);
    if (++*visits > MOST_VISITS)
        return NULL;
    const char *first = name_of(dims, names, left, visits);
    const char *second = first ? name_of(dims, names, right, visits) : NULL;
    return second && strcmp(first, second) == 0 ? first : NULL;
}

static bool complete_shape(module *unit, const table *names, const tensor *facts, sard_port *port) {
    if (port->rank >= 0 && port->rank != facts->rank) {
        port->rank = -1;
        return true;
    }
    int64_t *sizes = arena_array(&unit->memory, (size_t)facts->rank, sizeof *sizes);
    const char **axis_names = arena_array(&unit->memory, (size_t)facts->rank, sizeof *axis_names);
    if (!sizes || !axis_names)
        return false;
    for (int axis = 0; axis < facts->rank; axis++) {
        int64_t declared = port->rank < 0 ? -1 : port->shape[axis];
        dim found = facts->shape[axis];
        if (dim_is_constant(found))
            sizes[axis] = declared < 0 || declared == found ? found : -1;
        else if ((sizes[axis] = declared) < 0)
            axis_names[axis] = port->rank >= 0 && port->axis_names[axis]
                                   ? port->axis_names[axis]
                                   : name_of(&unit->dims, names, found, &(int){0});
    }
    port->rank = facts->rank;
    port->shape = sizes;
    port->axis_names = axis_names;
    return true;
}

static bool complete_port(module *unit, const table *names, const tensor *facts, sard_port *port) {
    if (facts->kind != SARD_KIND_TENSOR || port->kind != SARD_KIND_TENSOR)
        return true;
    if (port->type == SARD_TYPE_UNKNOWN && facts->type != SARD_TYPE_UNKNOWN && !port->is_optional) {
        port->type = facts->type;
        if (!(port->type_text =
                  arena_format(&unit->memory, "tensor(%s)", type_onnx_name(facts->type))))
            return false;
    }
    return facts->rank < 0 || complete_shape(unit, names, facts, port);
}

sard_status infer_output_ports(module *unit, sard_port **result, sard_error *error) {
    table names = {.memory = &unit->memory};
    sard_port *ports = arena_array(&unit->memory, unit->output_count, sizeof *ports);
    if (!ports || !index_axis_names(unit, &names))
        return fail_memory(error);
    for (size_t i = 0; i < unit->output_count; i++) {
        ports[i] = unit->outputs[i];
        if (!complete_port(unit, &names, &unit->main->results->inputs[i]->facts, &ports[i]))
            return fail_memory(error);
    }
    *result = ports;
    return SARD_OK;
}
