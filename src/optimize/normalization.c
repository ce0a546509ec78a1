/* LayerNormalization and RMSNormalization, as exporters spell them out:
 *
 *     d / Sqrt(ReduceMean(d * d) + epsilon) * scale + bias
 *
 * where d is x, or x - ReduceMean(x). The rewrite starts from the mean of the squares. */
#include "ops/reduce/reduce.h"
#include "optimize/rewrite.h"

typedef struct normalization {
    value *x, *deviation;
    value *mean; /* NULL for RMSNormalization */
    value *scale, *bias;
    int axis;
    double epsilon;
    node *end;
} normalization;

/* The first axis of a ReduceMean that covers all the axes from there on and keeps them; else -1. */
static int first_reduced_axis(const node *n) {
    const value *axes = node_input(n, 1);
    const tensor *x = &n->inputs[0]->facts;
    if (x->rank < 1 || n->outputs[0]->facts.rank != x->rank || (axes && !is_known(axes)))
        return -1;
    op_call call = {.node = n,
                    .parameters = n->parameters,
                    .inputs = (const tensor *[]){x, axes ? &axes->facts : NULL},
                    .input_count = n->input_count};
    uint32_t mask;
    if (reduce_axes(&call, &mask) != SARD_OK || mask == 0)
        return -1;
    int first = __builtin_ctz(mask);
    return mask == (1U << x->rank) - (1U << first) ? first : -1;
}

static value *squared_value(const value *square) {
    const node *n = square->producer;
    if (made_by(square, &op_mul) && n->inputs[0] == n->inputs[1])
        return n->inputs[0];
    return made_by(square, &op_pow) && is_scalar(n->inputs[1], n->inputs[0], 2) ? n->inputs[0]
                                                                                : NULL;
}

/* Follows the variance to 1 / Sqrt(variance). With `*divides`, it stops at the root itself. */
static value *find_factor(value *variance, bool *divides) {
    *divides = false;
    const node *power = only_read_by(variance, &op_pow);
    if (power && is_scalar(power->inputs[1], variance, -0.5))
        return power->outputs[0];
    bool is_root = power && is_scalar(power->inputs[1], variance, 0.5);
    const node *root = is_root ? power : only_read_by(variance, &op_sqrt);
    const node *next = root ? value_only_reader(root->outputs[0]) : NULL;
    if (!next)
        return NULL;
    if (next->op == &op_reciprocal ||
        (next->op == &op_div && is_scalar(next->inputs[0], variance, 1)))
        return next->outputs[0];
    *divides = true;
    return root->outputs[0];
}

/* Whether a value has the normalised axes' constant shape, after any leading sizes of 1. */
static bool covers_axes(const normalization *found, const value *v) {
    const tensor *x = &found->x->facts, *own = &v->facts;
    if (own->type != x->type || facts_count(own) < 0 || own->rank > x->rank ||
        own->rank < x->rank - found->axis)
        return false;
    for (int axis = x->rank - own->rank, i = 0; i < own->rank; i++, axis++)
        if (own->shape[i] != (axis < found->axis ? 1 : x->shape[axis]))
            return false;
    return true;
}

/* Moves the end past a Mul or Add, and returns its other input; NULL if there is no such node. */
static value *absorb(normalization *found, const op_definition *op) {
    const value *y = found->end->outputs[0];
    node *next = only_read_by(y, op);
    if (!next || !covers_axes(found, other_input(next, y)))
        return NULL;
    found->end = next;
    return other_input(next, y);
}

static bool match_plain(normalization *found, const value *factor, bool divides) {
    node *end = only_read_by(factor, divides ? &op_div : &op_mul);
    if (!end || other_input(end, factor) != found->deviation ||
        (divides && end->inputs[1] != factor))
        return false;
    found->end = end;
    found->scale = absorb(found, &op_mul);
    found->bias = found->mean ? absorb(found, &op_add) : NULL;
    return true;
}

/* Returns the Mul of `v` and `operand`, if that is one of exactly two readers of `v`. */
static node *mul_by(const value *v, const value *operand) {
    for (const use *entry = v->uses; v->use_count == 2 && entry; entry = entry->next)
        if (entry->reader->op == &op_mul && other_input(entry->reader, v) == operand)
            return entry->reader;
    return NULL;
}

