/* Mixed precision, for a float32 graph whose weights are 16-bit constants behind a Cast.
 *
 * The graph keeps its types. Each such Cast becomes a float32 constant that remembers its `narrow`
 * source, which is what a device stores. An activation gets a `narrow_type` if it is on its way to
 * a matmul or a convolution, and the binder then stores it in that type where it can. A value that
 * only leads to a normalisation, a softmax or an output stays float32, and so do residual streams
 * and masks. */
#include "ops/transformer/attention.h"
#include "optimize/rewrite.h"

/* Weights ------------------------------------------------------------------------------------ */

value *build_widened(builder *b, const value *narrow) {
    if (b->status != SARD_OK)
        return NULL;
    tensor facts = {.type = SARD_FLOAT32};
    tensor_set_shape(&facts, narrow->facts.rank, narrow->facts.shape);
    value *wide = graph_add_constant(b->owner, narrow->name, &facts);
    if (!wide || !(wide->narrow = graph_share_constant(b->owner, narrow))) {
        b->status = fail_memory(b->error);
        return NULL;
    }
    wide->narrow_type = narrow->facts.type;
    return wide;
}

sard_status keep_weights_narrow(rewriter *r, node *n) {
    const value *weights = n->op == &op_cast ? n->inputs[0] : NULL;
    if (!weights || !weights->is_constant || !type_in(weights->facts.type, TYPES_HALF) ||
        n->outputs[0]->facts.type != SARD_FLOAT32 || weights->facts.rank < 2 ||
        tensor_count(&weights->facts) <= SMALL_TENSOR)
        return SARD_OK;
    for (const use *entry = n->outputs[0]->uses; entry; entry = entry->next)
        if (entry->reader->op == &op_transpose)
            return decline(r, "the weights are transposed first");
    builder b = builder_before(n, r->error);
    value *wide = build_widened(&b, weights);
    return replace_with_built(r, &b, n, wide);
}

/* Activations -------------------------------------------------------------------------------- */

/* What is known of a value. All but the first are about its readers, through any views. */
enum {
    IS_FEATURE = 1,   /* it comes from 16-bit weights or a normalisation, unlike a position */
    IS_FACTOR = 2,    /* 16-bit weights multiply it */
    FEEDS_FACTOR = 4, /* it leads to a factor of some matmul */
    NEEDS_WIDE = 8
};

/* These operators do not magnify the rounding of their inputs. */
static bool tolerates_rounding(const node *n) {
    static const op_definition *const ops[] = {&op_add,           &op_mul,
                                               &op_neg,           &op_max,
                                               &op_min,           &op_relu,
                                               &op_clip,          &op_leaky_relu,
                                               &op_prelu,         &op_sigmoid,
                                               &op_hard_sigmoid,  &op_tanh,
                                               &op_gelu,          &op_swish,
                                               &op_hard_swish,    &op_mish,
                                               &op_elu,           &op_max_pool,
                                               &op_average_pool,  &op_global_average_pool,
                                               &op_concat,        &op_reduce_mean,
                                               &op_gather,        &op_pad,
                                               &op_resize,        &op_depth_to_space,
                                               &op_space_to_depth};
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        if (n->op == ops[i])
            return n->op != &op_mul || n->inputs[0] != n->inputs[1]; /* a square is a statistic */
    return false;
}

static bool multiplies(const node *n) {
    return n->op == &op_mat_mul || n->op == &op_gemm || n->op == &op_conv ||
           n->op == &op_conv_transpose;
}

static bool has_narrow_weights(const node *n) {
    return multiplies(n) && n->inputs[1]->narrow;
}

/* A cache has its declared type, so attention over it would gain nothing. */
static bool attends_without_cache(const node *n) {
    return is_attention(n) && n->op != &op_group_query_attention &&
           !attention_input(n, ATTENTION_PAST_KEY);
}

static bool normalizes(const node *n) {
    return n->op == &op_layer_normalization || n->op == &op_rms_normalization ||
           n->op == &op_group_normalization || n->op == &op_instance_normalization;
}

/* Whether the value is Gelu(x A) * (x B), with no biases. In T5 and Gemma, which were trained in
 * bfloat16, that product grows far past the range of float16. */
