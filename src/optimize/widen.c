/* Makes a float16 or bfloat16 graph compute in float32. Each half value gets a float32 twin, and
 * each node that can reads the twins of its inputs. A Cast after the node gives the half value to
 * any reader that still needs it, and is dead between two widened nodes. The graph's own Casts to a
 * half type stay and still round, except those of a key-value cache. */
#include "ops/transformer/attention.h"
#include "ops/transformer/moe.h"
#include "optimize/rewrite.h"

static bool is_half(const value *v) {
    return v && v->facts.kind == SARD_KIND_TENSOR && type_in(v->facts.type, TYPES_HALF);
}

static bool is_typed_tensor(const value *v) {
    return v->facts.kind == SARD_KIND_TENSOR && v->facts.type != SARD_TYPE_UNKNOWN;
}

static bool is_result(const value *v) {
    for (const use *entry = v->uses; entry; entry = entry->next)
        if (entry->reader == entry->reader->owner->results)
            return true;
    return false;
}

/* Elements on their way from an input to an output gain nothing from being widened, nor do views of
 * them. A key-value cache goes this way: it grows in place only in its own type, and attention
 * reads it so. */
static bool passes_through(const node *n, const bool *is_fed) {
    bool moves = n->op->view || n->op->moved_inputs || n->op == &op_where;
    const value *source = moves ? n->inputs[n->op == &op_where] : NULL;
    return is_half(source) && is_fed[source->id] && (n->op->view || is_result(n->outputs[0]));
}

static bool leaves_in_float32(const value *v) {
    for (const use *entry = v->uses; entry; entry = entry->next)
        if (entry->reader->op == &op_cast &&
            entry->reader->outputs[0]->facts.type == SARD_FLOAT32 &&
            is_result(entry->reader->outputs[0]))
            return true;
    return false;
}

/* ATTENTION_KEY or ATTENTION_VALUE if this input of the node is the past of either, and else 0. */
static int cache_role(const node *n, int place) {
    for (int role = ATTENTION_KEY; n->op && is_attention(n) && role <= ATTENTION_VALUE; role++)
        if (place == attention_place(n, past_of(role)))
            return role;
    return 0;
}

/* Whether the value is the past of a key-value cache whose present is a float32 output. With
 * `or_part`, a Slice of the value counts too. */
static bool is_extended(const value *v, bool or_part) {
    for (const use *entry = v->uses; entry; entry = entry->next) {
        const node *n = entry->reader;
        int place = use_index(entry);
        int role = cache_role(n, place);
        if (role && role < n->output_count && leaves_in_float32(n->outputs[role]))
            return true;
        if (n->op == &op_concat && place == 0 && leaves_in_float32(n->outputs[0]))
            return true;
        if (or_part && n->op == &op_slice && is_extended(n->outputs[0], false))
            return true;
    }
    return false;
}

/* A cache has a batch, a length that varies, and at least one more axis. */
static bool is_shaped_like_a_cache(const tensor *facts) {
    for (int axis = 1; facts->rank >= 3 && axis < facts->rank; axis++)
        if (!dim_is_constant(facts->shape[axis]))
            return true;
    return false;
}

/* A cache that enters and leaves in float32 is not rounded, so that it can grow in place. */
static bool casts_cache_to_half(const node *n) {
    const value *x = n->op == &op_cast ? n->inputs[0] : NULL;
    return x && !x->producer && !x->is_constant && x->facts.type == SARD_FLOAT32 &&
           is_half(n->outputs[0]) && is_shaped_like_a_cache(&x->facts) &&
           is_extended(n->outputs[0], true);
}

/* Scatters are not widened: they change only a few elements, and a reduction rounds after each. */
static bool scatters(const op_definition *op) {
    return op == &op_scatter_elements || op == &op_scatter_nd || op == &op_tensor_scatter;
}

static bool can_widen(const node *n) {
    const op_definition *op = n->op;
    /* The type is part of what these mean. A plugin's operator is not in the registry. */
    if (op == &op_bit_cast || op == &op_quantize_linear || op->flags & OP_RANDOM ||
        op->input_types[0] & (KIND_SEQUENCE | KIND_NONE) || node_subgraph(n, 0) ||
        op_find(op->domain ? op->domain : "", op->name) != op || scatters(op))
        return false;
    for (int i = 0; i < n->input_count; i++)
        if (n->inputs[i] && !is_typed_tensor(n->inputs[i]))
            return false;
    for (int i = 0; i < n->output_count; i++)
        if (!is_typed_tensor(n->outputs[i]))
            return false;
    return true;
}

/* MoE reads its constant weights in their own type, which halves its memory traffic. */
static bool is_expert_weights(const node *n, int place) {
    for (int layer = 0; n->op == &op_moe && layer < MOE_LAYERS; layer++)
        if (place == moe_places_of(n)->weights[layer])
            return n->inputs[place]->is_constant;
    return false;
}

static void exchange_outputs(node *a, int index, node *b) {
    value *from_a = a->outputs[index];
    a->outputs[index] = b->outputs[0];
    b->outputs[0] = from_a;
    a->outputs[index]->producer = a;
    from_a->producer = b;
}

