#include "session/graph/snapshot.h"

#include "session/model_files.h"

#include <string.h>

snapshot *snapshot_create(void) {
    snapshot *self = memory_allocate_zeroed(NULL, sizeof *self);
    if (self)
        self->shown.memory = self->axis_names.memory = &self->memory;
    return self;
}

void snapshot_destroy(snapshot *self) {
    if (!self)
        return;
    module_destroy(self->unit);
    model_release(self->model);
    arena_destroy(&self->memory);
    memory_free(self);
}

sard_status snapshot_finish(snapshot *self, sard_status status, sard_graph **result) {
    if (status == SARD_OK)
        *result = &self->main;
    else
        snapshot_destroy(self);
    return status;
}

void *snapshot_find(const snapshot *self, const void *original) {
    return table_find(&self->shown, &original, sizeof original);
}

bool snapshot_set_facts(snapshot *self, sard_value *shown, const tensor *facts) {
    int rank = facts->kind == SARD_KIND_TENSOR ? facts->rank : -1;
    size_t count = (size_t)max_i64(rank, 0);
    int64_t *shape = arena_array(&self->memory, count, sizeof *shape);
    const char **names = arena_array(&self->memory, count, sizeof *names);
    if (!shape || !names)
        return false;
    for (int axis = 0; axis < rank; axis++) {
        dim size = facts->shape[axis];
        shape[axis] = dim_is_constant(size) ? size : -1;
        names[axis] = table_find(&self->axis_names, &size, sizeof size);
    }
    shown->kind = facts->kind;
    shown->type = facts->type;
    shown->rank = rank;
    shown->shape = shape;
    shown->axis_names = names;
    return true;
}

/* Resolving a node may free the constants that it read, so their contents are copied. */
static bool copy_contents(snapshot *self, const tensor *facts, sard_value *shown) {
    if (!facts->data || facts->kind != SARD_KIND_TENSOR || tensor_count(facts) > SMALL_TENSOR ||
        !type_in(facts->type, TYPES_REAL))
        return true;
    tensor *contents = arena_copy(&self->memory, facts, sizeof *facts);
    if (!contents)
        return false;
    contents->buffer = NULL;
    contents->data = arena_copy(&self->memory, facts->data, tensor_bytes(facts));
    shown->contents = contents;
    return contents->data != NULL;
}

/* Gives the value's copy, which is made when the value is first met. */
static sard_value *copy_value(snapshot *self, graph_copy *copy, value *v) {
    sard_value *shown = snapshot_find(self, v);
    if (shown)
        return shown;
    if (!(shown = arena_allocate(&self->memory, sizeof *shown)))
        return NULL;
    size_t index = copy->shown->value_count++;
    *shown = (sard_value){.index = index, .name = v->name, .is_constant = v->is_constant};
    copy->values[index] = shown;
    copy->original_values[index] = v;
    bool is_whole =
        table_put(&self->shown, &copy->original_values[index], sizeof(value *), shown) &&
        snapshot_set_facts(self, shown, &v->facts) &&
        (!v->is_constant || copy_contents(self, &v->facts, shown));
    return is_whole ? shown : NULL;
}

static const sard_value **copy_values(snapshot *self, graph_copy *copy, value *const *values,
                                      int count) {
    const sard_value **list = arena_array(&self->memory, (size_t)count, sizeof(sard_value *));
    for (int i = 0; list && i < count; i++)
        if (values[i] && !(list[i] = copy_value(self, copy, values[i])))
            return NULL;
    return list;
}

static graph_copy *copy_graph(snapshot *self, graph *g, sard_graph *shown);

static const sard_attribute *copy_attribute(snapshot *self, const attribute *given) {
    sard_attribute *shown = arena_allocate(&self->memory, sizeof *shown);
    if (!shown)
        return NULL;
    shown->name = given->name;
    if (given->kind == ATTRIBUTE_TYPE) {
        shown->type = given->contents->type;
        return shown;
    }
    if (given->kind == ATTRIBUTE_GRAPH) {
        sard_graph *body = arena_allocate(&self->memory, sizeof *body);
        shown->subgraph = body;
        return body && copy_graph(self, given->graph, body) ? shown : NULL;
    }
    /* The view of a number points into the attribute, which resolving may move. */
    const attribute *kept = arena_copy(&self->memory, given, sizeof *given);
    tensor *contents = arena_allocate(&self->memory, sizeof *contents);
    if (!kept || !contents)
        return NULL;
    *contents = attribute_as_tensor(kept);
    tensor_set_dense_strides(contents);
    shown->type = contents->type;
    shown->contents = contents;
    return shown;
}

