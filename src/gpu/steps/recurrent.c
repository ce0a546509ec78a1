/* RNN, GRU and LSTM. One matmul multiplies the whole input by W, and then each time step is a
 * launch. The states stay in float32 between the steps. */
#include "ops/recurrent/recurrent.h"
#include "gpu/steps/rows.h"

#include "gpu/kernels/recurrent_arguments.h"

#include <math.h>

/* Returns false for a function that the kernel lacks. */
static bool describe_activation(const gate_activation *given, gpu_activation *result) {
    bool is_hard_sigmoid = given->function == GATE_HARD_SIGMOID;
    *result = (gpu_activation){.is_tanh = given->function == GATE_TANH,
                               .is_sigmoid = given->function == GATE_SIGMOID,
                               .alpha = is_hard_sigmoid ? given->alpha : 1,
                               .beta = is_hard_sigmoid ? given->beta : 0,
                               .high = is_hard_sigmoid ? 1 : INFINITY};
    return result->is_tanh || result->is_sigmoid || is_hard_sigmoid || given->function == GATE_RELU;
}

static bool describe_activations(const node *n, recurrent_arguments *arguments) {
    const recurrent_parameters *given = n->parameters;
    for (int direction = 0; direction < 2; direction++)
        for (int i = 0; i < 3; i++)
            if (!describe_activation(&given->functions[direction][i],
                                     &arguments->functions[direction][i]))
                return false;
    return true;
}

static recurrent_arguments describe_cell(const node *n, const recurrent_geometry *g) {
    const recurrent_parameters *given = n->parameters;
    int state_size = (int)(g->directions * g->batch * g->hidden_size);
    recurrent_arguments arguments = {.rows = {.space = {.count = state_size},
                                              .length = (int)g->hidden_size,
                                              .type = gpu_type_of(&n->inputs[RECURRENT_X]->facts)},
                                     .cell = n->op == &op_rnn             ? CELL_RNN
                                             : n->op == &op_lstm          ? CELL_LSTM
                                             : given->linear_before_reset ? CELL_GRU
                                                                          : CELL_GRU_AFTER_RESET,
                                     .steps = (int)g->steps,
                                     .batch = (int)g->batch,
                                     .directions = (int)g->directions,
                                     .gates = (int)g->gates,
                                     .is_batch_first = given->layout != 0,
                                     .is_reversed = given->direction == DIRECTION_REVERSE,
                                     .couples_gates = given->input_forget != 0,
                                     .has_bias = node_input(n, RECURRENT_BIAS) != NULL,
                                     .has_lengths = node_input(n, RECURRENT_LENGTHS) != NULL,
                                     .has_peepholes = node_input(n, RECURRENT_PEEPHOLES) != NULL,
                                     .clip = given->clip,
                                     .has_hidden = node_input(n, RECURRENT_INITIAL_H) != NULL,
                                     .has_extra = node_input(n, RECURRENT_INITIAL_C) != NULL,
                                     .next_hidden = state_size,
                                     .extra = 2 * state_size};
    describe_activations(n, &arguments);
    return arguments;
}

static const tensor *emit_projection(binder *b, const step *s, const recurrent_geometry *g) {
    const tensor *x = binder_read_dense(b, s->nodes[0]->inputs[RECURRENT_X]);
    const tensor *w = binder_read_dense(b, s->nodes[0]->inputs[RECURRENT_W]);
    matmul_arguments problem = {.rows = (int)(g->steps * g->batch),
                                .columns = (int)(g->directions * g->gates * g->hidden_size),
                                .depth = (int)g->input_size,
                                .a_row_stride = (int)g->input_size,
                                .a_depth_stride = 1,
                                .b_column_stride = (int)g->input_size,
                                .b_depth_stride = 1,
                                .batches = {.count = 1}};
    const tensor *result = binder_scratch(b, s->nodes[0]->inputs[RECURRENT_X]->facts.type,
                                          (int64_t)problem.rows * problem.columns);
    gpu_emit_matmul(b, s, &(gpu_task){.tensors = {result, x, w}}, &problem, false);
    return result;
}

