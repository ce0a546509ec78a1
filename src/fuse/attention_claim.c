/* Finds attention in a graph. Sizes are left to the guards of attention_bind. */
#include "fuse/attention.h"

#include "ops/core/registry.h"
#include "ops/core/resolve.h"
#include "ops/shape/reshape.h"
#include "ops/transformer/attention.h"

enum {
    MAX_LEAD = 7, /* nodes that lead to an operand */
    MAX_PATH = 20 /* nodes from the first MatMul on */
};

typedef struct path {
    node *nodes[MAX_PATH];
    int count;
} path;

static bool reshapes(const node *n) {
    return n->op->view == reshape_view;
}

static bool swaps_last_axes(const node *n) {
    if (n->op != &op_transpose)
        return false;
    int_list order = node_ints(n, "perm");
    bool swaps = order.count >= 2 && order.items[order.count - 1] == order.count - 2;
    for (int64_t axis = 0; axis < order.count - 2; axis++)
        swaps &= order.items[axis] == axis;
    return swaps;
}

int scaled_input(const node *n) {
    if (n->op != &op_mul && n->op != &op_div)
        return -1;
    if (facts_count(&n->inputs[1]->facts) == 1)
        return 0;
    return n->op == &op_mul && facts_count(&n->inputs[0]->facts) == 1 ? 1 : -1;
}

static bool widens_on_host(const preparer *p, const node *n) {
    return n->op == &op_cast && !p->provider->device &&
           type_in(n->inputs[0]->facts.type, TYPES_HALF);
}

/* The nodes that only scale, widen, transpose or reshape on the way to `v`, the last one first. */
static path find_lead(const preparer *p, const value *v, bool may_scale, bool may_widen) {
    path lead = {0};
    while (lead.count < MAX_LEAD && preparer_is_free(p, v->producer) && value_only_reader(v)) {
        node *n = v->producer;
        bool widens = may_widen && widens_on_host(p, n);
        int from = widens || reshapes(n) || swaps_last_axes(n) ? 0
                   : may_scale                                 ? scaled_input(n)
                                                               : -1;
        if (from < 0)
            break;
        may_widen &= !widens;
        may_scale &= !widens && n->op != &op_mul && n->op != &op_div;
        lead.nodes[lead.count++] = n;
        v = n->inputs[from];
    }
    return lead;
}

static const value *path_end(const path *found) {
    return found->nodes[found->count - 1]->outputs[0];
}

static bool is_softmax(const node *n) {
    return n->op == &op_softmax;
}

static bool is_matmul(const node *n) {
    return n->op == &op_mat_mul;
}

/* Extends the path with the only reader of its end, if that is wanted and takes it as input 0. */
static bool follow(const preparer *p, path *found, bool (*is_wanted)(const node *n)) {
    node *next = fusible_reader(p, "attention", path_end(found), is_wanted);
    if (!next || next->inputs[0] != path_end(found))
        return false;
    found->nodes[found->count++] = next;
    return true;
}

static bool follow_to_softmax(const preparer *p, path *found) {
    /* Two score operations are kept for the scales of the query and the key, and six nodes for the
     * rest. */
    for (int score_ops = 2; score_ops <= MAX_SCORE_OPS && found->count < MAX_PATH - 6;) {
        if (follow(p, found, is_softmax))
            return true;
        if (follow(p, found, reshapes))
            continue;
        const value *scores = path_end(found);
        node *next = preparer_follower(p, scores);
        epilogue_op op;
        if (!next ||
            (next->op != &op_where && !epilogue_describe_in(scores->facts.type, next,
                                                            (int)(scores->uses - next->uses), &op)))
            return false;
        found->nodes[found->count++] = next;
        score_ops++;
    }
    decline_fusion("attention", found->nodes[0], "too many nodes follow it before any Softmax");
    return false;
}