/* Casts an output of a widened node back to `type`. Its readers keep the value that they had. */
static sard_status cast_output_back(node *n, int index, sard_type type, value **twins,
                                    sard_error *error) {
    value *original = n->outputs[index];
    builder b = {.owner = n->owner, .before = n->next, .name = n->name, .error = error};
    value *added = build(&b, &op_cast, VALUES(original), WITH(SET_INT("to", type)));
    TRY(b.status);
    node *cast = added->producer;
    exchange_outputs(n, index, cast);
    tensor wide = original->facts;
    original->facts = added->facts;
    added->facts = wide;
    node_set_input(cast, 0, added);
    twins[original->id] = added;
    return SARD_OK;
}

static sard_status widen_node(node *n, value **twins, bool *is_fed, arena *scratch,
                              sard_error *error) {
    /* These take any type, so they need no twin to be made. */
    bool takes_either = n->op == &op_cast || n->op->flags & OP_READS_SHAPE;
    bool changed = n->op == &op_dequantize_linear && is_half(n->outputs[0]);
    if (changed && !node_set_attribute(n, (attribute)SET_INT("output_dtype", SARD_FLOAT32)))
        return fail_memory(error);
    builder b = builder_before(n, error);
    for (int i = 0; i < n->input_count; i++) {
        value *input = n->inputs[i];
        if (!is_half(input) || is_expert_weights(n, i) ||
            (takes_either && (!twins[input->id] || is_fed[input->id])))
            continue;
        int role = is_fed[input->id] ? cache_role(n, i) : 0;
        if (role && role < n->output_count)
            is_fed[n->outputs[role]->id] = true;
        if (role) /* attention keeps a cache in its own type */
            continue;
        if (!twins[input->id])
            twins[input->id] =
                build(&b, &op_cast, VALUES(input), WITH(SET_INT("to", SARD_FLOAT32)));
        TRY(b.status);
        node_set_input(n, i, twins[input->id]);
        changed = true;
    }
    if (!changed)
        return SARD_OK;
    sard_type *types = arena_array(scratch, (size_t)n->output_count, sizeof *types);
    if (!types)
        return fail_memory(error);
    for (int i = 0; i < n->output_count; i++)
        types[i] = n->outputs[i]->facts.type;
    TRY(n->op == &op_cast || n->op == &op_dequantize_linear ? node_refresh(n, error)
                                                            : node_resolve(n, error));
    for (int i = 0; n->owner && i < n->output_count; i++)
        if (n->outputs[i]->facts.type != types[i])
            TRY(cast_output_back(n, i, types[i], twins, error));
    return SARD_OK;
}

static sard_status widen_graph(graph *g, arena *scratch, sard_error *error) {
    /* By value id. Every half value that a node reads is older than this pass. */
    value **twins = arena_array(scratch, (size_t)g->value_count, sizeof(value *));
    /* By value id: whether it is one of the graph's inputs, or has only been moved from one. */
    bool *is_fed = arena_allocate(scratch, (size_t)g->value_count);
    if (!twins || !is_fed)
        return fail_memory(error);
    for (int i = 0; i < g->input_count; i++)
        is_fed[g->inputs[i]->id] = true;
    for (node *n = g->first, *next; n; n = next) {
        next = n->next;
        bool passes = passes_through(n, is_fed);
        for (int i = 0; passes && i < n->output_count; i++)
            is_fed[n->outputs[i]->id] = true;
        if (casts_cache_to_half(n))
            twins[n->outputs[0]->id] = n->inputs[0];
        else if (!passes && can_widen(n))
            TRY(widen_node(n, twins, is_fed, scratch, error));
        for (int i = 0; node_subgraph(n, i); i++)
            TRY(widen_graph(node_subgraph(n, i), scratch, error));
    }
    return SARD_OK;
}

sard_status widen_experts(rewriter *r, node *n) {
    if ((n->op != &op_moe && n->op != &op_qmoe) || !is_half(n->outputs[0]))
        return SARD_OK;
    value **inputs = arena_array(&r->scratch, (size_t)n->input_count, sizeof(value *));
    if (!inputs)
        return fail_memory(r->error);
    builder b = builder_before(n, r->error);
    for (int i = 0; i < n->input_count; i++) {
        bool widens = is_half(n->inputs[i]) && !is_expert_weights(n, i);
        inputs[i] = widens ? compose_cast(&b, n->inputs[i], SARD_FLOAT32) : n->inputs[i];
    }
    value *y;
    TRY(compose_like(&b, n, n->op, inputs, n->input_count, &y, 1));
    return replace_with_built(r, &b, n, compose_cast(&b, y, n->outputs[0]->facts.type));
}

bool computes_in_halves(const module *unit) {
    for (const graph *g = unit->graphs; g; g = g->next_in_module)
        for (const value *v = g->values; v; v = v->next_in_graph)
            if (v->producer && is_half(v))
                return true;
    return false;
}

sard_status widen_halves(module *unit, sard_error *error) {
    arena scratch = {.account = unit->memory.account};
    sard_status status = widen_graph(unit->main, &scratch, error);
    arena_destroy(&scratch);
    return status;
}
