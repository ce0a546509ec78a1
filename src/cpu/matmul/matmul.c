/* MatMul and Gemm. A constant B is packed once; any other is packed a piece at a time in the run,
 * or for a few rows is read where it lies. */
#include "cpu/attention/few_queries_kernels.h"
#include "cpu/matmul/deep_matmul.h"
#include "cpu/matmul/gemm.h"
#include "cpu/steps.h"
#include "ops/linear/mat_mul.h"

#include <string.h>

enum {
    FEW_ROWS = 3,
    SCORED_COLUMNS = 256
};

typedef struct matmul_parameters {
    int32_t weights; /* -1 when B is not packed ahead */
    epilogue chain;
} matmul_parameters;

typedef struct matmul_task {
    const provider *cpu;
    const tensor *a, *b, *y, *scratch;
    const float *packed;
    mat_mul_geometry geometry;
    int64_t a_stride, b_depth_stride, b_column_stride;
    bool reads_in_place;
    gemm_split split;
    bound_epilogue epilogue;
} matmul_task;

/* Uses attention's kernels, with the rows of B as the values, or its columns as the keys. */
static void multiply_in_place(const matmul_task *task, const gemm_block *block, const float *b) {
    const struct few_queries_kernels *kernels = KERNELS(few_queries, task->cpu);
    b += block->column * task->b_column_stride;
    if (task->b_column_stride == 1) {
        few_queries job = {.rows = block->rows,
                           .count = block->depth,
                           .values = {.type = SARD_FLOAT32,
                                      .data = (const char *)b,
                                      .size = block->columns,
                                      .byte_stride = 4 * task->b_depth_stride},
                           .scores = (float *)block->a,
                           .score_stride = block->a_stride};
        kernels->mix(&job, block->c, block->c_stride);
    }
    for (int64_t column = 0; task->b_column_stride != 1 && column < block->columns;
         column += SCORED_COLUMNS) {
        float scores[FEW_ROWS][SCORED_COLUMNS];
        const char *keys = (const char *)(b + column * task->b_column_stride);
        few_queries job = {.rows = block->rows,
                           .count = min_i64(SCORED_COLUMNS, block->columns - column),
                           .keys = {.type = SARD_FLOAT32,
                                    .data = keys,
                                    .size = block->depth,
                                    .byte_stride = 4 * task->b_column_stride},
                           .scores = scores[0],
                           .score_stride = SCORED_COLUMNS};
        kernels->score(&job, block->a, block->a_stride);
        for (int64_t row = 0; row < block->rows; row++)
            memcpy(block->c + row * block->c_stride + column, scores[row],
                   (size_t)job.count * sizeof(float));
    }
    epilogue_apply(block->epilogue, block->c, block->c_stride, block->row, block->column,
                   block->rows, block->columns);
}

static void multiply_piece(const void *arguments, int64_t index, int worker) {
    const matmul_task *task = arguments;
    const mat_mul_geometry *geometry = &task->geometry;
    gemm_block block = {.taps = 1,
                        .depth = geometry->depth,
                        .a_stride = task->a_stride,
                        .c_stride = geometry->columns,
                        .epilogue = &task->epilogue};
    int64_t batch = gemm_piece(&task->split, index, &block);
    block.a =
        (float *)task->a->data + mat_mul_offset(geometry, 0, batch) + block.row * block.a_stride;
    block.row += batch * geometry->rows;
    block.c = (float *)task->y->data + block.row * block.c_stride + block.column;
    const struct gemm_kernels *kernels = KERNELS(gemm, task->cpu);
    if (task->packed) {
        block.b = task->packed + block.column * block.depth;
        gemm_multiply(task->cpu, block);
        return;
    }
    const float *b = (float *)task->b->data + mat_mul_offset(geometry, 1, batch);
    if (task->reads_in_place) {
        multiply_in_place(task, &block, b);
        return;
    }
    float *panel = worker_memory(task->scratch, worker);
    block.next = block.b = panel;
    for (int64_t end = block.column + block.columns; block.column < end;) {
        block.columns = min_i64(kernels->panel, end - block.column);
        gemm_pack_matrix(task->cpu, b + block.column * task->b_column_stride, block.depth,
                         block.columns, task->b_depth_stride, task->b_column_stride, panel);
        kernels->multiply(&block);
        block.column += block.columns;
        block.c += block.columns;
    }
}

static sard_status run_matmul(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const matmul_task *task = arguments;
    parallel_for(runtime->pool, task->split.count, multiply_piece, task);
    return SARD_OK;
}

/* A vector is a row, and so flips into a column. */
static tensor flipped_if(const tensor *t, bool flips) {
    if (flips && t->rank == 1)
        return (tensor){.rank = 2, .shape = {t->shape[0], 1}, .strides = {t->strides[0], 1}};
    tensor result = *t;
    for (int axis = 0; flips && axis < 2; axis++) {
        result.shape[axis] = t->shape[1 - axis];
        result.strides[axis] = t->strides[1 - axis];
    }
    return result;
}

