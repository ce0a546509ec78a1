/* Rebuilds the modules that prepared_save.c wrote, with the guarantees that ONNX import gives. */
#include "engine/prepared.h"

#include "engine/words.h"
#include "onnx/import.h"
#include "ops/core/registry.h"
#include "ops/core/resolve.h"

#include <string.h>

/* Import allows MAX_NESTING levels of subgraphs, and an upgrade may wrap each in another. */
#define MAX_DEPTH (2 * MAX_NESTING)

/* One graph that is being read. A node can name only the values before it. */
typedef struct graph_reader {
    word_reader *in;
    graph *body;
    int depth;
    value **values;
    int value_count, capacity;
} graph_reader;

static graph *take_graph(word_reader *in, module *unit, int depth);

static const tensor *keep_tensor(word_reader *in, tensor contents) {
    const tensor *kept = arena_copy(in->memory, &contents, sizeof contents);
    words_allocated(in, kept);
    return kept;
}

static attribute take_attribute(const graph_reader *here) {
    word_reader *in = here->in;
    attribute given = {.name = take_text(in)};
    given.kind = (attribute_kind)take_between(in, ATTRIBUTE_INT, ATTRIBUTE_TYPE);
    sard_string bytes;
    switch (given.kind) {
    case ATTRIBUTE_INT:
        given.integer = take_word(in);
        break;
    case ATTRIBUTE_FLOAT:
        memcpy(&given.real, take_bytes(in).data, sizeof given.real);
        break;
    case ATTRIBUTE_STRING:
        given.string = take_bytes(in);
        break;
    case ATTRIBUTE_INTS:
        bytes = take_bytes(in);
        given.integers =
            (int_list){(const void *)bytes.data, (int64_t)(bytes.length / sizeof(int64_t))};
        break;
    case ATTRIBUTE_FLOATS:
        bytes = take_bytes(in);
        given.reals =
            (float_list){(const void *)bytes.data, (int64_t)(bytes.length / sizeof(float))};
        break;
    case ATTRIBUTE_STRINGS:
        given.strings = take_strings(in);
        break;
    case ATTRIBUTE_TENSOR:
        given.contents = keep_tensor(in, take_tensor(in, false));
        break;
    case ATTRIBUTE_TYPE:
        given.contents = keep_tensor(in, take_shape(in));
        words_require(in, given.contents && given.contents->rank < 0);
        break;
    case ATTRIBUTE_GRAPH:
        given.graph = take_graph(in, here->body->module, here->depth + 1);
    }
    return given;
}

static bool define(graph_reader *here, value *v) {
    if (!words_allocated(here->in, v) ||
        !words_require(here->in, here->value_count < here->capacity))
        return false;
    here->values[here->value_count++] = v;
    return true;
}

/* The last `required` inputs may not be left out. */
static void take_inputs(const graph_reader *here, node *n, int required) {
    for (int i = 0; i < n->input_count; i++) {
        int64_t number = take_between(here->in, ABSENT, here->value_count - 1);
        if (number != ABSENT)
            node_set_input(n, i, here->values[number]);
        else
            words_require(here->in, i < n->input_count - required);
    }
}

static void take_node(graph_reader *here) {
    word_reader *in = here->in;
    const char *name = take_text(in);
    int input_count = take_count(in), output_count = take_count(in);
    node *n = graph_add_node(here->body, NULL, name, input_count, output_count);
    if (!words_allocated(in, n))
        return;
    n->domain = take_text(in);
    n->op_type = take_text(in);
    n->origin_type = take_text(in);
    n->opset = (int)take_between(in, 0, INT32_MAX);
    n->capture_count = (int)take_between(in, 0, input_count);
    /* With its operator set, the node counts as upgraded. */
    n->op = op_find_for(n);
    take_inputs(here, n, n->capture_count);
    for (int i = 0; i < output_count && define(here, n->outputs[i]); i++)
        n->outputs[i]->name = take_text(in);
    n->attributes = take_array(in, sizeof *n->attributes, &n->attribute_count);
    words_require(in, n->attribute_count <= 2 * MAX_ATTRIBUTES); /* an upgrade may add some */
    for (int i = 0; i < n->attribute_count && in->status == SARD_OK; i++) {
        n->attributes[i] = take_attribute(here);
        for (int earlier = 0; earlier < i; earlier++)
            words_require(in, strcmp(n->attributes[earlier].name, n->attributes[i].name) != 0);
    }
    if (!words_require(in, n->op != NULL))
        return;
    words_require(in, n->capture_count == 0 || node_subgraph(n, 0));
    for (int i = 0; node_subgraph(n, i); i++)
        words_require(in, node_subgraph(n, i)->input_count >= n->capture_count);
}

