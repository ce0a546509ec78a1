#include "session/model.h"

#include "base/text.h"
#include "engine/container.h"
#include "session/load/tactics.h"
#include "session/model_files.h"

#include <string.h>

void model_release_programs(sard_model *model) {
    model_release_tactics(model);
    for (size_t i = 0; model->defaults && i < sard_model_input_count(model); i++)
        tensor_release(&model->defaults[i]);
    memory_free(model->defaults);
    program_destroy(model->open);
    program_destroy(model->prepared);
    model->defaults = NULL;
    model->open = model->prepared = NULL;
}

void model_release(sard_model *model) {
    if (!model || atomic_fetch_sub(&model->references, 1) != 1)
        return;
    model_release_programs(model);
    container_close(model->engine);
    model_files_destroy(model->files);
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

const sard_port *sard_model_inferred_output(const sard_model *model, size_t index) {
    return index < sard_model_output_count(model) ? &model->inferred_outputs[index] : NULL;
}

static bool keeps_values(const node *n) {
    static const char *const operators[] = {"Identity",  "Cast",           "Reshape",
                                            "Flatten",   "Squeeze",        "Unsqueeze",
                                            "Transpose", "QuantizeLinear", "DequantizeLinear"};
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (strcmp(n->op->name, operators[i]) == 0)
            return true;
    return false;
}

const char *model_output_operator(const sard_model *model, size_t index) {
    const node *producer = model->prepared->unit->main->results->inputs[index]->producer;
    while (producer && keeps_values(producer))
        producer = producer->inputs[0]->producer;
    return producer ? producer->op->name : NULL;
}

/* Of outputs that share a name, the first is found. */
static bool index_ports(sard_port *ports, size_t count, arena *memory, table *by_name) {
    *by_name = (table){.memory = memory};
    while (count-- > 0)
        if (!table_put(by_name, ports[count].name, strlen(ports[count].name), &ports[count]))
            return false;
    return true;
}

sard_status model_index_ports(sard_model *model, sard_error *error) {
    module *unit = model->prepared->unit;
    if (!index_ports(unit->inputs, unit->input_count, &unit->memory, &model->inputs_by_name) ||
        !index_ports(unit->outputs, unit->output_count, &unit->memory, &model->outputs_by_name))
        return fail_memory(error);
    return SARD_OK;
}

static sard_status find_port(const table *by_name, const sard_port *ports, size_t count,
                             const char *role, const char *name, size_t *index, sard_error *error) {
    const sard_port *found = table_find(by_name, name, strlen(name));
    *index = found ? (size_t)(found - ports) : count;
    if (found)
        return SARD_OK;
    text list = {0};
    text_format(&list, "the model has no %s named '%s'; it has %s", role, name,
                count ? "" : "none");
    for (size_t i = 0; i < count && list.length < sizeof error->message; i++)
        text_format(&list, "%s'%s'", i ? ", " : "", ports[i].name);
    return text_fail(&list, SARD_INVALID_ARGUMENT, error);
}

sard_status model_find_input(const sard_model *model, const char *name, size_t *index,
                             sard_error *error) {
    const module *unit = model->prepared->unit;
    return find_port(&model->inputs_by_name, unit->inputs, unit->input_count, "input", name, index,
                     error);
}

sard_status model_find_output(const sard_model *model, const char *name, size_t *index,
                              sard_error *error) {
    const module *unit = model->prepared->unit;
    return find_port(&model->outputs_by_name, unit->outputs, unit->output_count, "output", name,
                     index, error);
}
