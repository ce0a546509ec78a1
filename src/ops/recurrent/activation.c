#include "ops/recurrent/activation.h"

#include "base/text.h"

#include <math.h>

static const struct {
    const char *name;
    int coefficient_count;
    float alpha, beta;
} functions[] = {
    [GATE_SIGMOID] = {"Sigmoid"},
    [GATE_TANH] = {"Tanh"},
    [GATE_RELU] = {"Relu"},
    [GATE_AFFINE] = {"Affine", 2, 1, 0},
    [GATE_LEAKY_RELU] = {"LeakyRelu", 1, 0.01F},
    [GATE_THRESHOLDED_RELU] = {"ThresholdedRelu", 1, 1},
    [GATE_SCALED_TANH] = {"ScaledTanh", 2, 1, 1},
    [GATE_HARD_SIGMOID] = {"HardSigmoid", 2, 0.2F, 0.5F},
    [GATE_ELU] = {"Elu", 1, 1},
    [GATE_SOFTSIGN] = {"Softsign"},
    [GATE_SOFTPLUS] = {"Softplus"},
};

static void take_first(float_list *list, float *coefficient) {
    if (list->count > 0) {
        *coefficient = *list->items++;
        list->count--;
    }
}

sard_status gate_activation_read(sard_string name, float_list *alphas, float_list *betas,
                                 gate_activation *activation, sard_error *error) {
    for (size_t i = 0; name.length > 0 && i < COUNT_OF(functions); i++) {
        if (!word_matches(functions[i].name, name.data, name.length))
            continue;
        *activation = (gate_activation){
            .function = (gate_function)i, .alpha = functions[i].alpha, .beta = functions[i].beta};
        if (functions[i].coefficient_count > 0)
            take_first(alphas, &activation->alpha);
        if (functions[i].coefficient_count > 1)
            take_first(betas, &activation->beta);
        return SARD_OK;
    }
    return fail(error, SARD_INVALID_MODEL, "the activation '%.*s' is unknown",
                (int)min_i64((int64_t)name.length, 64), name.length ? name.data : "");
}

double gate_activate(const gate_activation *activation, double x) {
    double alpha = activation->alpha, beta = activation->beta;
    switch (activation->function) {
    case GATE_SIGMOID:
        return 1 / (1 + exp(-x));
    case GATE_TANH:
        return tanh(x);
    case GATE_RELU:
        return x < 0 ? 0 : x;
    case GATE_AFFINE:
        return alpha * x + beta;
    case GATE_LEAKY_RELU:
        return x < 0 ? alpha * x : x;
    case GATE_THRESHOLDED_RELU:
        return x <= alpha ? 0 : x;
    case GATE_SCALED_TANH:
        return alpha * tanh(beta * x);
    case GATE_HARD_SIGMOID:
        x = alpha * x + beta;
        return x < 0 ? 0 : x > 1 ? 1 : x;
    case GATE_ELU:
        return x < 0 ? alpha * expm1(x) : x;
    case GATE_SOFTSIGN:
        return x / (1 + fabs(x));
    default:
        return fmax(x, 0) + log1p(exp(-fabs(x)));
    }
}
