#include "ops/transformer/rotary_embedding.h"

static const attribute_rule rotary_attributes[] = {
    RULE(rotary_parameters, interleaved, INT),
    RULE(rotary_parameters, num_heads, INT),
    RULE(rotary_parameters, rotary_embedding_dim, INT),
    {0},
};

/* Tables or positions for one sample serve the whole batch. */
static dim samples_of(const tensor *given, dim batch) {
    return given->rank > 0 && given->shape[0] == 1 ? 1 : batch;
}

static sard_status rotary_infer(const op_call *call) {
    const rotary_parameters *given = call->parameters;
    const tensor *cosines = call->inputs[ROTARY_COSINES];
    dim x[4];
    TRY(heads_shape(call, ROTARY_INPUT, "num_heads", given->num_heads, x));
    dim turned = given->rotary_embedding_dim ? dim_from_integer(given->rotary_embedding_dim) : x[3];
    if (dim_is_constant(turned) &&
        (turned < 0 || turned % 2 != 0 || (dim_is_constant(x[3]) && turned > x[3])))
        return op_fail(call, "%" PRId64 " elements cannot turn in pairs in the heads of shape %s",
                       turned, shape_to_text(4, x).text);
    dim pairs = dim_divide(call->dims, turned, 2);
    if (op_input(call, ROTARY_POSITIONS)) {
        TRY(op_expect_rank(call, ROTARY_COSINES, 2, 2));
        TRY(op_expect_shape(call, ROTARY_COSINES, 2, (dim[]){cosines->shape[0], pairs}));
        dim samples = samples_of(call->inputs[ROTARY_POSITIONS], x[0]);
        TRY(op_expect_shape(call, ROTARY_POSITIONS, 2, (dim[]){samples, x[2]}));
    } else {
        TRY(op_expect_shape(call, ROTARY_COSINES, 3,
                            (dim[]){samples_of(cosines, x[0]), x[2], pairs}));
    }
    TRY(op_expect_shape(call, ROTARY_SINES, cosines->rank, cosines->shape));
    return op_infer_same(call);
}

sard_status rotary_check_positions(const op_call *call) {
    const tensor *positions = op_input(call, ROTARY_POSITIONS);
    int64_t rows = call->inputs[ROTARY_COSINES]->shape[0];
    for (int64_t i = 0; positions && i < tensor_count(positions); i++) {
        int64_t position = ((const int64_t *)positions->data)[i];
        if (position < 0 || position >= rows)
            return op_fail(call, "position %" PRId64 " is out of range for %" PRId64 " positions",
                           position, rows);
    }
    return SARD_OK;
}

typedef struct rotary_job {
    const op_call *call;
    tensor heads;
    double *scratch; /* two heads' worth for each worker */
} rotary_job;

/* Widens only the rows that it needs: the tables cover every position that the model allows. */
static void rotate_token(const void *arguments, int64_t index, int worker) {
    const rotary_job *job = arguments;
    const op_call *call = job->call;
    const tensor *x = &job->heads, *table = call->inputs[ROTARY_COSINES];
    const tensor *positions = op_input(call, ROTARY_POSITIONS);
    bool interleaved = ((const rotary_parameters *)call->parameters)->interleaved != 0;
    int64_t size = x->shape[3], pairs = table->shape[table->rank - 1];
    int64_t token = index % tensor_span(positions ? positions : table, 0, 2);
    int64_t row = positions ? ((const int64_t *)positions->data)[token] : token;
    double *vector = job->scratch + 2 * size * worker, *cosines = vector + size;
    double *sines = cosines + pairs;
    elements_read_float64(x->type, table->data, row * pairs, pairs, cosines);
    elements_read_float64(x->type, call->inputs[ROTARY_SINES]->data, row * pairs, pairs, sines);
    for (int64_t head = 0; head < x->shape[1]; head++) {
        int64_t first = heads_offset(x, index / x->shape[2], head, index % x->shape[2]);
        elements_read_float64(x->type, x->data, first, size, vector);
        for (int64_t i = 0; i < pairs; i++) {
            double *real = vector + (interleaved ? 2 * i : i);
            double *imaginary = real + (interleaved ? 1 : pairs);
            double turned = cosines[i] * *real - sines[i] * *imaginary;
            *imaginary = sines[i] * *real + cosines[i] * *imaginary;
            *real = turned;
        }
        elements_write_float64(x->type, call->outputs[0]->data, first, size, vector);
    }
}

static sard_status rotary_compute(const op_call *call) {
    const rotary_parameters *given = call->parameters;
    TRY(rotary_check_positions(call));
    thread_pool *pool = call->runtime->pool;
    rotary_job job = {.call = call,
                      .heads = heads_view(call->inputs[ROTARY_INPUT], given->num_heads)};
    job.scratch = op_scratch(call, 2 * job.heads.shape[3] * pool->threads, sizeof(double));
    if (!job.scratch)
        return fail_memory(call->error);
    parallel_for(pool, job.heads.shape[0] * job.heads.shape[2], rotate_token, &job);
    return SARD_OK;
}

const op_definition op_rotary_embedding = {
    .name = "RotaryEmbedding",
    .since = 23,
    .inputs = {3, 4},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT, LIKE(0), LIKE(0), TYPE(INT64)},
    .rows = ROWS_ROTARY_EMBEDDING,
    .attributes = rotary_attributes,
    .infer = rotary_infer,
    .compute = rotary_compute,
};
