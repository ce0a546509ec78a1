/* MatMul, Gemm and CDist in float64, as models from scikit-learn have them. The operands are read
 * with the strides that they have, and B is packed a panel at a time. */
#include "cpu/matmul/float64_kernels.h"
#include "cpu/steps.h"
#include "ops/linear/cdist.h"
#include "ops/linear/mat_mul.h"

#include <math.h>

enum {
    PIECE_COLUMNS = 32,
    FEW_COLUMNS = 3
};

typedef struct float64_task {
    void (*multiply)(const float64_block *block);
    const tensor *a, *b, *addend, *y;
    mat_mul_geometry geometry;
    float64_block whole;              /* without its pointers */
    int64_t addend_strides[2];        /* along the rows and the columns */
    int64_t piece_rows, down, across; /* the last two count the pieces of one matrix */
    double alpha, beta;
    bool takes_root;
} float64_task;

static void finish_piece(const float64_task *task, const float64_block *block, int64_t row,
                         int64_t column) {
    const int64_t *strides = task->addend_strides, columns = block->columns;
    const double alpha = task->alpha, beta = task->beta;
    for (int64_t i = 0; i < block->rows; i++) {
        double *c = block->c + i * block->c_stride;
        for (int64_t j = 0; alpha != 1 && j < columns; j++)
            c[j] *= alpha;
        for (int64_t j = 0; task->takes_root && j < columns; j++)
            c[j] = sqrt(c[j]);
        if (!task->addend)
            continue;
        const double *addend = (double *)task->addend->data + (row + i) * strides[0];
        for (int64_t j = 0; j < columns; j++)
            c[j] += beta * addend[(column + j) * strides[1]];
    }
}

static void multiply_pieces(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const float64_task *task = arguments;
    const mat_mul_geometry *g = &task->geometry;
    for (int64_t index = begin; index < end; index++) {
        int64_t column = index % task->across * PIECE_COLUMNS, band = index / task->across;
        int64_t row = band % task->down * task->piece_rows, batch = band / task->down;
        float64_block block = task->whole;
        block.rows = min_i64(task->piece_rows, g->rows - row);
        block.columns = min_i64(PIECE_COLUMNS, g->columns - column);
        block.a.data =
            (double *)task->a->data + mat_mul_offset(g, 0, batch) + row * block.a.row_stride;
        block.b.data =
            (double *)task->b->data + mat_mul_offset(g, 1, batch) + column * block.b.column_stride;
        block.c = (double *)task->y->data + (batch * g->rows + row) * g->columns + column;
        task->multiply(&block);
        finish_piece(task, &block, row, column);
    }
}

/* The operand with its last two axes exchanged, if `is_transposed`. */
static tensor oriented(const tensor *given, bool is_transposed) {
    tensor t = *given;
    for (int i = 0; is_transposed && i < 2; i++) {
        t.shape[t.rank - 1 - i] = given->shape[t.rank - 2 + i];
        t.strides[t.rank - 1 - i] = given->strides[t.rank - 2 + i];
    }
    return t;
}

/* Reads an operand that is dense, with one of its last two axes innermost. */
static const tensor *read_with_innermost(binder *b, const value *v, bool is_last) {
    const tensor *given = binder_peek(b, v);
    bool exchanges = !is_last && given->rank > 1;
    tensor dense = oriented(given, exchanges);
    tensor_set_dense_strides(&dense);
    return binder_read_as(b, v, oriented(&dense, exchanges).strides);
}

static void read_addend(binder *b, const node *n, float64_task *task) {
    task->alpha = node_float(n, "alpha");
    task->beta = node_float(n, "beta");
    const tensor *addend = task->addend = task->beta != 0 ? binder_read(b, node_input(n, 2)) : NULL;
    for (int axis = 0; addend && axis < addend->rank; axis++)
        if (addend->shape[axis] > 1)
            task->addend_strides[axis + 2 - addend->rank] = addend->strides[axis];
}

static sard_status float64_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    bool measures = n->op == &op_cdist;
    bool flips_a = node_int(n, "transA"), flips_b = measures || node_int(n, "transB");
    const tensor *given = binder_peek(b, n->inputs[0]);
    if (tensor_count(given) == 0 || (flips_a && given->rank < 2))
        return binder_bind_plain(b, n);
    tensor right = oriented(binder_peek(b, n->inputs[1]), flips_b);
    bool takes_dots = !measures && (right.rank == 1 || right.shape[right.rank - 1] <= FEW_COLUMNS);
    const struct float64_kernels *kernels = KERNELS(float64, s->provider);
    float64_task task = {.multiply = takes_dots ? kernels->dot : kernels->multiply,
                         .a = takes_dots ? read_with_innermost(b, n->inputs[0], !flips_a)
                                         : binder_read(b, n->inputs[0]),
                         .b = takes_dots ? read_with_innermost(b, n->inputs[1], flips_b)
                                         : binder_read(b, n->inputs[1]),
                         .alpha = 1,
                         .takes_root = measures && node_int(n, "metric") == CDIST_EUCLIDEAN};
    if (n->op == &op_gemm)
        read_addend(b, n, &task);
    task.y = binder_write(b, n->outputs[0], NULL);
    tensor left = oriented(task.a, flips_a);
    right = oriented(task.b, flips_b);
    const mat_mul_geometry *g = &task.geometry;
    mat_mul_measure(&left, &right, &task.geometry);
    task.whole =
        (float64_block){.a = {.row_stride = left.rank > 1 ? left.strides[left.rank - 2] : 0,
                              .column_stride = left.strides[left.rank - 1]},
                        .b = {.row_stride = right.strides[right.rank > 1 ? right.rank - 2 : 0],
                              .column_stride = right.rank > 1 ? right.strides[right.rank - 1] : 0},
                        .depth = g->depth,
                        .c_stride = g->columns,
                        .measures_distances = measures};
    task.piece_rows = round_up(divide_up(g->rows, divide_up(g->rows, FLOAT64_MOST_ROWS)), 6);
    task.down = divide_up(g->rows, task.piece_rows);
    task.across = divide_up(g->columns, PIECE_COLUMNS);
    emit_ranges(b, "gemm_float64", multiply_pieces, &task, sizeof task,
                g->batches * task.down * task.across,
                task.piece_rows * g->depth * divide_up(min_i64(g->columns, PIECE_COLUMNS), 4),
                2 * (double)tensor_count(task.y) * (double)g->depth);
    return SARD_OK;
}

static bool float64_accepts(const node *n) {
    return (n->op == &op_mat_mul || n->op == &op_gemm || n->op == &op_cdist) &&
           n->inputs[0]->facts.type == SARD_FLOAT64;
}

const step_kind cpu_matmul_float64 = {
    .name = "matmul_float64", .accepts = float64_accepts, .bind = float64_bind};