static bool is_gated_by_gelu(const value *v) {
    const node *product = made_by(v, &op_mul);
    for (int i = 0; product && i < 2; i++) {
        const node *gate = made_by(product->inputs[i], &op_gelu);
        if (gate && made_by(gate->inputs[0], &op_mat_mul) &&
            made_by(product->inputs[1 - i], &op_mat_mul))
            return true;
    }
    return false;
}

static void mark_features(const graph *g, unsigned char *known) {
    for (const node *n = g->first; n; n = n->next) {
        bool is_feature = normalizes(n);
        for (int i = 0; i < n->input_count; i++)
            if (n->inputs[i] && n->inputs[i]->facts.type == SARD_FLOAT32)
                is_feature |= n->inputs[i]->narrow || known[n->inputs[i]->id] & IS_FEATURE;
        for (int i = 0; is_feature && i < n->output_count; i++)
            known[n->outputs[i]->id] |= IS_FEATURE;
    }
}

/* Every reader of the value has been seen. */
static void decide(value *v, unsigned known, sard_type type) {
    bool may_round = known & IS_FACTOR || (known & IS_FEATURE && known & FEEDS_FACTOR);
    if (!may_round || v->facts.type != SARD_FLOAT32 ||
        (type == SARD_FLOAT16 && is_gated_by_gelu(v)))
        return;
    v->narrow_type = type;
    v->stays_wide = known & NEEDS_WIDE;
}

/* What the node, whose outputs are decided, asks of one of its inputs. */
static unsigned wish_of(const node *n, int input, const unsigned char *known) {
    if (n->op->flags & OP_READS_SHAPE)
        return 0;
    if (has_narrow_weights(n) && input == 0)
        return IS_FACTOR;
    if ((n->op == &op_mat_mul && !n->inputs[1]->is_constant) ||
        (attends_without_cache(n) && input <= ATTENTION_VALUE))
        return FEEDS_FACTOR;
    if (n->op->view && input == 0) {
        unsigned wishes = 0;
        for (int i = 0; i < n->output_count; i++)
            wishes |= known[n->outputs[i]->id] & ~IS_FEATURE;
        return wishes;
    }
    if (!tolerates_rounding(n))
        return NEEDS_WIDE;
    return n->outputs[0]->narrow_type && !n->outputs[0]->stays_wide ? FEEDS_FACTOR : 0;
}

static void choose_in_graph(const graph *g, sard_type type, unsigned char *known) {
    mark_features(g, known);
    for (int i = 0; i < g->results->input_count; i++)
        known[g->results->inputs[i]->id] |= NEEDS_WIDE;
    for (const node *n = g->last; n; n = n->previous) {
        for (int i = 0; i < n->output_count; i++)
            decide(n->outputs[i], known[n->outputs[i]->id], type);
        for (int i = 0; i < n->input_count; i++)
            if (n->inputs[i])
                known[n->inputs[i]->id] |= (unsigned char)wish_of(n, i, known);
    }
    for (int i = 0; i < g->input_count; i++)
        decide(g->inputs[i], known[g->inputs[i]->id], type);
}

/* Gives the type of the graph's first 16-bit weights, or none if its activations stay float32.
 * After an overflow a stage runs again, which it must not if it drops keys from a cache in place.
 */
static sard_type narrow_type_of(const graph *g) {
    sard_type type = SARD_TYPE_UNKNOWN;
    bool evicts = false;
    for (const node *n = g->first; n; n = n->next) {
        if (!type && n->op && has_narrow_weights(n))
            type = n->inputs[1]->narrow_type;
        evicts |= n->op == &op_group_query_attention &&
                  ((const attention_parameters *)n->parameters)->evicts;
    }
    return evicts && type == SARD_FLOAT16 ? SARD_TYPE_UNKNOWN : type;
}

sard_status choose_narrow_values(module *unit, sard_error *error) {
    for (const graph *g = unit->graphs; g; g = g->next_in_module) {
        sard_type type = narrow_type_of(g);
        if (!type)
            continue;
        unsigned char *known = memory_allocate_zeroed(unit->memory.account, (size_t)g->value_count);
        if (!known)
            return fail_memory(error);
        choose_in_graph(g, type, known);
        memory_free(known);
    }
    return SARD_OK;
}
