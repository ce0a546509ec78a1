/* Names the inputs behind a shape error. Axis names are only hints, so a mismatch alone is no
 * error: it is mentioned once a run has failed. */
#include "session/inputs/inputs.h"

#include "session/inputs/roles.h"

#include <string.h>

/* Comparing every pair of inputs is quick enough for this many. */
#define MOST_INPUTS 256

static bool has_declared_rank(const module *unit, const tensor *const *inputs, int index) {
    return inputs[index]->kind == SARD_KIND_TENSOR &&
           inputs[index]->rank == unit->inputs[index].rank;
}

static bool find_named_axis(const module *unit, const tensor *const *inputs, int first, int second,
                            sard_error *clue) {
    const sard_port *a = &unit->inputs[first], *b = &unit->inputs[second];
    for (int i = 0; i < a->rank; i++) {
        for (int k = 0; a->axis_names[i] && k < b->rank; k++) {
            int64_t left = inputs[first]->shape[i], right = inputs[second]->shape[k];
            /* A merged decoder takes empty placeholders for the caches that it does not read. */
            if (left == right || left == 0 || right == 0 || !b->axis_names[k] ||
                strcmp(a->axis_names[i], b->axis_names[k]) != 0)
                continue;
            error_write(clue,
                        "inputs '%s' and '%s' differ in the axis '%s': %" PRId64 " and %" PRId64,
                        a->name, b->name, a->axis_names[i], left, right);
            return true;
        }
    }
    return false;
}

static bool has_axis_name(const module *unit, const role *roles, int count, const char *name) {
    for (int i = 0; name && i < count; i++)
        for (int axis = 0; !role_is_derived(roles[i].kind) && axis < unit->inputs[i].rank; axis++)
            if (unit->inputs[i].axis_names[axis] && !strcmp(unit->inputs[i].axis_names[axis], name))
                return true;
    return false;
}

/* A mask covers the cache and the new tokens, and the positions cover the new tokens alone. */
static bool find_short_sequence(const module *unit, const tensor *const *inputs, int count,
                                sard_error *clue) {
    role roles[MOST_INPUTS];
    roles_find(unit, roles);
    int tokens = -1;
    int64_t past = 0;
    for (int i = count - 1; i >= 0; i--) {
        if (has_declared_rank(unit, inputs, i) && roles[i].kind == ROLE_TOKENS)
            tokens = i;
        if (has_declared_rank(unit, inputs, i) && roles[i].kind == ROLE_CACHE)
            past = inputs[i]->shape[roles[i].axis];
    }
    for (int i = 0; tokens >= 0 && i < count; i++) {
        const sard_port *port = &unit->inputs[i];
        role_kind kind = roles[i].kind;
        if (!(role_is_mask(kind) || kind == ROLE_POSITIONS || kind == ROLE_TOKEN_TYPES) ||
            port->rank != 2 || port->shape[1] >= 0 || !has_declared_rank(unit, inputs, i) ||
            has_axis_name(unit, roles, count, port->axis_names[1]))
            continue;
        int64_t cached = role_is_mask(kind) ? past : 0;
        int64_t length = inputs[tokens]->shape[inputs[tokens]->rank - 1];
        if (inputs[i]->shape[1] == cached + length)
            continue;
        error_write(clue, "input '%s' has the length %" PRId64 ", but input '%s'%s %" PRId64,
                    port->name, inputs[i]->shape[1], unit->inputs[tokens].name,
                    cached ? " and the cache together have" : " has", cached + length);
        return true;
    }
    return false;
}

void inputs_explain_mismatch(const module *unit, const tensor *const *inputs, sard_error *error) {
    int count = unit->main->input_count;
    if (!error || count < 2 || count > MOST_INPUTS)
        return;
    sard_error clue;
    bool is_found = false;
    for (int first = 0; first < count && !is_found; first++)
        for (int second = first + 1; second < count && !is_found; second++)
            is_found = has_declared_rank(unit, inputs, first) &&
                       has_declared_rank(unit, inputs, second) &&
                       find_named_axis(unit, inputs, first, second, &clue);
    if (is_found || find_short_sequence(unit, inputs, count, &clue)) {
        sard_error cause = *error;
        error_write(error, "%s; %s", cause.message, clue.message);
    }
}
