/* ONNX Runtime's MatMulBnb4, a matmul with bitsandbytes' 4-bit weights. They are an [N, K] matrix,
 * flattened, with the first code in a byte's high half. A weight is the level that its code names,
 * times the `absmax` of its block. Blocks run on across the ends of rows. */
#include "ops/quantized/mat_mul_bnb4.h"

#include "ops/linear/multiply.h"
#include "ops/quantized/mat_mul_nbits.h"

enum {
    FP4,
    NF4
};

static const float levels[2][16] = {
    [FP4] = {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, 0, -1.0F / 192, -2.0F / 3,
             -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F},
    /* Quantiles of the normal distribution, scaled to [-1, 1]. */
    [NF4] = {-1, -0.696192801F, -0.525073051F, -0.394917488F, -0.284441382F, -0.184773430F,
             -0.0910500363F, 0, 0.0795802996F, 0.160930201F, 0.246112302F, 0.337915242F,
             0.440709829F, 0.562617004F, 0.722956836F, 1},
};

typedef struct bnb4_parameters {
    int64_t K, N, block_size, quant_type, transB;
} bnb4_parameters;

static const attribute_rule bnb4_attributes[] = {
    RULE(bnb4_parameters, K, INT, .is_required = true),
    RULE(bnb4_parameters, N, INT, .is_required = true),
    RULE(bnb4_parameters, block_size, INT, .is_required = true),
    RULE(bnb4_parameters, quant_type, INT, .is_required = true),
    RULE(bnb4_parameters, transB, INT, .integer = 1),
    {0},
};

static sard_status bnb4_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)n, (void)memory;
    const bnb4_parameters *given = parameters;
    if (given->quant_type != FP4 && given->quant_type != NF4)
        return fail(error, SARD_INVALID_MODEL,
                    "quant_type is %" PRId64 ", but must be 0 for FP4 or 1 for NF4",
                    given->quant_type);
    if (given->K < 0 || given->K > INT32_MAX || given->N < 0 || given->N > INT32_MAX)
        return fail(error, SARD_INVALID_MODEL, "K and N must be from 0 to %d", INT32_MAX);
    return nbits_check_packing(4, given->block_size, error);
}

static sard_status bnb4_infer(const op_call *call) {
    const bnb4_parameters *given = call->parameters;
    const tensor *x = call->inputs[BNB4_INPUT];
    int64_t depth = given->transB ? given->K : given->N;
    if (x->rank == 0 || dim_differs(x->shape[x->rank - 1], depth))
        return op_fail(call, "the input has shape %s, but %s is %" PRId64, SHAPE_OF(x),
                       given->transB ? "K" : "N", depth);
    /* bitsandbytes keeps its codes as a column, so only the count is checked. */
    TRY(expect_element_count(call, BNB4_CODES, divide_up(given->N * given->K, 2)));
    TRY(expect_element_count(call, BNB4_ABSMAX, divide_up(given->N * given->K, given->block_size)));
    TRY(op_infer_same(call));
    call->outputs[0]->shape[x->rank - 1] = given->transB ? given->N : given->K;
    return SARD_OK;
}

static void load_input(const tiled_matmul *job, tile *part) {
    tile_load(part, job->call->inputs[BNB4_INPUT], 0, job->depth, false);
}

void bnb4_dequantize(const op_call *call, int64_t first, int64_t count, float *to) {
    const bnb4_parameters *given = call->parameters;
    const tensor *absmax = call->inputs[BNB4_ABSMAX];
    const uint8_t *codes = call->inputs[BNB4_CODES]->data;
    for (int64_t at = first, block = first / given->block_size; at < first + count; block++) {
        int64_t end = min_i64(first + count, (block + 1) * given->block_size);
        float scale = (float)element_float64(absmax->type, absmax->data, block), weights[16];
        for (int code = 0; code < 16; code++)
            weights[code] = levels[given->quant_type][code] * scale;
        const uint8_t *pair = codes + at / 2;
        if (at % 2) {
            *to++ = weights[*pair++ & 15];
            at++;
        }
        for (; at + 2 <= end; at += 2, pair++) {
            unsigned both = *pair;
            *to++ = weights[both >> 4];
            *to++ = weights[both & 15];
        }
        if (at < end) {
            *to++ = weights[*pair >> 4];
            at++;
        }
    }
}

/* Writes up to TILE_SIZE weights to places that are `step` apart. */
static void dequantize(const op_call *call, int64_t first, int64_t count, double *to,
                       int64_t step) {
    float weights[TILE_SIZE] = {0};
    bnb4_dequantize(call, first, count, weights);
    for (int64_t i = 0; i < count; i++)
        to[i * step] = weights[i];
}

static void load_weights(const tiled_matmul *job, tile *part) {
    const bnb4_parameters *given = job->call->parameters;
    double *to = (double *)part->reals;
    if (given->transB)
        for (int64_t i = 0; i < part->columns; i++)
            dequantize(job->call, (part->column + i) * given->K + part->row, part->rows, to + i,
                       TILE_PITCH);
    else
        for (int64_t i = 0; i < part->rows; i++)
            dequantize(job->call, (part->row + i) * given->K + part->column, part->columns,
                       to + i * TILE_PITCH, 1);
}

static sard_status bnb4_compute(const op_call *call) {
    const tensor *x = call->inputs[BNB4_INPUT], *y = call->outputs[0];
    return matmul_run(&(tiled_matmul){.call = call,
                                      .batches = 1,
                                      .rows = tensor_span(y, 0, y->rank - 1),
                                      .depth = x->shape[x->rank - 1],
                                      .columns = y->shape[y->rank - 1],
                                      .load_left = load_input,
                                      .load_right = load_weights,
                                      .store = matmul_store});
}

const op_definition op_mat_mul_bnb4 = {
    .name = "MatMulBnb4",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {3, 3},
    .outputs = {1, 1},
    .input_types = {TYPES_HALF | TYPE(FLOAT32), TYPE(UINT8), LIKE(0)},
    .rows = ROWS_SAMPLES,
    .attributes = bnb4_attributes,
    .setup = bnb4_setup,
    .infer = bnb4_infer,
    .compute = bnb4_compute,
};
