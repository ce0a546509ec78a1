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

/* Each of these works on `gates` times the hidden size. */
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
    add(step, step->recalled, step->given, 1);
    activate(step, 0, step->h, step->recalled, 1);
}

static void open_with_peephole(const cell *step, int gate) {
    float *sums = step->recalled + gate * step->size;
    multiply(step, step->given, step->peepholes + gate * step->size, step->c);
    add(step, sums, step->given, 1);
    activate(step, 0, sums, sums, 1);
}

void cell_advance_lstm(const cell *step) {
    float *admit = step->recalled, *emit = admit + step->size, *keep = emit + step->size;
    float *candidate = keep + step->size;
    add(step, admit, step->given, 4);
    if (step->peepholes) {
        open_with_peephole(step, 0);
        open_with_peephole(step, 2);
    } else {
        activate(step, 0, admit, admit, 3);
    }
    if (step->parameters->input_forget)
        complement(step, keep, admit);
    activate(step, 1, candidate, candidate, 1);
    multiply(step, candidate, candidate, admit);
    multiply(step, step->c, step->c, keep);
    add(step, step->c, candidate, 1);
    if (step->peepholes)
        open_with_peephole(step, 1);
    apply(step, &step->functions[2], step->h, step->c, NULL, 1);
    multiply(step, step->h, step->h, emit);
}

void cell_open_gru(const cell *step, float *kept) {
    add(step, step->recalled, step->given, 2);
    activate(step, 0, step->recalled, step->recalled, 2);
    if (kept)
        multiply(step, kept, step->h, step->recalled + step->size);
}

void cell_advance_gru(const cell *step) {
    float *update = step->recalled, *reset = update + step->size, *candidate = reset + step->size;
    if (step->parameters->linear_before_reset)
        multiply(step, candidate, candidate, reset);
    add(step, candidate, step->given + 2 * step->size, 1);
    activate(step, 1, candidate, candidate, 1);
    multiply(step, step->h, step->h, update);
    complement(step, update, update);
    multiply(step, candidate, candidate, update);
    add(step, step->h, candidate, 1);
}
