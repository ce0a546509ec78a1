/* The numbers for one time step of RNN, GRU or LSTM. The rules of arguments.h hold here too, and
 * that file must be included first. */
#ifndef GPU_KERNELS_RECURRENT_ARGUMENTS_H
#define GPU_KERNELS_RECURRENT_ARGUMENTS_H

typedef enum cell_code {
    CELL_RNN,
    CELL_LSTM,
    CELL_GRU, /* with linear_before_reset */
    /* Any other GRU takes two launches. The first multiplies the state by the reset gate. */
    CELL_GRU_RESET,
    CELL_GRU_AFTER_RESET
} cell_code;

/* This is tanh, the sigmoid, or alpha * x + beta clamped between 0 and `high`. */
typedef struct gpu_activation {
    int is_tanh, is_sigmoid;
    float alpha, beta, high;
} gpu_activation;

/* Pointer 0 is Y, and 1 is X times W as [row of X, direction, gate, unit]. Pointers 2 to 5 are R,
 * B, sequence_lens and P. Pointer 6 holds the float32 states, and 7 is an index_fault. */
typedef struct recurrent_arguments {
    gpu_rows rows;   /* a row is one element of a state, and its length is the hidden size */
    int cell;        /* a cell_code */
    int weight_type; /* of R */
    int steps, batch, directions, gates;
    int is_batch_first, is_reversed, couples_gates;
    int has_bias, has_lengths, has_peepholes;
    float clip;
    gpu_activation functions[2][3];
    int step;
    int has_hidden, has_extra; /* a state that is absent is zero */
    /* Where the states start. The extra one is LSTM's cell, or GRU's state after its reset gate. */
    int hidden, next_hidden, extra;
} recurrent_arguments;

#endif
