#include "graph/graph.h"

#include "base/checked.h"

#include <string.h>

module *module_create(allocator *account) {
    module *unit = memory_allocate(account, sizeof *unit);
    if (unit)
        *unit = (module){.memory.account = account,
                         .dims.interned.memory = &unit->memory,
                         .producer_name.data = "",
                         .producer_version.data = "",
                         .domain.data = "",
                         .description.data = "",
                         .graph_name.data = "",
                         .graph_description.data = ""};
    return unit;
}

sard_status module_check_size(const module *unit, sard_error *error) {
    size_t limit = size_add(MAX_GRAPH_BYTES, size_multiply(unit->source_size, 64));
    if (unit->memory.size > limit)
        return fail(error, SARD_UNSUPPORTED, "the graph expands past Sard's limit of %zu MiB",
                    limit >> 20);
    return SARD_OK;
}

void module_close_files(module *unit) {
    for (graph *g = unit->graphs; g; g = g->next_in_module)
        for (value *v = g->values; v; v = v->next_in_graph) {
            v->stored = (file_range){0};
            if (v->narrow)
                tensor_release(&v->narrow->facts);
            v->narrow = NULL;
        }
    for (file **place = &unit->files, *source; (source = *place);) {
        if (source->is_mapped) {
            file_keep_only_mapping(source);
            place = &source->next;
        } else {
            *place = source->next;
            file_close(source);
        }
    }
}

void module_destroy(module *unit) {
    if (!unit)
        return;
    for (file *next; unit->files; unit->files = next) {
        next = unit->files->next;
        file_close(unit->files);
    }
    for (graph *g = unit->graphs; g; g = g->next_in_module)
        for (value *v = g->values; v; v = v->next_in_graph)
            tensor_release(&v->facts);
    arena_destroy(&unit->memory);
    memory_free(unit);
}

static node *node_create(graph *g, const char *name, int input_count) {
    node *n = arena_allocate(&g->module->memory, sizeof *n);
    if (!n)
        return NULL;
    *n = (node){.name = name, .domain = "", .op_type = "", .owner = g};
    return node_resize_inputs(n, input_count) ? n : NULL;
}

graph *graph_create(module *unit, const char *name, int output_count) {
    graph *g = arena_allocate(&unit->memory, sizeof *g);
    if (!g)
        return NULL;
    *g = (graph){.module = unit, .name = name, .next_in_module = unit->graphs};
    g->results = node_create(g, "outputs", output_count);
    if (!g->results)
        return NULL;
    unit->graphs = g;
    return g;
}

value *graph_add_value(graph *g, const char *name) {
    value *v = arena_allocate(&g->module->memory, sizeof *v);
    if (!v)
        return NULL;
    v->name = name;
    v->id = g->value_count++;
    v->facts.rank = -1;
    v->next_in_graph = g->values;
    g->values = v;
    return v;
}

value *graph_add_constant(graph *g, const char *name, tensor *contents) {
    value *v = graph_add_value(g, name);
    if (!v) {
        tensor_release(contents);
        return NULL;
    }
    v->is_constant = true;
    v->facts = *contents;
    tensor_set_dense_strides(&v->facts);
    contents->buffer = NULL;
    return v;
}

value *graph_share_constant(graph *g, const value *constant) {
    tensor contents = tensor_share(&constant->facts);
    value *v = graph_add_constant(g, constant->name, &contents);
    if (v) {
        v->stored = constant->stored;
        v->narrow = constant->narrow;
        v->narrow_type = constant->narrow_type;
    }
    return v;
}

node *graph_add_node(graph *g, node *before, const char *name, int input_count, int output_count) {
    node *n = node_create(g, name, input_count);
    if (!n)
        return NULL;
    n->outputs = arena_array(&g->module->memory, (size_t)output_count, sizeof(value *));
    if (!n->outputs)
        return NULL;
    for (; n->output_count < output_count; n->output_count++) {
        value *output = graph_add_value(g, name);
        if (!output)
            return NULL;
        output->producer = n;
        n->outputs[n->output_count] = output;
    }
    n->next = before;
    n->previous = before ? before->previous : g->last;
    *(n->previous ? &n->previous->next : &g->first) = n;
    *(before ? &before->previous : &g->last) = n;
    return n;
}

void graph_remove_node(node *n) {
    for (int i = 0; i < n->input_count; i++) {
        value *input = n->inputs[i];
        node_set_input(n, i, NULL);
        if (input && input->is_constant && input->use_count == 0 &&
            tensor_count(&input->facts) > SMALL_TENSOR)
            tensor_release(&input->facts);
    }
    /* `next` stays, so that a walk can go on from a node that was removed under it. */
    *(n->previous ? &n->previous->next : &n->owner->first) = n->next;
    *(n->next ? &n->next->previous : &n->owner->last) = n->previous;
    n->owner = NULL;
}

void graph_remove_dead_nodes(graph *g) {
    for (node *n = g->last; n; n = n->previous) {
        bool is_read = false;
        for (int i = 0; i < n->output_count; i++)
            is_read |= n->outputs[i]->use_count > 0;
        if (!is_read)
            graph_remove_node(n);
    }
}

