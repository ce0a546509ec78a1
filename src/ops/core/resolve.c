#include "ops/core/resolve.h"

#include "base/walk.h"
#include "ops/core/builder.h"
#include "ops/core/invoke.h"
#include "ops/core/registry.h"

#include <string.h>

int64_t facts_count(const tensor *facts) {
    if (facts->kind != SARD_KIND_TENSOR || facts->rank < 0)
        return -1;
    for (int axis = 0; axis < facts->rank; axis++)
        if (!dim_is_constant(facts->shape[axis]))
            return -1;
    return tensor_count(facts);
}

static sard_status check_counts(node *n, sard_error *error) {
    const op_definition *op = n->op;
    if (n->capture_count == 0)
        while (n->input_count > op->inputs.least && !n->inputs[n->input_count - 1])
            n->input_count--;
    int count = n->input_count - n->capture_count;
    if (count < op->inputs.least || count > op->inputs.most)
        return fail(error, SARD_INVALID_MODEL, "it has %d inputs, but takes %s %d", count,
                    count < op->inputs.least ? "at least" : "at most",
                    count < op->inputs.least ? op->inputs.least : op->inputs.most);
    /* Of variadic inputs, only Loop's first two and opset 8 Scan's first may be omitted. */
    int required = op->inputs.most == VARIADIC && !node_subgraph(n, 0) ? count : op->inputs.least;
    for (int i = 0; i < required; i++)
        if (!n->inputs[i])
            return fail(error, SARD_INVALID_MODEL, "input %d is left out, but is required", i);
    if (n->output_count > MAX_NODE_OUTPUTS)
        return fail(error, SARD_UNSUPPORTED, "its %d outputs are past Sard's limit of %d",
                    n->output_count, MAX_NODE_OUTPUTS);
    bool too_few = n->output_count < op->outputs.least;
    if (too_few || n->output_count > op->outputs.most)
        return fail(error, SARD_INVALID_MODEL, "it has %d outputs, but gives %s %d",
                    n->output_count, too_few ? "at least" : "at most",
                    too_few ? op->outputs.least : op->outputs.most);
    return SARD_OK;
}

static sard_status validate(node *n, sard_error *error) {
    arena *memory = &n->owner->module->memory;
    TRY(check_counts(n, error));
    void *parameters = arena_allocate(memory, parameters_size(n->op->attributes));
    if (!parameters)
        return fail_memory(error);
    n->parameters = parameters;
    TRY(parameters_fill(n, n->op->attributes, parameters, error));
    return n->op->setup ? n->op->setup(n, parameters, memory, error) : SARD_OK;
}

static sard_status run_hook(node *n, sard_status (*hook)(builder *, node *), sard_error *error) {
    if (!hook || !n->owner)
        return SARD_OK;
    builder b = builder_before(n, error);
    sard_status status = hook(&b, n);
    return b.status != SARD_OK ? b.status : status;
}

static sard_status attach(node *n, sard_error *error) {
    if (!n->op) {
        n->op = op_find_for(n);
        if (!n->op)
            return fail(error, SARD_UNSUPPORTED, "the operator is not supported");
        if (n->opset < 6) /* a hint about memory that many of the first operators had */
            node_remove_attribute(n, "consumed_inputs");
        TRY(run_hook(n, n->op->upgrade, error));
    }
    if (n->owner)
        TRY(validate(n, error));
    return run_hook(n, n->op->expand, error);
}

sard_status node_call(const node *n, arena *memory, op_call *call, sard_error *error) {
    const tensor **inputs = arena_array(memory, (size_t)n->input_count, sizeof(tensor *));
    tensor **outputs = arena_array(memory, (size_t)n->output_count, sizeof(tensor *));
    if (!inputs || !outputs)
        return fail_memory(error);
    for (int i = 0; i < n->input_count; i++)
        inputs[i] = n->inputs[i] ? &n->inputs[i]->facts : NULL;
    for (int i = 0; i < n->output_count; i++)
        outputs[i] = &n->outputs[i]->facts;
    *call = (op_call){.node = n,
                      .parameters = n->parameters,
                      .inputs = inputs,
                      .outputs = outputs,
                      .input_count = n->input_count,
                      .output_count = n->output_count,
                      .dims = &n->owner->module->dims,
                      .error = error};
    return SARD_OK;
}

/* A captured constant becomes the subgraph's own, so that it can be folded and packed there. */
static sard_status pass_captures(const node *n, graph *body, sard_error *error) {
    for (int back = 1; back <= n->capture_count; back++) {
        const value *outer = n->inputs[n->input_count - back];
        value *inner = body->inputs[body->input_count - back];
        inner->facts = outer->facts;
        inner->facts.buffer = NULL;
        if (outer->is_constant)
            inner->facts.data = NULL;
        if (outer->is_constant && inner->use_count > 0) {
            value *own = graph_share_constant(body, outer);
            if (!own)
                return fail_memory(error);
            value_replace(inner, own);
        }
    }
    return SARD_OK;
}

static sard_status resolve_subgraphs(const op_call *call) {
    const node *n = call->node;
    graph *body;
    for (int i = 0; (body = node_subgraph(n, i)); i++) {
        TRY(pass_captures(n, body, call->error));
        if (n->op->enter)
            TRY(n->op->enter(call, body));
        TRY(graph_resolve(body, call->error));
    }
    return SARD_OK;
}

static bool holds_symbols(const tensor *t) {
    bool found = false;
    for (int64_t i = 0; t->type == SARD_INT64 && i < tensor_count(t); i++)
        found |= !dim_is_constant(((const dim *)t->data)[i]);
    return found;
}

