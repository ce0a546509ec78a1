/* MatMulInteger and QLinearMatMul. Their sums are taken in float64, which holds them exactly. */
#include "base/walk.h"
#include "ops/core/compose.h"
#include "ops/linear/multiply.h"
#include "ops/quantized/operands.h"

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

/* An operand's tensors. A scale or zero point that is left out has no data. */
typedef struct factor {
    tensor data, scales, zero_points;
} factor;

typedef struct quantized_matmul {
    tensor result;
    factor a, b;
} quantized_matmul;

/* Where the matrix that broadcasts to a batch of the result starts, in elements. */
static int64_t batch_offset(const tensor *t, const tensor *result, int64_t batch) {
    int64_t place[MAX_RANK], offset = 0;
    index_split(result->rank - 2, result->shape, batch, place);
    for (int axis = 0; axis < t->rank; axis++) {
        bool moves = axis < t->rank - 2 && t->shape[axis] != 1;
        offset = offset * t->shape[axis] + (moves ? place[result->rank - t->rank + axis] : 0);
    }
    return offset;
}

/* Reads the scales or zero points of a tile's rows, for the left operand, or of its columns. */
static void read_lines(const tiled_matmul *job, const tensor *t, const tile *part, bool is_left,
                       double *numbers) {
    const quantized_matmul *product = job->context;
    int64_t first = batch_offset(t, &product->result, part->batch);
    int64_t step = t->rank > 0 && t->shape[t->rank - (is_left ? 2 : 1)] != 1;
    first += step * (is_left ? part->row : part->column);
    int64_t count = is_left ? part->rows : part->columns;
    numbers[0] = 0;
    if (t->data)
        elements_read_float64(t->type, t->data, first, step ? count : 1, numbers);
    for (int64_t i = 1; !step && i < count; i++)
        numbers[i] = numbers[0];
}

static void load_a(const tiled_matmul *job, tile *part) {
    const quantized_matmul *product = job->context;
    const tensor *a = &product->a.data;
    int64_t first = batch_offset(a, &product->result, part->batch) + part->column;
    double zero_points[TILE_SIZE];
    read_lines(job, &product->a.zero_points, part, true, zero_points);
    for (int64_t i = 0; i < part->rows; i++) {
        elements_read_float64(a->type, a->data, first + (part->row + i) * job->depth, part->columns,
                              part->reals[i]);
        for (int64_t k = 0; k < part->columns; k++)
            part->reals[i][k] -= zero_points[i];
    }
}

static void load_b(const tiled_matmul *job, tile *part) {
    const quantized_matmul *product = job->context;
    const tensor *b = &product->b.data;
    int64_t first = batch_offset(b, &product->result, part->batch) + part->column;
    double zero_points[TILE_SIZE];
    read_lines(job, &product->b.zero_points, part, false, zero_points);
    for (int64_t k = 0; k < part->rows; k++) {
        elements_read_float64(b->type, b->data, first + (part->row + k) * job->columns,
                              part->columns, part->reals[k]);
        for (int64_t j = 0; j < part->columns; j++)
            part->reals[k][j] -= zero_points[j];
    }
}

static int64_t row_start(const tiled_matmul *job, const tile *sums, int64_t i) {
    return (sums->batch * job->rows + sums->row + i) * job->columns + sums->column;
}

static void store_integers(const tiled_matmul *job, tile *sums) {
    for (int64_t i = 0; i < sums->rows; i++) {
        uint32_t *y = (uint32_t *)job->call->outputs[0]->data + row_start(job, sums, i);
        for (int64_t j = 0; j < sums->columns; j++)
            y[j] = (uint32_t)(int64_t)sums->reals[i][j];
    }
}

static void store_requantized(const tiled_matmul *job, tile *sums) {
    const quantized_matmul *product = job->context;
    const quantized_operands *where = job->call->node->op->detail;
    const tensor *scale = job->call->inputs[where->y.scale];
    const tensor *zero_point = job->call->inputs[where->y.zero_point];
    float y_scale = (float)element_float64(scale->type, scale->data, 0);
    double y_zero_point = element_float64(zero_point->type, zero_point->data, 0);
    double a_scales[TILE_SIZE], b_scales[TILE_SIZE];
    read_lines(job, &product->a.scales, sums, true, a_scales);
    read_lines(job, &product->b.scales, sums, false, b_scales);
    for (int64_t i = 0; i < sums->rows; i++)
        for (int64_t j = 0; j < sums->columns; j++)
            requantize_store(job->call->outputs[0], row_start(job, sums, i) + j, sums->reals[i][j],
                             (float)a_scales[i] * (float)b_scales[j] / y_scale, y_zero_point);
}

static factor read_factor(const op_call *call, quantized_operand where, bool is_left) {
    factor operand = {.data = as_matrices(call->inputs[where.data], is_left)};
    if (op_input(call, where.scale))
        operand.scales = as_lines(call->inputs[where.scale], is_left);
    if (op_input(call, where.zero_point))
        operand.zero_points = as_lines(call->inputs[where.zero_point], is_left);
    return operand;
}

static sard_status quantized_matmul_compute(const op_call *call) {
    const quantized_operands *where = call->node->op->detail;
    quantized_matmul product = {.a = read_factor(call, where->a, true),
                                .b = read_factor(call, where->b, false)};
    TRY(matmul_shape(call, &product.result));
    int last = product.result.rank - 1;
    return matmul_run(&(tiled_matmul){.call = call,
                                      .context = &product,
                                      .holds_reals = true,
                                      .batches = tensor_span(&product.result, 0, last - 1),
                                      .rows = product.result.shape[last - 1],
                                      .depth = product.a.data.shape[product.a.data.rank - 1],
                                      .columns = product.result.shape[last],
                                      .load_left = load_a,
                                      .load_right = load_b,
                                      .store = op_input(call, where->y.scale) ? store_requantized
                                                                              : store_integers});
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
