#include "ops/transformer/linear_attention.h"

#include "ops/transformer/heads.h"

#include <math.h>
#include <string.h>

/* The bits of update_rule. */
enum {
    UPDATE_LACKS_DECAY = 1,
    UPDATE_LACKS_DELTA = 2
};

typedef struct linear_attention_parameters {
    int64_t q_num_heads, kv_num_heads, chunk_size;
    float scale;
    int update_rule;
} linear_attention_parameters;

static const attribute_rule linear_attention_attributes[] = {
    RULE(linear_attention_parameters, q_num_heads, INT, .is_required = true),
    RULE(linear_attention_parameters, kv_num_heads, INT, .is_required = true),
    RULE(linear_attention_parameters, chunk_size, INT, .integer = 64),
    RULE(linear_attention_parameters, scale, FLOAT),
    RULE(linear_attention_parameters, update_rule, STRING,
         .choices = "gated_delta|delta|gated|linear"),
    {0},
};

static sard_status linear_attention_setup(const node *n, void *parameters, arena *memory,
                                          sard_error *error) {
    (void)memory;
    const linear_attention_parameters *given = parameters;
    if (given->kv_num_heads < 1 || given->q_num_heads % given->kv_num_heads != 0)
        return fail(error, SARD_INVALID_MODEL,
                    "%" PRId64 " query heads do not split among %" PRId64 " key heads",
                    given->q_num_heads, given->kv_num_heads);
    if (!node_input(n, LINEAR_DECAY) != ((given->update_rule & UPDATE_LACKS_DECAY) != 0))
        return fail(error, SARD_INVALID_MODEL,
                    "decay goes with the gated update rules, and no other");
    if (!node_input(n, LINEAR_BETA) != ((given->update_rule & UPDATE_LACKS_DELTA) != 0))
        return fail(error, SARD_INVALID_MODEL,
                    "beta goes with the delta update rules, and no other");
    return SARD_OK;
}

/* A gate has the shape [batch, tokens, coarse] or [batch, tokens, fine]. */
static sard_status check_gate(const op_call *call, int index, dim coarse, dim fine) {
    const tensor *gate = op_input(call, index), *query = call->inputs[LINEAR_QUERY];
    bool is_coarse = gate && gate->rank == 3 && !dim_differs(gate->shape[2], coarse);
    return op_expect_shape(call, index, 3,
                           (dim[]){query->shape[0], query->shape[1], is_coarse ? coarse : fine});
}

static sard_status linear_attention_infer(const op_call *call) {
    const linear_attention_parameters *given = call->parameters;
    int64_t heads = given->kv_num_heads;
    dim q[4], v[4];
    TRY(op_expect_rank(call, LINEAR_QUERY, 3, 3));
    TRY(heads_shape(call, LINEAR_QUERY, "q_num_heads", given->q_num_heads, q));
    TRY(heads_shape(call, LINEAR_VALUE, "kv_num_heads", heads, v));
    dim key_width = dim_multiply(call->dims, heads, q[3]), state[] = {q[0], heads, q[3], v[3]};
    TRY(op_expect_shape(call, LINEAR_KEY, 3, (dim[]){q[0], q[2], key_width}));
    TRY(op_expect_shape(call, LINEAR_VALUE, 3,
                        (dim[]){q[0], q[2], call->inputs[LINEAR_VALUE]->shape[2]}));
    TRY(op_expect_shape(call, LINEAR_PAST_STATE, 4, state));
    TRY(check_gate(call, LINEAR_DECAY, heads, key_width));
    TRY(check_gate(call, LINEAR_BETA, 1, heads));
    tensor_set_shape(call->outputs[0], 3,
                     (dim[]){q[0], q[2], dim_multiply(call->dims, q[1], v[3])});
    tensor_set_shape(call->outputs[1], 4, state);
    call->outputs[1]->type =
        call->inputs[op_input(call, LINEAR_PAST_STATE) ? LINEAR_PAST_STATE : LINEAR_QUERY]->type;
    return SARD_OK;
}

typedef struct linear_attention_job {
    const op_call *call;
    int64_t token;
    double scale;
    double *updates; /* a value's worth for each worker */
} linear_attention_job;

