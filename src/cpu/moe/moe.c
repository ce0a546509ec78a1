/* MoE and QMoE with constant weights. The tokens are sorted by expert, so each chosen expert's
 * weights are read once for all of its tokens, and the other experts' are not read at all.
 *
 * A route is one of a token's k choices, and a slot is its row in the sorted order. A token's
 * results are added in the order of its choices, so its bits do not depend on the other tokens. */
#include "ops/transformer/moe.h"

#include "cpu/moe/experts.h"

#include <math.h>
#include <string.h>

enum {
    PIECE_ROWS = 192,
    /* A long prompt goes in rounds, which give an average expert this many rows. That bounds the
     * scratch memory. */
    ROUND_ROWS = 128
};

typedef struct moe_step {
    packed_experts layers[MOE_LAYERS]; /* without fc3, its `columns` is 0 */
} moe_step;

typedef struct moe_task {
    const provider *cpu;
    const moe_parameters *given;
    const packed_experts *layers;
    const uint8_t *weights[MOE_LAYERS];
    const tensor *x, *logits, *router_weights, *biases[MOE_LAYERS], *y;
    /* A row for each slot. fc2 writes its results over the tokens, which were fc1's input. */
    const tensor *inputs[MOE_LAYERS], *results[MOE_LAYERS];
    const tensor *choices, *slots; /* a moe_choice and an int64 for each route */
    const tensor *starts;          /* an int64 for each expert */
    const tensor *pieces, *space;
    int64_t tokens, round_tokens, experts;
} moe_task;

/* Consecutive slots of one expert. */
typedef struct piece {
    int64_t expert, slot, rows;
} piece;

typedef struct moe_round {
    const moe_task *task;
    int64_t first_token, piece_count;
    int layer; /* that is being multiplied */
} moe_round;

static float *row_of(const tensor *matrix, int64_t row, int64_t width) {
    return matrix ? (float *)matrix->data + row * width : NULL;
}

static void route_tokens(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const moe_round *round = arguments;
    const moe_task *task = round->task;
    for (int64_t i = begin; i < end; i++)
        moe_route(task->given, row_of(task->logits, round->first_token + i, task->experts),
                  row_of(task->router_weights, round->first_token + i, task->experts),
                  task->experts, (moe_choice *)task->choices->data + i * task->given->k);
}

/* Gives each route its slot, cuts the slots into pieces, and returns the number of those. */
static int64_t sort_routes(const moe_task *task, int64_t routes) {
    const moe_choice *choices = task->choices->data;
    int64_t *starts = memset(task->starts->data, 0, (size_t)task->experts * sizeof *starts);
    for (int64_t route = 0; route < routes; route++)
        starts[choices[route].expert]++;
    piece *pieces = task->pieces->data;
    int64_t count = 0;
    for (int64_t expert = 0, slot = 0; expert < task->experts; expert++) {
        int64_t left = starts[expert];
        starts[expert] = slot;
        for (int64_t rows; left > 0; left -= rows, slot += rows) {
            rows = divide_up(left, divide_up(left, PIECE_ROWS));
            pieces[count++] = (piece){.expert = expert, .slot = slot, .rows = rows};
        }
    }
    for (int64_t route = 0; route < routes; route++)
        ((int64_t *)task->slots->data)[route] = starts[choices[route].expert]++;
    return count;
}

static void gather_tokens(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const moe_round *round = arguments;
    const moe_task *task = round->task;
    int64_t width = task->layers[MOE_FC1].depth;
    for (int64_t route = begin; route < end; route++)
        memcpy(row_of(task->inputs[MOE_FC1], ((const int64_t *)task->slots->data)[route], width),
               row_of(task->x, round->first_token + route / task->given->k, width),
               (size_t)width * sizeof(float));
}

