/* GraphProto: the main graph with the model's ports, and subgraphs. */
#include "graph/sort.h"
#include "onnx/scope.h"

static sard_status create_graph(importer *in, span message, graph **result) {
    const char *name;
    TRY(keep_text(in, find_bytes(in, message, GRAPH_NAME), &name));
    size_t inputs = count_fields(in, message, GRAPH_INPUT),
           outputs = count_fields(in, message, GRAPH_OUTPUT);
    TRY(count_values(in, 1 + inputs + outputs));
    graph *g = *result = graph_create(in->unit, name, (int)outputs);
    if (!g || !(g->inputs = arena_array(&in->unit->memory, inputs, sizeof(value *))))
        return fail_memory(in->error);
    return SARD_OK;
}

/* Converters repeat initializers. As in ONNX Runtime, the last one counts. */
static sard_status read_initializers(importer *in, scope *names, span message) {
    EACH_FIELD(field, message) {
        bool is_sparse = field.number == GRAPH_SPARSE_INITIALIZER;
        if (field.number != GRAPH_INITIALIZER && !is_sparse)
            continue;
        span named = is_sparse ? find_bytes(in, field.bytes, SPARSE_VALUES) : field.bytes;
        span name = find_bytes(in, named, TENSOR_NAME);
        const char *kept;
        value *constant;
        TRY(count_values(in, 1));
        TRY(keep_text(in, name, &kept));
        TRY(read_initializer(in, field.bytes, is_sparse, names->frame->body, kept, &constant));
        if (name.size > 0 && !table_put(&names->names, name.data, name.size, constant))
            return fail_memory(in->error);
    }
    return SARD_OK;
}

static sard_status add_input(importer *in, graph *g, const sard_port *port, value **result) {
    if (!*port->name)
        return fail(in->error, SARD_INVALID_MODEL, "an input of the graph '%.200s' has no name",
                    g->name);
    if (!(*result = graph_add_value(g, port->name)))
        return fail_memory(in->error);
    g->inputs[g->input_count++] = *result;
    return SARD_OK;
}

/* Reads the nodes, and the outputs into `ports`. */
static sard_status read_body(importer *in, scope *names, span message, sard_port *ports) {
    graph *g = names->frame->body;
    TRY(read_nodes(in, names, message, GRAPH_NODE, NULL));
    int index = 0;
    EACH_NUMBERED(field, message, GRAPH_OUTPUT) {
        value *output;
        TRY(read_port(in, field.bytes, &ports[index]));
        TRY(scope_find(in, names, find_bytes(in, field.bytes, VALUE_INFO_NAME), &output));
        if (!output)
            return fail(in->error, SARD_INVALID_MODEL,
                        "output %d of the graph '%.200s' is left out", index, g->name);
        node_set_input(g->results, index++, output);
    }
    TRY(graph_sort(g, in->error));
    remove_inlined_calls(g);
    return SARD_OK;
}

/* The constant that an input's name has, given that the inputs so far have not replaced it. */
static value *initializer_of(importer *in, const scope *names, span value_info) {
    span name = find_bytes(in, value_info, VALUE_INFO_NAME);
    value *known = table_find(&names->names, name.data, name.size);
    return known && known->is_constant ? known : NULL;
}

