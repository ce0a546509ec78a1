#include "fuse/epilogue.h"

#include "ops/core/registry.h"
#include "ops/core/resolve.h"

#include <math.h>

typedef struct epilogue_rule {
    const op_definition *op;
    epilogue_code code;
    int reversed_code; /* when the running value is the second input; -1 if it cannot be */
    float alpha, beta; /* unless the operator has attributes with these names */
} epilogue_rule;

static const epilogue_rule rules[] = {
    {&op_add, EPILOGUE_ADD, EPILOGUE_ADD},
    {&op_sub, EPILOGUE_SUBTRACT, EPILOGUE_SUBTRACT_FROM},
    {&op_mul, EPILOGUE_MULTIPLY, EPILOGUE_MULTIPLY},
    {&op_div, EPILOGUE_DIVIDE, EPILOGUE_DIVIDE_INTO},
    {&op_max, EPILOGUE_MAX, EPILOGUE_MAX},
    {&op_min, EPILOGUE_MIN, EPILOGUE_MIN},
    {&op_prelu, EPILOGUE_PRELU, -1},
    {&op_pow, EPILOGUE_POWER, EPILOGUE_POWER_OF},
    {&op_neg, EPILOGUE_SCALE, -1, -1},
    {&op_relu, EPILOGUE_CLAMP, -1, 0, INFINITY},
    {&op_clip, EPILOGUE_CLAMP, -1, -INFINITY, INFINITY},
    {&op_leaky_relu, EPILOGUE_LEAKY_RELU, -1},
    {&op_sigmoid, EPILOGUE_SIGMOID, -1},
    {&op_tanh, EPILOGUE_TANH, -1},
    {&op_gelu, EPILOGUE_GELU, -1},
    {&op_swish, EPILOGUE_SWISH, -1},
    {&op_hard_sigmoid, EPILOGUE_HARD_SIGMOID, -1},
    {&op_hard_swish, EPILOGUE_HARD_SWISH, -1},
    {&op_exp, EPILOGUE_EXP, -1},
    {&op_erf, EPILOGUE_ERF, -1},
    {&op_sqrt, EPILOGUE_SQRT, -1},
    {&op_reciprocal, EPILOGUE_RECIPROCAL, -1},
    {&op_abs, EPILOGUE_ABS, -1},
    {&op_round, EPILOGUE_ROUND, -1},
    {&op_floor, EPILOGUE_FLOOR, -1},
    {&op_ceil, EPILOGUE_CEIL, -1},
    {&op_sign, EPILOGUE_SIGN, -1},
    {&op_log, EPILOGUE_LOG, -1},
    {&op_sin, EPILOGUE_SIN, -1},
    {&op_cos, EPILOGUE_COS, -1},
    {&op_celu, EPILOGUE_CELU, -1},
    {&op_softplus, EPILOGUE_SOFTPLUS, -1},
    {&op_softsign, EPILOGUE_SOFTSIGN, -1},
    {&op_mish, EPILOGUE_MISH, -1},
    {&op_elu, EPILOGUE_ELU, -1, 0, 1},
    {&op_selu, EPILOGUE_ELU, -1},
};