/* TensorFlow's order: x * k + (bias - mean * k), where k = factor * scale. */
static bool match_distributed(normalization *found, const value *factor) {
    const node *scaled = only_read_by(factor, &op_mul);
    if (!found->mean || !scaled)
        return false;
    const node *of_x = mul_by(scaled->outputs[0], found->x),
               *of_mean = mul_by(scaled->outputs[0], found->mean);
    const node *shift = of_mean ? only_read_by(of_mean->outputs[0], &op_sub) : NULL;
    if (!of_x || !shift || shift->inputs[1] != of_mean->outputs[0])
        return false;
    found->end = only_read_by(shift->outputs[0], &op_add);
    found->scale = other_input(scaled, factor);
    found->bias = shift->inputs[0];
    return found->end && found->end == value_only_reader(of_x->outputs[0]) &&
           covers_axes(found, found->scale) && covers_axes(found, found->bias);
}

static void find_mean(normalization *found) {
    const node *difference = made_by(found->deviation, &op_sub);
    const node *mean = difference ? made_by(difference->inputs[1], &op_reduce_mean) : NULL;
    bool is_centred =
        mean && mean->inputs[0] == difference->inputs[0] && first_reduced_axis(mean) == found->axis;
    found->x = is_centred ? mean->inputs[0] : found->deviation;
    found->mean = is_centred ? mean->outputs[0] : NULL;
}

/* Providers have their fast paths for a scale and bias of exactly the normalised axes' shape. */
static value *fit_to_axes(builder *b, const normalization *found, value *v) {
    const tensor *x = &found->x->facts;
    int rank = x->rank - found->axis;
    if (!v || v->facts.rank == rank)
        return v;
    return compose_reshape(b, v, build_ints(b, x->shape + found->axis, rank));
}

static value *build_unit_scale(builder *b, const normalization *found) {
    const tensor *x = &found->x->facts;
    tensor axes = {0};
    tensor_set_shape(&axes, x->rank - found->axis, x->shape + found->axis);
    value *one = build_scalar(b, x->type, 1);
    return facts_count(&axes) < 0 ? one
                                  : BUILD(b, op_expand, one, build_ints(b, axes.shape, axes.rank));
}

static sard_status replace_normalization(rewriter *r, const normalization *found) {
    builder b = builder_before(found->end, r->error);
    value *inputs[] = {
        found->x, found->scale ? fit_to_axes(&b, found, found->scale) : build_unit_scale(&b, found),
        fit_to_axes(&b, found, found->bias)};
    value *y = build(&b, found->mean ? &op_layer_normalization : &op_rms_normalization, inputs,
                     found->bias ? 3 : 2,
                     WITH(SET_INT("axis", found->axis - found->x->facts.rank),
                          SET_FLOAT("epsilon", (float)found->epsilon)));
    return replace_with_built(r, &b, found->end, y);
}

sard_status fuse_normalization(rewriter *r, node *n) {
    normalization found = {.deviation =
                               n->op == &op_reduce_mean ? squared_value(n->inputs[0]) : NULL};
    if (!found.deviation)
        return SARD_OK;
    /* In half precision the squares may overflow, which the fused operators would hide. */
    if (found.deviation->facts.type != SARD_FLOAT32)
        return decline(r, "the type is not float32");
    if ((found.axis = first_reduced_axis(n)) < 0)
        return decline(r, "it does not reduce and keep the last axes");
    const node *sum = only_read_by(n->outputs[0], &op_add);
    if (!sum || !read_scalar(other_input(sum, n->outputs[0]), found.deviation, &found.epsilon) ||
        !(found.epsilon >= 0))
        return decline(r, "its only reader does not add a constant epsilon");
    find_mean(&found);
    bool divides;
    const value *factor = find_factor(sum->outputs[0], &divides);
    if (!factor ||
        !(match_plain(&found, factor, divides) || (!divides && match_distributed(&found, factor))))
        return decline(r,
                       "the root of the variance does not just divide the value that was squared");
    return replace_normalization(r, &found);
}
