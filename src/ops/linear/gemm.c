#include "ops/core/builder.h"
#include "ops/core/registry.h"
#include "ops/linear/multiply.h"

#include <math.h>

typedef struct gemm_parameters {
    float alpha, beta;
    int64_t transA, transB;
} gemm_parameters;

static const attribute_rule gemm_attributes[] = {
    RULE(gemm_parameters, alpha, FLOAT, .real = 1),
    RULE(gemm_parameters, beta, FLOAT, .real = 1),
    RULE(gemm_parameters, transA, INT),
    RULE(gemm_parameters, transB, INT),
    {0},
};

static sard_status gemm_upgrade(builder *b, node *n) {
    (void)b;
    node_remove_attribute(n, "broadcast");
    return SARD_OK;
}

/* As in ONNX Runtime, a vector for A is one row. Where that is known in time, the graph says so. */
static sard_status gemm_expand(builder *b, node *n) {
    if (n->inputs[0]->facts.kind != SARD_KIND_TENSOR || n->inputs[0]->facts.rank != 1)
        return SARD_OK;
    value *row = BUILD(b, op_unsqueeze, n->inputs[0], build_ints(b, (int64_t[]){0}, 1));
    if (row)
        node_set_input(n, 0, row);
    return b->status;
}

static tensor matrix_a(const op_call *call) {
    tensor a = *call->inputs[0];
    if (a.rank == 1)
        tensor_set_shape(&a, 2, (dim[]){1, a.shape[0]});
    return a;
}

static sard_status gemm_infer(const op_call *call) {
    const gemm_parameters *parameters = call->parameters;
    tensor a = matrix_a(call), b = *call->inputs[1], *y = call->outputs[0];
    TRY(op_expect_rank(call, 0, 1, 2));
    TRY(op_expect_rank(call, 1, 2, 2));
    if (a.rank < 0)
        op_unknown_shape(call, &a, 2);
    if (b.rank < 0)
        op_unknown_shape(call, &b, 2);
    bool flips_a = parameters->transA, flips_b = parameters->transB;
    if (dim_differs(a.shape[!flips_a], b.shape[flips_b]))
        return op_fail(
            call, "the shapes %s%s and %s%s cannot be multiplied: their inner sizes differ",
            SHAPE_OF(&a), flips_a ? " transposed" : "", SHAPE_OF(&b), flips_b ? " transposed" : "");
    tensor_set_shape(y, 2, (dim[]){a.shape[flips_a], b.shape[!flips_b]});
    return op_input(call, 2) ? op_expect_broadcast(call, call->inputs[2], y) : SARD_OK;
}

static void load_a(const tiled_matmul *job, tile *part) {
    const tensor *a = job->call->inputs[0];
    tile_load(part, a, 0, a->shape[a->rank - 1],
              ((const gemm_parameters *)job->call->parameters)->transA);
}

static void load_b(const tiled_matmul *job, tile *part) {
    const tensor *b = job->call->inputs[1];
    tile_load(part, b, 0, b->shape[1], ((const gemm_parameters *)job->call->parameters)->transB);
}

static bool is_whole(float factor) {
    return fabsf(factor) < 0x1p63F && truncf(factor) == factor;
}

/* Exact where both factors are whole numbers. */
static int64_t combine_integers(const gemm_parameters *parameters, sard_type type, int64_t sum,
                                int64_t addend) {
    if (is_whole(parameters->alpha) && is_whole(parameters->beta))
        return (int64_t)((uint64_t)(int64_t)parameters->alpha * (uint64_t)sum +
                         (uint64_t)(int64_t)parameters->beta * (uint64_t)addend);
    sard_type wide = type == SARD_UINT64 ? SARD_UINT64 : SARD_INT64;
    double result = parameters->alpha * element_float64(wide, &sum, 0) +
                    parameters->beta * element_float64(wide, &addend, 0);
    elements_write_float64(wide, &sum, 0, 1, &result);
    return sum;
}

static void scale_and_store(const tiled_matmul *job, tile *sums) {
    const gemm_parameters *parameters = job->call->parameters;
    sard_type type = job->call->outputs[0]->type;
    const tensor *c = parameters->beta != 0 ? op_input(job->call, 2) : NULL;
    int64_t column_step = c && c->rank > 0 && c->shape[c->rank - 1] != 1;
    int64_t row_step = c && c->rank > 1 && c->shape[0] != 1 ? c->shape[1] : 0;
    for (int64_t i = 0; i < sums->rows; i++) {
        for (int64_t j = 0; j < sums->columns; j++) {
            int64_t at = (sums->row + i) * row_step + (sums->column + j) * column_step;
            if (type_is_float(type))
                sums->reals[i][j] = parameters->alpha * sums->reals[i][j] +
                                    (c ? parameters->beta * element_float64(type, c->data, at) : 0);
            else
                sums->integers[i][j] = combine_integers(parameters, type, sums->integers[i][j],
                                                        c ? element_int64(type, c->data, at) : 0);
        }
    }
    matmul_store(job, sums);
}

static sard_status gemm_compute(const op_call *call) {
    const tensor *y = call->outputs[0];
    int64_t depth = matrix_a(call).shape[!((const gemm_parameters *)call->parameters)->transA];
    return matmul_run(&(tiled_matmul){.call = call,
                                      .batches = 1,
                                      .rows = y->shape[0],
                                      .depth = depth,
                                      .columns = y->shape[1],
                                      .load_left = load_a,
                                      .load_right = load_b,
                                      .store = scale_and_store});
}

const op_definition op_gemm = {
    .name = "Gemm",
    .inputs = {2, 3},
    .outputs = {1, 1},
    .input_types = {TYPES_NUMERIC, LIKE(0)},
    .flags = OP_ANY_RANK,
    .rows = ROWS_GEMM,
    .attributes = gemm_attributes,
    .upgrade = gemm_upgrade,
    .expand = gemm_expand,
    .infer = gemm_infer,
    .compute = gemm_compute,
};