static bool is_small(const tensor *facts) {
    int64_t count = facts_count(facts);
    return count >= 0 && count <= SMALL_TENSOR && type_in(facts->type, TYPES_REAL);
}

/* Whether the outputs' contents can be worked out now, and whether that involves symbols. */
static bool contents_follow(const op_call *call, bool *is_symbolic) {
    const op_definition *op = call->node->op;
    if (op->flags & (OP_DYNAMIC | OP_RANDOM))
        return false;
    for (int i = 0; i < call->output_count; i++)
        if (!is_small(call->outputs[i]))
            return false;
    *is_symbolic = op->flags & OP_READS_SHAPE;
    if (*is_symbolic)
        return call->inputs[0]->kind == SARD_KIND_TENSOR && call->inputs[0]->rank >= 0;
    for (int i = 0; i < call->input_count; i++) {
        const tensor *input = call->inputs[i];
        if (!input)
            continue;
        /* A number that only looks like a handle must never be taken for one. */
        if (!input->data || !is_small(input) || (!input->is_symbolic && holds_symbols(input)))
            return false;
        if (input->is_symbolic && !op->on_dims && !input_in(i, op->moved_inputs))
            return false;
        *is_symbolic |= input->is_symbolic;
    }
    if (op->work && op->work(call) > MAX_SMALL_OPERATIONS)
        return false;
    return !*is_symbolic || !op->on_dims || call->input_count == 2;
}

static bool combine_dims(const op_call *call) {
    const tensor *a = call->inputs[0], *b = call->inputs[1], *y = call->outputs[0];
    if (a->type != SARD_INT64 || b->type != SARD_INT64)
        return false;
    walk rows;
    walk_start(&rows, y, 3, (const tensor *[]){y, a, b});
    for (int64_t row = 0; row < rows.row_count; row++, walk_next(&rows)) {
        for (int64_t i = 0; i < rows.row_length; i++) {
            dim result = call->node->op->on_dims(
                call->dims, ((const dim *)a->data)[rows.offsets[1] + i * rows.steps[1]],
                ((const dim *)b->data)[rows.offsets[2] + i * rows.steps[2]]);
            if (y->type != SARD_INT64 && !dim_is_constant(result))
                return false;
            elements_write_int64(y->type, y->data, rows.offsets[0] + i, 1, &result);
        }
    }
    return true;
}

sard_status op_infer_contents(op_call *call, arena *memory) {
    bool is_symbolic;
    if (!contents_follow(call, &is_symbolic))
        return SARD_OK;
    sard_status status = SARD_OK;
    for (int i = 0; i < call->output_count; i++)
        if (!(call->outputs[i]->data = arena_allocate(memory, tensor_bytes(call->outputs[i]))))
            status = fail_memory(call->error);
    bool is_known = false;
    if (status == SARD_OK && is_symbolic && call->node->op->on_dims) {
        is_known = combine_dims(call);
    } else if (status == SARD_OK) {
        early_runtime early;
        call->runtime = early_runtime_start(&early, memory->account);
        status = op_compute(call);
        op_runtime_destroy(call->runtime);
        call->runtime = NULL;
        is_known = status == SARD_OK;
    }
    for (int i = 0; i < call->output_count; i++) {
        tensor *output = call->outputs[i];
        if (!is_known)
            output->data = NULL;
        output->is_symbolic = is_known && is_symbolic && holds_symbols(output);
    }
    /* An index out of range, say, is an error only if a run gets this far. */
    return status == SARD_OUT_OF_MEMORY || status == SARD_MEMORY_LIMIT ? status : SARD_OK;
}

static sard_status infer(const node *n, arena *temporary, sard_error *error) {
    op_call call;
    TRY(node_call(n, temporary, &call, error));
    TRY(op_blame(n, resolve_subgraphs(&call), error));
    sard_status status = op_infer(&call);
    if (status == SARD_OK)
        return op_infer_contents(&call, &n->owner->module->memory);
    for (int i = 0; i < n->output_count; i++)
        n->outputs[i]->facts.rank = -1;
    /* Exporters write branches that are invalid for the shapes with which they are never taken.
     * A wrong type is wrong for every shape, and later stages rely on the types. */
    bool may_never_run = n->owner != n->owner->module->main;
    return may_never_run && status == SARD_INVALID_MODEL ? op_check_types(&call) : status;
}

sard_status node_resolve(node *n, sard_error *error) {
    if (n->owner)
        TRY(module_check_size(n->owner->module, error));
    if (!n->parameters)
        TRY(op_blame(n, attach(n, error), error));
    if (!n->owner)
        return SARD_OK;
    arena temporary = {.account = n->owner->module->memory.account};
    sard_status status = infer(n, &temporary, error);
    arena_destroy(&temporary);
    return status;
}

sard_status node_refresh(node *n, sard_error *error) {
    n->parameters = NULL;
    return node_resolve(n, error);
}

/* This goes by names, since the node may not be resolved yet. A classifier's final Softmax does not
 * count as attention. */
static bool suggests_attention(const node *n) {
    if (strstr(n->op_type, "Attention"))
        return true;
    if (strcmp(n->op_type, "Softmax") != 0 || n->output_count != 1)
        return false;
    for (const use *read = n->outputs[0]->uses; read; read = read->next)
        if (read->reader != n->owner->results)
            return true;
    return false;
}

void graph_note_attention(const graph *g) {
    for (const node *n = g->first; n; n = n->next)
        g->module->has_attention |= suggests_attention(n);
}

sard_status graph_resolve(graph *g, sard_error *error) {
    graph_note_attention(g);
    for (node *n = g->first; n; n = n->next)
        TRY(node_resolve(n, error));
    return SARD_OK;
}
