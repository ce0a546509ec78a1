/* Common subexpressions. Each value or node is described by a key of bytes, and the first with a
 * key serves for the later ones. */
#include "optimize/rewrite.h"

#include <string.h>

typedef struct key {
    size_t size; /* past the capacity when the description did not fit */
    unsigned char bytes[1024];
} key;

typedef enum key_kind {
    KEY_CONSTANT,
    KEY_SIZES,
    KEY_NODE
} key_kind;

static void add_bytes(key *description, const void *data, size_t size) {
    size_t end = size_add(description->size, size);
    if (size > 0 && end <= sizeof description->bytes)
        memcpy(description->bytes + description->size, data, size);
    description->size = end;
}

static void add_number(key *description, int64_t number) {
    add_bytes(description, &number, sizeof number);
}

static void add_list(key *description, const void *items, int64_t count, size_t item_size) {
    add_number(description, count);
    add_bytes(description, items, (size_t)count * item_size);
}

static void start_key(key *description, key_kind kind) {
    description->size = 0;
    add_number(description, kind);
}

static void add_tensor(key *description, const tensor *contents) {
    add_number(description, contents->type);
    add_list(description, contents->shape, contents->rank, sizeof(int64_t));
    add_bytes(description, contents->data, tensor_bytes(contents));
}

static bool add_attribute(key *description, const attribute *given) {
    add_list(description, given->name, (int64_t)strlen(given->name), 1);
    add_number(description, given->kind);
    tensor view = attribute_as_tensor(given);
    if (given->kind == ATTRIBUTE_STRINGS || view.type == SARD_TYPE_UNKNOWN)
        return false;
    if (given->kind == ATTRIBUTE_STRING)
        add_list(description, given->string.data, (int64_t)given->string.length, 1);
    else
        add_tensor(description, &view);
    return true;
}

/* The earlier value with this key, unless its node is gone; otherwise `v`, which takes its place.
 * NULL when memory runs out. */
static value *first_with(rewriter *r, const key *description, value *v) {
    if (description->size > sizeof description->bytes)
        return v;
    value *earlier = table_find(&r->seen, description->bytes, description->size);
    if (earlier && (!earlier->producer || earlier->producer->owner))
        return earlier;
    void *kept = arena_copy(&r->scratch, description->bytes, description->size);
    return kept && table_put(&r->seen, kept, description->size, v) ? v : NULL;
}

static value *first_with_contents(rewriter *r, key_kind kind, value *v) {
    key description;
    start_key(&description, kind);
    add_tensor(&description, &v->facts);
    return first_with(r, &description, v);
}

/* Exports read the same sizes from one tensor after another. */
sard_status reuse_sizes(rewriter *r, node *n) {
    if (n->output_count != 1 || !n->outputs[0]->facts.is_symbolic || !n->outputs[0]->facts.data)
        return SARD_OK;
    value *first = first_with_contents(r, KEY_SIZES, n->outputs[0]);
    if (!first)
        return fail_memory(r->error);
    return first == n->outputs[0] ? SARD_OK : replace_node(r, n, first);
}

/* Small constants count as one input when their contents are the same. */
static sard_status add_inputs(rewriter *r, const node *n, key *description) {
    add_number(description, n->input_count);
    for (int i = 0; i < n->input_count; i++) {
        value *input = n->inputs[i];
        bool is_small = input && input->is_constant && tensor_count(&input->facts) <= SMALL_TENSOR;
        if (is_small && !(input = first_with_contents(r, KEY_CONSTANT, input)))
            return fail_memory(r->error);
        add_number(description, input ? input->id : -1);
    }
    return SARD_OK;
}

sard_status reuse_node(rewriter *r, node *n) {
    if (n->op->flags & OP_RANDOM || n->output_count == 0)
        return SARD_OK;
    key description;
    start_key(&description, KEY_NODE);
    add_bytes(&description, &n->op, sizeof(op_definition *));
    add_number(&description, n->opset);
    add_number(&description, n->output_count);
    TRY(add_inputs(r, n, &description));
    for (int i = 0; i < n->attribute_count; i++)
        if (!add_attribute(&description, &n->attributes[i]))
            return SARD_OK;
    const value *first = first_with(r, &description, n->outputs[0]);
    if (!first)
        return fail_memory(r->error);
    if (first->producer == n)
        return SARD_OK;
    for (int i = 1; i < n->output_count; i++)
        value_replace(n->outputs[i], first->producer->outputs[i]);
    return replace_node(r, n, first->producer->outputs[0]);
}