int graph_number_nodes(graph *g) {
    int count = 0;
    for (node *n = g->first; n; n = n->next)
        n->position = count++;
    g->results->position = count;
    return count;
}

void node_set_input(node *n, int index, value *v) {
    use *entry = &n->uses[index];
    value *old = n->inputs[index];
    if (old) {
        *(entry->previous ? &entry->previous->next : &old->uses) = entry->next;
        if (entry->next)
            entry->next->previous = entry->previous;
        old->use_count--;
    }
    n->inputs[index] = v;
    if (v) {
        *entry = (use){.reader = n, .next = v->uses};
        if (v->uses)
            v->uses->previous = entry;
        v->uses = entry;
        v->use_count++;
    }
}

bool node_resize_inputs(node *n, int count) {
    for (; n->input_count > count; n->input_count--)
        node_set_input(n, n->input_count - 1, NULL);
    if (n->inputs && count == n->input_count)
        return true;
    arena *memory = &n->owner->module->memory;
    value **inputs = arena_array(memory, (size_t)count, sizeof(value *));
    use *uses = arena_array(memory, (size_t)count, sizeof *uses);
    if (!inputs || !uses)
        return false;
    for (int i = 0; n->inputs && i < n->input_count; i++) {
        inputs[i] = n->inputs[i];
        node_set_input(n, i, NULL);
    }
    n->inputs = inputs;
    n->uses = uses;
    n->input_count = count;
    for (int i = 0; i < count; i++) {
        value *v = inputs[i];
        inputs[i] = NULL;
        node_set_input(n, i, v);
    }
    return true;
}

attribute *node_attribute(const node *n, const char *name) {
    for (int i = 0; i < n->attribute_count; i++)
        if (strcmp(n->attributes[i].name, name) == 0)
            return &n->attributes[i];
    return NULL;
}

bool node_set_attribute(node *n, attribute setting) {
    attribute *place = node_attribute(n, setting.name);
    if (!place) {
        attribute *larger =
            arena_array(&n->owner->module->memory, (size_t)n->attribute_count + 1, sizeof *larger);
        if (!larger)
            return false;
        for (int i = 0; i < n->attribute_count; i++)
            larger[i] = n->attributes[i];
        n->attributes = larger;
        place = &larger[n->attribute_count++];
    }
    *place = setting;
    return true;
}

void node_remove_attribute(node *n, const char *name) {
    attribute *place = node_attribute(n, name);
    if (place) {
        n->attribute_count--;
        memmove(place, place + 1,
                (size_t)(n->attributes + n->attribute_count - place) * sizeof *place);
    }
}

graph *node_subgraph(const node *n, int index) {
    for (int i = 0; i < n->attribute_count; i++)
        if (n->attributes[i].kind == ATTRIBUTE_GRAPH && index-- == 0)
            return n->attributes[i].graph;
    return NULL;
}

void value_replace(value *from, value *to) {
    while (from != to && from->uses)
        node_set_input(from->uses->reader, use_index(from->uses), to);
}

node *value_only_reader(const value *v) {
    node *reader = v->use_count == 1 ? v->uses->reader : NULL;
    return reader && reader != reader->owner->results ? reader : NULL;
}

static sard_status load_widened(module *unit, value *constant, sard_error *error) {
    const tensor *narrow = &constant->narrow->facts;
    TRY(value_load(unit, constant->narrow, error));
    TRY(tensor_allocate(&constant->facts, unit->memory.account, error));
    elements_convert(constant->facts.type, constant->facts.data, narrow->type, narrow->data,
                     tensor_count(narrow));
    value_unload(constant->narrow);
    return SARD_OK;
}

sard_status value_load(module *unit, value *constant, sard_error *error) {
    constant->is_pinned |= unit->pins_loads;
    if (constant->facts.data)
        return SARD_OK;
    if (constant->narrow)
        return load_widened(unit, constant, error);
    if (!constant->stored.source)
        return fail(error, SARD_INVALID_MODEL, "the contents of '%s' are gone", constant->name);
    TRY(tensor_allocate(&constant->facts, unit->memory.account, error));
    sard_status status = file_read(constant->stored, constant->facts.data, error);
    if (status != SARD_OK)
        tensor_release(&constant->facts);
    return status;
}

sard_status value_map(module *unit, value *constant, sard_error *error) {
    file *source = unit->files;
    while (source && source != constant->stored.source)
        source = source->next;
    size_t alignment = type_bytes(constant->facts.type, 1);
    if (!source || !source->may_map || constant->stored.offset % alignment != 0)
        return SARD_OK;
    TRY(file_map(source, error));
    constant->facts.data = (void *)(source->bytes + constant->stored.offset);
    return SARD_OK;
}

void value_unload(value *constant) {
    if ((constant->stored.source || constant->narrow) && !constant->is_pinned &&
        tensor_count(&constant->facts) > SMALL_TENSOR)
        tensor_release(&constant->facts);
}
