#include "ops/quantized/mat_mul_nbits.h"

#define ROW_BLOCK 64

static const attribute_rule nbits_attributes[] = {
    RULE(nbits_parameters, K, INT, .is_required = true),
    RULE(nbits_parameters, N, INT, .is_required = true),
    RULE(nbits_parameters, bits, INT, .integer = 4),
    RULE(nbits_parameters, block_size, INT, .is_required = true),
    RULE(nbits_parameters, accuracy_level, INT),
    RULE(nbits_parameters, weight_prepacked, INT),
    {0},
};

sard_status nbits_check_packing(int64_t bits, int64_t block_size, sard_error *error) {
    if (bits != 2 && bits != 4 && bits != 8)
        return fail(error, SARD_UNSUPPORTED, "bits is %" PRId64 ", but must be 2, 4 or 8", bits);
    if (block_size < 16 || block_size > 1 << 30 || (block_size & (block_size - 1)) != 0)
        return fail(error, SARD_INVALID_MODEL,
                    "block_size is %" PRId64 ", but must be a power of 2, and at least 16",
                    block_size);
    return SARD_OK;
}

static sard_status nbits_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)n, (void)memory;
    nbits_parameters *given = parameters;
    TRY(nbits_check_packing(given->bits, given->block_size, error));
    if (given->K < 0 || given->K > INT32_MAX || given->N < 0 || given->N > INT32_MAX)
        return fail(error, SARD_INVALID_MODEL, "K and N must be from 0 to %d", INT32_MAX);
    if (given->weight_prepacked)
        return fail(error, SARD_UNSUPPORTED, "the weights are packed for one of CUDA's kernels");
    given->blocks = divide_up(given->K, given->block_size);
    return SARD_OK;
}

sard_status expect_element_count(const op_call *call, int index, int64_t wanted) {
    const tensor *t = op_input(call, index);
    if (t && dim_differs(dim_product(call->dims, t->shape, t->rank), wanted))
        return op_fail(call, "input %d has shape %s, but must have %" PRId64 " elements", index,
                       SHAPE_OF(t), wanted);
    return SARD_OK;
}

static sard_status nbits_infer(const op_call *call) {
    const nbits_parameters *given = call->parameters;
    const tensor *x = call->inputs[NBITS_INPUT], *zero_points = op_input(call, NBITS_ZERO_POINTS);
    const tensor *groups = op_input(call, NBITS_GROUPS);
    if (x->rank == 0 || dim_differs(x->shape[x->rank - 1], given->K))
        return op_fail(call, "the input has shape %s, but K is %" PRId64, SHAPE_OF(x), given->K);
    bool is_packed = zero_points && zero_points->type == SARD_UINT8;
    /* Older files flatten these inputs, so only the counts are checked. */
    int64_t column_bytes = given->blocks * given->block_size * given->bits / 8;
    int64_t column_zeros = is_packed ? divide_up(given->blocks * given->bits, 8) : given->blocks;
    TRY(expect_element_count(call, NBITS_WEIGHTS, given->N * column_bytes));
    TRY(expect_element_count(call, NBITS_SCALES, given->N * given->blocks));
    TRY(expect_element_count(call, NBITS_ZERO_POINTS, given->N * column_zeros));
    TRY(op_expect_shape(call, NBITS_BIAS, 1, &given->N));
    if (groups && groups->rank == 1 && groups->shape[0] != given->blocks * given->block_size)
        TRY(op_expect_shape(call, NBITS_GROUPS, 1, &given->K));
    TRY(op_expect_rank(call, NBITS_GROUPS, 1, 1));
    TRY(op_infer_same(call));
    call->outputs[0]->shape[x->rank - 1] = given->N;
    return SARD_OK;
}

float nbits_zero_point(const tensor *zero_points, int64_t bits, int64_t blocks, int64_t row,
                       int64_t block) {
    if (!zero_points)
        return (float)(1 << (bits - 1));
    if (zero_points->type != SARD_UINT8)
        return (float)element_float64(zero_points->type, zero_points->data, row * blocks + block);
    const uint8_t *codes = (const uint8_t *)zero_points->data + row * divide_up(blocks * bits, 8);
    return (float)packed_code(codes, bits, block);
}