static void take_declarations(word_reader *in, graph *g) {
    int64_t lists = take_word(in);
    g->declares_list[0] = lists & 1;
    g->declares_list[1] = lists & 2;
    if (!take_word(in))
        return;
    tensor *declared = arena_array(in->memory, (size_t)g->results->input_count, sizeof *declared);
    for (int i = 0; i < g->results->input_count && words_allocated(in, declared); i++)
        declared[i] = take_shape(in);
    g->declared_outputs = declared;
}

static graph *take_graph(word_reader *in, module *unit, int depth) {
    if (!words_require(in, depth <= MAX_DEPTH && module_check_size(unit, NULL) == SARD_OK))
        return NULL;
    const char *name = take_text(in);
    graph *g = graph_create(unit, name, take_count(in));
    if (!words_allocated(in, g))
        return NULL;
    graph_reader here = {.in = in, .body = g, .depth = depth};
    here.values = take_array(in, sizeof(value *), &here.capacity);
    take_declarations(in, g);
    g->inputs = take_array(in, sizeof(value *), &g->input_count);
    for (int i = 0; i < g->input_count; i++) {
        if (!define(&here, g->inputs[i] = graph_add_value(g, take_text(in))))
            return NULL;
        g->inputs[i]->facts = take_shape(in);
        words_require(in, g->inputs[i]->facts.rank < 0);
    }
    for (int count = take_count(in); count > 0 && in->status == SARD_OK; count--) {
        name = take_text(in);
        tensor contents = take_tensor(in, true);
        define(&here, graph_add_constant(g, name, &contents));
    }
    for (int count = take_count(in); count > 0 && in->status == SARD_OK; count--)
        take_node(&here);
    take_inputs(&here, g->results, g->results->input_count);
    return g;
}

static sard_port *take_ports(word_reader *in, size_t *result_count) {
    int count;
    sard_port *ports = take_array(in, sizeof *ports, &count);
    *result_count = (size_t)count;
    for (int i = 0; i < count && in->status == SARD_OK; i++) {
        const char *name = take_text(in), *type_text = take_text(in);
        tensor facts = take_shape(in);
        const char **axis_names = arena_array(in->memory, MAX_RANK, sizeof *axis_names);
        const int64_t *sizes = arena_copy(in->memory, facts.shape, sizeof facts.shape);
        if (!words_allocated(in, axis_names) || !words_allocated(in, sizes))
            break;
        words_require(in, facts.kind == SARD_KIND_TENSOR ||
                              (facts.kind != SARD_KIND_NONE && facts.rank < 0));
        for (int axis = 0; axis < facts.rank; axis++) {
            const char *axis_name = take_text(in);
            axis_names[axis] = *axis_name ? axis_name : NULL;
        }
        ports[i] = (sard_port){.name = name,
                               .type_text = type_text,
                               .kind = facts.kind,
                               .type = facts.type,
                               .rank = facts.rank,
                               .shape = sizes,
                               .axis_names = axis_names};
        ports[i].is_optional = (int)take_between(in, 0, 1);
        ports[i].has_default = (int)take_between(in, i > 0 && ports[i - 1].has_default, 1);
        ports[i].is_unused = (int)take_between(in, 0, !ports[i].has_default);
    }
    return ports;
}

