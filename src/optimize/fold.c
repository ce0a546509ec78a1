/* Constant folding. */
#include "ops/core/invoke.h"
#include "optimize/rewrite.h"

sard_status fold_known_outputs(rewriter *r, node *n) {
    bool replaced = false;
    builder b = builder_before(n, r->error);
    for (int i = 0; i < n->output_count; i++) {
        value *output = n->outputs[i];
        const tensor *facts = &output->facts;
        if (!is_known(output) || facts->kind != SARD_KIND_TENSOR || output->use_count == 0)
            continue;
        b.name = output->name;
        value *constant = build_constant(&b, facts->type, facts->rank, facts->shape, facts->data);
        TRY(b.status);
        value_replace(output, constant);
        replaced = true;
    }
    if (replaced) {
        remove_if_dead(n);
        note_change(r);
    }
    return SARD_OK;
}

/* Returns why the node is not worth folding, or else takes its cost from the budget and returns
 * NULL. */
static const char *check_cost(rewriter *r, const op_call *call) {
    const node *n = call->node;
    double bytes = 0;
    for (int i = 0; i < n->output_count; i++) {
        const tensor *facts = &n->outputs[i]->facts;
        if (facts->kind != SARD_KIND_TENSOR || facts->type == SARD_STRING)
            return "an output is not a tensor of numbers";
        bool is_sized = facts_count(facts) >= 0;
        if (!is_sized && !(n->op->flags & OP_DYNAMIC))
            return "an output's shape is not known";
        bytes += is_sized ? (double)tensor_bytes(facts) : 0;
    }
    if (n->op == &op_expand && bytes > MAX_EXPANDED_BYTES)
        return "the expanded tensor is large";
    for (int i = 0; i < n->input_count; i++)
        if (n->inputs[i] && n->inputs[i]->use_count == 1)
            bytes -= (double)tensor_bytes(&n->inputs[i]->facts);
    double operations = op_work(call, (double)MAX_DYNAMIC_BYTES / sizeof(float));
    return afford(r, bytes, operations) ? NULL : "it is past the limit on folding";
}

/* Failures other than these are left for a run to report, if it gets this far. */
static bool is_fatal(sard_status status) {
    return status == SARD_OUT_OF_MEMORY || status == SARD_IO_ERROR;
}

static sard_status evaluate(rewriter *r, const node *n, allocator *account, tensor *results) {
    op_call call;
    TRY(node_call(n, &r->scratch, &call, r->error));
    tensor **outputs = arena_array(&r->scratch, (size_t)n->output_count, sizeof(tensor *));
    if (!outputs)
        return fail_memory(r->error);
    for (int i = 0; i < n->output_count; i++)
        outputs[i] = &results[i];
    for (int i = 0; i < n->input_count; i++)
        if (n->inputs[i])
            TRY(value_load(r->unit, n->inputs[i], r->error));
    early_runtime early;
    call.outputs = outputs;
    call.dims = NULL;
    call.runtime = early_runtime_start(&early, account);
    sard_status status = op_evaluate(&call);
    op_runtime_destroy(call.runtime);
    return status;
}

static sard_status adopt_result(rewriter *r, value *output, tensor *result, bool is_foreign) {
    if (result->kind != SARD_KIND_TENSOR || result->type == SARD_STRING)
        return SARD_UNSUPPORTED;
    tensor own = {0};
    if (is_foreign) {
        r->left->bytes -= (double)tensor_bytes(result);
        TRY(tensor_clone(&own, result, r->unit->memory.account, r->error));
    }
    value *constant =
        graph_add_constant(output->producer->owner, output->name, is_foreign ? &own : result);
    if (!constant)
        return fail_memory(r->error);
    value_replace(output, constant);
    return SARD_OK;
}

static sard_status evaluate_and_replace(rewriter *r, node *n) {
    tensor *results = arena_array(&r->scratch, (size_t)n->output_count, sizeof *results);
    bool is_dynamic = n->op->flags & OP_DYNAMIC;
    allocator *capped = results && is_dynamic ? allocator_create(MAX_DYNAMIC_BYTES) : NULL;
    if (!results || (is_dynamic && !capped))
        return fail_memory(r->error);
    sard_status status = evaluate(r, n, capped ? capped : r->unit->memory.account, results);
    for (int i = 0; i < n->output_count; i++) {
        if (status == SARD_OK && n->outputs[i]->use_count > 0)
            status = adopt_result(r, n->outputs[i], &results[i], is_dynamic);
        tensor_release(&results[i]);
    }
    if (capped)
        allocator_release(capped);
    for (int i = 0; i < n->input_count; i++)
        if (n->inputs[i])
            value_unload(n->inputs[i]);
    return status;
}

/* The new constant shares the old one's bytes, so weights that are in a file stay there. */
static sard_status reshape_constant(rewriter *r, node *n) {
    value *reshaped = graph_share_constant(n->owner, n->inputs[0]);
    if (!reshaped)
        return fail_memory(r->error);
    tensor_set_shape(&reshaped->facts, n->outputs[0]->facts.rank, n->outputs[0]->facts.shape);
    tensor_set_dense_strides(&reshaped->facts);
    return replace_node(r, n, reshaped);
}

sard_status fold_constants(rewriter *r, node *n) {
    for (int i = 0; i < n->input_count; i++)
        if (n->inputs[i] && !n->inputs[i]->is_constant)
            return SARD_OK;
    if (n->op->flags & OP_RANDOM)
        return decline(r, "it is random");
    if (node_subgraph(n, 0) || !n->op->compute)
        return decline(r, "it runs a subgraph");
    if (r->keeps_compressed && stays_compressed(n))
        return decline(r, "the weights stay compressed");
    if (only_reshapes(n) &&
        facts_count(&n->outputs[0]->facts) == tensor_count(&n->inputs[0]->facts))
        return reshape_constant(r, n);
    op_call call;
    TRY(node_call(n, &r->scratch, &call, r->error));
    const char *objection = check_cost(r, &call);
    if (objection)
        return decline(r, objection);
    sard_status status = evaluate_and_replace(r, n);
    if (status != SARD_OK)
        return is_fatal(status) ? status : decline(r, "it cannot be evaluated now");
    remove_if_dead(n);
    note_change(r);
    return SARD_OK;
}
