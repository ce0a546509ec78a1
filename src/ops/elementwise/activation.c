/* Activation functions. Each comparison is written so that NaN passes through. */
#include "ops/core/builder.h"
#include "ops/elementwise/unary.h"

#include <math.h>

typedef struct activation_parameters {
    float alpha, beta, gamma, bias, lambd;
    int approximate; /* Gelu's: 1 for the tanh form */
} activation_parameters;

#define SETTING(field, fallback) RULE(activation_parameters, field, FLOAT, .real = (fallback))
#define SETTINGS(...)                                                                              \
    .attributes = (const attribute_rule[]) {                                                       \
        __VA_ARGS__, {                                                                             \
            0                                                                                      \
        }                                                                                          \
    }

static double alpha_of(const void *parameters) {
    return ((const activation_parameters *)parameters)->alpha;
}

static double relu(double x) {
    return x < 0 ? 0 : x;
}

static int64_t relu_integer(int64_t x, bool is_signed) {
    (void)is_signed;
    return max_i64(x, 0);
}

const op_definition op_relu = {
    UNARY("Relu", 1, TYPES_FLOAT | TYPES_SIGNED, .real = relu, .integer = relu_integer)};

static double leaky_relu(double x, const void *parameters) {
    return x < 0 ? alpha_of(parameters) * x : x;
}

const op_definition op_leaky_relu = {
    UNARY("LeakyRelu", 1, TYPES_FLOAT, .with_parameters = leaky_relu),
    SETTINGS(SETTING(alpha, 0.01F))};

/* NaN does not pass through here: the specification gives 0 for all that is not above alpha. */
static double thresholded_relu(double x, const void *parameters) {
    return x > alpha_of(parameters) ? x : 0;
}

const op_definition op_thresholded_relu = {
    UNARY("ThresholdedRelu", 10, TYPES_FLOAT, .with_parameters = thresholded_relu),
    SETTINGS(SETTING(alpha, 1))};

static double elu(double x, const void *parameters) {
    return x < 0 ? alpha_of(parameters) * expm1(x) : x;
}

const op_definition op_elu = {UNARY("Elu", 1, TYPES_FLOAT, .with_parameters = elu),
                              SETTINGS(SETTING(alpha, 1))};

static double selu(double x, const void *parameters) {
    return ((const activation_parameters *)parameters)->gamma * elu(x, parameters);
}

/* The first version's defaults have fewer digits. */
static sard_status selu_upgrade(builder *b, node *n) {
    static const attribute defaults[] = {SET_FLOAT("alpha", 1.6732F), SET_FLOAT("gamma", 1.0507F)};
    for (size_t i = 0; n->opset < 6 && i < COUNT_OF(defaults); i++)
        if (!node_attribute(n, defaults[i].name) && !node_set_attribute(n, defaults[i]))
            return fail_memory(b->error);
    return SARD_OK;
}

const op_definition op_selu = {
    UNARY("Selu", 1, TYPES_FLOAT, .with_parameters = selu),
    SETTINGS(SETTING(alpha, 1.67326319F), SETTING(gamma, 1.05070102F)),
    .upgrade = selu_upgrade,
};

static double celu(double x, const void *parameters) {
    return x < 0 ? alpha_of(parameters) * expm1(x / alpha_of(parameters)) : x;
}

const op_definition op_celu = {UNARY("Celu", 12, TYPES_FLOAT, .with_parameters = celu),
                               SETTINGS(SETTING(alpha, 1))};

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

const op_definition op_sigmoid = {UNARY("Sigmoid", 1, TYPES_FLOAT, .real = sigmoid)};

static double swish(double x, const void *parameters) {
    return x * sigmoid(alpha_of(parameters) * x);
}

const op_definition op_swish = {UNARY("Swish", 24, TYPES_FLOAT, .with_parameters = swish),
                                SETTINGS(SETTING(alpha, 1))};

static double clamp_to_unit(double x) {
    return x > 1 ? 1 : relu(x);
}

static double hard_sigmoid(double x, const void *parameters) {
    const activation_parameters *given = parameters;
    return clamp_to_unit(given->alpha * x + given->beta);
}

const op_definition op_hard_sigmoid = {
    UNARY("HardSigmoid", 1, TYPES_FLOAT, .with_parameters = hard_sigmoid),
    SETTINGS(SETTING(alpha, 0.2F), SETTING(beta, 0.5F))};

static double hard_swish(double x) {
    return x * clamp_to_unit(x / 6 + 0.5);
}

const op_definition op_hard_swish = {UNARY("HardSwish", 14, TYPES_FLOAT, .real = hard_swish)};

static double softplus(double x) {
    return relu(x) + log1p(exp(-fabs(x)));
}

const op_definition op_softplus = {UNARY("Softplus", 1, TYPES_FLOAT, .real = softplus)};

static double softsign(double x) {
    return x / (1 + fabs(x));
}

const op_definition op_softsign = {UNARY("Softsign", 1, TYPES_FLOAT, .real = softsign)};

static double mish(double x) {
    return x * tanh(softplus(x));
}

const op_definition op_mish = {UNARY("Mish", 18, TYPES_FLOAT, .real = mish)};

/* erfc(-u) is 1 + erf(u), and sigmoid(2u) is (1 + tanh(u)) / 2, without the cancellation. */
static double gelu(double x, const void *parameters) {
    if (!((const activation_parameters *)parameters)->approximate)
        return 0.5 * x * erfc(-x * M_SQRT1_2);
    return x * sigmoid(M_SQRT2 * M_2_SQRTPI * (x + 0.044715 * x * x * x));
}

const op_definition op_gelu = {
    UNARY("Gelu", 20, TYPES_FLOAT, .with_parameters = gelu),
    SETTINGS(RULE(activation_parameters, approximate, STRING, .choices = "none|tanh"))};

/* As with ThresholdedRelu, NaN is neither below nor above, and gives 0. */
static double shrink(double x, const void *parameters) {
    const activation_parameters *given = parameters;
    return x < -given->lambd ? x + given->bias : x > given->lambd ? x - given->bias : 0;
}

const op_definition op_shrink = {UNARY("Shrink", 9, TYPES_NUMERIC, .with_parameters = shrink),
                                 SETTINGS(SETTING(bias, 0), SETTING(lambd, 0.5F))};
