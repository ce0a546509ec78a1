/* RNN, GRU and LSTM. One matmul takes the inputs of every step. Then threads take directions and
 * blocks of samples through all the steps; with too few of those, they share each matmul.
 *
 * The step starts with the DequantizeLinear of R if R stays in bytes: see byte_gates.h. */
#include "cpu/matmul/gemm.h"
#include "cpu/movement/layout.h"
#include "cpu/recurrent/byte_gates.h"
#include "cpu/recurrent/cell.h"
#include "cpu/steps.h"
#include "ops/core/invoke.h"

#include <string.h>

enum {
    BLOCK_SAMPLES = 48,
    LARGE_STEP = 1 << 16, /* weights, from which a core's own cache may not keep them */
    WIDE_STEP = 1 << 17   /* weights, from which one step is worth sharing */
};

/* The numbers of the packed W and R, or -1 for one that is not constant. */
typedef struct recurrent_weights {
    int32_t numbers[2];
} recurrent_weights;

/* For each direction, the first `split` columns are one packed matrix and the rest another, since
 * GRU multiplies its last gate by something else. */
typedef struct packing {
    int64_t depth, columns, split, first_size, size;
} packing;

typedef struct gate_matrix {
    packing layout;
    const float *packed;
    const uint8_t *bytes;            /* in place of `packed`, for an R that stays in 8 bits */
    const tensor *source, *repacked; /* for weights that are not constant */
} gate_matrix;

typedef struct recurrent_task {
    const provider *cpu;
    const node *node;
    recurrent_geometry geometry;
    const tensor *inputs[RECURRENT_PEEPHOLES + 1];
    gate_matrix matrices[2];
    const tensor *y, *from_input; /* the latter is [direction, row of X, gates] */
    /* These lie as [direction, sample, ...]. A GRU keeps its reset state in place of c. */
    const tensor *states[2], *from_state;
    int64_t block_samples;
    thread_pool *pool;
    bool shares_steps;
} recurrent_task;

static packing packing_of(const provider *cpu, const node *n, int input, const tensor *weights) {
    packing layout = {
        .depth = weights->shape[2], .columns = weights->shape[1], .split = weights->shape[1]};
    if (n->op == &op_gru && input == RECURRENT_R)
        layout.split = layout.columns / 3 * 2;
    layout.first_size = gemm_packed_size(cpu, layout.depth, layout.split);
    layout.size =
        layout.first_size + gemm_packed_size(cpu, layout.depth, layout.columns - layout.split);
    return layout;
}

static void pack_gates(const provider *cpu, const packing *layout, const tensor *weights,
                       float *packed) {
    for (int64_t direction = 0; direction < weights->shape[0]; direction++) {
        const float *from = (float *)weights->data + direction * layout->columns * layout->depth;
        float *to = packed + direction * layout->size;
        int64_t depth = layout->depth, split = layout->split;
        gemm_pack_matrix(cpu, from, depth, split, 1, depth, to);
        gemm_pack_matrix(cpu, from + split * depth, depth, layout->columns - split, 1, depth,
                         to + layout->first_size);
    }
}

/* With a small panel, one row has too few sums to keep the multipliers busy, so it takes the GEMV
 * kernel. With the widest panel it has enough, and that kernel would be up to a tenth slower. */
static void multiply_block(const provider *cpu, const gemm_block *block) {
    if (KERNELS(gemm, cpu)->panel < GEMM_COLUMN_UNIT)
        gemm_multiply(cpu, *block);
    else
        KERNELS(gemm, cpu)->multiply(block);
}

typedef struct shared_matmul {
    const provider *cpu;
    gemm_block whole;
    gemm_split split;
} shared_matmul;

static void multiply_piece(const void *arguments, int64_t index, int worker) {
    (void)worker;
    const shared_matmul *matmul = arguments;
    gemm_block block = matmul->whole;
    gemm_piece(&matmul->split, index, &block);
    block.a += block.row * block.a_stride;
    block.b += block.column * block.depth;
    block.c += block.row * block.c_stride + block.column;
    block.column += matmul->whole.column;
    multiply_block(matmul->cpu, &block);
}

/* Multiplies the last columns first. Weights that nearly fit in cache would all miss it if every
 * step read them in one order; this way a step starts with what the one before has just read. */
static void multiply_backwards(const provider *cpu, const gemm_block *whole) {
    int64_t size = GEMM_COLUMN_UNIT * whole->depth;
    for (int64_t unit = divide_up(whole->columns, GEMM_COLUMN_UNIT) - 1; unit >= 0; unit--) {
        gemm_block block = *whole;
        int64_t column = unit * GEMM_COLUMN_UNIT;
        block.columns = min_i64(GEMM_COLUMN_UNIT, whole->columns - column);
        block.b += unit * size;
        block.c += column;
        block.column += column;
        block.next = unit > 0 ? block.b - size : block.b;
        block.next_bytes = size * (int64_t)sizeof *block.b;
        multiply_block(cpu, &block);
    }
}

