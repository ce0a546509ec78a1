#include "fuse/integer_epilogue.h"

#include "ops/core/registry.h"
#include "ops/quantized/quantize.h"
#include "plan/bind/bind.h"

#include <math.h>

/* The free node that alone reads the first output of `n`, if it is this operator. Accepts NULL. */
static node *followed_by(const preparer *p, const node *n, const op_definition *op) {
    node *next = n ? preparer_follower(p, n->outputs[0]) : NULL;
    return next && next->op == op ? next : NULL;
}

static node *converted_by(const preparer *p, const node *n, const op_definition *op) {
    node *next = followed_by(p, n, op);
    return converts_bytes_per_tensor(next) && next->inputs[0] == n->outputs[0] ? next : NULL;
}

/* Of a node with two inputs, the one that `previous` does not make. */
static value *operand_of(const node *n, const node *previous) {
    return n->inputs[n->inputs[0] == previous->outputs[0]];
}

/* Takes the node into the step and notes its place there. Does nothing for NULL. */
static sard_status take(preparer *p, step *s, node *n, int32_t *place) {
    if (!n)
        return SARD_OK;
    *place = s->node_count;
    return preparer_take(p, s, n);
}

/* Whether the node's scale is known to be an ordinary positive number. Then the clamp can be part
 * of the saturation, and no sum is NaN. */
static bool has_plain_scale(const node *n) {
    const float *scale = n->inputs[1]->facts.data;
    return scale && *scale > 0x1p-100F && *scale < 0x1p100F;
}

/* The byte that is the node's zero point, or -1 when it is not known. */
static int zero_point_bits(const node *n) {
    const value *zero_point = node_input(n, 2);
    const uint8_t *bits = zero_point ? zero_point->facts.data : NULL;
    return bits ? *bits : zero_point ? -1 : 0;
}

static sard_status claim_residual(preparer *p, step *s, integer_epilogue_nodes *places) {
    node *own = converted_by(p, step_last_node(s), &op_dequantize_linear);
    node *add = followed_by(p, own, &op_add);
    if (!add)
        return SARD_OK;
    node *other = operand_of(add, own)->producer;
    if (!preparer_is_free(p, other) || other->op != &op_dequantize_linear ||
        !converts_bytes_per_tensor(other) || other->outputs[0]->use_count > 1)
        return decline_fusion(s->kind->name, add,
                              "its other input is not dequantized, with one scale, for it alone");
    epilogue_op limits;
    node *clamp = preparer_follower(p, add->outputs[0]);
    if (!clamp || clamp->inputs[0] != add->outputs[0] || !epilogue_describe(clamp, 0, &limits) ||
        limits.code != EPILOGUE_CLAMP || !(limits.alpha <= limits.beta))
        clamp = NULL;
    node *quantize = converted_by(p, clamp ? clamp : add, &op_quantize_linear);
    if (!quantize)
        return decline_fusion(s->kind->name, add, "its sum is not just quantized with one scale");
    if (!has_plain_scale(own) || !has_plain_scale(other) || !has_plain_scale(quantize) ||
        zero_point_bits(own) < 0 || zero_point_bits(own) != zero_point_bits(step_last_node(s)))
        return decline_fusion(s->kind->name, add, "a scale or zero point is unknown or unusual");
    places->low = clamp ? limits.alpha : -INFINITY;
    places->high = clamp ? limits.beta : INFINITY;
    places->residual = s->node_count;
    node *residual[] = {own, other, add, clamp, quantize};
    for (size_t i = 0; i < COUNT_OF(residual); i++)
        if (residual[i])
            TRY(preparer_take(p, s, residual[i]));
    return SARD_OK;
}

static bool casts_to_float32(const node *n) {
    return n->op == &op_cast && n->outputs[0]->facts.type == SARD_FLOAT32;
}

static bool quantizes(const node *n) {
    return n->op == &op_quantize_linear;
}

/* The Cast to int64 before a bias that could overflow an int32, if the total becomes a float32. */
static node *widening_cast(const preparer *p, const node *sums) {
    node *widen = followed_by(p, sums, &op_cast);
    const node *cast = followed_by(p, followed_by(p, widen, &op_add), &op_cast);
    return cast && casts_to_float32(cast) && widen->outputs[0]->facts.type == SARD_INT64 ? widen
                                                                                         : NULL;
}

sard_status integer_epilogue_claim(preparer *p, step *s, integer_epilogue_nodes *places) {
    TRY(take(p, s, widening_cast(p, step_last_node(s)), &places->widen));
    TRY(take(p, s, followed_by(p, step_last_node(s), &op_add), &places->bias));
    node *cast = fusible_reader(p, s->kind->name, step_last_node(s)->outputs[0], casts_to_float32);
    if (!cast)
        return SARD_OK;
    TRY(take(p, s, cast, &places->cast));
    TRY(epilogue_extend(p, s, &places->chain));
    node *quantize = fusible_reader(p, s->kind->name, step_last_node(s)->outputs[0], quantizes);
    if (!quantize)
        return SARD_OK;
    if (!converted_by(p, step_last_node(s), &op_quantize_linear))
        return decline_fusion(s->kind->name, quantize, "it does not make bytes with one scale");
    TRY(take(p, s, quantize, &places->quantize));
    return claim_residual(p, s, places);
}

const tensor *integer_epilogue_read_row(binder *b, const step *s, int place, int column_axis) {
    const tensor *sums = binder_peek(b, s->nodes[0]->outputs[0]);
    const value *v = operand_of(s->nodes[place], s->nodes[place - 1]);
    const tensor *given = binder_peek(b, v);
    int axis = column_axis - (sums->rank - given->rank);
    if (!tensor_same_shape(binder_peek(b, s->nodes[place]->outputs[0]), sums) ||
        tensor_count(given) != (axis < 0 ? 1 : given->shape[axis]))
        return NULL;
    return binder_read_dense(b, v);
}
