#include "session/inputs/dry_run.h"

#include "ops/core/invoke.h"
#include "ops/core/resolve.h"

#include <string.h>

typedef struct walker {
    arena memory;
    dim_table *dims; /* for the sizes that depend on data */
    const tensor *inputs;
    int input_count;
    bool *is_read; /* NULL except for dry_run */
    dry_run_result *result;
    sard_error *reason;         /* may be NULL */
    dry_run_listener *listener; /* may be NULL */
    void *user;
} walker;

/* `known` has the facts of a graph's values by id, except for its constants. */
static const tensor *facts_of(const tensor *const *known, const value *v) {
    return !v ? NULL : known[v->id] ? known[v->id] : &v->facts;
}

static bool is_model_input(const walker *w, const tensor *facts) {
    return (uintptr_t)facts - (uintptr_t)w->inputs < (size_t)w->input_count * sizeof *facts;
}

static void note_read(const walker *w, const tensor *facts) {
    if (w->is_read && is_model_input(w, facts))
        w->is_read[facts - w->inputs] = true;
}

/* Concat passes over an empty tensor of any shape, but a made-up cache should have the right one.
 */
static sard_status check_empty_cache(const walker *w, const op_call *call) {
    const tensor *past = call->inputs[0], *present = call->outputs[0];
    int differing = 0;
    for (int axis = 0; is_model_input(w, past) && past->rank == present->rank && axis < past->rank;
         axis++)
        differing += dim_differs(past->shape[axis], present->shape[axis]);
    return differing > 1 ? SARD_INVALID_ARGUMENT : SARD_OK;
}

static sard_status walk_graph(walker *w, const graph *g, const tensor *const *inputs,
                              const tensor **outputs, double weight);

static sard_status walk_branch(walker *w, const op_call *call, bool holds, double weight,
                               const tensor ***results) {
    const node *n = call->node;
    const graph *branch = node_attribute(n, holds ? "then_branch" : "else_branch")->graph;
    if (!(*results = arena_array(&w->memory, (size_t)n->output_count, sizeof(tensor *))))
        return fail_memory(call->error);
    return walk_graph(w, branch, call->inputs + n->input_count - branch->input_count, *results,
                      weight / (branch->value_count + 1));
}

/* The results have the sizes on which the branches agree. One that refuses these shapes cannot be
 * taken by a run that succeeds. */
static sard_status pass_both_branches(walker *w, const op_call *call) {
    const tensor **results[2];
    sard_status statuses[2];
    for (int k = 0; k < 2; k++)
        if ((statuses[k] = walk_branch(w, call, k, 0, &results[k])) == SARD_OUT_OF_MEMORY)
            return statuses[k];
    if (statuses[0] != SARD_OK && statuses[1] != SARD_OK)
        return statuses[1];
    for (int i = 0; i < call->output_count; i++) {
        const tensor *a = results[statuses[0] != SARD_OK][i],
                     *b = results[statuses[1] == SARD_OK][i];
        tensor *merged = call->outputs[i];
        *merged =
            (tensor){.kind = a->kind, .type = a->type, .rank = a->rank == b->rank ? a->rank : -1};
        for (int axis = 0; axis < merged->rank; axis++)
            merged->shape[axis] =
                a->shape[axis] == b->shape[axis] ? a->shape[axis] : dim_fresh(w->dims);
    }
    return SARD_OK;
}

/* Gives what holds for the value in every run, with symbols of the walk's own. */
static tensor general_facts(const walker *w, const value *v) {
    tensor facts = {.kind = v->facts.kind, .type = v->facts.type, .rank = v->facts.rank};
    for (int axis = 0; axis < facts.rank; axis++) {
        dim size = v->facts.shape[axis];
        facts.shape[axis] = dim_is_constant(size) ? size : dim_fresh(w->dims);
    }
    return facts;
}

