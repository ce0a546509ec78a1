#include "session/describe.h"

#include "base/text.h"
#include "cpu/cpu.h"
#include "engine/permanent.h"
#include "session/load/unsupported.h"

static void open_json(text *out, const char *key, char bracket) {
    text_json_next(out, key);
    text_append(out, &bracket, 1);
}

static void write_integer(text *out, const char *key, int64_t number) {
    text_json_next(out, key);
    text_format(out, "%" PRId64, number);
}

static void write_string(text *out, const char *key, sard_string string) {
    text_json_next(out, key);
    text_json_bytes(out, string);
}

static void write_header(text *out, const module *unit) {
    write_integer(out, "ir_version", unit->ir_version);
    write_integer(out, "model_version", unit->model_version);
    write_string(out, "producer_name", unit->producer_name);
    write_string(out, "producer_version", unit->producer_version);
    write_string(out, "domain", unit->domain);
    write_string(out, "graph_name", unit->graph_name);
    write_string(out, "description", unit->description);
    write_string(out, "graph_description", unit->graph_description);
    open_json(out, "metadata", '{');
    for (size_t i = 0; i < unit->metadata_count; i++) {
        text_json_next(out, NULL);
        text_json_bytes(out, unit->metadata[i].key);
        text_append(out, ":", 1);
        text_json_bytes(out, unit->metadata[i].text);
    }
    text_format(out, "}");
    open_json(out, "opsets", '{');
    for (size_t i = 0; i < unit->opset_count; i++)
        write_integer(out, unit->opsets[i].domain, unit->opsets[i].version);
    text_format(out, "}");
}

static void write_steps(text *out, const program *prepared, const subgraph_plan *sub, int depth) {
    for (int index = 0; index < sub->step_count; index++) {
        const step *s = sub->steps[index];
        open_json(out, NULL, '{');
        text_json_field(out, "name", s->nodes[0]->name);
        open_json(out, "operators", '[');
        for (int k = 0; k < s->node_count; k++)
            text_json_field(out, NULL, s->nodes[k]->op_type);
        text_format(out, "]");
        text_json_field(out, "kernel", step_kernel_name(s));
        text_json_field(out, "provider", step_provider_name(s));
        write_integer(out, "depth", depth);
        text_format(out, "}");
        const graph *body;
        for (int i = 0; (body = node_subgraph(s->nodes[0], i)); i++)
            write_steps(out, prepared, program_subgraph_plan(prepared, body), depth + 1);
    }
}

sard_status model_describe(const sard_model *model, char **json, sard_error *error) {
    text out = {0};
    open_json(&out, NULL, '{');
    write_header(&out, model->prepared->unit);
    text_json_field(&out, "provider", model->providers[0]->name);
    text_json_field(&out, "isa", cpu_isa_name(model_cpu(model)));
    write_integer(&out, "threads", run_settings_threads(&model->run));
    open_json(&out, "memory", '{');
    write_integer(&out, "current", (int64_t)allocator_used(model->account));
    write_integer(&out, "peak", (int64_t)allocator_peak(model->account));
    text_format(&out, "}");
    open_json(&out, "steps", '[');
    write_steps(&out, model->prepared, model->prepared->main, 0);
    text_format(&out, "]}");
    return text_finish(&out, json, error);
}

static void write_ports(text *out, const char *key, const sard_port *ports, size_t count) {
    open_json(out, key, '[');
    for (const sard_port *port = ports; port < ports + count; port++) {
        open_json(out, NULL, '{');
        text_json_field(out, "name", port->name);
        text_json_field(out, "type", port->type_text);
        if (port->rank < 0) {
            text_format(out, ",\"shape\":null}");
            continue;
        }
        open_json(out, "shape", '[');
        for (int axis = 0; axis < port->rank; axis++) {
            if (port->shape[axis] >= 0)
                write_integer(out, NULL, port->shape[axis]);
            else
                text_json_field(out, NULL, port->axis_names[axis]);
        }
        text_format(out, "]}");
    }
    text_format(out, "]");
}

