/* The graph as the file has it. It is copied first and resolved afterwards, because resolving
 * upgrades and expands nodes. A node that fails to resolve is marked, and the others go on. */
#include "ops/core/resolve.h"
#include "ops/nchwc/nchwc.h"
#include "session/graph/graphs.h"
#include "session/graph/snapshot.h"
#include "session/load/unsupported.h"

static void mark_unsupported(void *user, const node *n) {
    ((sard_node *)snapshot_find(user, n))->problem = UNSUPPORTED_REASON;
}

static void note_unsupported(void *user, const node *n) {
    (void)n;
    *(bool *)user = true;
}

static bool holds_unsupported(const node *n) {
    bool is_found = false;
    for (int i = 0; node_subgraph(n, i); i++)
        find_unsupported(node_subgraph(n, i), note_unsupported, &is_found);
    return is_found;
}

/* An expansion replaces a node's outputs. This returns a reader of the graph's values, which ends
 * up holding the replacements. It leaves unused outputs alone, since a use would ask for them. */
static node *observe(const graph_copy *copy) {
    node *observer = arena_allocate(&copy->source->module->memory, sizeof *observer);
    if (!observer)
        return NULL;
    *observer = (node){.name = "", .domain = "", .op_type = "", .owner = copy->source};
    if (!node_resize_inputs(observer, (int)copy->shown->value_count))
        return NULL;
    for (int i = 0; i < observer->input_count; i++) {
        value *v = copy->original_values[i];
        if (!v->is_constant && v->use_count > 0)
            node_set_input(observer, i, v);
    }
    return observer;
}

static bool is_memory_failure(sard_status status) {
    return status == SARD_OUT_OF_MEMORY || status == SARD_MEMORY_LIMIT;
}

/* `is_lost` marks, by index, the values that come after a problem. Shape rules never see those. */
static sard_status resolve_node(snapshot *self, node *n, sard_node *shown, bool *is_lost,
                                sard_error *error) {
    bool has_failed = shown->problem != NULL;
    for (size_t i = 0; i < shown->input_count; i++)
        has_failed |= shown->inputs[i] && is_lost[shown->inputs[i]->index];
    bool is_explained = holds_unsupported(n);
    sard_error reason;
    sard_status status = has_failed || !n->owner ? SARD_OK : node_resolve(n, &reason);
    if (is_memory_failure(status))
        return fail(error, status, "%s", reason.message);
    if (status != SARD_OK && !is_explained &&
        !(shown->problem = arena_format(&self->memory, "%s", reason.message)))
        return fail_memory(error);
    for (size_t i = 0; i < shown->output_count; i++)
        is_lost[shown->outputs[i]->index] = has_failed || status != SARD_OK;
    return SARD_OK;
}

static bool read_facts(snapshot *self, const graph_copy *copy, const node *observer) {
    for (int i = 0; i < observer->input_count; i++) {
        sard_value *shown = copy->values[i];
        const value *v = observer->inputs[i] ? observer->inputs[i] : copy->original_values[i];
        if (!shown->is_constant && !snapshot_set_facts(self, shown, &v->facts))
            return false;
        /* A subgraph has by now been given the constants that it takes from outside. */
        shown->is_constant |= shown->index < copy->shown->input_count && v->is_constant;
    }
    return true;
}

static sard_status infer_shapes(snapshot *self, sard_error *error) {
    const graph_copy *top = self->copies;
    size_t count = 0;
    for (const graph_copy *copy = top; copy; copy = copy->next)
        count++;
    node **observers = arena_array(&self->memory, count, sizeof(node *)), **observer = observers;
    bool *is_lost = arena_array(&self->memory, self->main.value_count, sizeof *is_lost);
    if (!observers || !is_lost)
        return fail_memory(error);
    graph_note_attention(self->unit->main);
    for (const graph_copy *copy = top; copy; copy = copy->next)
        if (!(*observer++ = observe(copy)))
            return fail_memory(error);
    for (size_t i = 0; i < self->main.node_count; i++)
        TRY(resolve_node(self, top->originals[i], top->nodes[i], is_lost, error));
    for (const graph_copy *copy = top; copy; copy = copy->next)
        if (!read_facts(self, copy, *observers++))
            return fail_memory(error);
    return SARD_OK;
}

static sard_status fill(snapshot *self, opened_source *opened, const sard_options *sizes,
                        sard_error *error) {
    TRY(source_reach_onnx(opened, error));
    import_options importing = options_for_import(&opened->options, false);
    TRY(onnx_import(&opened->onnx, &importing, NULL, &self->unit, NULL, error));
    module *unit = self->unit;
    tensor *inputs;
    TRY(snapshot_input_facts(self, unit, sizes, &unit->dims, &inputs, error));
    for (int i = 0; i < unit->main->input_count; i++)
        unit->main->inputs[i]->facts = inputs[i];
    TRY(snapshot_copy(self, unit, opened->files, error));
    find_unsupported(unit->main, mark_unsupported, self);
    const model_overrides *overrides = opened->options.overrides;
    sard_status status = nchwc_prepare(unit, overrides ? overrides->nchwc_block : 0, error);
    if (status == SARD_OK)
        return infer_shapes(self, error);
    return is_memory_failure(status) ? status : SARD_OK;
}

sard_status source_graph(opened_source *opened, const sard_options *sizes, sard_graph **result,
                         sard_error *error) {
    snapshot *self = snapshot_create();
    if (!self)
        return fail_memory(error);
    sard_status status = fill(self, opened, sizes, error);
    if (status == SARD_OK)
        module_close_files(self->unit);
    return snapshot_finish(self, status, result);
}
