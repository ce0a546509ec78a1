#include "session/verify/probe.h"

#include "ops/core/registry.h"

static bool needs_seed(const node *n, const op_definition *op) {
    bool is_inert = op == &op_dropout && !node_input(n, 2);
    return op && op->flags & OP_RANDOM && !is_inert && !node_attribute(n, "seed") &&
           !op_find_added(n->owner->module, n->domain, n->op_type);
}

static sard_status seed_random_nodes(probe *look, const module *unit, sard_error *error) {
    int count = 0;
    for (const graph *g = unit->graphs; g; g = g->next_in_module) {
        for (node *n = g->first; n; n = n->next) {
            const op_definition *op = op_find_for(n);
            if (!needs_seed(n, op))
                continue;
            attribute seed = {.name = "seed", .kind = ATTRIBUTE_FLOAT, .real = (float)++count};
            if (op == &op_dropout)
                seed = (attribute){.name = "seed", .kind = ATTRIBUTE_INT, .integer = count};
            if (!node_set_attribute(n, seed))
                return fail_memory(error);
        }
    }
    look->has_seeded = count > 0;
    return SARD_OK;
}

static bool is_read_after(const value *v, int cut) {
    for (const use *reading = v->uses; reading; reading = reading->next)
        if (reading->reader->position >= cut)
            return true;
    return false;
}

sard_status probe_add_outputs(module *unit, value *const *values, size_t count, sard_error *error) {
    size_t first = unit->output_count;
    sard_port *ports = arena_array(&unit->memory, first + count, sizeof *ports);
    if (!ports || !node_resize_inputs(unit->main->results, (int)(first + count)))
        return fail_memory(error);
    for (size_t i = 0; i < first; i++)
        ports[i] = unit->outputs[i];
    for (size_t i = 0; i < count; i++) {
        ports[first + i] = (sard_port){.name = values[i]->name, .type_text = "", .rank = -1};
        node_set_input(unit->main->results, (int)(first + i), values[i]);
    }
    unit->outputs = ports;
    unit->output_count = first + count;
    return SARD_OK;
}

static sard_status expose(probe *look, module *unit, sard_error *error) {
    const graph *g = unit->main;
    value **values = arena_array(&unit->memory, (size_t)g->value_count, sizeof(value *));
    if (!values)
        return fail_memory(error);
    size_t count = 0;
    for (const node *n = g->first; n && n->position < look->cut; n = n->next) {
        look->last_name = n->name;
        look->last_type = n->op_type;
        for (int i = 0; i < n->output_count; i++)
            if (is_read_after(n->outputs[i], look->cut))
                values[count++] = n->outputs[i];
    }
    return probe_add_outputs(unit, values, count, error);
}

sard_status probe_apply(probe *look, module *unit, sard_error *error) {
    if (!look)
        return SARD_OK;
    graph_remove_dead_nodes(unit->main);
    look->node_count = graph_number_nodes(unit->main);
    look->own_output_count = unit->output_count;
    TRY(seed_random_nodes(look, unit, error));
    if (look->cut != NO_CUT)
        TRY(expose(look, unit, error));
    look->cut_output_end = unit->output_count;
    if (!look->has_checkpoints)
        return SARD_OK;
    return checkpoints_insert(unit, look->roundings, look->fast_outputs, look->fast_output_count,
                              &look->checkpoints, error);
}
