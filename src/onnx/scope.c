#include "onnx/scope.h"

typedef struct capture {
    value *outer;
    struct capture *next;
} capture;

/* Stands for a left-out value in a table, which cannot hold NULL. */
static char left_out;

sard_status count_values(importer *in, size_t count) {
    in->value_count = size_add(in->value_count, count);
    if (in->value_count > MAX_VALUES)
        return fail(in->error, SARD_UNSUPPORTED, "the model is past Sard's limit of %d values",
                    MAX_VALUES);
    return SARD_OK;
}

sard_status nest_deeper(importer *in) {
    if (++in->depth > MAX_NESTING)
        return fail(in->error, SARD_UNSUPPORTED,
                    "subgraphs and function calls are nested past Sard's limit of %d levels, or a "
                    "function calls itself",
                    MAX_NESTING);
    return SARD_OK;
}

static bool scope_defines(const scope *names, span name) {
    return table_find(&names->names, name.data, name.size) != NULL;
}

sard_status scope_define(importer *in, scope *names, span name, value *v) {
    if (name.size == 0)
        return SARD_OK;
    if (scope_defines(names, name))
        return fail(in->error, SARD_INVALID_MODEL, "the name '%.*s' is defined twice",
                    SPAN_TEXT(name));
    return table_put(&names->names, name.data, name.size, v ? (void *)v : &left_out)
               ? SARD_OK
               : fail_memory(in->error);
}

static capture *note_capture(importer *in, capture_list *captures, value *outer) {
    capture *entry = table_find(&captures->known, &outer, sizeof outer);
    if (entry)
        return entry;
    entry = arena_copy(&in->scratch, &(capture){.outer = outer}, sizeof *entry);
    if (!entry || !table_put(&captures->known, &entry->outer, sizeof outer, entry))
        return NULL;
    *(captures->last ? &captures->last->next : &captures->first) = entry;
    captures->last = entry;
    captures->count++;
    return entry;
}

static sard_status stand_in(importer *in, frame *inner, value *outer, value **result) {
    if ((*result = table_find(&inner->stand_ins, &outer, sizeof outer)))
        return SARD_OK;
    TRY(count_values(in, 1));
    capture *entry = note_capture(in, inner->captures, outer);
    *result = graph_add_value(inner->body, outer->name);
    if (!entry || !*result || !table_put(&inner->stand_ins, &entry->outer, sizeof outer, *result))
        return fail_memory(in->error);
    return SARD_OK;
}

/* Carries a value of the frame `origin` down to `here`, which lies inside it. */
static sard_status carry(importer *in, const frame *origin, frame *here, value **v) {
    if (here == origin)
        return SARD_OK;
    TRY(carry(in, origin, here->outer, v));
    return stand_in(in, here, *v, v);
}

sard_status scope_find(importer *in, const scope *names, span name, value **result) {
    *result = NULL;
    if (name.size == 0)
        return SARD_OK;
    for (const scope *around = names; around; around = around->outer) {
        void *found = table_find(&around->names, name.data, name.size);
        if (found == &left_out)
            return SARD_OK;
        if ((*result = found))
            return carry(in, around->frame, names->frame, result);
    }
    return fail(in->error, SARD_INVALID_MODEL,
                "the value '%.*s' is not defined: no node, input or initializer gives it",
                SPAN_TEXT(name));
}

sard_status capture_in_node(importer *in, const capture_list *captures, node *n) {
    int index = n->input_count;
    if (!node_resize_inputs(n, index + captures->count))
        return fail_memory(in->error);
    n->capture_count = captures->count;
    for (const capture *entry = captures->first; entry; entry = entry->next)
        node_set_input(n, index++, entry->outer);
    return SARD_OK;
}

sard_status capture_in_subgraph(importer *in, frame *inner) {
    graph *body = inner->body;
    value **inputs =
        arena_array(&in->unit->memory, (size_t)body->input_count + (size_t)inner->captures->count,
                    sizeof(value *));
    if (!inputs)
        return fail_memory(in->error);
    for (int i = 0; i < body->input_count; i++)
        inputs[i] = body->inputs[i];
    body->inputs = inputs;
    for (const capture *entry = inner->captures->first; entry; entry = entry->next)
        TRY(stand_in(in, inner, entry->outer, &inputs[body->input_count++]));
    return SARD_OK;
}
