#include "ops/recurrent/recurrent.h"

#include "ops/core/builder.h"

#include <math.h>
#include <string.h>

/* One step of one sample in one direction. */
typedef struct cell {
    const recurrent_parameters *parameters;
    const gate_activation *functions;
    int64_t input_size, size;
    const double *x, *w, *r;
    const double *input_bias, *state_bias, *peepholes; /* may be NULL */
    double *h, *c;                                     /* the state, updated in place */
    double *scratch;                                   /* 3 * size */
} cell;

typedef struct cell_kind {
    int gates, function_count;
    gate_function defaults[3];
    void (*advance)(const cell *step);
} cell_kind;

static double affine(const double *weights, const double *bias, int64_t row, const double *x,
                     int64_t count) {
    double sum = bias ? bias[row] : 0;
    for (int64_t i = 0; i < count; i++)
        sum += weights[row * count + i] * x[i];
    return sum;
}

static double from_input(const cell *step, int gate, int64_t unit) {
    return affine(step->w, step->input_bias, gate * step->size + unit, step->x, step->input_size);
}

static double from_state(const cell *step, int gate, int64_t unit, const double *state) {
    return affine(step->r, step->state_bias, gate * step->size + unit, state, step->size);
}

static double from_both(const cell *step, int gate, int64_t unit) {
    return from_input(step, gate, unit) + from_state(step, gate, unit, step->h);
}

static double activate(const cell *step, int function, double x) {
    double clip = step->parameters->clip;
    return gate_activate(&step->functions[function], x > clip ? clip : x < -clip ? -clip : x);
}

static void rnn_advance(const cell *step) {
    for (int64_t unit = 0; unit < step->size; unit++)
        step->scratch[unit] = activate(step, 0, from_both(step, 0, unit));
    memcpy(step->h, step->scratch, (size_t)step->size * sizeof(double));
}

static void gru_advance(const cell *step) {
    enum {
        UPDATE,
        RESET,
        HIDDEN
    };
    double *next = step->scratch, *reset = next + step->size, *kept = reset + step->size;
    for (int64_t unit = 0; unit < step->size; unit++) {
        reset[unit] = activate(step, 0, from_both(step, RESET, unit));
        kept[unit] = reset[unit] * step->h[unit];
    }
    for (int64_t unit = 0; unit < step->size; unit++) {
        double update = activate(step, 0, from_both(step, UPDATE, unit));
        double recalled = step->parameters->linear_before_reset
                              ? reset[unit] * from_state(step, HIDDEN, unit, step->h)
                              : from_state(step, HIDDEN, unit, kept);
        double candidate = activate(step, 1, from_input(step, HIDDEN, unit) + recalled);
        next[unit] = (1 - update) * candidate + update * step->h[unit];
    }
    memcpy(step->h, next, (size_t)step->size * sizeof(double));
}

static double lstm_gate(const cell *step, int gate, int64_t unit) {
    double peep = step->peepholes ? step->peepholes[gate * step->size + unit] * step->c[unit] : 0;
    return activate(step, 0, from_both(step, gate, unit) + peep);
}

static void lstm_advance(const cell *step) {
    enum {
        ADMIT,
        EMIT,
        FORGET,
        CANDIDATE
    };
    for (int64_t unit = 0; unit < step->size; unit++) {
        double admit = lstm_gate(step, ADMIT, unit);
        double keep = step->parameters->input_forget ? 1 - admit : lstm_gate(step, FORGET, unit);
        step->c[unit] =
            keep * step->c[unit] + admit * activate(step, 1, from_both(step, CANDIDATE, unit));
        step->scratch[unit] =
            lstm_gate(step, EMIT, unit) * gate_activate(&step->functions[2], step->c[unit]);
    }
    memcpy(step->h, step->scratch, (size_t)step->size * sizeof(double));
}

static const attribute_rule recurrent_attributes[] = {
    RULE(recurrent_parameters, activation_alpha, FLOATS),
    RULE(recurrent_parameters, activation_beta, FLOATS),
    RULE(recurrent_parameters, activations, STRINGS),
    RULE(recurrent_parameters, clip, FLOAT, .real = INFINITY),
    RULE(recurrent_parameters, direction, STRING, .choices = "forward|reverse|bidirectional"),
    RULE(recurrent_parameters, hidden_size, INT),
    RULE(recurrent_parameters, layout, INT),
    RULE(recurrent_parameters, input_forget, INT),
    RULE(recurrent_parameters, linear_before_reset, INT),
    {0},
};

static sard_status recurrent_upgrade(builder *b, node *n) {
    (void)b;
    node_remove_attribute(n, "output_sequence");
    return SARD_OK;
}

