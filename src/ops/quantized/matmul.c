/* MatMulInteger and QLinearMatMul. Their sums are taken in float64, which holds them exactly. */
#include "base/walk.h"
#include "ops/core/compose.h"
#include "ops/quantized/operands.h"

#define COLUMN_BLOCK 256

/* A vector becomes one row when it is on the left, and one column on the right. */
static tensor as_matrices(const tensor *t, bool is_left) {
    tensor view = *t;
    if (t->rank == 1)
        tensor_set_shape(&view, 2, (dim[]){is_left ? 1 : t->shape[0], is_left ? t->shape[0] : 1});
    return view;
}

/* A scale or zero point, shaped to broadcast with the result: a vector on the left has an element
 * for each row. */
static tensor as_lines(const tensor *t, bool is_left) {
    return as_matrices(t, !is_left);
}

static sard_status check_lines(const op_call *call, int index, tensor operand, bool is_left) {
    if (!op_input(call, index))
        return SARD_OK;
    tensor lines = as_lines(call->inputs[index], is_left);
    operand.shape[operand.rank - (is_left ? 1 : 2)] = 1;
    sard_status status = op_expect_broadcast(call, &lines, &operand);
    if (status != SARD_OK)
        return op_fail(call, "input %d has shape %s, but must have one element, or one for each %s",
                       index, SHAPE_OF(call->inputs[index]), is_left ? "row" : "column");
    return SARD_OK;
}

/* The shape of the result before the axes of vectors are dropped. */
static sard_status matmul_shape(const op_call *call, tensor *result) {
    const quantized_operands *where = call->node->op->detail;
    TRY(op_expect_rank(call, where->a.data, 1, MAX_RANK));
    TRY(op_expect_rank(call, where->b.data, 1, MAX_RANK));
    tensor a = as_matrices(call->inputs[where->a.data], true);
    tensor b = as_matrices(call->inputs[where->b.data], false);
    if (dim_differs(a.shape[a.rank - 1], b.shape[b.rank - 2]))
        return op_fail(call, "the shapes %s and %s cannot be multiplied",
                       SHAPE_OF(call->inputs[where->a.data]),
                       SHAPE_OF(call->inputs[where->b.data]));
    TRY(check_lines(call, where->a.scale, a, true));
    TRY(check_lines(call, where->a.zero_point, a, true));
    TRY(check_lines(call, where->b.scale, b, false));
    TRY(check_lines(call, where->b.zero_point, b, false));
    TRY(op_expect_scalar(call, where->y.scale));
    TRY(op_expect_scalar(call, where->y.zero_point));
    tensor_set_shape(result, a.rank - 2, a.shape);
    TRY(op_broadcast(call, result, b.rank - 2, b.shape));
    result->shape[result->rank++] = a.shape[a.rank - 2];
    result->shape[result->rank++] = b.shape[b.rank - 1];
    return SARD_OK;
}

static sard_status quantized_matmul_infer(const op_call *call) {
    const quantized_operands *where = call->node->op->detail;
    tensor *y = call->outputs[0];
    TRY(matmul_shape(call, y));
    if (call->inputs[where->a.data]->rank == 1) {
        y->rank--;
        y->shape[y->rank - 1] = y->shape[y->rank];
    }
    if (call->inputs[where->b.data]->rank == 1)
        y->rank--;
    return SARD_OK;
}

/* An operand's tensors in float32. A scale or zero point that is left out is a single 0. */
typedef struct factor {
    tensor data, scales, zero_points;
} factor;

typedef struct matmul_job {
    const op_call *call;
    tensor result;
    factor a, b;
} matmul_job;

/* The element that broadcasts to a place in the result, which has `rank` axes. */
static const float *element_at(const tensor *t, int rank, const int64_t *place) {
    int64_t offset = 0;
    for (int axis = 0; axis < t->rank; axis++)
        offset = offset * t->shape[axis] + (t->shape[axis] == 1 ? 0 : place[rank - t->rank + axis]);
    return (const float *)t->data + offset;
}

static void store_sums(const matmul_job *job, int64_t *place, int64_t first, int64_t count,
                       const double *sums, double row_sum) {
    const quantized_operands *where = job->call->node->op->detail;
    const tensor *y = job->call->outputs[0], *scale = op_input(job->call, where->y.scale);
    int rank = job->result.rank;
    for (int64_t i = 0; i < count; i++, place[rank - 1]++) {
        double sum = sums[i] - row_sum * *element_at(&job->b.zero_points, rank, place);
        if (!scale) {
            ((uint32_t *)y->data)[first + i] = (uint32_t)(int64_t)sum;
            continue;
        }
        float multiplier = *element_at(&job->a.scales, rank, place) *
                           *element_at(&job->b.scales, rank, place) /
                           (float)element_float64(scale->type, scale->data, 0);
        const tensor *zero_point = job->call->inputs[where->y.zero_point];
        requantize_store(y, first + i, sum, multiplier,
                         element_float64(zero_point->type, zero_point->data, 0));
    }
}