static void multiply_block(const void *arguments, int64_t index, int worker) {
    const moe_round *round = arguments;
    const moe_task *task = round->task;
    int layer = round->layer;
    const packed_experts *packed = &task->layers[layer];
    int64_t blocks = divide_up(packed->columns, EXPERT_BLOCK_COLUMNS);
    int64_t column = index % blocks * EXPERT_BLOCK_COLUMNS;
    const piece *own = (const piece *)task->pieces->data + index / blocks;
    expert_block block = {.weights = task->weights[layer] + own->expert * packed->expert_bytes,
                          .bias = row_of(task->biases[layer], own->expert, packed->columns),
                          .a = row_of(task->inputs[layer], own->slot, packed->depth),
                          .c = row_of(task->results[layer], own->slot, packed->columns),
                          .rows = own->rows,
                          .column = column,
                          .columns = min_i64(EXPERT_BLOCK_COLUMNS, packed->columns - column)};
    experts_multiply(task->cpu, packed, &block, worker_memory(task->space, worker));
}

static void multiply_layer(thread_pool *pool, moe_round round, int layer) {
    round.layer = layer;
    int64_t blocks = divide_up(round.task->layers[layer].columns, EXPERT_BLOCK_COLUMNS);
    if (blocks > 0 && !thread_pool_should_stop(pool))
        parallel_for(pool, round.piece_count * blocks, multiply_block, &round);
}

/* A row that elementwise operations change in place. */
typedef struct row_editor {
    const struct elementwise_kernels *kernels;
    float *data;
    int64_t width;
} row_editor;

static tile_operand as_row(const float *data) {
    return (tile_operand){.data = data, .step = 1};
}

static void combine(row_editor row, epilogue_code code, float alpha, tile_operand operand) {
    row.kernels->apply(&(epilogue_op){.code = code, .alpha = alpha}, as_row(row.data), operand,
                       row.data, 0, 1, row.width);
}

static void map(row_editor row, epilogue_code code, float alpha, float beta) {
    row.kernels->apply(&(epilogue_op){.code = code, .alpha = alpha, .beta = beta}, as_row(row.data),
                       (tile_operand){0}, row.data, 0, 1, row.width);
}

static void activate(const moe_parameters *given, row_editor gate) {
    int kind = given->activation_type;
    if (kind == MOE_RELU || kind == MOE_RELU2)
        map(gate, EPILOGUE_CLAMP, 0, INFINITY);
    if (kind == MOE_RELU2)
        map(gate, EPILOGUE_SQUARE, 0, 0);
    if (kind == MOE_GELU || kind == MOE_GEGLU)
        map(gate, EPILOGUE_GELU_TANH, 0, 0);
    if (kind == MOE_SWIGLU && !given->swiglu_limit_after_activation)
        map(gate, EPILOGUE_CLAMP, -INFINITY, given->swiglu_limit);
    if (kind == MOE_SWIGLU || kind == MOE_SILU)
        map(gate, EPILOGUE_SWISH, kind == MOE_SILU ? 1 : given->activation_alpha, 0);
    if (kind == MOE_SWIGLU && given->swiglu_limit_after_activation)
        map(gate, EPILOGUE_CLAMP, -INFINITY, given->swiglu_limit);
}

/* Copies a slot's gate to `gate`, and returns its "up" projection, or NULL if there is none. */
static float *separate_gate(const moe_task *task, int64_t slot, row_editor gate) {
    float *projected = row_of(task->results[MOE_FC1], slot, task->layers[MOE_FC1].columns);
    if (task->given->gating != MOE_UP_INTERLEAVED) {
        memcpy(gate.data, projected, (size_t)gate.width * sizeof(float));
        return task->given->gating == MOE_UP_AFTER_GATE
                   ? projected + gate.width
                   : row_of(task->results[MOE_FC3], slot, gate.width);
    }
    for (int64_t i = 0; i < gate.width; i++) {
        gate.data[i] = projected[2 * i];
        projected[i] = projected[2 * i + 1];
    }
    return projected;
}