static sard_status recurrent_setup(const node *n, void *parameters, arena *memory,
                                   sard_error *error) {
    (void)memory;
    recurrent_parameters *given = parameters;
    const cell_kind *kind = n->op->detail;
    if (!(given->clip > 0))
        return fail(error, SARD_INVALID_MODEL, "clip must be positive");
    if (given->layout != 0 && given->layout != 1)
        return fail(error, SARD_INVALID_MODEL, "layout is %" PRId64 ", but must be 0 or 1",
                    given->layout);
    int each = kind->function_count, needed = given->direction == DIRECTION_BOTH ? 2 * each : each;
    /* RNN's default lists both directions, and exporters write it out for one. */
    int64_t listed = given->activations.count;
    if (listed != 0 && listed != needed && listed != 2 * each)
        return fail(error, SARD_INVALID_MODEL, "activations has %" PRId64 " items, but needs %d",
                    listed, needed);
    float_list alphas = given->activation_alpha, betas = given->activation_beta;
    for (int i = 0; i < needed; i++) {
        gate_activation *activation = &given->functions[i / each][i % each];
        activation->function = kind->defaults[i % each];
        if (listed)
            TRY(gate_activation_read(given->activations.items[i], &alphas, &betas, activation,
                                     error));
    }
    return SARD_OK;
}

static void state_shape(const op_call *call, const recurrent_geometry *g, dim shape[3]) {
    int64_t layout = ((const recurrent_parameters *)call->parameters)->layout;
    shape[layout] = g->directions;
    shape[1 - layout] = g->batch;
    shape[2] = g->hidden_size;
}

sard_status recurrent_measure(const op_call *call, recurrent_geometry *geometry) {
    const recurrent_parameters *given = call->parameters;
    const tensor *x = call->inputs[RECURRENT_X];
    for (int i = RECURRENT_X; i <= RECURRENT_R; i++)
        TRY(op_expect_rank(call, i, 3, 3));
    dim size = given->hidden_size ? dim_from_integer(given->hidden_size)
                                  : call->inputs[RECURRENT_R]->shape[2];
    int64_t directions = given->direction == DIRECTION_BOTH ? 2 : 1;
    *geometry = (recurrent_geometry){
        .steps = x->shape[given->layout],
        .batch = x->shape[1 - given->layout],
        .input_size = x->shape[2],
        .hidden_size = size,
        .directions = directions,
        .gates = ((const cell_kind *)call->node->op->detail)->gates,
    };
    dim rows = dim_multiply(call->dims, size, geometry->gates), state[3];
    state_shape(call, geometry, state);
    TRY(op_expect_shape(call, RECURRENT_R, 3, (dim[]){directions, rows, size}));
    TRY(op_expect_shape(call, RECURRENT_W, 3, (dim[]){directions, rows, x->shape[2]}));
    TRY(op_expect_shape(call, RECURRENT_BIAS, 2,
                        (dim[]){directions, dim_multiply(call->dims, rows, 2)}));
    TRY(op_expect_shape(call, RECURRENT_LENGTHS, 1, &geometry->batch));
    TRY(op_expect_shape(call, RECURRENT_INITIAL_H, 3, state));
    TRY(op_expect_shape(call, RECURRENT_INITIAL_C, 3, state));
    return op_expect_shape(call, RECURRENT_PEEPHOLES, 2,
                           (dim[]){directions, dim_multiply(call->dims, size, 3)});
}

static sard_status recurrent_infer(const op_call *call) {
    recurrent_geometry g;
    TRY(recurrent_measure(call, &g));
    dim state[3];
    state_shape(call, &g, state);
    const dim history[2][4] = {{g.steps, g.directions, g.batch, g.hidden_size},
                               {g.batch, g.steps, g.directions, g.hidden_size}};
    int64_t layout = ((const recurrent_parameters *)call->parameters)->layout;
    for (int i = 0; i < call->output_count; i++)
        tensor_set_shape(call->outputs[i], i == 0 ? 4 : 3, i == 0 ? history[layout] : state);
    return SARD_OK;
}

sard_status recurrent_check_lengths(const op_call *call, const recurrent_geometry *geometry) {
    const tensor *lengths = op_input(call, RECURRENT_LENGTHS);
    for (int64_t sample = 0; lengths && sample < geometry->batch; sample++) {
        int32_t length = ((const int32_t *)lengths->data)[sample];
        if (length < 0 || length > geometry->steps)
            return op_fail(call,
                           "sequence_lens holds %" PRId32 ", but the input has %" PRId64 " steps",
                           length, geometry->steps);
    }
    return SARD_OK;
}

typedef struct recurrent_job {
    const op_call *call;
    recurrent_geometry geometry;
    int64_t step;
    double *states[2]; /* h and c, laid out as the outputs are */
    double *scratch;
} recurrent_job;

static const double *direction_part(const op_call *call, int input, int64_t direction) {
    const tensor *whole = op_input(call, input);
    return whole ? (const double *)whole->data + direction * tensor_span(whole, 1, whole->rank)
                 : NULL;
}