/* Where(IsNaN(weights), 0, weights), which is how PyTorch clears the rows that see no key. */
static bool follow_nan_test(const preparer *p, path *found) {
    const value *weights = path_end(found);
    for (const use *reading = weights->uses; weights->use_count == 2 && reading;
         reading = reading->next) {
        node *test = reading->reader;
        if (test->op != &op_is_nan || !preparer_is_free(p, test))
            continue;
        node *choice = preparer_follower(p, test->outputs[0]);
        if (!choice || choice->op != &op_where || choice->inputs[2] != weights)
            continue;
        const tensor *filler = &choice->inputs[1]->facts;
        if (!filler->data || facts_count(filler) != 1 ||
            element_float64(filler->type, filler->data, 0) != 0)
            return false;
        found->nodes[found->count++] = test;
        found->nodes[found->count++] = choice;
        return true;
    }
    return false;
}

/* A device keeps float16 as it is. */
static bool is_computed_in(const preparer *p, sard_type type) {
    return type == SARD_FLOAT32 || (type_in(type, TYPES_HALF) && p->provider->device);
}

/* The matmul step packs such a matrix ahead, which is faster. */
static bool has_constant_matrix(const node *matmul) {
    return matmul->inputs[1]->is_constant && matmul->inputs[1]->facts.rank <= 2;
}

/* The pattern's places count from the start of `core`. */
static sard_status add_step(preparer *p, const step_kind *kind, const path leads[3],
                            const path *core, attention_pattern pattern) {
    node *nodes[3 * MAX_LEAD + MAX_PATH];
    int count = 0;
    for (int role = 0; role < 3; role++) {
        for (int i = leads[role].count - 1; i >= 0; i--)
            nodes[count++] = leads[role].nodes[i];
        pattern.starts[role + 1] = count;
    }
    pattern.softmax += count;
    pattern.second_matmul += count;
    for (int i = 0; i < core->count; i++)
        nodes[count++] = core->nodes[i];

    step *s = preparer_add_step(p, kind, nodes[0], sizeof pattern);
    if (!s)
        return fail_memory(p->error);
    *(attention_pattern *)s->parameters = pattern;
    for (int i = 1; i < count; i++)
        TRY(preparer_take(p, s, nodes[i]));
    return SARD_OK;
}

static sard_status claim_spelled_out(preparer *p, const step_kind *kind, node *first) {
    path found = {{first}, 1};
    if (has_constant_matrix(first) || !follow_to_softmax(p, &found))
        return SARD_OK;
    int softmax = found.count - 1;
    int64_t axis = node_int(found.nodes[softmax], "axis"), rank = path_end(&found)->facts.rank;
    if (rank >= 0 && axis != -1 && axis != rank - 1)
        return decline_fusion("attention", first, "the Softmax is not over the last axis");
    bool clears_nan = follow_nan_test(p, &found);
    follow(p, &found, reshapes);
    int second = found.count;
    if (!follow(p, &found, is_matmul) || has_constant_matrix(found.nodes[second]))
        return decline_fusion("attention", first, "the Softmax does not lead to a MatMul alone");
    if (!is_computed_in(p, first->outputs[0]->facts.type) ||
        !is_computed_in(p, path_end(&found)->facts.type))
        return decline_fusion("attention", first, "there is no kernel for its type");
    follow(p, &found, reshapes);

    const path leads[3] = {find_lead(p, first->inputs[0], true, false),
                           find_lead(p, first->inputs[1], true, true),
                           find_lead(p, found.nodes[second]->inputs[1], false, true)};
    return add_step(p, kind, leads, &found,
                    (attention_pattern){.softmax = softmax,
                                        .second_matmul = second,
                                        .zeroes = clears_nan ? ZEROES_NAN_ROWS : ZEROES_NO_ROWS});
}

static bool can_cache_in(const preparer *p, sard_type type, sard_type computed) {
    return type == computed || (!p->provider->device && type_in(type, TYPES_HALF));
}