typedef enum sweep {
    FORWARDS,
    BACKWARDS,
    SHARED
} sweep;

/* Multiplies dense rows by one part of W (0) or R (1), and adds its bias. `c` has every gate. */
static void multiply_gates(const recurrent_task *task, int which, int64_t direction, bool is_rest,
                           const float *a, int64_t rows, float *c, sweep how) {
    const gate_matrix *matrix = &task->matrices[which];
    const packing *layout = &matrix->layout;
    const float *packed = matrix->repacked ? matrix->repacked->data : matrix->packed;
    int64_t first = is_rest ? layout->split : 0;
    bound_epilogue adds_bias = {.bias = task->inputs[RECURRENT_BIAS]};
    gemm_block block = {.rows = rows,
                        .columns = is_rest ? layout->columns - first : layout->split,
                        .taps = 1,
                        .depth = layout->depth,
                        .a = a,
                        .a_stride = layout->depth,
                        .b = packed + direction * layout->size + is_rest * layout->first_size,
                        .c = c + first,
                        .c_stride = layout->columns,
                        .epilogue = &adds_bias,
                        .column = (2 * direction + which) * layout->columns + first};
    if (how == FORWARDS)
        multiply_block(task->cpu, &block);
    else if (how == BACKWARDS)
        multiply_backwards(task->cpu, &block);
    if (how != SHARED)
        return;
    /* A few rows wait for the weights, and so take as long as more would. */
    int64_t depth = rows < 4 ? 4 * block.depth : block.depth;
    shared_matmul matmul = {
        .cpu = task->cpu,
        .whole = block,
        .split = gemm_split_work(task->cpu, 1, rows, block.columns, depth, task->pool->threads)};
    parallel_for(task->pool, matmul.split.count, multiply_piece, &matmul);
}

/* Multiplies the states of an LSTM by an R of bytes, and adds its bias. */
static void multiply_bytes(const recurrent_task *task, int64_t direction, const float *states,
                           int64_t rows, float *gates) {
    const packing *layout = &task->matrices[1].layout;
    const tensor *bias = task->inputs[RECURRENT_BIAS];
    byte_gates_row first = {
        .depth = layout->depth,
        .columns = layout->columns,
        .state = states,
        .panels =
            task->matrices[1].bytes + direction * byte_gates_size(layout->depth, layout->columns),
        .bias = bias ? (float *)bias->data + (2 * direction + 1) * layout->columns : NULL,
        .gates = gates};
    byte_gates_multiply(task->cpu, task->shares_steps ? task->pool : NULL, &first, rows);
}

static int64_t length_of(const recurrent_task *task, int64_t sample) {
    const tensor *lengths = task->inputs[RECURRENT_LENGTHS];
    return lengths ? ((const int32_t *)lengths->data)[sample] : task->geometry.steps;
}

static float *row_of(const recurrent_task *task, const tensor *t, int64_t direction, int64_t sample,
                     int64_t gates) {
    return (float *)t->data +
           (direction * task->geometry.batch + sample) * gates * task->geometry.hidden_size;
}

/* Points the cell at a sample, and returns its row of Y; NULL, with zeros in that row, once the
 * sample has ended. */
static float *aim_cell(const recurrent_task *task, int64_t direction, int64_t sample, int64_t step,
                       cell *current) {
    const recurrent_geometry *g = &task->geometry;
    const recurrent_parameters *given = current->parameters;
    int64_t length = length_of(task, sample), size = g->hidden_size;
    bool is_reversed = given->direction == DIRECTION_REVERSE || direction == 1;
    int64_t time = is_reversed && step < length ? length - 1 - step : step;
    int64_t x_row = given->layout ? sample * g->steps + time : time * g->batch + sample;
    const int64_t *strides = task->y->strides;
    float *y = (float *)task->y->data + time * strides[given->layout] +
               direction * strides[given->layout + 1] + sample * strides[given->layout ? 0 : 2];
    if (step >= length) {
        memset(y, 0, (size_t)size * sizeof *y);
        return NULL;
    }
    current->from_input = (float *)task->from_input->data +
                          (direction * g->steps * g->batch + x_row) * g->gates * size;
    current->from_state = row_of(task, task->from_state, direction, sample, g->gates);
    current->h = row_of(task, task->states[0], direction, sample, 1);
    current->c = row_of(task, task->states[1], direction, sample, 1);
    return y;
}

