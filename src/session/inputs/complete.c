#include "session/inputs/inputs.h"

#include "session/inputs/completion.h"
#include "session/run/handle.h"

static bool can_make(const tensor *facts) {
    return facts->kind == SARD_KIND_TENSOR && facts->rank >= 0 &&
           !type_in(facts->type, TYPES_COMPLEX);
}

/* Beside real inputs, a cache that has slots is real data too. */
static bool follows_from_others(const completion *c, int index) {
    const tensor *facts = &c->facts[index];
    if (!can_make(facts))
        return false;
    if (!c->is_read[index])
        return true;
    const role *use = &c->roles[index];
    return use->kind == ROLE_CACHE ? facts->shape[use->axis] == 0 : role_is_derived(use->kind);
}

static sard_status make_missing(const completion *c, tensor **made, const char **notes) {
    for (int i = 0; i < c->count; i++) {
        const sard_port *port = &c->unit->inputs[i];
        if (!completion_lacks(c, i) || !(c->invents || follows_from_others(c, i)))
            continue;
        if (port->kind == SARD_KIND_TENSOR && c->facts[i].rank < 0)
            return fail(c->error, SARD_INVALID_ARGUMENT,
                        "the model does not declare the shape of input '%s'", port->name);
        if (!can_make(&c->facts[i]))
            return fail(c->error, SARD_UNSUPPORTED, "cannot make a random %s for input '%s'",
                        port->type_text, port->name);
        tensor contents;
        sard_status status = completion_create(c, i, &contents, &notes[i]);
        if (status != SARD_OK) {
            error_prefix(c->error, "input '%s'", port->name);
            return status;
        }
        TRY(tensor_to_handle(&contents, &made[i], c->error));
    }
    return SARD_OK;
}

static sard_status complete(completion *c, const sard_options *sizes, tensor **inputs,
                            const char **notes) {
    size_t count = (size_t)c->count;
    tensor **made = arena_array(&c->memory, count, sizeof(tensor *));
    const char **texts = arena_array(&c->memory, count, sizeof(char *));
    if (!made || !texts || !(c->roles = arena_array(&c->memory, count, sizeof *c->roles)) ||
        !(c->facts = arena_array(&c->memory, count, sizeof *c->facts)) ||
        !(c->axes = arena_array(&c->memory, count, sizeof *c->axes)) ||
        !(c->is_read = arena_array(&c->memory, count, sizeof *c->is_read)))
        return fail_memory(c->error);
    roles_find(c->unit, c->roles);
    c->most_positions = roles_most_positions(c->unit, c->roles);
    TRY(completion_choose_sizes(c, sizes));
    sard_status status = make_missing(c, made, texts);
    for (size_t i = 0; i < count; i++) {
        if (status != SARD_OK) {
            handle_destroy(made[i]);
        } else if (made[i]) {
            inputs[i] = made[i];
            if (notes)
                notes[i] = texts[i];
        }
    }
    return status;
}

sard_status inputs_complete_missing(const module *unit, const sard_options *sizes, bool invents,
                                    tensor **inputs, const char **notes, sard_error *error) {
    completion c = {.unit = unit,
                    .given = (const tensor *const *)inputs,
                    .count = unit->main->input_count,
                    .invents = invents,
                    .error = error};
    bool lacks_any = false;
    for (int i = 0; i < c.count; i++)
        lacks_any |= completion_lacks(&c, i);
    sard_status status =
        lacks_any ? complete(&c, options_or_defaults(sizes), inputs, notes) : SARD_OK;
    arena_destroy(&c.memory);
    return status;
}
