/* GraphProto and NodeProto. Every value and node gets a name that is unique in the whole model. */
#include "onnx/exporter.h"

#include <string.h>

/* One graph that is being written. */
typedef struct naming {
    const char **names; /* by value id; NULL until needed */
    const graph *body;
} naming;

static sard_status take_name(exporter *ex, table *taken, const char *wanted, const char **result) {
    *result = wanted = *wanted ? wanted : "value";
    int64_t *last = table_find(taken, wanted, strlen(wanted));
    while (*result && table_find(taken, *result, strlen(*result)))
        *result = arena_format(&ex->scratch, "%s_%" PRId64, wanted, ++*last);
    int64_t *own = *result ? arena_allocate(&ex->scratch, sizeof *own) : NULL;
    return own && table_put(taken, *result, strlen(*result), own) ? SARD_OK
                                                                  : fail_memory(ex->error);
}

static sard_status add_initializer(exporter *ex, const char *name, value *constant) {
    initializer *entry =
        arena_copy(&ex->scratch, &(initializer){.name = name, .constant = constant}, sizeof *entry);
    if (!entry)
        return fail_memory(ex->error);
    *ex->last_initializer = entry;
    ex->last_initializer = &entry->next;
    return SARD_OK;
}

static sard_status name_constant(exporter *ex, value *constant, const char **name) {
    const tensor *facts = &constant->facts;
    int64_t *key = arena_array(&ex->scratch, 3 + (size_t)facts->rank, sizeof *key);
    if (!key)
        return fail_memory(ex->error);
    key[0] = constant->stored.source ? (intptr_t)constant->stored.source : (intptr_t)facts->data;
    key[1] = (int64_t)constant->stored.offset;
    key[2] = facts->type;
    memcpy(key + 3, facts->shape, (size_t)facts->rank * sizeof *key);
    size_t key_size = (3 + (size_t)facts->rank) * sizeof *key;
    if ((*name = table_find(&ex->constants, key, key_size)))
        return SARD_OK;
    TRY(take_name(ex, &ex->value_names, constant->name, name));
    if (!table_put(&ex->constants, key, key_size, (void *)*name))
        return fail_memory(ex->error);
    return add_initializer(ex, *name, constant);
}

static sard_status name_of(exporter *ex, const naming *here, value *v, const char **result) {
    const char **name = &here->names[v->id];
    if (!*name && v->is_constant)
        TRY(name_constant(ex, v, name));
    else if (!*name)
        TRY(take_name(ex, &ex->value_names, v->name, name));
    *result = *name;
    return SARD_OK;
}

static sard_status write_subgraph(exporter *ex, const naming *outer, const node *holder,
                                  const graph *body);

static sard_status write_attribute(exporter *ex, const naming *here, const node *n,
                                   const attribute *given) {
    /* AttributeProto.AttributeType */
    static const int kinds[] = {
        [ATTRIBUTE_FLOAT] = 1,  [ATTRIBUTE_INT] = 2,     [ATTRIBUTE_STRING] = 3,
        [ATTRIBUTE_TENSOR] = 4, [ATTRIBUTE_GRAPH] = 5,   [ATTRIBUTE_FLOATS] = 6,
        [ATTRIBUTE_INTS] = 7,   [ATTRIBUTE_STRINGS] = 8, [ATTRIBUTE_TYPE] = 13};
    size_t start = wire_open(&ex->out, NODE_ATTRIBUTE);
    wire_put_text(&ex->out, SETTING_NAME, given->name);
    wire_put_integer(&ex->out, SETTING_KIND, kinds[given->kind]);
    if (given->kind == ATTRIBUTE_GRAPH)
        TRY(write_subgraph(ex, here, n, given->graph));
    else
        write_attribute_value(&ex->out, given);
    wire_close(&ex->out, start);
    return SARD_OK;
}

static sard_status write_node_name(exporter *ex, const char *wanted, const char *op_type) {
    const char *name;
    TRY(take_name(ex, &ex->node_names, wanted, &name));
    wire_put_text(&ex->out, NODE_NAME, name);
    wire_put_text(&ex->out, NODE_OP_TYPE, op_type);
    return SARD_OK;
}

static sard_status write_node(exporter *ex, const naming *here, const node *n) {
    size_t start = wire_open(&ex->out, GRAPH_NODE);
    for (int i = 0; i < n->input_count - n->capture_count; i++) {
        const char *name = "";
        if (n->inputs[i])
            TRY(name_of(ex, here, n->inputs[i], &name));
        wire_put_text(&ex->out, NODE_INPUT, name);
    }
    for (int i = 0; i < n->output_count; i++) {
        const char *name = "";
        if (*n->outputs[i]->name || n->outputs[i]->use_count > 0)
            TRY(name_of(ex, here, n->outputs[i], &name));
        wire_put_text(&ex->out, NODE_OUTPUT, name);
    }
    TRY(write_node_name(ex, n->name, n->op_type));
    if (*n->domain)
        wire_put_text(&ex->out, NODE_DOMAIN, n->domain);
    for (int i = 0; i < n->attribute_count; i++)
        TRY(write_attribute(ex, here, n, &n->attributes[i]));
    wire_close(&ex->out, start);
    return SARD_OK;
}