static const epilogue_rule *rule_for(const op_definition *op) {
    for (const epilogue_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        if (rule->op == op)
            return rule;
    return NULL;
}

bool epilogue_knows(const op_definition *op) {
    return rule_for(op) != NULL;
}

/* Leaves `number` as it is for an input that is left out. */
static bool read_scalar(const value *v, float *number) {
    if (!v)
        return true;
    if (!v->facts.data || v->facts.is_symbolic || facts_count(&v->facts) != 1)
        return false;
    double exact = element_float64(v->facts.type, v->facts.data, 0);
    *number = (float)exact;
    return *number == exact;
}

/* Whether a Pow is a square or a cube. */
static bool describe_small_power(const node *n, epilogue_op *op) {
    float exponent = 0;
    const tensor *base = &n->inputs[0]->facts, *power = &n->inputs[1]->facts;
    if (!read_scalar(n->inputs[1], &exponent) || power->rank > max_i64(base->rank, 0))
        return false;
    if (exponent != 2 && exponent != 3)
        return false;
    op->code = exponent == 2 ? EPILOGUE_SQUARE : EPILOGUE_CUBE;
    return true;
}

bool epilogue_describe(const node *n, int running, epilogue_op *op) {
    return epilogue_describe_in(SARD_FLOAT32, n, running, op);
}

bool epilogue_describe_in(sard_type type, const node *n, int running, epilogue_op *op) {
    const epilogue_rule *rule = rule_for(n->op);
    if (!rule || running > (rule->reversed_code >= 0) || n->inputs[running]->facts.type != type ||
        n->outputs[0]->facts.type != type)
        return false;
    *op = (epilogue_op){.code = running ? rule->reversed_code : (int)rule->code,
                        .operand = -1,
                        .alpha = rule->alpha + node_float(n, "alpha"),
                        .beta = rule->beta + node_float(n, "beta")};
    if (op->code == EPILOGUE_POWER && describe_small_power(n, op))
        return true;
    if (op->code < EPILOGUE_SCALE) {
        op->operand = 1 - running;
        return n->input_count == 2 && n->inputs[op->operand]->facts.type == type;
    }
    if (n->op == &op_gelu && node_int(n, "approximate"))
        op->code = EPILOGUE_GELU_TANH;
    if (n->op == &op_selu)
        op->beta = node_float(n, "gamma");
    if (n->op == &op_clip)
        return read_scalar(node_input(n, 1), &op->alpha) &&
               read_scalar(node_input(n, 2), &op->beta);
    return true;
}

void epilogue_of_gemm(const node *n, epilogue *chain) {
    float alpha = node_float(n, "alpha"), beta = node_float(n, "beta");
    if (alpha != 1)
        chain->ops[chain->count++] =
            (epilogue_op){.code = EPILOGUE_SCALE, .operand = -1, .alpha = alpha};
    if (node_input(n, 2) && beta != 0)
        chain->ops[chain->count++] = (epilogue_op){
            .code = beta == 1 ? EPILOGUE_ADD : EPILOGUE_ADD_SCALED, .operand = 2, .alpha = beta};
}

/* Whether the facts prove that the result is larger. Otherwise the guard at bind decides. */
static bool surely_widens(const tensor *running, const tensor *result) {
    if (running->rank < 0 || result->rank < 0)
        return false;
    bool widens = running->rank != result->rank;
    for (int axis = 0; !widens && axis < result->rank; axis++)
        widens = running->shape[axis] == 1 && result->shape[axis] != 1;
    return widens;
}

static bool is_known_operator(const node *n) {
    return epilogue_knows(n->op);
}

/* Describes `next` as the chain's next operation and returns NULL, or says why it cannot be one. */
static const char *describe_next(const step *s, const node *next, epilogue *chain) {
    const value *running = step_last_node(s)->outputs[0];
    sard_type type = s->provider->device ? running->facts.type : SARD_FLOAT32;
    if (chain->count == MAX_EPILOGUE)
        return "the epilogue is full";
    if (running->facts.type != type || next->outputs[0]->facts.type != type)
        return "its type is not the one that the step computes in";
    if (!epilogue_describe_in(type, next, (int)(running->uses - next->uses),
                              &chain->ops[chain->count]))
        return "no epilogue operation takes these inputs";
    if (surely_widens(&running->facts, &next->outputs[0]->facts))
        return "it broadcasts the result to a larger shape";
    return NULL;
}

sard_status epilogue_extend(preparer *p, step *s, epilogue *chain) {
    const char *kind = s->kind->name;
    node *next;
    while ((next = fusible_reader(p, kind, step_last_node(s)->outputs[0], is_known_operator))) {
        const char *reason = describe_next(s, next, chain);
        if (reason)
            return decline_fusion(kind, next, reason);
        chain->ops[chain->count++].node = s->node_count;
        TRY(preparer_take(p, s, next));
    }
    return SARD_OK;
}
