/* Mathematical functions and tests of one element. */
#include "ops/elementwise/unary.h"

#include "ops/core/builder.h"
#include "ops/core/registry.h"
#include "ops/elementwise/blocks.h"

#include <math.h>

static const char *unary_block(const block *part) {
    const unary_rule *rule = part->call->node->op->detail;
    sard_type type = part->call->inputs[0]->type;
    bool as_reals = !rule->integer || type_is_float(type);
    lanes x;
    block_read(part, 0, as_reals, &x);
    int64_t count = part->count;
    if (!as_reals)
        for (int64_t i = 0; i < count; i++)
            x.integer[i] = rule->integer(x.integer[i], type_in(type, TYPES_SIGNED));
    else if (rule->real)
        for (int64_t i = 0; i < count; i++)
            x.real[i] = rule->real(x.real[i]);
    else
        for (int64_t i = 0; i < count; i++)
            x.real[i] = rule->with_parameters(x.real[i], part->call->parameters);
    block_write(part, as_reals, &x);
    return NULL;
}

sard_status unary_compute(const op_call *call) {
    return map_blocks(call, unary_block);
}

const op_definition op_acos = {UNARY("Acos", 7, TYPES_FLOAT, .real = acos)};
const op_definition op_acosh = {UNARY("Acosh", 9, TYPES_FLOAT, .real = acosh)};
const op_definition op_asin = {UNARY("Asin", 7, TYPES_FLOAT, .real = asin)};
const op_definition op_asinh = {UNARY("Asinh", 9, TYPES_FLOAT, .real = asinh)};
const op_definition op_atan = {UNARY("Atan", 7, TYPES_FLOAT, .real = atan)};
const op_definition op_atanh = {UNARY("Atanh", 9, TYPES_FLOAT, .real = atanh)};
const op_definition op_ceil = {UNARY("Ceil", 1, TYPES_FLOAT, .real = ceil)};
const op_definition op_cos = {UNARY("Cos", 7, TYPES_FLOAT, .real = cos)};
const op_definition op_cosh = {UNARY("Cosh", 9, TYPES_FLOAT, .real = cosh)};
const op_definition op_exp = {UNARY("Exp", 1, TYPES_FLOAT, .real = exp)};
const op_definition op_floor = {UNARY("Floor", 1, TYPES_FLOAT, .real = floor)};
const op_definition op_log = {UNARY("Log", 1, TYPES_FLOAT, .real = log)};
const op_definition op_round = {UNARY("Round", 11, TYPES_FLOAT, .real = nearbyint)};
const op_definition op_sin = {UNARY("Sin", 7, TYPES_FLOAT, .real = sin)};
const op_definition op_sinh = {UNARY("Sinh", 9, TYPES_FLOAT, .real = sinh)};
const op_definition op_sqrt = {UNARY("Sqrt", 1, TYPES_FLOAT, .real = sqrt)};
const op_definition op_tan = {UNARY("Tan", 7, TYPES_FLOAT, .real = tan)};
const op_definition op_tanh = {UNARY("Tanh", 1, TYPES_FLOAT, .real = tanh)};

/* Only its first version takes integers. */
static sard_status erf_upgrade(builder *b, node *n) {
    sard_type type = n->input_count == 1 && n->inputs[0] ? n->inputs[0]->facts.type : 0;
    if (n->opset >= 13 || n->output_count != 1 || !type_in(type, TYPES_INTEGER))
        return SARD_OK;
    value *x = build(b, &op_cast, n->inputs, 1, WITH(SET_INT("to", SARD_FLOAT64)));
    value *y = BUILD(b, op_erf, x);
    return build_replace(b, n, build(b, &op_cast, &y, 1, WITH(SET_INT("to", type))));
}

const op_definition op_erf = {UNARY("Erf", 9, TYPES_FLOAT, .real = erf), .upgrade = erf_upgrade};

static double reciprocal(double x) {
    return 1 / x;
}

const op_definition op_reciprocal = {UNARY("Reciprocal", 1, TYPES_FLOAT, .real = reciprocal)};

static double negate_real(double x) {
    return -x;
}

static int64_t negate_integer(int64_t x, bool is_signed) {
    (void)is_signed;
    return (int64_t)(0 - (uint64_t)x);
}

const op_definition op_neg = {
    UNARY("Neg", 1, TYPES_FLOAT | TYPES_SIGNED, .real = negate_real, .integer = negate_integer)};

static int64_t absolute_integer(int64_t x, bool is_signed) {
    return is_signed && x < 0 ? negate_integer(x, true) : x;
}

const op_definition op_abs = {
    UNARY("Abs", 1, TYPES_NUMERIC, .real = fabs, .integer = absolute_integer)};

static double sign(double x) {
    return isnan(x) ? x : (x > 0) - (x < 0);
}

const op_definition op_sign = {UNARY("Sign", 9, TYPES_NUMERIC, .real = sign)};

static const char *not_block(const block *part) {
    const uint8_t *x = part->inputs[0];
    uint8_t *y = part->output;
    for (int64_t i = 0, count = part->count; i < count; i++)
        y[i] = !x[i];
    return NULL;
}

static sard_status not_compute(const op_call *call) {
    return map_blocks(call, not_block);
}

const op_definition op_not = {
    .name = "Not",
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPE(BOOL)},
    .flags = OP_ANY_RANK,
    .rows = ROWS_EACH_ELEMENT,
    .infer = op_infer_same,
    .compute = not_compute,
};

static int64_t bitwise_not(int64_t x, bool is_signed) {
    (void)is_signed;
    return ~x;
}

const op_definition op_bitwise_not = {
    UNARY("BitwiseNot", 18, TYPES_INTEGER, .integer = bitwise_not)};

static double is_nan(double x) {
    return isnan(x) != 0;
}

const op_definition op_is_nan = {
    UNARY("IsNaN", 9, TYPES_FLOAT | TYPES_FLOAT8, .real = is_nan),
    .output_types = {TYPE(BOOL)},
};

typedef struct is_inf_parameters {
    int64_t detect_negative, detect_positive;
} is_inf_parameters;

static const attribute_rule is_inf_attributes[] = {
    RULE(is_inf_parameters, detect_negative, INT, .integer = 1),
    RULE(is_inf_parameters, detect_positive, INT, .integer = 1),
    {0},
};

static double is_inf(double x, const void *parameters) {
    const is_inf_parameters *given = parameters;
    return isinf(x) && (x < 0 ? given->detect_negative : given->detect_positive);
}

const op_definition op_is_inf = {
    UNARY("IsInf", 10, TYPES_FLOAT | TYPES_FLOAT8, .with_parameters = is_inf),
    .output_types = {TYPE(BOOL)},
    .attributes = is_inf_attributes,
};