static void take_description(word_reader *in, module *unit) {
    unit->inputs = take_ports(in, &unit->input_count);
    unit->outputs = take_ports(in, &unit->output_count);
    unit->ir_version = take_word(in);
    unit->model_version = take_word(in);
    unit->producer_name = take_bytes(in);
    unit->producer_version = take_bytes(in);
    unit->domain = take_bytes(in);
    unit->description = take_bytes(in);
    unit->graph_name = take_bytes(in);
    unit->graph_description = take_bytes(in);
    int count;
    unit->metadata = take_array(in, sizeof *unit->metadata, &count);
    for (; unit->metadata_count < (size_t)count; unit->metadata_count++) {
        unit->metadata[unit->metadata_count].key = take_bytes(in);
        unit->metadata[unit->metadata_count].text = take_bytes(in);
    }
    unit->opsets = take_array(in, sizeof *unit->opsets, &count);
    for (; unit->opset_count < (size_t)count; unit->opset_count++) {
        unit->opsets[unit->opset_count].domain = take_text(in);
        unit->opsets[unit->opset_count].version = take_word(in);
    }
}

/* A model with default inputs has a second module, in which callers may override them. That one
 * shares the ports of `first`, which is otherwise NULL. */
static sard_status take_module(word_reader *in, const module *first, module *unit,
                               program_options *options) {
    if (first) {
        unit->inputs = first->inputs;
        unit->input_count = first->input_count;
        unit->outputs = first->outputs;
        unit->output_count = first->output_count;
    } else {
        take_description(in, unit);
    }
    graph *g = unit->main = take_graph(in, unit, 0);
    int count;
    packed_block *packings = take_array(in, sizeof *packings, &count);
    for (int i = 0; i < count; i++) {
        packings[i].form_hash = (uint64_t)take_word(in);
        packings[i].size = (size_t)take_word(in);
        packings[i].data = take_block(in, packings[i].size);
    }
    options->ready = packings;
    options->ready_count = (size_t)count;
    if (!words_require(in, g != NULL))
        return in->status;
    size_t open_count = 0;
    while (open_count < unit->input_count && (first || !unit->inputs[open_count].has_default))
        open_count++;
    if (!words_require(in, (size_t)g->input_count == open_count &&
                               (size_t)g->results->input_count == unit->output_count))
        return in->status;
    for (size_t i = 0; i < open_count; i++) {
        if (!words_require(in, !unit->inputs[i].is_unused || g->inputs[i]->use_count == 0))
            return in->status;
        TRY(facts_of_input(unit, &unit->inputs[i], &g->inputs[i]->facts, in->error));
    }
    return graph_resolve(g, in->error);
}

static sard_status take_program(word_reader *in, const module *first, program_options options,
                                const plugin_setting *plugins, allocator *account,
                                program **result) {
    module *unit = module_create(account);
    if (!unit)
        return fail_memory(in->error);
    in->memory = &unit->memory;
    unit->source_size = in->rest.size;
    sard_status status = plugins_load(unit, plugins, in->error);
    if (status == SARD_OK)
        status = take_module(in, first, unit, &options);
    if (status != SARD_OK) {
        module_destroy(unit);
        return status;
    }
    TRY(program_create(unit, &options, result, in->error));
    if ((uint64_t)take_word(in) != program_digest(*result))
        return fail(in->error, SARD_INVALID_FILE, "its nodes now form other steps");
    return in->status;
}

sard_status prepared_restore(container *engine, const program_options *options,
                             const plugin_setting *plugins, allocator *account,
                             prepared_model *result, bool *is_damaged, sard_error *error) {
    *result = (prepared_model){0};
    word_reader in = {.error = error};
    *is_damaged = true;
    TRY(container_keep(engine, container_next(engine, SECTION_GRAPHS, NULL), account, &in.rest,
                       error));
    TRY(container_keep(engine, container_next(engine, SECTION_WEIGHTS, NULL), account, &in.weights,
                       error));
    *is_damaged = false;
    if (!words_require(&in, in.rest.data && in.weights.data))
        return in.status;
    TRY(take_program(&in, NULL, *options, plugins, account, &result->prepared));
    const module *unit = result->prepared->unit;
    if ((size_t)unit->main->input_count == unit->input_count)
        return SARD_OK;
    if (!(result->defaults = memory_allocate_zeroed(account, unit->input_count * sizeof(tensor))))
        return fail_memory(error);
    for (size_t i = (size_t)unit->main->input_count; i < unit->input_count; i++)
        result->defaults[i] = take_tensor(&in, false);
    return take_program(&in, unit, *options, plugins, account, &result->open);
}