/* Writes the nodes, and an Identity for each output whose value has another name. */
static sard_status write_nodes(exporter *ex, const naming *here, const char *const *outputs) {
    const node *results = here->body->results;
    for (int i = 0; i < results->input_count; i++)
        if (results->inputs[i]->producer && !here->names[results->inputs[i]->id])
            here->names[results->inputs[i]->id] = outputs[i];
    for (const node *n = here->body->first; n; n = n->next)
        TRY(write_node(ex, here, n));
    table written = {.memory = &ex->scratch};
    for (int i = 0; i < results->input_count; i++) {
        const char *name;
        TRY(name_of(ex, here, results->inputs[i], &name));
        if (strcmp(name, outputs[i]) == 0 || table_find(&written, outputs[i], strlen(outputs[i])))
            continue;
        if (!table_put(&written, outputs[i], strlen(outputs[i]), (void *)name))
            return fail_memory(ex->error);
        size_t start = wire_open(&ex->out, GRAPH_NODE);
        wire_put_text(&ex->out, NODE_INPUT, name);
        wire_put_text(&ex->out, NODE_OUTPUT, outputs[i]);
        TRY(write_node_name(ex, outputs[i], "Identity"));
        wire_close(&ex->out, start);
    }
    if (here->body == ex->unit->main && ex->unit->graph_name.length > 0)
        wire_put_string(&ex->out, GRAPH_NAME, ex->unit->graph_name);
    else
        wire_put_text(&ex->out, GRAPH_NAME, *here->body->name ? here->body->name : "graph");
    return SARD_OK;
}

/* Facts do not tell an optional from its value, which then has no known rank or is a sequence. So
 * the types of such values are left for the reader to infer. */
static void declare(exporter *ex, uint32_t number, const char *name, const tensor *facts) {
    bool is_sure = facts->kind == SARD_KIND_TENSOR && facts->rank >= 0;
    write_value_info(&ex->out, number, name, is_sure ? facts : &(tensor){0});
}

/* Some readers take the rank of a Loop's count and condition from their declarations alone. */
static tensor subgraph_input_facts(const node *holder, const graph *body, int index) {
    if (strcmp(holder->op_type, "Loop") != 0 || index >= (int)COUNT_OF(body->declares_list))
        return body->inputs[index]->facts;
    return (tensor){
        .type = index ? SARD_BOOL : SARD_INT64, .rank = body->declares_list[index], .shape = {1}};
}

static sard_status write_subgraph(exporter *ex, const naming *outer, const node *holder,
                                  const graph *body) {
    const node *results = body->results;
    naming here = {arena_array(&ex->scratch, (size_t)body->value_count, sizeof(char *)), body};
    const char **outputs = arena_array(&ex->scratch, (size_t)results->input_count, sizeof(char *));
    if (!here.names || !outputs)
        return fail_memory(ex->error);
    size_t start = wire_open(&ex->out, SETTING_GRAPH);
    for (int i = 0; i < body->input_count; i++) {
        value *input = body->inputs[i];
        const char **name = &here.names[input->id];
        int back = body->input_count - i;
        if (back > holder->capture_count) {
            tensor facts = subgraph_input_facts(holder, body, i);
            TRY(name_of(ex, &here, input, name));
            declare(ex, GRAPH_INPUT, *name, &facts);
        } else if (input->use_count > 0) {
            TRY(name_of(ex, outer, holder->inputs[holder->input_count - back], name));
        }
    }
    for (int i = 0; i < results->input_count; i++)
        TRY(take_name(ex, &ex->value_names, results->inputs[i]->name, &outputs[i]));
    TRY(write_nodes(ex, &here, outputs));
    for (int i = 0; i < results->input_count; i++) {
        const tensor *facts = &results->inputs[i]->facts;
        const tensor *declared = body->declared_outputs ? &body->declared_outputs[i] : facts;
        bool says_more = declared->type == facts->type && declared->kind == facts->kind &&
                         declared->rank > facts->rank && facts->rank < 0;
        declare(ex, GRAPH_OUTPUT, outputs[i], says_more ? declared : facts);
    }
    wire_close(&ex->out, start);
    return SARD_OK;
}

static sard_status reserve_name(exporter *ex, const char *name) {
    const char *taken;
    return table_find(&ex->value_names, name, strlen(name))
               ? SARD_OK
               : take_name(ex, &ex->value_names, name, &taken);
}

sard_status write_main_graph(exporter *ex, value *const *defaults) {
    const module *unit = ex->unit;
    const graph *g = unit->main;
    naming here = {arena_array(&ex->scratch, (size_t)g->value_count, sizeof(char *)), g};
    const char **outputs = arena_array(&ex->scratch, unit->output_count, sizeof(char *));
    if (!here.names || !outputs)
        return fail_memory(ex->error);
    for (int i = 0; i < g->input_count; i++) {
        TRY(reserve_name(ex, here.names[g->inputs[i]->id] = unit->inputs[i].name));
        write_port(&ex->out, GRAPH_INPUT, &unit->inputs[i], &g->inputs[i]->facts);
        if (defaults && defaults[i])
            TRY(add_initializer(ex, unit->inputs[i].name, defaults[i]));
    }
    for (size_t i = 0; i < unit->output_count; i++) {
        TRY(reserve_name(ex, outputs[i] = unit->outputs[i].name));
        write_port(&ex->out, GRAPH_OUTPUT, &unit->outputs[i], &g->results->inputs[i]->facts);
    }
    if (unit->graph_description.length > 0)
        wire_put_string(&ex->out, GRAPH_DESCRIPTION, unit->graph_description);
    return write_nodes(ex, &here, outputs);
}