static void write_names(text *out, const char *key, value *const *values, int count) {
    open_json(out, key, '[');
    for (int i = 0; i < count; i++)
        text_json_field(out, NULL, values[i] ? values[i]->name : "");
    text_format(out, "]");
}

static void open_node(text *out, const node *n) {
    open_json(out, NULL, '{');
    text_json_field(out, "name", n->name);
    text_json_field(out, "operator", n->op_type);
    text_json_field(out, "domain", n->domain);
}

static void write_unsupported(void *user, const node *n) {
    open_node(user, n);
    text_json_field(user, "reason", UNSUPPORTED_REASON);
    text_format(user, "}");
}

static void write_sizes(text *out, const module *unit, const container *engine) {
    size_t file_bytes = 0, weight_bytes = 0;
    for (const file *part = unit->files; part; part = part->next)
        file_bytes += part->size;
    for (const graph *g = unit->graphs; g; g = g->next_in_module)
        for (const value *v = g->values; v; v = v->next_in_graph)
            weight_bytes += v->is_constant ? tensor_bytes(&v->facts) : 0;
    write_integer(out, "file_bytes", (int64_t)(engine ? engine->source->size : file_bytes));
    write_integer(out, "weight_bytes", (int64_t)weight_bytes);
}

typedef struct engine_facts {
    const char *prepared_for;
    span options;
} engine_facts;

/* Verifies every section, so that inspecting finds damage that a load would not look at. */
static sard_status examine_engine(container *engine, engine_facts *facts, sard_error *error) {
    span bytes;
    for (size_t i = 0; i < engine->section_count; i++)
        TRY(container_verify(engine, &engine->sections[i], error));
    TRY(container_read(engine, container_next(engine, SECTION_FINGERPRINT, NULL), &bytes, error));
    if (bytes.data &&
        !(facts->prepared_for = arena_text(&engine->memory, (const char *)bytes.data, bytes.size)))
        return fail_memory(error);
    return container_read(engine, container_next(engine, SECTION_OPTIONS, NULL), &facts->options,
                          error);
}

static void write_engine(text *out, engine_facts facts) {
    open_json(out, "engine", '{');
    write_integer(out, "format", ENGINE_FORMAT);
    text_json_field(out, "prepared_for", facts.prepared_for);
    open_json(out, "options", '{');
    for (text_pair pair; pair_next(&facts.options, &pair);)
        text_json_field(out, pair.key, pair.text);
    text_format(out, "}}");
}

sard_status source_inspect(opened_source *opened, char **json, sard_error *error) {
    engine_facts facts = {0};
    if (opened->engine)
        TRY(examine_engine(opened->engine, &facts, error));
    TRY(source_reach_onnx(opened, error));
    module *unit;
    import_options importing = options_for_import(&opened->options, false);
    TRY(onnx_import(&opened->onnx, &importing, NULL, &unit, NULL, error));
    text out = {0};
    open_json(&out, NULL, '{');
    write_header(&out, unit);
    write_sizes(&out, unit, opened->engine);
    if (opened->engine)
        write_engine(&out, facts);
    write_ports(&out, "inputs", unit->inputs, (size_t)unit->main->input_count);
    write_ports(&out, "outputs", unit->outputs, unit->output_count);
    open_json(&out, "nodes", '[');
    for (const node *n = unit->main->first; n; n = n->next) {
        open_node(&out, n);
        write_names(&out, "inputs", n->inputs, n->input_count);
        write_names(&out, "outputs", n->outputs, n->output_count);
        text_format(&out, "}");
    }
    text_format(&out, "]");
    open_json(&out, "unsupported", '[');
    find_unsupported(unit->main, write_unsupported, &out);
    text_format(&out, "]}");
    module_destroy(unit);
    return text_finish(&out, json, error);
}