static void start_states(const recurrent_task *task, int64_t direction, int64_t sample) {
    const recurrent_geometry *g = &task->geometry;
    bool is_batch_first = node_int(task->node, "layout");
    int64_t row =
        is_batch_first ? sample * g->directions + direction : direction * g->batch + sample;
    size_t bytes = (size_t)g->hidden_size * sizeof(float);
    for (int i = 0; i < 2; i++) {
        const tensor *initial = task->inputs[RECURRENT_INITIAL_H + i];
        float *state = row_of(task, task->states[i], direction, sample, 1);
        if (initial && length_of(task, sample) > 0)
            memcpy(state, (float *)initial->data + row * g->hidden_size, bytes);
        else
            memset(state, 0, bytes);
    }
}

static void advance_block(const recurrent_task *task, int64_t direction, int64_t first, int64_t end,
                          int64_t step, cell *current) {
    const op_definition *op = task->node->op;
    float *from_state = row_of(task, task->from_state, direction, first, task->geometry.gates);
    bool turns = step % 2 && task->matrices[1].layout.size >= LARGE_STEP;
    sweep how = task->shares_steps ? SHARED : turns ? BACKWARDS : FORWARDS;
    const float *states = row_of(task, task->states[0], direction, first, 1);
    if (task->matrices[1].bytes)
        multiply_bytes(task, direction, states, end - first, from_state);
    else
        multiply_gates(task, 1, direction, false, states, end - first, from_state, how);
    if (op == &op_gru) {
        bool resets_first = !current->parameters->linear_before_reset;
        for (int64_t sample = first; sample < end; sample++)
            if (aim_cell(task, direction, sample, step, current))
                cell_open_gru(current, resets_first ? current->c : NULL);
        multiply_gates(task, 1, direction, true,
                       row_of(task, task->states[resets_first], direction, first, 1), end - first,
                       from_state, how);
    }
    for (int64_t sample = first; sample < end; sample++) {
        float *y = aim_cell(task, direction, sample, step, current);
        if (!y)
            continue;
        (op == &op_gru    ? cell_advance_gru
         : op == &op_lstm ? cell_advance_lstm
                          : cell_advance_rnn)(current);
        memcpy(y, current->h, (size_t)current->size * sizeof *y);
    }
}

static void run_block(const void *arguments, int64_t index, int worker) {
    const recurrent_task *task = arguments;
    const recurrent_geometry *g = &task->geometry;
    int64_t direction = index % g->directions, first = index / g->directions * task->block_samples;
    int64_t end = min_i64(g->batch, first + task->block_samples);
    cell current = {.kernels = KERNELS(elementwise, task->cpu),
                    .parameters = task->node->parameters,
                    .size = g->hidden_size};
    for (int i = 0; i < 3; i++)
        gate_op(&current.parameters->functions[direction][i], &current.functions[i]);
    if (task->inputs[RECURRENT_PEEPHOLES])
        current.peepholes =
            (float *)task->inputs[RECURRENT_PEEPHOLES]->data + direction * 3 * g->hidden_size;
    for (int64_t sample = first; sample < end; sample++)
        start_states(task, direction, sample);
    for (int64_t step = 0; step < g->steps; step++) {
        if (step % 8 == 7 && task_should_stop(task->pool, worker))
            return;
        advance_block(task, direction, first, end, step, &current);
    }
}

static sard_status run_recurrent(const void *arguments, op_runtime *runtime, sard_error *error) {
    recurrent_task task = *(const recurrent_task *)arguments;
    const recurrent_geometry *g = &task.geometry;
    task.pool = runtime->pool;
    op_call call = {.inputs = task.inputs, .input_count = COUNT_OF(task.inputs), .error = error};
    TRY(op_blame(task.node, recurrent_check_lengths(&call, g), error));
    for (const gate_matrix *matrix = task.matrices; matrix < task.matrices + 2; matrix++)
        if (matrix->repacked)
            pack_gates(task.cpu, &matrix->layout, matrix->source, matrix->repacked->data);
    int64_t rows = g->steps * g->batch;
    for (int64_t direction = 0; rows > 0 && direction < g->directions; direction++)
        multiply_gates(
            &task, 0, direction, false, task.inputs[RECURRENT_X]->data, rows,
            (float *)task.from_input->data + direction * rows * g->gates * g->hidden_size, SHARED);
    int64_t blocks = g->directions * divide_up(g->batch, task.block_samples);
    for (int64_t index = 0; task.shares_steps && index < blocks; index++)
        run_block(&task, index, 0);
    if (!task.shares_steps)
        parallel_for(runtime->pool, blocks, run_block, &task);
    return SARD_OK;
}

static void share_work(recurrent_task *task, int threads) {
    const recurrent_geometry *g = &task->geometry;
    int64_t even = divide_up(g->batch, divide_up(threads, g->directions));
    int64_t wide = task->matrices[1].bytes ? 2 * WIDE_STEP : WIDE_STEP;
    task->shares_steps =
        threads > g->directions && even < 8 && task->matrices[1].layout.size >= wide;
    task->block_samples = task->shares_steps ? g->batch : min_i64(even, BLOCK_SAMPLES);
}

