#include "ops/quantized/mat_mul_nbits.h"

#include "ops/linear/multiply.h"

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

static void load_input(const tiled_matmul *job, tile *part) {
    tile_load(part, job->call->inputs[NBITS_INPUT], 0, job->depth, false);
}

static void dequantize_column(const op_call *call, tile *part, int64_t j) {
    const nbits_parameters *given = call->parameters;
    const tensor *groups = op_input(call, NBITS_GROUPS);
    const int64_t column = part->column + j, bits = given->bits;
    const float *scales = (const float *)call->inputs[NBITS_SCALES]->data + column * given->blocks;
    const uint8_t *codes = (const uint8_t *)call->inputs[NBITS_WEIGHTS]->data +
                           (column * given->blocks * given->block_size + part->row) * bits / 8;
    /* Both sizes are powers of 2, so a tile starts a block or lies within one. */
    int64_t run = groups ? 1 : min_i64(given->block_size, TILE_SIZE);
    for (int64_t first = 0; first < part->rows; first += run) {
        int64_t block = groups ? ((const int32_t *)groups->data)[part->row + first]
                               : (part->row + first) / given->block_size;
        float scale = scales[block];
        float zero_point =
            nbits_zero_point(op_input(call, NBITS_ZERO_POINTS), bits, given->blocks, column, block);
        for (int64_t k = first, end = min_i64(first + run, part->rows); k < end; k++)
            part->reals[k][j] = ((float)packed_code(codes, bits, k) - zero_point) * scale;
    }
}

static void load_weights(const tiled_matmul *job, tile *part) {
    for (int64_t j = 0; j < part->columns; j++)
        dequantize_column(job->call, part, j);
}

static void add_bias_and_store(const tiled_matmul *job, tile *sums) {
    const tensor *bias = op_input(job->call, NBITS_BIAS);
    for (int64_t i = 0; bias && i < sums->rows; i++)
        for (int64_t j = 0; j < sums->columns; j++)
            sums->reals[i][j] += ((const float *)bias->data)[sums->column + j];
    matmul_store(job, sums);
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
    return matmul_run(&(tiled_matmul){.call = call,
                                      .batches = 1,
                                      .rows = tensor_count(call->outputs[0]) / given->N,
                                      .depth = given->K,
                                      .columns = given->N,
                                      .load_left = load_input,
                                      .load_right = load_weights,
                                      .store = add_bias_and_store});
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
