/* The sizes of the inputs, from which the shapes in a snapshot follow. */
#include "ops/core/resolve.h"
#include "session/graph/snapshot.h"
#include "session/inputs/inputs.h"

#include <string.h>

/* Returns the name under which an axis that varies shares its size with others, or NULL. */
static const char *shared_name(const sard_port *port, int axis) {
    bool varies = port->kind == SARD_KIND_TENSOR && axis < port->rank && port->shape[axis] < 0;
    const char *name = varies ? port->axis_names[axis] : NULL;
    return name && !axis_name_is_placeholder(name) ? name : NULL;
}

static bool has_axis(const module *unit, const char *name) {
    for (const sard_port *port = unit->inputs; port < unit->inputs + unit->input_count; port++)
        for (int axis = 0; axis < port->rank; axis++)
            if (port->axis_names[axis] && strcmp(port->axis_names[axis], name) == 0)
                return true;
    return false;
}

/* Notes a size for the name, unless it has one. */
static bool offer_size(table *by_name, const char *name, const int64_t *size) {
    return !name || table_find(by_name, name, strlen(name)) ||
           table_put(by_name, name, strlen(name), (void *)size);
}

static sard_status note_fixed_axes(const module *unit, const sard_options *sizes, table *by_name,
                                   sard_error *error) {
    for (const fixed_axis *fixed = sizes->overrides ? sizes->overrides->axes : NULL; fixed;
         fixed = fixed->next) {
        if (fixed->is_denotation)
            continue;
        if (!has_axis(unit, fixed->label))
            return fail(error, SARD_INVALID_ARGUMENT, "no input has an axis named '%.200s'",
                        fixed->label);
        if (!offer_size(by_name, fixed->label, &fixed->size))
            return fail_memory(error);
    }
    return SARD_OK;
}

static sard_status note_hint(const module *unit, const shape_hint *hint, table *by_name,
                             sard_error *error) {
    const sard_port *port = unit->inputs, *end = port + unit->input_count;
    while (port < end && strcmp(port->name, hint->input) != 0)
        port++;
    if (port == end)
        return fail(error, SARD_INVALID_ARGUMENT, "the model has no input '%.200s'", hint->input);
    TRY(hint_check(hint, port, error));
    for (int axis = 0; axis < port->rank; axis++)
        if (!offer_size(by_name, shared_name(port, axis), &hint->shape[axis]))
            return fail_memory(error);
    return SARD_OK;
}

/* Gives an axis that varies the size that its name has, which may be a new symbol. */
static bool size_axis(snapshot *self, const char *name, dim_table *dims, table *by_name,
                      dim *size) {
    const dim *known = name ? table_find(by_name, name, strlen(name)) : NULL;
    *size = known ? *known : dim_fresh(dims);
    return known || !name ||
           (offer_size(by_name, name, size) &&
            table_put(&self->axis_names, size, sizeof *size, (void *)name));
}

sard_status snapshot_input_facts(snapshot *self, const module *unit, const sard_options *sizes,
                                 dim_table *dims, tensor **result, sard_error *error) {
    sizes = options_or_defaults(sizes);
    table by_name = {.memory = &self->memory};
    TRY(note_fixed_axes(unit, sizes, &by_name, error));
    for (const shape_hint *hint = sizes->hints[HINT_EXPECTED]; hint; hint = hint->next)
        TRY(note_hint(unit, hint, &by_name, error));
    tensor *all = *result =
        arena_array(&self->memory, (size_t)unit->main->input_count, sizeof *all);
    if (!all)
        return fail_memory(error);
    for (int i = 0; i < unit->main->input_count; i++) {
        const sard_port *port = &unit->inputs[i];
        tensor *facts = &all[i];
        *facts = unit->main->inputs[i]->facts;
        const shape_hint *hint = sizes->hints[HINT_EXPECTED];
        while (hint && strcmp(hint->input, port->name) != 0)
            hint = hint->next;
        if (hint && facts->kind == SARD_KIND_TENSOR && !port->is_optional)
            tensor_set_shape(facts, hint->rank, hint->shape);
        int64_t least[MAX_RANK];
        for (int axis = 0; axis < facts->rank; axis++) {
            if (!dim_is_constant(facts->shape[axis]) &&
                !size_axis(self, shared_name(port, axis), dims, &by_name, &facts->shape[axis]))
                return fail_memory(error);
            least[axis] = dim_is_constant(facts->shape[axis]) ? facts->shape[axis] : 1;
        }
        if (facts->rank >= 0 &&
            shape_check(facts->rank, least, SARD_INVALID_ARGUMENT, error) != SARD_OK) {
            error_prefix(error, "the input '%.200s'", port->name);
            return SARD_INVALID_ARGUMENT;
        }
        if (facts_count(facts) >= 0)
            tensor_set_dense_strides(facts);
    }
    return SARD_OK;
}