static const tensor *write_state(binder *b, const node *n, int output,
                                 const recurrent_geometry *g) {
    int64_t size = g->hidden_size, layout = node_int(n, "layout"), strides[] = {size, size, 1};
    strides[layout] = g->batch * size;
    if (output < n->output_count)
        return binder_write(b, n->outputs[output], strides);
    return binder_scratch(b, SARD_FLOAT32, g->directions * g->batch * size);
}

static sard_status recurrent_bind(binder *b, const step *s) {
    const node *n = step_last_node(s);
    recurrent_task task = {.cpu = s->provider, .node = n};
    const recurrent_geometry *g = &task.geometry;
    op_call call = binder_call(b, n);
    TRY(recurrent_measure(&call, &task.geometry));
    for (int i = 0; i < n->input_count; i++)
        if (i != RECURRENT_W && i != RECURRENT_R)
            task.inputs[i] = binder_read_dense(b, n->inputs[i]);
    for (int i = 0; i < 2; i++) {
        gate_matrix *matrix = &task.matrices[i];
        const value *weights = n->inputs[RECURRENT_W + i];
        int32_t number = ((const recurrent_weights *)s->parameters)->numbers[i];
        matrix->layout = packing_of(s->provider, n, RECURRENT_W + i, binder_peek(b, weights));
        if (weights->producer == s->nodes[0]) {
            matrix->bytes = binder_weights(b, number);
        } else if (number >= 0) {
            matrix->packed = binder_weights(b, number);
        } else {
            matrix->source = binder_read_dense(b, weights);
            matrix->repacked = binder_scratch(b, SARD_FLOAT32, g->directions * matrix->layout.size);
        }
        task.states[i] = write_state(b, n, 1 + i, g);
    }
    /* Exporters join the directions of a step next, which is then only a view. */
    int64_t size = g->hidden_size, both = g->directions * size;
    bool is_joined = !node_int(n, "layout") && !is_only_output(n->outputs[0]);
    task.y = binder_write(b, n->outputs[0],
                          is_joined ? (int64_t[]){g->batch * both, size, both, 1} : NULL);
    task.from_input = binder_scratch(b, SARD_FLOAT32, g->gates * tensor_count(task.y));
    task.from_state = binder_scratch(b, SARD_FLOAT32, g->gates * g->batch * both);
    share_work(&task, binder_threads(b));
    binder_emit(b, task.matrices[1].bytes ? "recurrent_bytes" : "recurrent", run_recurrent, &task,
                sizeof task,
                2 * (double)tensor_count(task.from_input) * (double)(g->input_size + size));
    return SARD_OK;
}

static sard_status pack_constant(preparer *p, const node *n, int input, int32_t *number) {
    value *weights = n->inputs[input];
    const tensor *facts = &weights->facts;
    *number = -1;
    if (!weights->is_constant || !is_float32(weights) || facts->rank != 3 ||
        tensor_count(facts) == 0)
        return SARD_OK;
    packing layout = packing_of(p->provider, n, input, facts);
    void *packed;
    TRY(pack_float_weights(p, weights, &layout, sizeof layout, facts->shape[0] * layout.size,
                           number, &packed));
    if (packed)
        pack_gates(p->provider, &layout, facts, packed);
    preparer_spend(p, weights);
    return SARD_OK;
}

static bool has_kernels(const node *n) {
    if ((n->op != &op_rnn && n->op != &op_gru && n->op != &op_lstm) ||
        !is_float32(n->inputs[RECURRENT_X]) || n->output_count == 0)
        return false;
    const recurrent_parameters *given = n->parameters;
    epilogue_op op;
    for (int i = 0; i < 6; i++)
        if (!gate_op(&given->functions[i / 3][i % 3], &op))
            return false;
    return true;
}

static sard_status recurrent_claim(preparer *p, node *first) {
    node *n = dequantizes_state_weights(first) ? preparer_follower(p, first->outputs[0]) : first;
    if (!n || !has_kernels(n))
        return SARD_OK;
    step *s = preparer_add_step(p, &cpu_recurrent, first, sizeof(recurrent_weights));
    if (!s)
        return fail_memory(p->error);
    recurrent_weights *weights = s->parameters;
    TRY(pack_constant(p, n, RECURRENT_W, &weights->numbers[0]));
    if (n == first)
        return pack_constant(p, n, RECURRENT_R, &weights->numbers[1]);
    TRY(byte_gates_pack(p, first, &weights->numbers[1]));
    return preparer_take(p, s, n);
}

const step_kind cpu_recurrent = {
    .name = "recurrent", .claim = recurrent_claim, .bind = recurrent_bind};
