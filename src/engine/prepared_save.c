/* Writes the graphs' section as 64-bit words, which prepared_restore.c reads in the same order. */
#include "engine/prepared.h"

#include "base/text.h"

#include <string.h>

typedef struct saver {
    text words;
    temp_file *weights;
    size_t weights_start;
    arena scratch;
    table placed; /* by address and size: the offset among the weights */
    sard_error *error;
} saver;

static void put(saver *out, int64_t word) {
    text_append(&out->words, (const char *)&word, sizeof word);
}

/* Writes the size, and then the bytes with a terminator and padding to whole words. */
static void put_bytes(saver *out, const void *data, size_t size) {
    put(out, (int64_t)size);
    text_append(&out->words, data, size);
    text_append(&out->words, (const char[8]){0}, 8 - size % 8);
}

static void put_text(saver *out, const char *string) {
    put_bytes(out, string, strlen(string));
}

static void put_string(saver *out, sard_string string) {
    put_bytes(out, string.data, string.length);
}

static void put_strings(saver *out, const sard_string *items, int64_t count) {
    put(out, count);
    for (int64_t i = 0; i < count; i++)
        put_string(out, items[i]);
}

/* Adds the bytes to the weights' section, unless they are there, and writes their offset. */
static sard_status put_block(saver *out, const void *data, size_t size) {
    int64_t key[3] = {(intptr_t)data, (int64_t)size};
    int64_t *entry = table_find(&out->placed, key, 2 * sizeof *key);
    if (!entry) {
        TRY(temp_file_align(out->weights, SECTION_ALIGNMENT, out->error));
        key[2] = (int64_t)(temp_file_size(out->weights) - out->weights_start);
        TRY(temp_file_append(out->weights, data, size, out->error));
        entry = arena_copy(&out->scratch, key, sizeof key);
        if (!entry || !table_put(&out->placed, entry, 2 * sizeof *key, entry))
            return fail_memory(out->error);
    }
    put(out, entry[2]);
    return SARD_OK;
}

static void put_shape(saver *out, sard_kind kind, sard_type type, int rank, const int64_t *sizes) {
    put(out, kind);
    put(out, type);
    put(out, rank);
    for (int axis = 0; axis < rank; axis++)
        put(out, sizes[axis]);
}

static sard_status put_tensor(saver *out, const tensor *contents) {
    put_shape(out, contents->kind, contents->type, contents->rank, contents->shape);
    put(out, contents->data != NULL);
    if (contents->data && contents->type == SARD_STRING)
        put_strings(out, contents->data, tensor_count(contents));
    else if (contents->data)
        return put_block(out, contents->data, tensor_bytes(contents));
    return SARD_OK;
}

static sard_status put_graph(saver *out, const graph *g);

static sard_status put_attribute(saver *out, const attribute *given) {
    put_text(out, given->name);
    put(out, given->kind);
    switch (given->kind) {
    case ATTRIBUTE_INT:
        put(out, given->integer);
        break;
    case ATTRIBUTE_FLOAT:
        put_bytes(out, &given->real, sizeof given->real);
        break;
    case ATTRIBUTE_STRING:
        put_string(out, given->string);
        break;
    case ATTRIBUTE_INTS:
        put_bytes(out, given->integers.items, (size_t)given->integers.count * sizeof(int64_t));
        break;
    case ATTRIBUTE_FLOATS:
        put_bytes(out, given->reals.items, (size_t)given->reals.count * sizeof(float));
        break;
    case ATTRIBUTE_STRINGS:
        put_strings(out, given->strings.items, given->strings.count);
        break;
    case ATTRIBUTE_TENSOR:
        return put_tensor(out, given->contents);
    case ATTRIBUTE_TYPE:
        put_shape(out, given->contents->kind, given->contents->type, -1, NULL);
        break;
    case ATTRIBUTE_GRAPH:
        return put_graph(out, given->graph);
    }
    return SARD_OK;
}

/* A graph's values are numbered as they are written: inputs, constants, then nodes' outputs. */
typedef struct numbering {
    int64_t *by_id, count;
} numbering;

static void put_value(saver *out, numbering *numbers, const value *v) {
    numbers->by_id[v->id] = numbers->count++;
    put_text(out, v->name);
}

static void put_inputs(saver *out, const numbering *numbers, const node *n) {
    for (int i = 0; i < n->input_count; i++)
        put(out, n->inputs[i] ? numbers->by_id[n->inputs[i]->id] : ABSENT);
}

static sard_status put_node(saver *out, numbering *numbers, const node *n) {
    put_text(out, n->name);
    put(out, n->input_count);
    put(out, n->output_count);
    put_text(out, n->domain);
    put_text(out, n->op_type);
    put_text(out, node_origin_type(n));
    put(out, n->opset);
    put(out, n->capture_count);
    put_inputs(out, numbers, n);
    for (int i = 0; i < n->output_count; i++)
        put_value(out, numbers, n->outputs[i]);
    put(out, n->attribute_count);
    for (int i = 0; i < n->attribute_count; i++)
        TRY(put_attribute(out, &n->attributes[i]));
    return SARD_OK;
}

static bool is_stored(const value *v) {
    return v->is_constant && v->use_count > 0;
}

