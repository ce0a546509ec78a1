/* Activations that exporters spell out. Each has the form outer(x, gate(inner(x))), where the gate
 * is one operator, and the other two are polynomials. */
#include "optimize/polynomial.h"

#include <math.h>

/* How many arithmetic nodes may lie before the gate, and after it. */
#define MAX_BEFORE 6
#define MAX_AFTER 4

#define SQRT_2_OVER_PI 0.79788456080286536

/* outer(x, gate(inner(x))) becomes the operator `result` with these attributes. */
typedef struct form {
    const op_definition *gate;
    polynomial inner, outer;
    const op_definition *result;
    const attribute *attributes;
} form;

static const attribute tanh_approximation[] = {SET_TEXT("approximate", "tanh"), {0}};

static const form forms[] = {
    {&op_erf, {{{0, M_SQRT1_2}}}, {{{0, 0.5}, {0, 0.5}}}, &op_gelu},
    /* Gelu, written with erfc. */
    {&op_erf, {{{0, -M_SQRT1_2}}}, {{{0, 0.5}, {0, -0.5}}}, &op_gelu},
    {&op_tanh,
     {{{0, SQRT_2_OVER_PI, 0, SQRT_2_OVER_PI * 0.044715}}},
     {{{0, 0.5}, {0, 0.5}}},
     &op_gelu,
     tanh_approximation},
    /* Here the gate is Tanh(Softplus). */
    {&op_softplus, {{{0, 1}}}, {{{0}, {0, 1}}}, &op_mish},
    /* Swish, where the inner polynomial may have any slope. */
    {&op_sigmoid, {{{0, 1}}}, {{{0}, {0, 1}}}, &op_swish},
    {&op_hard_sigmoid, {{{0, 1}}}, {{{0}, {0, 1}}}, &op_hard_swish},
    {&op_clip, {{{3, 1}}}, {{{0}, {0, 1.0 / 6}}}, &op_hard_swish},
};

/* The relative tolerance for a coefficient, which may be made of two rounded constants. */
static double tolerance_of(sard_type type) {
    return type == SARD_FLOAT32 ? 1e-6 : type == SARD_FLOAT16 ? 0x1p-10 : 0x1p-7;
}

static bool is_scalar_equal(const value *v, double expected) {
    return is_filled_with(v, expected) && tensor_count(&v->facts) == 1;
}

/* The gate's result, or NULL if its settings are not the formula's. */
static const value *gate_output(const node *gate) {
    if (gate->op == &op_softplus) {
        const node *squashed = only_read_by(gate->outputs[0], &op_tanh);
        return squashed ? squashed->outputs[0] : NULL;
    }
    if (gate->op == &op_clip &&
        !(is_scalar_equal(node_input(gate, 1), 0) && is_scalar_equal(node_input(gate, 2), 6)))
        return NULL;
    if (gate->op == &op_hard_sigmoid &&
        !(fabs(node_float(gate, "alpha") * 6.0 - 1) <= tolerance_of(SARD_FLOAT32) &&
          node_float(gate, "beta") == 0.5F))
        return NULL;
    return gate->outputs[0];
}

/* The node after the gate that completes the form, or NULL. */
static node *find_end(const form *wanted, const value *x, const value *gated) {
    const value *v = gated;
    for (int step = 0; step < MAX_AFTER && is_arithmetic(value_only_reader(v)); step++) {
        polynomial outer;
        v = value_only_reader(v)->outputs[0];
        if (!polynomial_read(v, x, gated, &outer))
            return NULL;
        if (polynomial_matches(&outer, &wanted->outer, tolerance_of(x->facts.type)))
            return v->producer;
    }
    return NULL;
}

static value *varying_input(const value *v) {
    const node *n = v->producer;
    return is_arithmetic(n) ? node_input(n, n->inputs[0]->is_constant) : NULL;
}

/* Tries each value on the way to the gate as x. */
static sard_status try_form(rewriter *r, node *gate, const value *gated, const form *wanted) {
    value *x = gate->inputs[0];
    for (int step = 0; x && step <= MAX_BEFORE; step++, x = varying_input(x)) {
        polynomial inner, expected = wanted->inner;
        if (x->facts.type != gated->facts.type ||
            !polynomial_read(gate->inputs[0], x, NULL, &inner))
            continue;
        if (wanted->result == &op_swish)
            expected.terms[0][1] = inner.terms[0][1];
        node *end = polynomial_matches(&inner, &expected, tolerance_of(x->facts.type))
                        ? find_end(wanted, x, gated)
                        : NULL;
        if (!end)
            continue;
        builder b = builder_before(end, r->error);
        const attribute *slope = WITH(SET_FLOAT("alpha", (float)inner.terms[0][1]));
        value *fused = build(&b, wanted->result, VALUES(x),
                             wanted->result == &op_swish ? slope : wanted->attributes);
        return replace_with_built(r, &b, end, fused);
    }
    return SARD_OK;
}

static bool is_gate(const node *n) {
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (n->op == forms[i].gate)
            return true;
    return false;
}

sard_status fuse_activation(rewriter *r, node *n) {
    if (!is_gate(n))
        return SARD_OK;
    if (!type_in(n->outputs[0]->facts.type, TYPE(FLOAT32) | TYPES_HALF))
        return decline(r, "the standard operators' constants are too coarse for its type");
    const value *gated = gate_output(n);
    if (!gated)
        return decline(r, "its settings are not those of an activation");
    for (size_t i = 0; n->owner && i < COUNT_OF(forms); i++)
        if (n->op == forms[i].gate)
            TRY(try_form(r, n, gated, &forms[i]));
    return n->owner
               ? decline(r, "the arithmetic around it is no activation's, or has other readers")
               : SARD_OK;
}