/* Reads A so that the elements of each row are side by side. */
static const tensor *read_rows(binder *b, const value *v, bool flips) {
    const tensor *given = binder_peek(b, v);
    int inner = flips ? 0 : given->rank - 1;
    if (given->shape[inner] <= 1 || given->strides[inner] == 1)
        return binder_read(b, v);
    return flips ? binder_read_as(b, v, (int64_t[]){1, given->shape[0]}) : binder_read_dense(b, v);
}

/* Joins into the rows each batch axis along which B is the same and A's rows are evenly spaced. */
static void join_batches(matmul_task *task) {
    mat_mul_geometry *geometry = &task->geometry;
    for (; geometry->batch_rank > 0; geometry->batch_rank--) {
        int axis = geometry->batch_rank - 1;
        int64_t size = geometry->batch_shape[axis], stride = geometry->batch_strides[0][axis];
        if (size > 1 && (geometry->batch_strides[1][axis] != 0 ||
                         (geometry->rows > 1 && stride != geometry->rows * task->a_stride)))
            break;
        if (geometry->rows == 1)
            task->a_stride = stride;
        geometry->rows *= size;
        geometry->batches /= size;
    }
}

static sard_status matmul_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    static const matmul_parameters alone = {.weights = -1};
    const matmul_parameters *parameters = s->parameters ? s->parameters : &alone;
    bool flips_a = node_int(n, "transA");
    matmul_task task = {.cpu = s->provider, .a = read_rows(b, n->inputs[0], flips_a)};
    if (parameters->weights >= 0)
        task.packed = binder_weights(b, parameters->weights);
    task.b = task.packed ? binder_peek(b, n->inputs[1]) : binder_read(b, n->inputs[1]);
    tensor left = flipped_if(task.a, flips_a), right = flipped_if(task.b, node_int(n, "transB"));
    mat_mul_geometry *geometry = &task.geometry;
    mat_mul_measure(&left, &right, geometry);
    task.a_stride = left.rank > 1 ? left.strides[left.rank - 2] : 0;
    task.b_depth_stride = right.strides[right.rank > 1 ? right.rank - 2 : 0];
    task.b_column_stride = right.rank > 1 ? right.strides[right.rank - 1] : 0;
    join_batches(&task);

    int fused_nodes, rank = binder_peek(b, n->outputs[0])->rank;
    task.y = epilogue_bind(b, s, &parameters->chain, NULL, NULL, right.rank > 1 ? rank - 1 : -1,
                           &task.epilogue, &fused_nodes);
    if (task.packed && is_deep_matmul(geometry->depth, geometry->columns)) {
        deep_matmul_emit(b, &(deep_matmul){.cpu = s->provider,
                                           .a = task.a,
                                           .y = task.y,
                                           .packed = task.packed,
                                           .geometry = *geometry,
                                           .a_stride = task.a_stride,
                                           .epilogue = task.epilogue});
        return binder_bind_unfused(b, s, fused_nodes);
    }
    task.split = gemm_split_work(s->provider, geometry->batches, geometry->rows, geometry->columns,
                                 geometry->depth, binder_threads(b));
    task.reads_in_place = !task.packed && geometry->rows <= FEW_ROWS && geometry->depth > 0 &&
                          (task.b_depth_stride == 1 || task.b_column_stride == 1);
    if (!task.packed && !task.reads_in_place)
        task.scratch = binder_worker_space(
            b, (size_t)(geometry->depth * KERNELS(gemm, s->provider)->panel) * sizeof(float));
    binder_emit(b, task.packed ? "gemm" : "gemm_unpacked", run_matmul, &task, sizeof task,
                2 * (double)tensor_count(task.y) * (double)geometry->depth);
    return binder_bind_unfused(b, s, fused_nodes);
}

static sard_status matmul_claim(preparer *p, node *n) {
    if ((n->op != &op_mat_mul && n->op != &op_gemm) || !is_float32(n->outputs[0]))
        return SARD_OK;
    step *s = preparer_add_step(p, &cpu_matmul, n, sizeof(matmul_parameters));
    if (!s)
        return fail_memory(p->error);
    matmul_parameters *parameters = s->parameters;
    parameters->weights = -1;
    value *weights = n->inputs[1];
    if (weights->is_constant && is_float32(weights) && weights->facts.rank == 2) {
        TRY(gemm_pack_constant(p, weights, node_int(n, "transB"), &parameters->weights));
        preparer_spend(p, weights);
    }
    if (n->op == &op_gemm)
        epilogue_of_gemm(n, &parameters->chain);
    return epilogue_extend(p, s, &parameters->chain);
}

static bool matmul_accepts(const node *n) {
    return n->op == &op_mat_mul && is_float32(n->outputs[0]);
}

const step_kind cpu_matmul = {
    .name = "mat_mul", .claim = matmul_claim, .accepts = matmul_accepts, .bind = matmul_bind};