/* Walks a subgraph for the listener alone. It may refuse these sizes, since it may never run. */
static sard_status visit_subgraph(walker *w, const op_call *call, const graph *body) {
    const tensor **inputs = arena_array(&w->memory, (size_t)body->input_count, sizeof(tensor *));
    tensor *own = arena_array(&w->memory, (size_t)body->input_count, sizeof *own);
    if (!inputs || !own)
        return fail_memory(NULL);
    for (int i = 0; i < body->input_count; i++) {
        int back = body->input_count - i;
        own[i] = general_facts(w, body->inputs[i]);
        inputs[i] =
            back <= call->node->capture_count ? call->inputs[call->input_count - back] : &own[i];
    }
    sard_status status = walk_graph(w, body, inputs, NULL, 0);
    return status == SARD_OUT_OF_MEMORY ? status : SARD_OK;
}

static sard_status visit_subgraphs(walker *w, const op_call *call) {
    const node *n = call->node;
    for (int i = 0; node_subgraph(n, i); i++)
        TRY(visit_subgraph(w, call, node_subgraph(n, i)));
    for (int i = 0; i < n->output_count; i++)
        *call->outputs[i] = general_facts(w, n->outputs[i]);
    return SARD_OK;
}

/* Follows an If whose condition is known, and without `is_read` any other. Of other subgraphs'
 * results, only the types are known. */
static sard_status pass_subgraphs(walker *w, const op_call *call, const tensor **known,
                                  double weight) {
    const node *n = call->node;
    bool is_if = strcmp(n->op_type, "If") == 0;
    if (!is_if && w->listener)
        return visit_subgraphs(w, call);
    bool is_decided = is_if && op_known(call, 0) && tensor_count(call->inputs[0]) == 1;
    if (is_if && !is_decided && !w->is_read)
        return pass_both_branches(w, call);
    if (!is_decided) {
        for (int i = 0; i < n->input_count; i++)
            note_read(w, call->inputs[i]);
        for (int i = 0; i < n->output_count; i++) {
            const tensor *general = &n->outputs[i]->facts;
            *call->outputs[i] = (tensor){.kind = general->kind, .type = general->type, .rank = -1};
        }
        return SARD_OK;
    }
    note_read(w, call->inputs[0]);
    const tensor **results;
    TRY(walk_branch(w, call, *(const uint8_t *)call->inputs[0]->data, weight, &results));
    for (int i = 0; i < n->output_count; i++)
        known[n->outputs[i]->id] = results[i];
    return SARD_OK;
}

static sard_status pass_node(walker *w, const node *n, const tensor **known, double weight) {
    const tensor **inputs = arena_array(&w->memory, (size_t)n->input_count, sizeof(tensor *));
    tensor **outputs = arena_array(&w->memory, (size_t)n->output_count, sizeof(tensor *));
    tensor *made = arena_array(&w->memory, (size_t)n->output_count, sizeof *made);
    if (!inputs || !outputs || !made)
        return fail_memory(NULL);
    for (int i = 0; i < n->input_count; i++)
        inputs[i] = facts_of(known, n->inputs[i]);
    for (int i = 0; i < n->output_count; i++)
        known[n->outputs[i]->id] = outputs[i] = &made[i];
    op_call call = {.node = n,
                    .parameters = n->parameters,
                    .inputs = inputs,
                    .outputs = outputs,
                    .input_count = n->input_count,
                    .output_count = n->output_count,
                    .dims = w->dims,
                    .error = w->reason};
    w->result->node_count++;
    if (node_subgraph(n, 0))
        return pass_subgraphs(w, &call, known, weight);
    for (int i = 0; i < n->input_count; i++)
        note_read(w, inputs[i]);
    TRY(op_infer(&call));
    if (w->is_read && strcmp(n->op_type, "Concat") == 0)
        TRY(check_empty_cache(w, &call));
    return op_infer_contents(&call, &w->memory);
}

static sard_status report(const walker *w, value *const *values, int count,
                          const tensor *const *known) {
    for (int i = 0; w->listener && i < count; i++)
        TRY(w->listener(w->user, values[i], known[values[i]->id]));
    return SARD_OK;
}