static sard_status put_graph(saver *out, const graph *g) {
    numbering numbers = {.by_id =
                             arena_array(&out->scratch, (size_t)g->value_count, sizeof(int64_t))};
    if (!numbers.by_id)
        return fail_memory(out->error);
    int64_t constant_count = 0, made_count = 0;
    for (const value *v = g->values; v; v = v->next_in_graph)
        constant_count += is_stored(v);
    for (const node *n = g->first; n; n = n->next)
        made_count += n->output_count;
    put_text(out, g->name);
    put(out, g->results->input_count);
    put(out, g->input_count + constant_count + made_count);
    put(out, g->declares_list[0] | g->declares_list[1] << 1);
    put(out, g->declared_outputs != NULL);
    for (int i = 0; g->declared_outputs && i < g->results->input_count; i++) {
        const tensor *declared = &g->declared_outputs[i];
        put_shape(out, declared->kind, declared->type, declared->rank, declared->shape);
    }
    put(out, g->input_count);
    for (int i = 0; i < g->input_count; i++) {
        put_value(out, &numbers, g->inputs[i]);
        put_shape(out, g->inputs[i]->facts.kind, g->inputs[i]->facts.type, -1, NULL);
    }
    put(out, constant_count);
    for (const value *v = g->values; v; v = v->next_in_graph) {
        if (is_stored(v)) {
            put_value(out, &numbers, v);
            TRY(put_tensor(out, &v->facts));
        }
    }
    put(out, g->results->position);
    for (const node *n = g->first; n; n = n->next)
        TRY(put_node(out, &numbers, n));
    put_inputs(out, &numbers, g->results);
    return SARD_OK;
}

static void put_ports(saver *out, const sard_port *ports, size_t count) {
    put(out, (int64_t)count);
    for (const sard_port *port = ports; port < ports + count; port++) {
        put_text(out, port->name);
        put_text(out, port->type_text);
        put_shape(out, port->kind, port->type, port->rank, port->shape);
        for (int axis = 0; axis < port->rank; axis++)
            put_text(out, port->axis_names[axis] ? port->axis_names[axis] : "");
        put(out, port->is_optional);
        put(out, port->has_default);
        put(out, port->is_unused);
    }
}

static void put_description(saver *out, const module *unit) {
    put_ports(out, unit->inputs, unit->input_count);
    put_ports(out, unit->outputs, unit->output_count);
    put(out, unit->ir_version);
    put(out, unit->model_version);
    put_string(out, unit->producer_name);
    put_string(out, unit->producer_version);
    put_string(out, unit->domain);
    put_string(out, unit->description);
    put_string(out, unit->graph_name);
    put_string(out, unit->graph_description);
    put(out, (int64_t)unit->metadata_count);
    for (size_t i = 0; i < unit->metadata_count; i++) {
        put_string(out, unit->metadata[i].key);
        put_string(out, unit->metadata[i].text);
    }
    put(out, (int64_t)unit->opset_count);
    for (size_t i = 0; i < unit->opset_count; i++) {
        put_text(out, unit->opsets[i].domain);
        put(out, unit->opsets[i].version);
    }
}

uint64_t program_digest(const program *prepared) {
    uint64_t digest = 0;
    for (const subgraph_plan *plan = prepared->subgraphs; plan; plan = plan->next) {
        for (int index = 0; index < plan->step_count; index++) {
            const step *s = plan->steps[index];
            digest = hash_bytes(step_kernel_name(s), strlen(step_kernel_name(s)), digest);
            for (int k = 0; k < s->node_count; k++)
                digest = hash_bytes(&s->nodes[k]->position, sizeof(int), digest);
        }
    }
    return digest;
}

static sard_status put_program(saver *out, const program *prepared) {
    TRY(put_graph(out, prepared->unit->main));
    put(out, (int64_t)prepared->packing_count);
    for (size_t i = 0; i < prepared->packing_count; i++) {
        const packed_block *packed = &prepared->packings[i];
        put(out, (int64_t)packed->form_hash);
        put(out, (int64_t)packed->size);
        TRY(put_block(out, packed->data, packed->size));
    }
    put(out, (int64_t)program_digest(prepared));
    return SARD_OK;
}

static sard_status put_model(saver *out, container_writer *writer, const prepared_model *model) {
    const module *unit = model->prepared->unit;
    TRY(container_begin(writer, SECTION_WEIGHTS, out->error));
    out->weights_start = temp_file_size(out->weights);
    put_description(out, unit);
    TRY(put_program(out, model->prepared));
    for (size_t i = (size_t)unit->main->input_count; i < unit->input_count; i++)
        TRY(put_tensor(out, &model->defaults[i]));
    if (model->open)
        TRY(put_program(out, model->open));
    container_end(writer);
    if (out->words.failed)
        return fail_memory(out->error);
    return container_add(writer, SECTION_GRAPHS, out->words.data, out->words.length, out->error);
}

sard_status prepared_save(container_writer *writer, const prepared_model *model,
                          sard_error *error) {
    saver out = {.weights = writer->out, .placed.memory = &out.scratch, .error = error};
    sard_status status = put_model(&out, writer, model);
    memory_free(out.words.data);
    arena_destroy(&out.scratch);
    return status;
}
