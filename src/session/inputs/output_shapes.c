#include "session/inputs/output_shapes.h"

#include "session/inputs/dry_run.h"
#include "session/run/feeds.h"
#include "session/run/handle.h"

bool model_is_shape_input(const sard_model *model, size_t index) {
    const subgraph_plan *main = model->prepared->main;
    if (index >= (size_t)main->source->input_count)
        return false;
    for (const stage *each = main->stages; each < main->stages + main->stage_count; each++)
        for (int i = 0; i < each->input_count; i++)
            if (each->inputs[i].is_key && each->inputs[i].slot == (int)index)
                return true;
    return false;
}

/* The sizes that are not known stay -1, unless the model declares them. */
static sard_status describe_input(const sard_port *port, const sard_shape *given, tensor *facts,
                                  sard_error *error) {
    *facts = (tensor){.kind = port->kind, .type = port->type, .rank = -1};
    if (given->rank < 0 || port->kind != SARD_KIND_TENSOR)
        return SARD_OK;
    if (given->rank > MAX_RANK || (given->rank > 0 && !given->sizes))
        return fail(error, SARD_INVALID_ARGUMENT, "input '%s' has rank %d, or no sizes", port->name,
                    given->rank);
    tensor_set_shape(facts, given->rank, given->sizes);
    tensor least = *facts;
    bool is_known = true;
    for (int axis = 0; axis < facts->rank; axis++) {
        if (facts->shape[axis] == -1 && port->rank == facts->rank)
            facts->shape[axis] = port->shape[axis];
        is_known &= facts->shape[axis] != -1;
        least.shape[axis] = facts->shape[axis] == -1 ? 1 : facts->shape[axis];
    }
    TRY(shape_check(least.rank, least.shape, SARD_INVALID_ARGUMENT, error));
    TRY(check_input(port, &least, error));
    if (port->rank == 0)
        facts->rank = 0;
    if (is_known) {
        tensor_set_dense_strides(facts);
        facts->data = type_in(port->type, TYPES_REAL) ? (void *)given->contents : NULL;
    }
    return SARD_OK;
}

static sard_status hand_over(const tensor *facts, tensor **result, sard_error *error) {
    if (facts->kind != SARD_KIND_TENSOR || facts->rank < 0)
        return SARD_OK;
    tensor sizes = {.type = SARD_INT64, .rank = 1, .shape = {facts->rank}};
    TRY(tensor_allocate(&sizes, NULL, error));
    for (int axis = 0; axis < facts->rank; axis++)
        ((int64_t *)sizes.data)[axis] = facts->shape[axis];
    return tensor_to_handle(&sizes, result, error);
}

static sard_status infer(const sard_model *model, const sard_shape *inputs, tensor *facts,
                         tensor **outputs, sard_error *error) {
    const module *unit = model->prepared->unit;
    tensor *results = facts + unit->main->input_count;
    for (int i = 0; i < unit->main->input_count; i++)
        TRY(describe_input(&unit->inputs[i], &inputs[i], &facts[i], error));
    TRY(dry_run_shapes(unit, facts, results, error));
    for (size_t i = 0; i < unit->output_count; i++)
        TRY(hand_over(&results[i], &outputs[i], error));
    return SARD_OK;
}

sard_status model_output_shapes(const sard_model *model, const sard_shape *inputs, tensor **outputs,
                                sard_error *error) {
    const module *unit = model->prepared->unit;
    size_t count = (size_t)unit->main->input_count + unit->output_count;
    tensor *facts = memory_allocate(NULL, count * sizeof *facts);
    for (size_t i = 0; i < unit->output_count; i++)
        outputs[i] = NULL;
    sard_status status = facts ? infer(model, inputs, facts, outputs, error) : fail_memory(error);
    for (size_t i = 0; status != SARD_OK && i < unit->output_count; i++) {
        handle_destroy(outputs[i]);
        outputs[i] = NULL;
    }
    memory_free(facts);
    return status;
}
