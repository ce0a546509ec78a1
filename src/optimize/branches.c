/* Rewrites of nodes that have subgraphs. */
#include "optimize/rewrite.h"

/* Moves the nodes of a branch into the graph of its If. `copies` maps the branch's value ids. */
typedef struct inliner {
    node *before;
    value **copies;
} inliner;

static bool copy_input(const inliner *move, const value *original, value **copy) {
    if (original && original->is_constant && !move->copies[original->id])
        move->copies[original->id] = graph_share_constant(move->before->owner, original);
    *copy = original ? move->copies[original->id] : NULL;
    return !original || *copy;
}

static node *copy_node(const inliner *move, const node *original) {
    node *n = graph_add_node(move->before->owner, move->before, original->name,
                             original->input_count, original->output_count);
    if (!n)
        return NULL;
    n->domain = original->domain;
    n->op_type = original->op_type;
    n->origin_type = original->origin_type;
    n->opset = original->opset;
    n->op = original->op;
    n->parameters = original->parameters;
    n->attributes = original->attributes;
    n->attribute_count = original->attribute_count;
    n->capture_count = original->capture_count;
    for (int i = 0; i < n->input_count; i++) {
        value *input;
        if (!copy_input(move, original->inputs[i], &input))
            return NULL;
        node_set_input(n, i, input);
    }
    for (int i = 0; i < n->output_count; i++) {
        n->outputs[i]->name = original->outputs[i]->name;
        move->copies[original->outputs[i]->id] = n->outputs[i];
    }
    return n;
}

/* Releases the weights of a subgraph that will never run. */
static void empty_graph(graph *g) {
    for (int i = 0; i < g->results->input_count; i++)
        change_input(g->results, i, NULL);
    graph_remove_dead_nodes(g);
}

sard_status inline_if(rewriter *r, node *n) {
    if (n->op != &op_if)
        return SARD_OK;
    const value *condition = n->inputs[0];
    if (!is_known(condition) || condition->facts.type != SARD_BOOL ||
        tensor_count(&condition->facts) != 1)
        return decline(r, "the condition is not a constant");
    graph *branch =
        node_attribute(n, is_filled_with(condition, 0) ? "else_branch" : "then_branch")->graph;
    if (branch->input_count != n->capture_count || branch->results->input_count != n->output_count)
        return decline(r, "the branch does not match the node");
    graph_remove_dead_nodes(branch);
    inliner move = {.before = n,
                    .copies =
                        arena_array(&r->scratch, (size_t)branch->value_count, sizeof(value *))};
    if (!move.copies)
        return fail_memory(r->error);
    for (int i = 0; i < branch->input_count; i++)
        move.copies[branch->inputs[i]->id] = n->inputs[1 + i];
    for (const node *original = branch->first; original; original = original->next) {
        node *copy = copy_node(&move, original);
        if (!copy)
            return fail_memory(r->error);
        r->resume = r->resume ? r->resume : copy;
    }
    for (int i = 0; i < n->output_count; i++) {
        value *result;
        if (!copy_input(&move, branch->results->inputs[i], &result))
            return fail_memory(r->error);
        value_replace(n->outputs[i], result);
    }
    for (int i = 0; (branch = node_subgraph(n, i)); i++)
        empty_graph(branch);
    remove_if_dead(n);
    note_change(r);
    return SARD_OK;
}

static value **capture_of(const node *n, const graph *body, int index) {
    return &body->inputs[body->input_count - n->capture_count + index];
}

static bool is_capture_read(const node *n, int index) {
    const graph *body;
    for (int i = 0; (body = node_subgraph(n, i)); i++)
        if ((*capture_of(n, body, index))->use_count > 0)
            return true;
    return false;
}

sard_status drop_unused_captures(rewriter *r, node *n) {
    int first = n->input_count - n->capture_count, kept = 0;
    graph *body;
    for (int index = 0; index < n->capture_count; index++) {
        if (!is_capture_read(n, index)) {
            change_input(n, first + index, NULL);
            continue;
        }
        node_set_input(n, first + kept, n->inputs[first + index]);
        for (int i = 0; (body = node_subgraph(n, i)); i++)
            *capture_of(n, body, kept) = *capture_of(n, body, index);
        kept++;
    }
    if (kept == n->capture_count)
        return SARD_OK;
    for (int i = 0; (body = node_subgraph(n, i)); i++)
        body->input_count -= n->capture_count - kept;
    if (!node_resize_inputs(n, first + kept))
        return fail_memory(r->error);
    n->capture_count = kept;
    note_change(r);
    return SARD_OK;
}