bool nbits_can_pack(const node *n) {
    const nbits_parameters *given = n->parameters;
    for (int i = NBITS_WEIGHTS; i <= NBITS_ZERO_POINTS; i++)
        if (node_input(n, i) && !n->inputs[i]->is_constant)
            return false;
    return !node_input(n, NBITS_GROUPS) && given->K > 0 && given->N > 0 &&
           n->outputs[0]->facts.rank >= 0;
}

static void dequantize_column(const op_call *call, int64_t column, float *weights) {
    const nbits_parameters *given = call->parameters;
    const tensor *groups = op_input(call, NBITS_GROUPS);
    const float *scales = (const float *)call->inputs[NBITS_SCALES]->data + column * given->blocks;
    const uint8_t *codes = (const uint8_t *)call->inputs[NBITS_WEIGHTS]->data +
                           column * (given->blocks * given->block_size * given->bits / 8);
    int64_t run = groups ? 1 : given->block_size;
    for (int64_t first = 0; first < given->K; first += run) {
        int64_t block = groups ? ((const int32_t *)groups->data)[first] : first / run;
        float zero_point = nbits_zero_point(op_input(call, NBITS_ZERO_POINTS), given->bits,
                                            given->blocks, column, block);
        for (int64_t k = first; k < min_i64(first + run, given->K); k++)
            weights[k] = ((float)packed_code(codes, given->bits, k) - zero_point) * scales[block];
    }
}

typedef struct nbits_job {
    const op_call *call;
    int64_t rows;
    float *weights; /* a column for each worker */
} nbits_job;

static void multiply_column(const void *arguments, int64_t index, int worker) {
    const nbits_job *job = arguments;
    const op_call *call = job->call;
    const nbits_parameters *given = call->parameters;
    const tensor *bias = op_input(call, NBITS_BIAS);
    int64_t column = index % given->N, first = index / given->N * ROW_BLOCK;
    float *weights = job->weights + worker * given->K;
    dequantize_column(call, column, weights);
    for (int64_t row = first; row < min_i64(first + ROW_BLOCK, job->rows); row++) {
        const float *x = (const float *)call->inputs[NBITS_INPUT]->data + row * given->K;
        double sum = bias ? ((const float *)bias->data)[column] : 0;
        for (int64_t k = 0; k < given->K; k++)
            sum += (double)x[k] * weights[k];
        ((float *)call->outputs[0]->data)[row * given->N + column] = (float)sum;
    }
}

static sard_status nbits_compute(const op_call *call) {
    const nbits_parameters *given = call->parameters;
    const tensor *groups = op_input(call, NBITS_GROUPS);
    for (int64_t k = 0; groups && k < given->K; k++) {
        int32_t block = ((const int32_t *)groups->data)[k];
        if (block < 0 || block >= given->blocks)
            return op_fail(call, "g_idx holds %" PRId32 ", but there are %" PRId64 " blocks", block,
                           given->blocks);
    }
    thread_pool *pool = call->runtime->pool;
    nbits_job job = {.call = call,
                     .rows = tensor_count(call->outputs[0]) / given->N,
                     .weights = op_scratch(call, pool->threads * given->K, sizeof(float))};
    if (!job.weights)
        return fail_memory(call->error);
    parallel_for(pool, divide_up(job.rows, ROW_BLOCK) * given->N, multiply_column, &job);
    return SARD_OK;
}

const op_definition op_mat_mul_nbits = {
    .name = "MatMulNBits",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {3, 6},
    .outputs = {1, 1},
    .input_types = {TYPES_HALF | TYPE(FLOAT32), TYPE(UINT8), LIKE(0),
                    TYPES_HALF | TYPE(FLOAT32) | TYPE(UINT8), TYPE(INT32), LIKE(0)},
    .flags = OP_IN_FLOAT32,
    .rows = ROWS_SAMPLES,
    .attributes = nbits_attributes,
    .setup = nbits_setup,
    .infer = nbits_infer,
    .compute = nbits_compute,
};
