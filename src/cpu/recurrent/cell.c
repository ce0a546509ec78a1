#include "cpu/recurrent/cell.h"

#include <math.h>

bool gate_op(const gate_activation *activation, epilogue_op *op) {
    static const struct {
        gate_function function;
        epilogue_code code;
    } codes[] = {
        {GATE_SIGMOID, EPILOGUE_SIGMOID},
        {GATE_TANH, EPILOGUE_TANH},
        {GATE_RELU, EPILOGUE_CLAMP},
        {GATE_LEAKY_RELU, EPILOGUE_LEAKY_RELU},
        {GATE_HARD_SIGMOID, EPILOGUE_HARD_SIGMOID},
        {GATE_ELU, EPILOGUE_ELU},
        {GATE_SOFTSIGN, EPILOGUE_SOFTSIGN},
        {GATE_SOFTPLUS, EPILOGUE_SOFTPLUS},
    };
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (codes[i].function != activation->function)
            continue;
        *op = (epilogue_op){.code = codes[i].code,
                            .operand = -1,
                            .alpha = activation->alpha,
                            .beta = activation->beta};
        if (op->code == EPILOGUE_CLAMP || op->code == EPILOGUE_ELU)
            op->beta = op->code == EPILOGUE_CLAMP ? INFINITY : 1;
        return true;
    }
    return false;
}

/* Applies an operation to `gates` times the hidden size of elements. */
static void apply(const cell *step, const epilogue_op *op, float *y, const float *x,
                  const float *operand, int gates) {
    step->kernels->apply(op, (tile_operand){.data = x, .step = 1},
                         (tile_operand){.data = operand, .step = 1}, y, 0, 1, gates * step->size);
}

static void add(const cell *step, float *y, const float *x, int gates) {
    apply(step, &(epilogue_op){.code = EPILOGUE_ADD}, y, y, x, gates);
}

static void multiply(const cell *step, float *y, const float *a, const float *b) {
    apply(step, &(epilogue_op){.code = EPILOGUE_MULTIPLY}, y, a, b, 1);
}

static void complement(const cell *step, float *y, const float *x) {
    step->kernels->apply(&(epilogue_op){.code = EPILOGUE_SUBTRACT_FROM},
                         (tile_operand){.data = x, .step = 1}, (tile_operand){.data = &(float){1}},
                         y, 0, 1, step->size);
}

static void activate(const cell *step, int function, float *y, float *x, int gates) {
    float clip = step->parameters->clip;
    if (clip < INFINITY)
        apply(step,
              &(epilogue_op){.code = EPILOGUE_CLAMP, .operand = -1, .alpha = -clip, .beta = clip},
              x, x, NULL, gates);
    apply(step, &step->functions[function], y, x, NULL, gates);
}

void cell_advance_rnn(const cell *step) {
    add(step, step->from_state, step->from_input, 1);
    activate(step, 0, step->h, step->from_state, 1);
}

static void open_with_peephole(const cell *step, int gate) {
    float *sums = step->from_state + gate * step->size;
    multiply(step, step->from_input, step->peepholes + gate * step->size, step->c);
    add(step, sums, step->from_input, 1);
    activate(step, 0, sums, sums, 1);
}

void cell_advance_lstm(const cell *step) {
    float *input_gate = step->from_state, *output_gate = input_gate + step->size;
    float *forget_gate = output_gate + step->size, *candidate = forget_gate + step->size;
    add(step, input_gate, step->from_input, 4);
    if (step->peepholes) {
        open_with_peephole(step, 0);
        open_with_peephole(step, 2);
    } else {
        activate(step, 0, input_gate, input_gate, 3);
    }
    if (step->parameters->input_forget)
        complement(step, forget_gate, input_gate);
    activate(step, 1, candidate, candidate, 1);
    multiply(step, candidate, candidate, input_gate);
    multiply(step, step->c, step->c, forget_gate);
    add(step, step->c, candidate, 1);
    if (step->peepholes)
        open_with_peephole(step, 1);
    apply(step, &step->functions[2], step->h, step->c, NULL, 1);
    multiply(step, step->h, step->h, output_gate);
}

void cell_open_gru(const cell *step, float *kept) {
    add(step, step->from_state, step->from_input, 2);
    activate(step, 0, step->from_state, step->from_state, 2);
    if (kept)
        multiply(step, kept, step->h, step->from_state + step->size);
}

void cell_advance_gru(const cell *step) {
    float *update = step->from_state, *reset = update + step->size, *candidate = reset + step->size;
    if (step->parameters->linear_before_reset)
        multiply(step, candidate, candidate, reset);
    add(step, candidate, step->from_input + 2 * step->size, 1);
    activate(step, 1, candidate, candidate, 1);
    multiply(step, step->h, step->h, update);
    complement(step, update, update);
    multiply(step, candidate, candidate, update);
    add(step, step->h, candidate, 1);
}
