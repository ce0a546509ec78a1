#include "session/overrides.h"

#include <string.h>

bool overrides_start(model_overrides **overrides, arena *memory) {
    model_overrides empty = {.initializers_by_name.memory = memory, .data_files.memory = memory};
    return *overrides || (*overrides = arena_copy(memory, &empty, sizeof empty));
}

/* Enters a copy of the name. `what` is for the message if the name is taken. */
static sard_status put_once(table *by_name, const char *what, const char **name, void *item,
                            sard_error *error) {
    size_t length = strlen(*name);
    if (length == 0)
        return fail(error, SARD_INVALID_ARGUMENT, "the %s needs a name", what);
    if (table_find(by_name, *name, length))
        return fail(error, SARD_INVALID_ARGUMENT, "the %s '%s' has already been added", what,
                    *name);
    *name = arena_text(by_name->memory, *name, length);
    return *name && item && table_put(by_name, *name, length, item) ? SARD_OK : fail_memory(error);
}

sard_status overrides_add_initializer(model_overrides **overrides, arena *memory, const char *name,
                                      const tensor *contents, bool is_external, sard_error *error) {
    if (contents->kind != SARD_KIND_TENSOR || contents->device)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "the initializer '%s' must be a tensor in the host's memory", name);
    if (!overrides_start(overrides, memory))
        return fail_memory(error);
    given_initializer *added = arena_allocate(memory, sizeof *added);
    TRY(put_once(&(*overrides)->initializers_by_name, "initializer", &name, added, error));
    *added = (given_initializer){.next = (*overrides)->initializers,
                                 .name = name,
                                 .contents = tensor_share(contents),
                                 .is_external = is_external};
    (*overrides)->initializers = added;
    return SARD_OK;
}

sard_status overrides_add_data_file(model_overrides **overrides, arena *memory,
                                    const char *location, const void *data, size_t size,
                                    sard_error *error) {
    if (!overrides_start(overrides, memory))
        return fail_memory(error);
    sard_source *added =
        arena_copy(memory, &(sard_source){.data = data, .size = size}, sizeof *added);
    return put_once(&(*overrides)->data_files, "data file", &location, added, error);
}

bool overrides_fix_axis(model_overrides **overrides, arena *memory, fixed_axis axis) {
    if (!overrides_start(overrides, memory) ||
        !(axis.label = arena_format(memory, "%s", axis.label)))
        return false;
    axis.next = (*overrides)->axes;
    const fixed_axis *added = arena_copy(memory, &axis, sizeof axis);
    if (added)
        (*overrides)->axes = added;
    return added != NULL;
}

void overrides_release(model_overrides *overrides) {
    for (given_initializer *given = overrides ? overrides->initializers : NULL; given;
         given = given->next)
        tensor_release(&given->contents);
}

sard_status overrides_check_for_engine(const model_overrides *overrides, sard_error *error) {
    if (overrides && (overrides->initializers || overrides->data_files.count > 0))
        return fail(error, SARD_INVALID_ARGUMENT,
                    "the weights of an engine cannot be replaced; give the initializers and data "
                    "files with the ONNX model");
    return SARD_OK;
}