static void advance_lane(const void *arguments, int64_t lane, int worker) {
    const recurrent_job *job = arguments;
    const op_call *call = job->call;
    const recurrent_parameters *given = call->parameters;
    const recurrent_geometry *g = &job->geometry;
    const tensor *lengths = op_input(call, RECURRENT_LENGTHS);
    int64_t direction = given->layout ? lane % g->directions : lane / g->batch;
    int64_t sample = given->layout ? lane / g->directions : lane % g->batch;
    int64_t length = lengths ? ((const int32_t *)lengths->data)[sample] : g->steps;
    int64_t size = g->hidden_size;
    for (int i = 0; length == 0 && job->step == 0 && i < 2; i++)
        memset(job->states[i] + lane * size, 0, (size_t)size * sizeof(double));
    if (job->step >= length)
        return;
    bool is_reversed = given->direction == DIRECTION_REVERSE || direction == 1;
    int64_t time = is_reversed ? length - 1 - job->step : job->step;
    int64_t x_row = given->layout ? sample * g->steps + time : time * g->batch + sample;
    const double *bias = direction_part(call, RECURRENT_BIAS, direction);
    cell step = {
        .parameters = given,
        .functions = given->functions[direction],
        .input_size = g->input_size,
        .size = size,
        .x = (const double *)call->inputs[RECURRENT_X]->data + x_row * g->input_size,
        .w = direction_part(call, RECURRENT_W, direction),
        .r = direction_part(call, RECURRENT_R, direction),
        .input_bias = bias,
        .state_bias = bias ? bias + g->gates * size : NULL,
        .peepholes = direction_part(call, RECURRENT_PEEPHOLES, direction),
        .h = job->states[0] + lane * size,
        .c = job->states[1] + lane * size,
        .scratch = job->scratch + 3 * size * worker,
    };
    ((const cell_kind *)call->node->op->detail)->advance(&step);
    int64_t y_row =
        given->layout ? x_row * g->directions + direction : time * g->directions * g->batch + lane;
    memcpy((double *)call->outputs[0]->data + y_row * size, step.h, (size_t)size * sizeof(double));
}

static double recurrent_work(const op_call *call) {
    double weights = (double)tensor_count(call->inputs[RECURRENT_W]) +
                     (double)tensor_count(call->inputs[RECURRENT_R]);
    return (double)tensor_span(call->inputs[RECURRENT_X], 0, 2) * weights;
}

static sard_status recurrent_compute(const op_call *call) {
    recurrent_job job = {.call = call};
    const recurrent_geometry *g = &job.geometry;
    TRY(recurrent_measure(call, &job.geometry));
    TRY(recurrent_check_lengths(call, g));
    thread_pool *pool = call->runtime->pool;
    int64_t lanes = g->directions * g->batch;
    size_t state_bytes = type_bytes(SARD_FLOAT64, lanes * g->hidden_size);
    for (int i = 0; i < 2; i++) {
        const tensor *initial = op_input(call, RECURRENT_INITIAL_H + i);
        if (!(job.states[i] = op_scratch(call, lanes * g->hidden_size, sizeof(double))))
            return fail_memory(call->error);
        if (initial && g->steps > 0)
            memcpy(job.states[i], initial->data, state_bytes);
    }
    if (!(job.scratch = op_scratch(call, 3 * g->hidden_size * pool->threads, sizeof(double))))
        return fail_memory(call->error);
    memset(call->outputs[0]->data, 0, tensor_bytes(call->outputs[0]));
    for (; job.step < g->steps; job.step++) {
        parallel_for(pool, lanes, advance_lane, &job);
        TRY(op_poll(call));
    }
    for (int i = 1; i < call->output_count; i++)
        memcpy(call->outputs[i]->data, job.states[i - 1], state_bytes);
    return SARD_OK;
}

#define RECURRENT_FIELDS                                                                           \
    .input_types = {TYPES_FLOAT, LIKE(0), LIKE(0), LIKE(0), TYPE(INT32), LIKE(0)},                 \
    .flags = OP_IN_FLOAT64, .attributes = recurrent_attributes, .upgrade = recurrent_upgrade,      \
    .setup = recurrent_setup, .rows = ROWS_RECURRENT, .infer = recurrent_infer,                    \
    .work = recurrent_work, .compute = recurrent_compute

const op_definition op_rnn = {
    .name = "RNN",
    .inputs = {3, 6},
    .outputs = {0, 2},
    .detail =
        &(const cell_kind){
            .gates = 1, .function_count = 1, .defaults = {GATE_TANH}, .advance = rnn_advance},
    RECURRENT_FIELDS,
};

const op_definition op_gru = {
    .name = "GRU",
    .inputs = {3, 6},
    .outputs = {0, 2},
    .detail = &(const cell_kind){.gates = 3,
                                 .function_count = 2,
                                 .defaults = {GATE_SIGMOID, GATE_TANH},
                                 .advance = gru_advance},
    RECURRENT_FIELDS,
};

const op_definition op_lstm = {
    .name = "LSTM",
    .inputs = {3, 8},
    .outputs = {0, 3},
    .detail = &(const cell_kind){.gates = 4,
                                 .function_count = 3,
                                 .defaults = {GATE_SIGMOID, GATE_TANH, GATE_TANH},
                                 .advance = lstm_advance},
    RECURRENT_FIELDS,
};
