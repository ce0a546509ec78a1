/* What RNN, GRU and LSTM share, with each other and with their fast paths.
 *
 * Steps past a sample's length give zeros, a reverse pass starts at the sample's last step, and a
 * sample of length 0 ends with a state of zeros. `clip` bounds the input of each gate's activation,
 * but not the cell. With input_forget, the forget gate is 1 minus the input gate. */
#ifndef OPS_RECURRENT_RECURRENT_H
#define OPS_RECURRENT_RECURRENT_H

#include "ops/recurrent/activation.h"

enum {
    RECURRENT_X,
    RECURRENT_W,
    RECURRENT_R,
    RECURRENT_BIAS,
    RECURRENT_LENGTHS,
    RECURRENT_INITIAL_H,
    RECURRENT_INITIAL_C,
    RECURRENT_PEEPHOLES
};

typedef enum recurrent_direction {
    DIRECTION_FORWARD,
    DIRECTION_REVERSE,
    DIRECTION_BOTH
} recurrent_direction;

typedef struct recurrent_parameters {
    float_list activation_alpha, activation_beta;
    string_list activations;
    float clip;    /* infinite when there is none */
    int direction; /* a recurrent_direction */
    int64_t hidden_size, layout, input_forget, linear_before_reset;
    gate_activation functions[2][3]; /* f, g and h for each direction, with defaults applied */
} recurrent_parameters;

typedef struct recurrent_geometry {
    dim steps, batch, input_size, hidden_size;
    int64_t directions, gates;
} recurrent_geometry;

/* Checks the inputs' shapes against each other. */
sard_status recurrent_measure(const op_call *call, recurrent_geometry *geometry);

/* Fails if sequence_lens holds a length that the input does not have. */
sard_status recurrent_check_lengths(const op_call *call, const recurrent_geometry *geometry);

/* Whether the node widens constant bytes for the R of an LSTM alone, as DynamicQuantizeLSTM's
 * expansion does: with each row of R as one block. That operator allows the state to be rounded. */
bool dequantizes_state_weights(const node *n);

#endif