static double *token_row(const tensor *t, int64_t sample, int64_t token) {
    return (double *)t->data + (sample * t->shape[1] + token) * t->shape[2];
}

/* result = scale * vector . state */
static void read_state(const double *state, const double *vector, int64_t rows, int64_t columns,
                       double scale, double *result) {
    memset(result, 0, (size_t)columns * sizeof *result);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = 0; i < columns; i++)
            result[i] += scale * vector[row] * state[row * columns + i];
}

static void advance_head(const void *arguments, int64_t index, int worker) {
    const linear_attention_job *job = arguments;
    const op_call *call = job->call;
    const tensor *states = call->outputs[1], *decay = op_input(call, LINEAR_DECAY);
    const tensor *beta = op_input(call, LINEAR_BETA);
    int64_t heads = states->shape[1], rows = states->shape[2], columns = states->shape[3];
    int64_t sample = index / heads, head = index % heads, token = job->token;
    double *state = (double *)states->data + index * rows * columns;
    const double *key = token_row(call->inputs[LINEAR_KEY], sample, token) + head * rows;
    const double *update = token_row(call->inputs[LINEAR_VALUE], sample, token) + head * columns;

    for (int64_t row = 0; decay && row < rows; row++) {
        int64_t place = decay->shape[2] == heads ? head : head * rows + row;
        double factor = exp(token_row(decay, sample, token)[place]);
        for (int64_t i = 0; i < columns; i++)
            state[row * columns + i] *= factor;
    }
    if (beta) {
        double rate = token_row(beta, sample, token)[beta->shape[2] == 1 ? 0 : head];
        double *correction = job->updates + worker * columns;
        read_state(state, key, rows, columns, 1, correction);
        for (int64_t i = 0; i < columns; i++)
            correction[i] = rate * (update[i] - correction[i]);
        update = correction;
    }
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = 0; i < columns; i++)
            state[row * columns + i] += key[row] * update[i];

    int64_t group = ((const linear_attention_parameters *)call->parameters)->q_num_heads / heads;
    for (int64_t reader = head * group; reader < (head + 1) * group; reader++)
        read_state(state, token_row(call->inputs[LINEAR_QUERY], sample, token) + reader * rows,
                   rows, columns, job->scale,
                   token_row(call->outputs[0], sample, token) + reader * columns);
}

static double linear_attention_work(const op_call *call) {
    const tensor *states = call->outputs[1];
    return 4 * (double)tensor_count(call->outputs[0]) * (double)(states->shape[2] + 1);
}

static sard_status linear_attention_compute(const op_call *call) {
    const linear_attention_parameters *given = call->parameters;
    const tensor *states = call->outputs[1], *past = op_input(call, LINEAR_PAST_STATE);
    thread_pool *pool = call->runtime->pool;
    linear_attention_job job = {
        .call = call,
        .scale = given->scale != 0 ? given->scale : 1 / sqrt((double)max_i64(states->shape[2], 1)),
        .updates = op_scratch(call, pool->threads * states->shape[3], sizeof(double)),
    };
    if (!job.updates)
        return fail_memory(call->error);
    if (past)
        tensor_copy(states, past);
    else
        memset(states->data, 0, tensor_bytes(states));
    for (; job.token < call->inputs[LINEAR_QUERY]->shape[1]; job.token++) {
        parallel_for(pool, tensor_span(states, 0, 2), advance_head, &job);
        TRY(op_poll(call));
    }
    return SARD_OK;
}

const op_definition op_linear_attention = {
    .name = "LinearAttention",
    .since = 27,
    .inputs = {3, 6},
    .outputs = {2, 2},
    .input_types = {TYPES_FLOAT, LIKE(0), LIKE(0), TYPES_FLOAT, LIKE(0)},
    .output_types = {LIKE(0), TYPES_FLOAT},
    .flags = OP_IN_FLOAT64,
    .attributes = linear_attention_attributes,
    .setup = linear_attention_setup,
    .infer = linear_attention_infer,
    .work = linear_attention_work,
    .compute = linear_attention_compute,
};