/* Views the state that starts at `offset`, with the shape of `like`. */
static const tensor *view_state(binder *b, const tensor *states, const tensor *like, int offset) {
    tensor layout = *like;
    tensor_set_dense_strides(&layout);
    return binder_view(b, states, &layout, offset);
}

/* Leaves `arguments->hidden` at the last state. */
static void emit_steps(binder *b, gpu_task *work, recurrent_arguments *arguments) {
    gpu_choose_lanes(&arguments->rows, work);
    work->flops = 2.0 * arguments->rows.space.count * arguments->gates * arguments->rows.length;
    for (; arguments->step < arguments->steps; arguments->step++) {
        if (arguments->cell == CELL_GRU_AFTER_RESET) {
            recurrent_arguments reset = *arguments;
            reset.cell = CELL_GRU_RESET;
            gpu_emit(b, work, &reset, sizeof reset);
        }
        gpu_emit(b, work, arguments, sizeof *arguments);
        int written = arguments->next_hidden;
        arguments->next_hidden = arguments->hidden;
        arguments->hidden = written;
        arguments->has_hidden = arguments->has_extra = true;
    }
}

/* Reads the value dense, and in its declared type. Accepts NULL. */
static const tensor *read_declared(binder *b, const value *v) {
    if (!v)
        return NULL;
    tensor dense = *binder_peek(b, v);
    tensor_set_dense_strides(&dense);
    return binder_read_converted(b, v, dense.strides, dense.type);
}

static sard_status recurrent_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    op_call call = binder_call(b, n);
    recurrent_geometry g;
    TRY(recurrent_measure(&call, &g));
    /* The projection has a number for each gate, and three states lie side by side. */
    if (tensor_count(call.outputs[0]) > GPU_MAX_ELEMENTS / 4)
        return gpu_bind_elsewhere(b, s, "its gates have too many elements");
    recurrent_arguments arguments = describe_cell(n, &g);
    const tensor *states = binder_scratch(b, SARD_FLOAT32, 3 * (int64_t)arguments.rows.space.count);
    for (int i = 0; i < 2; i++) {
        const tensor *initial = binder_read(b, node_input(n, RECURRENT_INITIAL_H + i));
        if (initial)
            gpu_emit_cast(b, view_state(b, states, initial, i ? arguments.extra : 0), initial);
    }
    gpu_task work = {.kernel = KERNEL_recurrent, .tensors = {NULL, emit_projection(b, s, &g)}};
    work.tensors[2] = binder_read_dense(b, n->inputs[RECURRENT_R]);
    arguments.weight_type = gpu_type_of(work.tensors[2]);
    const int inputs[] = {RECURRENT_BIAS, RECURRENT_LENGTHS, RECURRENT_PEEPHOLES};
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        work.tensors[3 + i] = read_declared(b, node_input(n, inputs[i]));
    work.tensors[6] = states;
    work.tensors[7] = arguments.has_lengths ? binder_index_check(b, n) : NULL;
    work.tensors[0] = binder_write(b, n->outputs[0], NULL);
    emit_steps(b, &work, &arguments);
    for (int i = 1; i < n->output_count; i++) {
        const tensor *last = binder_write(b, n->outputs[i], NULL);
        if (n->outputs[i]->use_count > 0)
            gpu_emit_cast(b, last,
                          view_state(b, states, last, i == 1 ? arguments.hidden : arguments.extra));
    }
    return SARD_OK;
}

static bool recurrent_accepts(const node *n) {
    recurrent_arguments unused;
    return gpu_knows(&gpu_recurrent, n->op) && holds_type(n->inputs[RECURRENT_X], GPU_FLOATS) &&
           n->output_count > 0 && describe_activations(n, &unused);
}

const gpu_step_kind gpu_recurrent = {.base = {.name = "recurrent",
                                              .accepts = recurrent_accepts,
                                              .bind = gpu_bind,
                                              .reads_narrow = true},
                                     .bind = recurrent_bind,
                                     .ops = {&op_rnn, &op_gru, &op_lstm}};