/* Each node that is passed adds `weight` to the progress. */
static sard_status walk_graph(walker *w, const graph *g, const tensor *const *inputs,
                              const tensor **outputs, double weight) {
    const tensor **known = arena_array(&w->memory, (size_t)g->value_count, sizeof(tensor *));
    if (!known)
        return fail_memory(NULL);
    for (int i = 0; i < g->input_count; i++)
        known[g->inputs[i]->id] = inputs[i];
    TRY(report(w, g->inputs, g->input_count, known));
    for (const node *n = g->first; n; n = n->next) {
        double before = w->result->progress;
        TRY(pass_node(w, n, known, weight));
        TRY(report(w, n->outputs, n->output_count, known));
        w->result->progress = before + weight;
    }
    for (int i = 0; i < g->results->input_count; i++) {
        const tensor *facts = facts_of(known, g->results->inputs[i]);
        note_read(w, facts);
        if (outputs)
            outputs[i] = facts;
    }
    return SARD_OK;
}

static sard_status walk_module(walker *w, const module *unit, sard_error *error) {
    int count = w->input_count = unit->main->input_count;
    const tensor **pointers = arena_array(&w->memory, (size_t)count, sizeof(tensor *));
    for (int i = 0; pointers && i < count; i++)
        pointers[i] = &w->inputs[i];
    sard_status status =
        pointers ? walk_graph(w, unit->main, pointers, NULL, 1) : SARD_OUT_OF_MEMORY;
    arena_destroy(&w->memory);
    w->result->is_accepted = status == SARD_OK;
    return status == SARD_OUT_OF_MEMORY ? fail_memory(error) : SARD_OK;
}

sard_status dry_run(const module *unit, const tensor *inputs, bool *is_read, dry_run_result *result,
                    sard_error *error) {
    dim_table dims = {0};
    walker w = {.dims = &dims, .inputs = inputs, .is_read = is_read, .result = result};
    dims.interned.memory = &w.memory;
    *result = (dry_run_result){0};
    for (int i = 0; i < unit->main->input_count; i++)
        is_read[i] = false;
    return walk_module(&w, unit, error);
}

sard_status dry_run_report(const module *unit, const tensor *inputs, dim_table *dims,
                           dry_run_listener *listener, void *user, sard_error *error) {
    walker w = {.dims = dims,
                .inputs = inputs,
                .result = &(dry_run_result){0},
                .listener = listener,
                .user = user};
    return walk_module(&w, unit, error);
}

/* What follows a Loop is known only as far as it was for any inputs, which `general` says. */
static tensor known_shape(const tensor *found, const tensor *general) {
    const tensor *source = found->rank >= 0 ? found : general;
    tensor result = {.kind = source->kind, .type = source->type, .rank = source->rank};
    for (int axis = 0; axis < result.rank; axis++) {
        dim size = source->shape[axis];
        if (general->rank == result.rank)
            size = dim_merge(size, general->shape[axis]);
        result.shape[axis] = dim_is_constant(size) ? size : -1;
    }
    return result;
}

sard_status dry_run_shapes(const module *unit, tensor *inputs, tensor *outputs, sard_error *error) {
    const graph *main = unit->main;
    int count = main->input_count, output_count = main->results->input_count;
    dim_table dims = {0};
    walker w = {.dims = &dims,
                .inputs = inputs,
                .input_count = count,
                .result = &(dry_run_result){0},
                .reason = error};
    dims.interned.memory = &w.memory;
    const tensor **pointers =
        arena_array(&w.memory, (size_t)count + (size_t)output_count, sizeof(tensor *));
    for (int i = 0; pointers && i < count; i++) {
        pointers[i] = &inputs[i];
        for (int axis = 0; axis < inputs[i].rank; axis++)
            if (inputs[i].shape[axis] < 0)
                inputs[i].shape[axis] = dim_fresh(&dims);
    }
    sard_status status =
        pointers ? walk_graph(&w, main, pointers, pointers + count, 1) : SARD_OUT_OF_MEMORY;
    for (int i = 0; status == SARD_OK && i < output_count; i++)
        outputs[i] = known_shape(pointers[count + i], &main->results->inputs[i]->facts);
    arena_destroy(&w.memory);
    if (status == SARD_OUT_OF_MEMORY)
        return fail_memory(error);
    return status == SARD_OK ? SARD_OK : SARD_INVALID_ARGUMENT;
}
