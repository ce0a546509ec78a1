#include "optimize/optimize.h"

#include "optimize/rewrite.h"

/* A sweep also visits the nodes that rewrites add ahead of it. Another sweep is needed only for
 * changes behind it, so a few are enough. */
#define MAX_SWEEPS 4

typedef struct rewrite {
    const char *name;
    rewrite_function *apply;
} rewrite;

#define REWRITE(function)                                                                          \
    { #function, function }

/* These run before half types are widened, because their patterns are recognised by constants,
 * which match only to the precision of the original type. */
static const rewrite half_fusions[] = {
    REWRITE(fuse_activation),
    {0},
};

/* These run for a provider, before folding would turn quantised weights into floats. */
static const rewrite lowerings[] = {
    REWRITE(widen_experts),           REWRITE(transpose_compressed),
    REWRITE(gather_compressed),       REWRITE(lower_qlinear),
    REWRITE(lower_dequantized_layer), REWRITE(skip_requantization),
    REWRITE(delay_dequantization),    {0},
};

/* This runs for a device, before folding would turn small 16-bit weights into float32, and again
 * for the large ones that were transposed meanwhile. */
static const rewrite narrowings[] = {
    REWRITE(keep_weights_narrow),
    {0},
};

static const rewrite device_fusions[] = {
    REWRITE(fold_state_weights),
    REWRITE(merge_sibling_matmuls),
    {0},
};

/* Each node is offered to a list's rewrites in order, until one removes it. */
static const rewrite simplifications[] = {
    REWRITE(fold_known_outputs),
    REWRITE(remove_no_op),
    REWRITE(transpose_compressed),
    REWRITE(gather_compressed),
    REWRITE(fold_constants),
    REWRITE(inline_if),
    REWRITE(drop_unused_captures),
    REWRITE(reuse_sizes),
    REWRITE(undo_cast),
    REWRITE(merge_transposes),
    REWRITE(unflatten_transpose),
    REWRITE(unflatten_gemm),
    REWRITE(constant_reshape_target),
    REWRITE(merge_reshapes),
    REWRITE(reuse_node),
    {0},
};

static const rewrite fusions[] = {
    REWRITE(fold_into_weights),  REWRITE(fold_pad_into_conv),       REWRITE(fuse_activation),
    REWRITE(fuse_normalization), REWRITE(fuse_group_normalization), {0},
};

/* These apply to the nodes that the fusions have left. */
static const rewrite expansions[] = {
    REWRITE(expand_batch_normalization),
    REWRITE(delay_transpose),
    {0},
};

static sard_status sweep(const rewriter *outer, graph *g, const rewrite *list, bool *changed);

static sard_status visit(rewriter *r, node *n, const rewrite *list) {
    /* Earlier rewrites may have made more known about the inputs, which may let the node expand. */
    if (list == simplifications)
        TRY(n->op->expand ? node_refresh(n, r->error) : node_resolve(n, r->error));
    r->current = n;
    for (const rewrite *next = list; next->name && n->owner; next++) {
        r->rewrite_name = next->name;
        TRY(next->apply(r, n));
    }
    graph *body;
    for (int i = 0; n->owner && (body = node_subgraph(n, i)); i++)
        TRY(sweep(r, body, list, &r->changed));
    return SARD_OK;
}

static sard_status sweep(const rewriter *outer, graph *g, const rewrite *list, bool *changed) {
    rewriter r = {.unit = outer->unit,
                  .left = outer->left,
                  .error = outer->error,
                  .is_for_provider = outer->is_for_provider,
                  .keeps_compressed = outer->keeps_compressed,
                  .scratch.account = outer->unit->memory.account};
    r.seen.memory = &r.scratch;
    sard_status status = SARD_OK;
    graph_remove_dead_nodes(g);
    for (node *n = g->first; n && status == SARD_OK; n = r.resume ? r.resume : n->next) {
        r.resume = NULL;
        if (n->owner)
            status = visit(&r, n, list);
    }
    graph_remove_dead_nodes(g);
    arena_destroy(&r.scratch);
    *changed |= r.changed;
    return status;
}

static sard_status simplify(const rewriter *start) {
    bool changed = true;
    for (int count = 0; changed && count < MAX_SWEEPS; count++) {
        changed = false;
        TRY(sweep(start, start->unit->main, simplifications, &changed));
    }
    return SARD_OK;
}

static void remove_dead_code(graph *g) {
    graph_remove_dead_nodes(g);
    graph *body;
    for (node *n = g->first; n; n = n->next)
        for (int i = 0; (body = node_subgraph(n, i)); i++)
            remove_dead_code(body);
}

/* Many tensors may name one range of a file, so the files' sizes cap their sum. */
static budget budget_of(const module *unit) {
    double weight_bytes = 0, file_bytes = 0;
    for (const graph *g = unit->graphs; g; g = g->next_in_module)
        for (const value *v = g->values; v; v = v->next_in_graph)
            weight_bytes += v->is_constant ? (double)tensor_bytes(&v->facts) : 0;
    for (const file *source = unit->files; source; source = source->next)
        file_bytes += (double)source->size;
    double bytes = weight_bytes < file_bytes ? weight_bytes : file_bytes;
    return (budget){.bytes = FOLDING_BYTES + FOLDING_BYTES_PER_WEIGHT_BYTE * bytes,
                    .operations =
                        FOLDING_OPERATIONS + FOLDING_OPERATIONS_PER_WEIGHT * bytes / sizeof(float)};
}

sard_status optimize_module(module *unit, optimize_level level, sard_error *error) {
    if (level == OPTIMIZE_NONE) {
        remove_dead_code(unit->main);
        return SARD_OK;
    }
    budget left = budget_of(unit);
    rewriter start = {
        .unit = unit, .left = &left, .error = error, .keeps_compressed = level == OPTIMIZE_ALL};
    TRY(simplify(&start));
    if (level == OPTIMIZE_BASIC)
        return SARD_OK;
    bool changed = false;
    TRY(sweep(&start, unit->main, fusions, &changed));
    TRY(sweep(&start, unit->main, expansions, &changed));
    return changed ? simplify(&start) : SARD_OK;
}

sard_status lower_for_provider(module *unit, optimize_level level, bool is_gpu, sard_error *error) {
    if (level == OPTIMIZE_NONE)
        return SARD_OK;
    budget left = budget_of(unit);
    rewriter start = {.unit = unit, .left = &left, .error = error, .is_for_provider = true};
    bool changed = false;
    /* A GPU computes in half types too, but integer layers need float32 scales. */
    if (!is_gpu || quantizes_halves(unit)) {
        if (level == OPTIMIZE_ALL && computes_in_halves(unit))
            TRY(sweep(&start, unit->main, half_fusions, &changed));
        TRY(widen_halves(unit, error));
    }
    if (is_gpu)
        TRY(sweep(&start, unit->main, narrowings, &changed));
    return sweep(&start, unit->main, lowerings, &changed);
}

sard_status lower_for_device(module *unit, optimize_level level, sard_error *error) {
    if (level == OPTIMIZE_NONE)
        return SARD_OK;
    budget left = budget_of(unit);
    rewriter start = {.unit = unit, .left = &left, .error = error};
    bool changed = false;
    TRY(sweep(&start, unit->main, narrowings, &changed));
    if (level == OPTIMIZE_BASIC)
        return SARD_OK;
    TRY(sweep(&start, unit->main, device_fusions, &changed));
    return choose_narrow_values(unit, error);
}