static void activate_slots(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const moe_task *task = ((const moe_round *)arguments)->task;
    const moe_parameters *given = task->given;
    row_editor gate = {.kernels = KERNELS(elementwise, task->cpu),
                       .width = task->layers[MOE_FC2].depth};
    for (int64_t slot = begin; slot < end; slot++) {
        gate.data = row_of(task->inputs[MOE_FC2], slot, gate.width);
        row_editor up = gate;
        up.data = separate_gate(task, slot, gate);
        activate(given, gate);
        if (!up.data)
            continue;
        if (given->activation_type == MOE_SWIGLU) {
            map(up, EPILOGUE_CLAMP, -given->swiglu_limit, given->swiglu_limit);
            combine(up, EPILOGUE_ADD, 0, (tile_operand){.data = &given->activation_beta});
        }
        combine(gate, EPILOGUE_MULTIPLY, 0, as_row(up.data));
    }
}

static void mix_tokens(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const moe_round *round = arguments;
    const moe_task *task = round->task;
    const moe_choice *choices = task->choices->data;
    const int64_t *slots = task->slots->data, k = task->given->k;
    row_editor y = {.kernels = KERNELS(elementwise, task->cpu),
                    .width = task->layers[MOE_FC2].columns};
    for (int64_t i = begin; i < end; i++) {
        y.data = row_of(task->y, round->first_token + i, y.width);
        memset(y.data, 0, (size_t)y.width * sizeof(float));
        for (int64_t route = i * k; route < (i + 1) * k; route++)
            combine(y, EPILOGUE_ADD_SCALED, choices[route].weight,
                    as_row(row_of(task->results[MOE_FC2], slots[route], y.width)));
    }
}

static void for_rows(thread_pool *pool, int64_t count, int64_t cost, parallel_range_task *body,
                     const moe_round *round) {
    if (!thread_pool_should_stop(pool))
        parallel_ranges(pool, count, grain_for(count, cost, pool->threads), body, round);
}

static sard_status run_moe(const void *arguments, op_runtime *runtime, sard_error *error) {
    const moe_task *task = arguments;
    thread_pool *pool = runtime->pool;
    const packed_experts *fc2 = &task->layers[MOE_FC2];
    for (moe_round round = {.task = task}; round.first_token < task->tokens;
         round.first_token += task->round_tokens) {
        int64_t tokens = min_i64(task->round_tokens, task->tokens - round.first_token);
        int64_t routes = tokens * task->given->k;
        for_rows(pool, tokens, 16 * task->experts, route_tokens, &round);
        TRY(thread_pool_check(pool, error)); /* the choices are indices, so all must be there */
        round.piece_count = sort_routes(task, routes);
        for_rows(pool, routes, fc2->columns, gather_tokens, &round);
        multiply_layer(pool, round, MOE_FC1);
        multiply_layer(pool, round, MOE_FC3);
        for_rows(pool, routes, 4 * fc2->depth, activate_slots, &round);
        multiply_layer(pool, round, MOE_FC2);
        for_rows(pool, tokens, task->given->k * fc2->columns, mix_tokens, &round);
    }
    return SARD_OK;
}

static void bind_scratch(binder *b, moe_task *task) {
    const packed_experts *layers = task->layers;
    int64_t routes = task->round_tokens * task->given->k;
    int64_t most_pieces = min_i64(routes, task->experts) + routes / PIECE_ROWS;
    task->choices = binder_scratch(b, SARD_UINT8, routes * (int64_t)sizeof(moe_choice));
    task->slots = binder_scratch(b, SARD_INT64, routes);
    task->starts = binder_scratch(b, SARD_INT64, task->experts);
    task->pieces = binder_scratch(b, SARD_UINT8, most_pieces * (int64_t)sizeof(piece));
    task->inputs[MOE_FC1] = task->inputs[MOE_FC3] = task->results[MOE_FC2] =
        binder_scratch(b, SARD_FLOAT32, routes * layers[MOE_FC1].depth);
    task->inputs[MOE_FC2] = binder_scratch(b, SARD_FLOAT32, routes * layers[MOE_FC2].depth);
    size_t bytes = 0;
    for (int layer = 0; layer < MOE_LAYERS && layers[layer].columns > 0; layer++) {
        if (layer != MOE_FC2)
            task->results[layer] = binder_scratch(b, SARD_FLOAT32, routes * layers[layer].columns);
        size_t own = experts_scratch_bytes(task->cpu, &layers[layer], task->round_tokens);
        bytes = own > bytes ? own : bytes;
    }
    task->space = binder_worker_space(b, bytes);
}