/* Returns NULL for an attention operator that the step can take. */
static const char *why_not_operator(const preparer *p, const node *n) {
    const value *mask = attention_input(n, ATTENTION_MASK);
    const value *values = attention_input(n, ATTENTION_VALUE);
    sard_type type = n->inputs[ATTENTION_QUERY]->facts.type;
    bool is_grouped = n->op == &op_group_query_attention;
    bool has_types = is_computed_in(p, type) && (!values || values->facts.type == type) &&
                     (!mask || mask->facts.type == type || mask->facts.type == SARD_BOOL);
    for (int role = ATTENTION_KEY; role <= ATTENTION_VALUE; role++) {
        const value *past = attention_input(n, past_of(role));
        sard_type held = past ? past->facts.type : type;
        has_types &=
            can_cache_in(p, held, type) || (is_grouped && !p->provider->device &&
                                            type_in(held, TYPE(INT8) | TYPE(UINT8) | TYPES_FLOAT8));
    }
    if (!has_types)
        return "there is no kernel for its types";
    if (p->provider->device && ((const attention_parameters *)n->parameters)->evicts)
        return "its cache evicts";
    if (!is_grouped && attention_input(n, ATTENTION_PAST_KEY) && n->output_count < 3)
        return "it has past keys but no outputs for the present ones";
    return n->output_count > ATTENTION_SCORES && n->outputs[ATTENTION_SCORES]->use_count > 0
               ? "its scores are read"
               : NULL;
}

/* The TensorScatter that writes the cache `v` along its slots, if only the caller and one node read
 * that. The step then runs in that node's place. */
static node *find_scatter(const preparer *p, const value *v, sard_type computed) {
    node *n = v->producer;
    if (!preparer_is_free(p, n) || n->op != &op_tensor_scatter || node_int(n, "mode") != 0 ||
        !can_cache_in(p, v->facts.type, computed))
        return NULL;
    int64_t axis = node_int(n, "axis"), readers = 0;
    for (const use *entry = v->uses; entry; entry = entry->next)
        readers += entry->reader != n->owner->results;
    return readers == 1 && (axis == -2 || (axis > 0 && axis == v->facts.rank - 2)) ? n : NULL;
}

static void find_cache_leads(const preparer *p, const node *n, path leads[3]) {
    node *scatters[3] = {0};
    for (int role = ATTENTION_KEY; role <= ATTENTION_VALUE; role++) {
        const value *v = n->inputs[role];
        if (preparer_is_free(p, v->producer) && widens_on_host(p, v->producer) &&
            value_only_reader(v)) {
            leads[role] = (path){{v->producer}, 1};
            v = v->producer->inputs[0];
        }
        scatters[role] = find_scatter(p, v, n->inputs[ATTENTION_QUERY]->facts.type);
    }
    const node *keys = scatters[ATTENTION_KEY], *values = scatters[ATTENTION_VALUE];
    if (!keys || !values || node_input(keys, 2) != node_input(values, 2))
        return;
    for (int role = ATTENTION_KEY; role <= ATTENTION_VALUE; role++)
        leads[role].nodes[leads[role].count++] = scatters[role];
}

static sard_status claim_operator(preparer *p, const step_kind *kind, node *n) {
    const char *reason = why_not_operator(p, n);
    if (reason)
        return decline_fusion("attention", n, reason);
    path leads[3] = {0};
    if (p->fuses && n->op != &op_group_query_attention && n->output_count == 1)
        find_cache_leads(p, n, leads);
    return add_step(p, kind, leads, &(path){{n}, 1}, (attention_pattern){0});
}

sard_status attention_claim(preparer *p, const step_kind *kind, node *n) {
    if (n->op == &op_mat_mul)
        return claim_spelled_out(p, kind, n);
    return is_attention(n) ? claim_operator(p, kind, n) : SARD_OK;
}
