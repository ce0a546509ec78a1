#include "graph/sort.h"

#include "base/checked.h"

/* One node's state in a depth-first search. The search's stack is the chain of `waiting` nodes. */
typedef struct visit {
    node *waiting, *next_in_order;
    int next_input;
    bool is_started, is_placed;
} visit;

static sard_status place(node *root, visit *visits, node ***end, sard_error *error) {
    for (node *n = root; n;) {
        visit *here = &visits[n->position];
        here->is_started = true;
        if (here->next_input == n->input_count) {
            here->is_placed = true;
            **end = n;
            *end = &here->next_in_order;
            n = here->waiting;
            continue;
        }
        const value *input = n->inputs[here->next_input++];
        if (!input || !input->producer || visits[input->producer->position].is_placed)
            continue;
        if (visits[input->producer->position].is_started)
            return fail(error, SARD_INVALID_MODEL,
                        "the graph has a cycle: the value '%.200s' depends on itself", input->name);
        visits[input->producer->position].waiting = n;
        n = input->producer;
    }
    return SARD_OK;
}

sard_status graph_sort(graph *g, sard_error *error) {
    size_t count = (size_t)graph_number_nodes(g);
    visit *visits =
        memory_allocate_zeroed(g->module->memory.account, size_multiply(count, sizeof *visits));
    if (!visits)
        return fail_memory(error);
    node *first = NULL, **end = &first;
    sard_status status = SARD_OK;
    for (node *n = g->first; n && status == SARD_OK; n = n->next)
        if (!visits[n->position].is_placed)
            status = place(n, visits, &end, error);
    if (status == SARD_OK) {
        g->first = first;
        g->last = NULL;
        for (node *n = first; n; n = n->next) {
            n->previous = g->last;
            n->next = visits[n->position].next_in_order;
            g->last = n;
        }
    }
    memory_free(visits);
    return status;
}
