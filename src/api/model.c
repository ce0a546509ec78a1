#include "api/model.h"

#include "base/text.h"
#include "engine/container.h"

#include <string.h>

const char *sard_version(void) {
    return SARD_VERSION;
}

void model_release_programs(sard_model *model) {
    for (size_t i = 0; model->defaults && i < sard_model_input_count(model); i++)
        tensor_release(&model->defaults[i]);
    memory_free(model->defaults);
    program_destroy(model->open);
    program_destroy(model->prepared);
    model->defaults = NULL;
    model->open = model->prepared = NULL;
}

void sard_model_release(sard_model *model) {
    if (!model || atomic_fetch_sub(&model->references, 1) != 1)
        return;
    model_release_programs(model);
    container_close(model->engine);
    allocator_release(model->account);
    memory_free(model);
}

size_t sard_model_input_count(const sard_model *model) {
    return model->prepared->unit->input_count;
}

size_t sard_model_output_count(const sard_model *model) {
    return model->prepared->unit->output_count;
}

const sard_port *sard_model_input(const sard_model *model, size_t index) {
    return index < sard_model_input_count(model) ? &model->prepared->unit->inputs[index] : NULL;
}

const sard_port *sard_model_output(const sard_model *model, size_t index) {
    return index < sard_model_output_count(model) ? &model->prepared->unit->outputs[index] : NULL;
}

static sard_status find_port(const sard_port *ports, size_t count, const char *role,
                             const char *name, size_t *index, sard_error *error) {
    REQUIRE(name);
    REQUIRE(index);
    for (*index = 0; *index < count; ++*index)
        if (strcmp(ports[*index].name, name) == 0)
            return SARD_OK;
    text list = {0};
    text_format(&list, "the model has no %s named '%s'; it has %s", role, name,
                count ? "" : "none");
    for (size_t i = 0; i < count && list.length < sizeof error->message; i++)
        text_format(&list, "%s'%s'", i ? ", " : "", ports[i].name);
    return text_fail(&list, SARD_INVALID_ARGUMENT, error);
}

sard_status sard_model_find_input(const sard_model *model, const char *name, size_t *index,
                                  sard_error *error) {
    REQUIRE(model);
    const module *unit = model->prepared->unit;
    return find_port(unit->inputs, unit->input_count, "input", name, index, error);
}

sard_status sard_model_find_output(const sard_model *model, const char *name, size_t *index,
                                   sard_error *error) {
    REQUIRE(model);
    const module *unit = model->prepared->unit;
    return find_port(unit->outputs, unit->output_count, "output", name, index, error);
}
