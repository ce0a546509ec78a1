/* The arithmetic of one step of one sample of RNN, GRU and LSTM, made of epilogue operations. */
#ifndef CPU_RECURRENT_CELL_H
#define CPU_RECURRENT_CELL_H

#include "cpu/elementwise/elementwise_kernels.h"
#include "ops/recurrent/recurrent.h"

/* Returns false for a function that no epilogue operation computes. */
bool gate_op(const gate_activation *activation, epilogue_op *op);

typedef struct cell {
    const struct elementwise_kernels *kernels;
    const recurrent_parameters *parameters;
    epilogue_op functions[3];
    int64_t size;
    const float *peepholes; /* may be NULL */
    /* Each gate's sums from the input and from the state, with biases. Both are overwritten. */
    float *from_input, *from_state;
    float *h, *c; /* the state, updated in place */
} cell;

void cell_advance_rnn(const cell *step);
void cell_advance_lstm(const cell *step);

/* GRU takes two calls. The first needs only the update and reset gates' products, and leaves the
 * state times the reset gate in `kept`, unless that is NULL. */
void cell_open_gru(const cell *step, float *kept);
void cell_advance_gru(const cell *step);

#endif