static sard_status moe_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const moe_places *places = moe_places_of(n);
    moe_task task = {.cpu = s->provider,
                     .given = n->parameters,
                     .layers = ((const moe_step *)s->parameters)->layers,
                     .x = binder_read_dense(b, n->inputs[MOE_INPUT]),
                     .logits = binder_read_dense(b, n->inputs[MOE_LOGITS]),
                     .router_weights = binder_read_dense(b, node_input(n, places->router_weights))};
    double weights = 0;
    for (int layer = 0; layer < MOE_LAYERS && task.layers[layer].columns > 0; layer++) {
        task.weights[layer] = binder_weights(b, task.layers[layer].weights);
        task.biases[layer] = binder_read_dense(b, node_input(n, places->biases[layer]));
        weights += (double)task.layers[layer].depth * (double)task.layers[layer].columns;
    }
    task.y = binder_write(b, n->outputs[0], NULL);
    const int64_t *routing = binder_peek(b, n->inputs[MOE_LOGITS])->shape;
    task.tokens = routing[0];
    task.experts = routing[1];
    int64_t rounds = divide_up(task.tokens, ROUND_ROWS * task.experts / task.given->k);
    task.round_tokens = divide_up(task.tokens, rounds);
    bind_scratch(b, &task);
    binder_emit(b, task.layers->format == EXPERTS_INTEGER ? "moe_integers" : "moe", run_moe, &task,
                sizeof task, 2 * (double)task.tokens * (double)task.given->k * weights);
    return SARD_OK;
}

static bool has_constant_weights(const node *n) {
    const moe_places *places = moe_places_of(n);
    for (int layer = 0; layer < MOE_LAYERS; layer++) {
        int own[] = {places->weights[layer], places->scales[layer], places->zero_points[layer]};
        for (size_t i = 0; i < COUNT_OF(own); i++)
            if (node_input(n, own[i]) && !n->inputs[own[i]]->is_constant)
                return false;
    }
    return true;
}

static sard_status moe_claim(preparer *p, node *n) {
    if ((n->op != &op_moe && n->op != &op_qmoe) || !is_float32(n->outputs[0]))
        return SARD_OK;
    /* With these facts, the shape rule has checked the shapes of the weights. */
    const tensor *y = &n->outputs[0]->facts;
    if (!has_constant_weights(n) || y->rank < 0 || !dim_is_constant(y->shape[y->rank - 1]))
        return decline_fusion(cpu_moe.name, n, "its weights or its hidden size are not constant");
    step *s = preparer_add_step(p, &cpu_moe, n, sizeof(moe_step));
    if (!s)
        return fail_memory(p->error);
    const moe_parameters *given = n->parameters;
    const tensor *fc2 = &n->inputs[moe_places_of(n)->weights[MOE_FC2]]->facts;
    bool may_round = p->fuses && given->accuracy_level == NBITS_ACCURACY_INT8;
    for (int layer = 0; layer < MOE_LAYERS; layer++) {
        quantized_matrix matrices = moe_layer(n, layer, fc2, y->shape[y->rank - 1]);
        if (matrices.codes)
            TRY(experts_pack(p, &matrices, may_round, &((moe_step *)s->parameters)->layers[layer]));
    }
    return SARD_OK;
}

const step_kind cpu_moe = {.name = "moe", .claim = moe_claim, .bind = moe_bind};