sard_status read_subgraph(importer *in, setting source, frame *inner) {
    span message = find_bytes(in, source.message, SETTING_GRAPH);
    scope names = {.frame = inner,
                   .outer = source.written_in,
                   .call = source.written_in->call,
                   .names = {.memory = &in->scratch}};
    TRY(nest_deeper(in));
    TRY(create_graph(in, message, &inner->body));
    TRY(read_initializers(in, &names, message));
    EACH_NUMBERED(field, message, GRAPH_INPUT) {
        if (initializer_of(in, &names, field.bytes))
            continue;
        sard_port port;
        value *input;
        TRY(read_port(in, field.bytes, &port));
        if (inner->body->input_count < (int)COUNT_OF(inner->body->declares_list))
            inner->body->declares_list[inner->body->input_count] = port.rank == 1;
        TRY(add_input(in, inner->body, &port, &input));
        input->facts = (tensor){.kind = port.kind, .type = port.type, .rank = -1};
        TRY(scope_define(in, &names, find_bytes(in, field.bytes, VALUE_INFO_NAME), input));
    }
    size_t count = (size_t)inner->body->results->input_count;
    sard_port *ports = arena_array(&in->scratch, count, sizeof *ports);
    tensor *declared = arena_array(&in->unit->memory, count, sizeof *declared);
    if (!ports || !declared)
        return fail_memory(in->error);
    TRY(read_body(in, &names, message, ports));
    for (size_t i = 0; i < count; i++)
        declared[i] = declared_facts(&ports[i]);
    inner->body->declared_outputs = declared;
    in->depth--;
    return SARD_OK;
}

static sard_status read_main_input(importer *in, scope *names, span value_info,
                                   value *initializer) {
    module *unit = in->unit;
    span name = find_bytes(in, value_info, VALUE_INFO_NAME);
    sard_port *port = &unit->inputs[unit->input_count];
    in->defaults[unit->input_count++] = initializer;
    TRY(read_port(in, value_info, port));
    TRY(fix_axes(in, value_info, port));
    port->has_default = initializer != NULL;
    if (initializer && !in->options->opens_defaults)
        return SARD_OK;
    value *input;
    TRY(add_input(in, unit->main, port, &input));
    TRY(facts_of_input(unit, port, &input->facts, in->error));
    if (!initializer)
        return scope_define(in, names, name, input);
    return table_put(&names->names, name.data, name.size, input) ? SARD_OK : fail_memory(in->error);
}

static sard_status read_main_inputs(importer *in, scope *names, span message) {
    EACH_NUMBERED(field, message, GRAPH_INPUT)
        if (!initializer_of(in, names, field.bytes))
            TRY(read_main_input(in, names, field.bytes, NULL));
    if (in->unit->ir_version < 4)
        return SARD_OK;
    EACH_NUMBERED(field, message, GRAPH_INPUT) {
        value *initializer = initializer_of(in, names, field.bytes);
        if (initializer)
            TRY(read_main_input(in, names, field.bytes, initializer));
    }
    return SARD_OK;
}

static sard_status check_inputs_differ(importer *in, span message) {
    scope seen = {.names.memory = &in->scratch};
    EACH_NUMBERED(field, message, GRAPH_INPUT)
        TRY(scope_define(in, &seen, find_bytes(in, field.bytes, VALUE_INFO_NAME), NULL));
    return SARD_OK;
}

sard_status read_main_graph(importer *in, span message) {
    module *unit = in->unit;
    TRY(create_graph(in, message, &unit->main));
    frame top = {.body = unit->main};
    scope names = {.frame = &top, .names.memory = &in->scratch};
    size_t input_count = count_fields(in, message, GRAPH_INPUT);
    unit->output_count = (size_t)unit->main->results->input_count;
    unit->inputs = arena_array(&unit->memory, input_count, sizeof *unit->inputs);
    unit->outputs = arena_array(&unit->memory, unit->output_count, sizeof *unit->outputs);
    in->defaults = arena_array(&unit->memory, input_count, sizeof(value *));
    if (!unit->inputs || !unit->outputs || !in->defaults)
        return fail_memory(in->error);
    TRY(check_inputs_differ(in, message));
    TRY(read_initializers(in, &names, message));
    TRY(read_main_inputs(in, &names, message));
    TRY(read_body(in, &names, message, unit->outputs));
    for (int i = 0; i < unit->main->input_count; i++)
        unit->inputs[i].is_unused =
            !unit->inputs[i].has_default && unit->main->inputs[i]->use_count == 0;
    return SARD_OK;
}
