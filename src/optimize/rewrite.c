#include "optimize/rewrite.h"

#include "base/log.h"

/* Dead nodes further away than this wait for the end of the sweep. */
#define NEARBY 16

sard_status decline(const rewriter *r, const char *reason) {
    log_message(SARD_LOG_DEBUG, "%s declined %s '%s': %s", r->rewrite_name, r->current->op_type,
                r->current->name, reason);
    return SARD_OK;
}

void note_change(rewriter *r) {
    log_message(SARD_LOG_DEBUG, "%s rewrote %s '%s'", r->rewrite_name, r->current->op_type,
                r->current->name);
    r->changed = true;
}

static void remove_within(node *n, int distance);

static void change_input_within(node *n, int index, value *v, int distance) {
    value *old = n->inputs[index];
    node_set_input(n, index, v);
    if (!old || old->use_count > 0)
        return;
    if (old->is_constant && tensor_count(&old->facts) > SMALL_TENSOR)
        tensor_release(&old->facts);
    else if (old->producer && distance > 0)
        remove_within(old->producer, distance - 1);
}

static void remove_within(node *n, int distance) {
    /* Checking a long Split for each of its outputs would take quadratic time. */
    if (!n->owner || (distance < NEARBY && n->output_count > NEARBY))
        return;
    for (int i = 0; i < n->output_count; i++)
        if (n->outputs[i]->use_count > 0)
            return;
    for (int i = 0; i < n->input_count; i++)
        change_input_within(n, i, NULL, distance);
    graph_remove_node(n);
}

void remove_if_dead(node *n) {
    remove_within(n, NEARBY);
}

void change_input(node *n, int index, value *v) {
    change_input_within(n, index, v, NEARBY);
}

sard_status replace_node(rewriter *r, node *n, value *replacement) {
    value_replace(n->outputs[0], replacement);
    remove_if_dead(n);
    note_change(r);
    return SARD_OK;
}

sard_status replace_with_built(rewriter *r, const builder *b, node *n, value *replacement) {
    return b->status == SARD_OK ? replace_node(r, n, replacement) : b->status;
}

bool afford(rewriter *r, double bytes, double operations) {
    if (bytes > r->left->bytes || operations > r->left->operations)
        return false;
    r->left->bytes -= bytes;
    r->left->operations -= operations;
    return true;
}

static bool is_fixed_within(const value *v, int distance) {
    if (!v || v->is_constant)
        return true;
    const node *n = v->producer;
    bool fixed = n && distance > 0 && n->input_count <= 3 && !(n->op->flags & OP_RANDOM);
    for (int i = 0; fixed && i < n->input_count; i++)
        fixed = is_fixed_within(n->inputs[i], distance - 1);
    return fixed;
}

bool is_fixed(const value *v) {
    return is_fixed_within(v, 4);
}

bool read_scalar(const value *v, const value *beside, double *number) {
    if (!is_known(v) || tensor_count(&v->facts) != 1 || !type_in(v->facts.type, TYPES_REAL) ||
        (v->facts.rank > 0 && v->facts.rank > beside->facts.rank))
        return false;
    *number = element_float64(v->facts.type, v->facts.data, 0);
    return true;
}

bool is_scalar(const value *v, const value *beside, double expected) {
    double number;
    return read_scalar(v, beside, &number) && number == expected;
}

bool is_filled_with(const value *v, double number) {
    if (!is_known(v) || !type_in(v->facts.type, TYPES_REAL) ||
        tensor_count(&v->facts) > SMALL_TENSOR)
        return false;
    for (int64_t i = 0; i < tensor_count(&v->facts); i++)
        if (element_float64(v->facts.type, v->facts.data, i) != number)
            return false;
    return true;
}

bool only_reshapes(const node *n) {
    return n && (n->op == &op_reshape || n->op == &op_flatten || n->op == &op_squeeze ||
                 n->op == &op_unsqueeze);
}
