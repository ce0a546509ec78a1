/* A run streams the weights through every cache, so the next bind finds the graph in main memory,
 * and would wait for each pointer in turn. Fetching it a level at a time overlaps those waits. */
#include "plan/bind/plan.h"

enum {
    LINE = 64,
    LEVELS = 5
};

static void prefetch(const void *start, size_t size) {
    const char *bytes = start;
    for (size_t offset = 0; offset < size; offset += LINE)
        __builtin_prefetch(bytes + offset, 0, 2);
    if (size > 0)
        __builtin_prefetch(bytes + size - 1, 0, 2);
    __asm__ volatile(""); /* or GCC drops the call, as one without effects */
}

static void prefetch_node(const node *n, int level) {
    if (level == 0) {
        prefetch(n, offsetof(node, owner));
    } else if (level == 1) {
        prefetch(n->inputs, (size_t)n->input_count * sizeof(value *));
        prefetch(n->outputs, sizeof(value *));
        prefetch(n->parameters, n->parameters != NULL);
        prefetch(n->op, sizeof *n->op);
        prefetch(n->attributes, (size_t)n->attribute_count * sizeof *n->attributes);
    }
    for (int i = 0; level == 2 && i < n->attribute_count; i++)
        if (n->attributes[i].kind == ATTRIBUTE_INTS)
            prefetch(n->attributes[i].integers.items, 1);
    for (int i = 0; level == 2 && i < n->output_count; i++)
        prefetch(n->outputs[i], offsetof(value, facts));
    for (int i = 0; level >= 2 && i < n->input_count; i++) {
        const value *v = n->inputs[i];
        if (v && level == 2)
            prefetch(v, offsetof(value, facts));
        else if (v && v->is_constant && level == 3)
            prefetch(&v->facts, sizeof v->facts);
        else if (v && v->is_constant && v->facts.data)
            prefetch(v->facts.data, 1);
    }
}

void steps_prefetch(step *const *steps, int count) {
    for (int index = 0; index < count; index++)
        prefetch(steps[index], sizeof(step));
    for (int index = 0; index < count; index++) {
        const step *s = steps[index];
        prefetch(s->nodes, (size_t)s->node_count * sizeof(node *));
        prefetch(s->parameters, s->parameter_size);
    }
    for (int level = 0; level < LEVELS; level++)
        for (int index = 0; index < count; index++)
            for (int k = 0; k < steps[index]->node_count; k++)
                prefetch_node(steps[index]->nodes[k], level);
}
