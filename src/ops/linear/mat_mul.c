#include "ops/linear/mat_mul.h"

#include "ops/linear/multiply.h"

static int batch_rank(const tensor *operand) {
    return operand->rank > 2 ? operand->rank - 2 : 0;
}

static sard_status mat_mul_infer(const op_call *call) {
    const tensor *a = call->inputs[0], *b = call->inputs[1];
    tensor *y = call->outputs[0];
    TRY(op_expect_rank(call, 0, 1, MAX_RANK));
    TRY(op_expect_rank(call, 1, 1, MAX_RANK));
    if (dim_differs(a->shape[a->rank - 1], b->shape[batch_rank(b)]))
        return op_fail(call, "the shapes %s and %s cannot be multiplied: their inner sizes differ",
                       SHAPE_OF(a), SHAPE_OF(b));
    tensor_set_shape(y, batch_rank(a), a->shape);
    TRY(op_broadcast(call, y, batch_rank(b), b->shape));
    if (a->rank > 1)
        y->shape[y->rank++] = a->shape[a->rank - 2];
    if (b->rank > 1)
        y->shape[y->rank++] = b->shape[b->rank - 1];
    return SARD_OK;
}

void mat_mul_measure(const tensor *a, const tensor *b, mat_mul_geometry *result) {
    result->rows = a->rank > 1 ? a->shape[a->rank - 2] : 1;
    result->depth = a->shape[a->rank - 1];
    result->columns = b->rank > 1 ? b->shape[b->rank - 1] : 1;
    result->batch_rank = batch_rank(a->rank > b->rank ? a : b);
    result->batches = 1;
    for (int axis = 0; axis < result->batch_rank; axis++) {
        result->batch_shape[axis] = 1;
        for (int i = 0; i < 2; i++) {
            const tensor *operand = i ? b : a;
            int own = axis - (result->batch_rank - batch_rank(operand));
            bool is_broadcast = own < 0 || operand->shape[own] == 1;
            result->batch_strides[i][axis] = is_broadcast ? 0 : operand->strides[own];
            if (!is_broadcast)
                result->batch_shape[axis] = operand->shape[own];
        }
        result->batches *= result->batch_shape[axis];
    }
}

static void load_a(const tiled_matmul *job, tile *part) {
    tile_load(part, job->call->inputs[0], mat_mul_offset(job->context, 0, part->batch), job->depth,
              false);
}

static void load_b(const tiled_matmul *job, tile *part) {
    tile_load(part, job->call->inputs[1], mat_mul_offset(job->context, 1, part->batch),
              job->columns, false);
}

static sard_status mat_mul_compute(const op_call *call) {
    mat_mul_geometry geometry;
    mat_mul_measure(call->inputs[0], call->inputs[1], &geometry);
    return matmul_run(&(tiled_matmul){.call = call,
                                      .context = &geometry,
                                      .batches = geometry.batches,
                                      .rows = geometry.rows,
                                      .depth = geometry.depth,
                                      .columns = geometry.columns,
                                      .load_left = load_a,
                                      .load_right = load_b,
                                      .store = matmul_store});
}

const op_definition op_mat_mul = {
    .name = "MatMul",
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_NUMERIC, LIKE(0)},
    .rows = ROWS_MAT_MUL,
    .infer = mat_mul_infer,
    .compute = mat_mul_compute,
};