static sard_node *copy_node(snapshot *self, graph_copy *copy, const node *n) {
    sard_node *shown = arena_allocate(&self->memory, sizeof *shown);
    const sard_attribute **attributes =
        arena_array(&self->memory, (size_t)n->attribute_count, sizeof(sard_attribute *));
    if (!shown || !attributes)
        return NULL;
    *shown = (sard_node){.name = n->name,
                         .domain = n->domain,
                         .op_type = n->op_type,
                         .source_op_type = node_origin_type(n),
                         .attributes = attributes,
                         .input_count = (size_t)n->input_count,
                         .output_count = (size_t)n->output_count,
                         .attribute_count = (size_t)n->attribute_count};
    shown->inputs = copy_values(self, copy, n->inputs, n->input_count);
    shown->outputs = copy_values(self, copy, n->outputs, n->output_count);
    for (int i = 0; i < n->attribute_count; i++)
        if (!(attributes[i] = copy_attribute(self, &n->attributes[i])))
            return NULL;
    return shown->inputs && shown->outputs ? shown : NULL;
}

static bool copy_outputs(snapshot *self, graph_copy *copy) {
    const graph *g = copy->source;
    int count = g->results->input_count;
    const char **names = arena_array(&self->memory, (size_t)count, sizeof *names);
    for (int i = 0; names && i < count; i++)
        names[i] = g == g->module->main ? g->module->outputs[i].name : g->results->inputs[i]->name;
    copy->shown->output_names = names;
    copy->shown->output_count = (size_t)count;
    copy->shown->outputs = copy_values(self, copy, g->results->inputs, count);
    return names && copy->shown->outputs;
}

/* Puts the copy at the head of the list, after its subgraphs' copies are there. */
static graph_copy *copy_graph(snapshot *self, graph *g, sard_graph *shown) {
    arena *memory = &self->memory;
    for (const node *n = g->first; n; n = n->next)
        shown->node_count++;
    graph_copy *copy = arena_allocate(memory, sizeof *copy);
    if (!copy || !(copy->originals = arena_array(memory, shown->node_count, sizeof(node *))) ||
        !(copy->nodes = arena_array(memory, shown->node_count, sizeof(sard_node *))) ||
        !(copy->original_values = arena_array(memory, (size_t)g->value_count, sizeof(value *))) ||
        !(copy->values = arena_array(memory, (size_t)g->value_count, sizeof(sard_value *))))
        return NULL;
    copy->source = g;
    copy->shown = shown;
    shown->nodes = (const sard_node *const *)copy->nodes;
    shown->values = (const sard_value *const *)copy->values;
    shown->input_count = (size_t)g->input_count;
    if (!(shown->inputs = copy_values(self, copy, g->inputs, g->input_count)))
        return NULL;
    size_t index = 0;
    for (node *n = g->first; n; n = n->next, index++) {
        copy->originals[index] = n;
        if (!(copy->nodes[index] = copy_node(self, copy, n)) ||
            !table_put(&self->shown, &copy->originals[index], sizeof(node *), copy->nodes[index]))
            return NULL;
    }
    copy->next = self->copies;
    self->copies = copy;
    return copy_outputs(self, copy) ? copy : NULL;
}

sard_status snapshot_copy(snapshot *self, const module *unit, const struct model_files *files,
                          sard_error *error) {
    size_t count = 0;
    while (model_files_path(files, count))
        count++;
    const char **paths = arena_array(&self->memory, count, sizeof *paths);
    for (size_t i = 0; paths && i < count; i++) {
        const char *path = model_files_path(files, i);
        if (!(paths[i] = arena_text(&self->memory, path, strlen(path))))
            return fail_memory(error);
    }
    self->main.files = paths;
    self->main.file_count = count;
    return paths && copy_graph(self, unit->main, &self->main) ? SARD_OK : fail_memory(error);
}