static void multiply_block(const void *arguments, int64_t index, int worker) {
    (void)worker;
    const matmul_job *job = arguments;
    int rank = job->result.rank;
    int64_t columns = job->result.shape[rank - 1], blocks = divide_up(columns, COLUMN_BLOCK);
    int64_t column = index % blocks * COLUMN_BLOCK, count = min_i64(COLUMN_BLOCK, columns - column);
    int64_t place[MAX_RANK] = {0};
    index_split(rank - 1, job->result.shape, index / blocks, place);
    int64_t row = place[rank - 2];
    const float *a = element_at(&job->a.data, rank, place);
    double zero_point = *element_at(&job->a.zero_points, rank, place);
    place[rank - 2] = 0;
    place[rank - 1] = column;
    const float *b = element_at(&job->b.data, rank, place);
    place[rank - 2] = row;

    double sums[COLUMN_BLOCK] = {0}, row_sum = 0;
    for (int64_t k = 0; k < job->a.data.shape[job->a.data.rank - 1]; k++) {
        double left = a[k] - zero_point;
        row_sum += left;
        for (int64_t i = 0; i < count; i++)
            sums[i] += left * b[k * columns + i];
    }
    store_sums(job, place, index / blocks * columns + column, count, sums, row_sum);
}

static sard_status widen(const op_call *call, tensor *t) {
    float *wide = op_scratch(call, tensor_count(t), sizeof(float));
    if (!wide)
        return fail_memory(call->error);
    if (t->data)
        elements_convert(SARD_FLOAT32, wide, t->type, t->data, tensor_count(t));
    t->data = wide;
    return SARD_OK;
}

static sard_status read_factor(const op_call *call, quantized_operand where, bool is_left,
                               factor *operand) {
    operand->data = as_matrices(call->inputs[where.data], is_left);
    if (op_input(call, where.scale))
        operand->scales = as_lines(call->inputs[where.scale], is_left);
    if (op_input(call, where.zero_point))
        operand->zero_points = as_lines(call->inputs[where.zero_point], is_left);
    TRY(widen(call, &operand->data));
    TRY(widen(call, &operand->scales));
    return widen(call, &operand->zero_points);
}

static sard_status quantized_matmul_compute(const op_call *call) {
    const quantized_operands *where = call->node->op->detail;
    matmul_job job = {.call = call};
    TRY(matmul_shape(call, &job.result));
    TRY(read_factor(call, where->a, true, &job.a));
    TRY(read_factor(call, where->b, false, &job.b));
    int last = job.result.rank - 1;
    parallel_for(call->runtime->pool,
                 tensor_span(&job.result, 0, last) *
                     divide_up(job.result.shape[last], COLUMN_BLOCK),
                 multiply_block, &job);
    return SARD_OK;
}

const op_definition op_mat_mul_integer = {
    .name = "MatMulInteger",
    .since = 10,
    .inputs = {2, 4},
    .outputs = {1, 1},
    .input_types = {TYPES_BYTE, TYPES_BYTE, LIKE(0), LIKE(1)},
    .output_types = {TYPE(INT32)},
    .rows = ROWS_MAT_MUL,
    .detail = &integer_operands,
    .infer = quantized_matmul_infer,
    .compute = quantized_matmul_compute,
};

#define TYPES_OPERAND (TYPES_BYTE | TYPES_SIGNED_FLOAT8)

const op_definition op_qlinear_mat_mul = {
    .name = "QLinearMatMul",
    .since = 10,
    .inputs = {8, 8},
    .outputs = {1, 1},
    .input_types = {TYPES_OPERAND, TYPES_HALF | TYPE(FLOAT32), LIKE(0), TYPES_OPERAND, LIKE(1),
                    LIKE(3), LIKE(1), TYPES_OPERAND},
    .output_types = {LIKE(7)},
    .rows = ROWS_QLINEAR_MAT_MUL,
    .detail = &qlinear_operands,
    .infer = quantized_matmul_infer,
    .compute = quantized_matmul_compute,
};

/* The sums wrap at 32 bits, and are unsigned only if both operands are. */
static sard_status integer16_expand(builder *b, node *n) {
    sard_type type = SARD_UINT32;
    for (int i = 0; i < 2; i++) {
        compose_expect_type(b, n->inputs[i], "an operand", TYPE(INT16) | TYPE(UINT16),
                            "int16 or uint16");
        if (n->inputs[i]->facts.type != SARD_UINT16)
            type = SARD_INT32;
    }
    value *left = compose_cast(b, n->inputs[0], type);
    return build_replace(b, n, BUILD(b, op_mat_mul, left, compose_cast(b, n->inputs[1], type)));
}

const op_definition op_mat_mul_integer16 = {
    .name = "MatMulInteger16",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .expand = integer16_expand,
};
