/* The functions that a recurrent operator's attributes can name. */
#ifndef OPS_RECURRENT_ACTIVATION_H
#define OPS_RECURRENT_ACTIVATION_H

#include "ops/core/op.h"

typedef enum gate_function {
    GATE_SIGMOID,
    GATE_TANH,
    GATE_RELU,
    GATE_AFFINE,
    GATE_LEAKY_RELU,
    GATE_THRESHOLDED_RELU,
    GATE_SCALED_TANH,
    GATE_HARD_SIGMOID,
    GATE_ELU,
    GATE_SOFTSIGN,
    GATE_SOFTPLUS
} gate_function;

typedef struct gate_activation {
    gate_function function;
    float alpha, beta;
} gate_activation;

/* A function that has an alpha or a beta takes it off the front of that list, if any is left. */
sard_status gate_activation_read(sard_string name, float_list *alphas, float_list *betas,
                                 gate_activation *activation, sard_error *error);

double gate_activate(const gate_activation *activation, double x);

#endif
