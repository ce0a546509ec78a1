#include "graph/check.h"

#include "base/checked.h"

#define broken(error, g, format, ...)                                                              \
    fail(error, SARD_INVALID_MODEL, "the graph '%s' is broken: " format, (g)->name, __VA_ARGS__)

/* What the walk has found of a value, by its id. */
typedef struct value_state {
    const value *known;
    bool is_defined;
    int reads;
} value_state;

static sard_status check_inputs(const graph *g, const node *n, value_state *states,
                                sard_error *error) {
    for (int i = 0; i < n->input_count; i++) {
        const value *v = n->inputs[i];
        if (!v && (n == g->results || i >= n->input_count - n->capture_count))
            return broken(error, g, "input %d of '%s' is missing", i, n->name);
        if (!v)
            continue;
        if (v->id >= g->value_count || states[v->id].known != v)
            return broken(error, g, "'%s' reads '%s' of another graph", n->name, v->name);
        if (!v->is_constant && !states[v->id].is_defined)
            return broken(error, g, "'%s' reads '%s' before it is made", n->name, v->name);
        if (v->is_constant && !v->facts.data && !v->stored.source && !v->narrow)
            return broken(error, g, "'%s' reads '%s', whose contents are gone", n->name, v->name);
        states[v->id].reads++;
    }
    return SARD_OK;
}

static sard_status check_readers(const graph *g, const value *v, int reads, sard_error *error) {
    int listed = 0;
    for (const use *entry = v->uses; entry && listed <= reads; entry = entry->next, listed++)
        if (entry->reader->owner != g || entry->reader->inputs[use_index(entry)] != v)
            return broken(error, g, "'%s' lists the wrong reader '%s'", v->name,
                          entry->reader->name);
    if (listed != reads || v->use_count != reads)
        return broken(error, g, "'%s' is read %d times, but counts %d", v->name, reads,
                      v->use_count);
    return SARD_OK;
}

static sard_status check_node(const graph *g, const node *n, value_state *states,
                              sard_error *error) {
    if (n->owner != g || (n->next ? n->next->previous : g->last) != n)
        return broken(error, g, "'%s' is linked wrongly", n->name);
    TRY(check_inputs(g, n, states, error));
    for (int i = 0; i < n->output_count; i++) {
        if (n->outputs[i]->producer != n || n->outputs[i]->is_constant)
            return broken(error, g, "output %d of '%s' is not its own", i, n->name);
        states[n->outputs[i]->id].is_defined = true;
    }
    graph *body;
    for (int i = 0; (body = node_subgraph(n, i)); i++) {
        if (body->input_count < n->capture_count)
            return broken(error, g, "a subgraph of '%s' lacks its captures", n->name);
        TRY(graph_check(body, error));
    }
    return SARD_OK;
}

static sard_status check_with(const graph *g, value_state *states, sard_error *error) {
    for (const value *v = g->values; v; v = v->next_in_graph)
        states[v->id].known = v;
    for (int i = 0; i < g->input_count; i++)
        states[g->inputs[i]->id].is_defined = true;
    for (const node *n = g->first; n; n = n->next)
        TRY(check_node(g, n, states, error));
    TRY(check_inputs(g, g->results, states, error));
    for (const value *v = g->values; v; v = v->next_in_graph)
        TRY(check_readers(g, v, states[v->id].reads, error));
    return SARD_OK;
}

sard_status graph_check(graph *g, sard_error *error) {
    value_state *states = memory_allocate_zeroed(
        g->module->memory.account, size_multiply((size_t)g->value_count, sizeof *states));
    if (!states)
        return fail_memory(error);
    sard_status status = check_with(g, states, error);
    memory_free(states);
    return status;
}
