/* MatMul and Gemm, and the launches that convolutions share with them. The kernels read either
 * operand along whichever axis is contiguous. */
#include "gpu/steps/steps.h"
#include "gpu/tactics/tiles.h"
#include "plan/device/constants.h"

#include <string.h>

void gpu_read_factors(binder *b, const node *n, const int64_t *a_strides, const int64_t *b_strides,
                      gpu_task *work) {
    sard_type type = binder_factor_type(b, n->inputs[0]);
    bool rounds = type_in(type, TYPES_HALF) && type == binder_factor_type(b, n->inputs[1]);
    for (int i = 0; i < 2; i++) {
        const value *v = n->inputs[i];
        const int64_t *strides = i == 0 ? a_strides : b_strides;
        work->tensors[1 + i] = rounds    ? binder_read_converted(b, v, strides, type)
                               : strides ? binder_read_as(b, v, strides)
                                         : binder_read(b, v);
    }
}

static void describe_tensors(gpu_task *work, matmul_arguments *problem) {
    work->flops = 2 * (double)tensor_count(work->tensors[0]) * problem->depth;
    problem->y_type = gpu_type_of(work->tensors[0]);
    problem->a_type = gpu_type_of(work->tensors[1]);
    problem->b_type = gpu_type_of(work->tensors[2]);
}

void gpu_emit_matmul(binder *b, const step *s, gpu_task *work, matmul_arguments *problem,
                     bool is_convolution) {
    describe_tensors(work, problem);
    /* A factor that is still float32 beside a 16-bit one may be too large for tensor cores. */
    bool is_mixed = problem->a_type != problem->b_type && problem->b_type <= GPU_BFLOAT16;
    gpu_matmul whole = {.arguments = *problem, .is_convolution = is_convolution};
    if (is_mixed || !gpu_emit_tactic(b, s, work, &whole))
        gpu_emit_tiled(b, s, work, problem, is_convolution);
}

void gpu_emit_tiled(binder *b, const step *s, gpu_task *work, matmul_arguments *problem,
                    bool is_convolution) {
    describe_tensors(work, problem);
    gpu_launch tiles = tiles_choose(gpu_of(s->provider), is_convolution, problem);
    work->kernel = tiles.kernel;
    work->groups = tiles.groups;
    gpu_emit_in_parts(b, work, problem, is_convolution, problem, sizeof *problem);
}

void gpu_emit_in_parts(binder *b, gpu_task *work, const matmul_arguments *problem,
                       bool is_convolution, const void *arguments, size_t size) {
    gpu_task adding = *work;
    if (problem->parts > 1)
        work->tensors[0] =
            binder_scratch(b, SARD_FLOAT32, problem->parts * tensor_count(work->tensors[0]));
    gpu_emit(b, work, arguments, size);
    if (problem->parts == 1)
        return;

    parts_arguments parts = matmul_as_matrix(problem, is_convolution);
    adding.kernel = KERNEL_add_parts;
    adding.groups = groups_for(parts.rows * divide_up(parts.columns, 4));
    adding.tensors[1] = work->tensors[0];
    adding.flops = 0;
    gpu_emit(b, &adding, &parts, sizeof parts);
}

/* An operand as [batches..., lines, depth], where a line is a row of A or a column of B. */
static tensor as_lines(const tensor *t, bool has_depth_first) {
    tensor lines = *t;
    if (t->rank == 1)
        return (tensor){.rank = 2, .shape = {1, t->shape[0]}, .strides = {0, t->strides[0]}};
    for (int i = 1; has_depth_first && i <= 2; i++) {
        lines.shape[t->rank - i] = t->shape[t->rank - 3 + i];
        lines.strides[t->rank - i] = t->strides[t->rank - 3 + i];
    }
    return lines;
}

/* A vector is one row, and Gemm's transA makes it a column. */
static tensor rows_of_a(const node *n, const tensor *a) {
    if (a->rank == 1 && node_int(n, "transA"))
        return (tensor){.rank = 2, .shape = {a->shape[0], 1}, .strides = {a->strides[0], 1}};
    return as_lines(a, node_int(n, "transA"));
}

/* A batch axis is merged into the rows if B is broadcast along it and A's strides allow that. */
static void measure_matmul(tensor left, tensor right, matmul_arguments *problem) {
    problem->depth = (int)left.shape[--left.rank];
    problem->a_depth_stride = (int)left.strides[left.rank];
    problem->b_depth_stride = (int)right.strides[--right.rank];
    problem->columns = (int)right.shape[right.rank - 1];
    problem->b_column_stride = (int)right.strides[right.rank - 1];
    right.shape[right.rank - 1] = 1;

    tensor rows = {.rank = (int)max_i64(left.rank, right.rank)};
    for (int i = 1; i <= rows.rank; i++)
        rows.shape[rows.rank - i] = max_i64(i <= left.rank ? left.shape[left.rank - i] : 1,
                                            i <= right.rank ? right.shape[right.rank - i] : 1);
    gpu_space *batches = &problem->batches;
    int strides[3][SPACE_RANK] = {0};
    gpu_measure_in_order(3, (const tensor *[]){&rows, &left, &right}, batches, strides);
    problem->rows = 1;
    if (strides[2][batches->rank - 1] == 0) {
        problem->rows = batches->shape[--batches->rank];
        problem->a_row_stride = strides[1][batches->rank];
        batches->count /= problem->rows;
    }
    memcpy(problem->a_batch_strides, strides[1], sizeof strides[1]);
    memcpy(problem->b_batch_strides, strides[2], sizeof strides[2]);
}

void gpu_measure_matmul(const node *n, const tensor *a, const tensor *b,
                        matmul_arguments *problem) {
    measure_matmul(rows_of_a(n, a), as_lines(b, !node_int(n, "transB")), problem);
}

static epilogue gemm_epilogue(const node *n) {
    epilogue chain = {0};
    if (n->op == &op_gemm)
        epilogue_of_gemm(n, &chain);
    return chain;
}

/* Gives the strides of 16-bit weights, which lie with the depth innermost as tensor cores read
 * them. Returns false for any other B, and for one that another reader needs as it is. */
static bool packed_strides(const value *weights, int64_t strides[2]) {
    const tensor *facts = &weights->facts;
    if (!weights->is_constant || facts->rank != 2 || tensor_count(facts) <= SMALL_TENSOR ||
        !(weights->narrow_type || type_in(facts->type, TYPES_HALF)))
        return false;
    for (const use *entry = weights->uses; entry; entry = entry->next)
        if (!gpu_knows(&gpu_matmul_kind, entry->reader->op) || use_index(entry) != 1 ||
            node_int(entry->reader, "transB"))
            return false;
    strides[0] = 1;
    strides[1] = facts->shape[0];
    return true;
}

static sard_status matmul_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    int64_t packed[2];
    gpu_task work = {0};
    gpu_read_factors(b, n, NULL, packed_strides(n->inputs[1], packed) ? packed : NULL, &work);
    matmul_arguments problem = {0};
    gpu_measure_matmul(n, work.tensors[1], work.tensors[2], &problem);
    tensor y = *binder_peek(b, n->outputs[0]);
    tensor_set_dense_strides(&y);
    epilogue chain =
        s->parameters ? ((const matmul_parameters *)s->parameters)->chain : gemm_epilogue(n);
    int fused_nodes =
        gpu_bind_epilogue(b, s, &chain, y.strides, work.tensors[2]->rank > 1 ? y.rank - 1 : -1,
                          &problem.epilogue, &work);
    gpu_emit_matmul(b, s, &work, &problem, false);
    return binder_bind_unfused(b, s, fused_nodes);
}

static bool matmul_accepts(const node *n) {
    return gpu_knows(&gpu_matmul_kind, n->op) && holds_type(n->outputs[0], GPU_FLOATS);
}

static sard_status matmul_claim(preparer *p, node *n) {
    if (!matmul_accepts(n))
        return SARD_OK;
    int64_t packed[2];
    if (packed_strides(n->inputs[1], packed))
        TRY(preparer_place(p, n->inputs[1], packed));
    epilogue chain = gemm_epilogue(n);
    return gpu_claim_matmul(p, &gpu_matmul_kind, n, &chain);
}

const gpu_step_kind gpu_matmul_kind = {.base = {.name = "mat_mul",
                                                .claim = matmul_claim,
                                                .accepts = matmul_accepts,
                                                .bind = gpu_bind,
                                                .reads_narrow = true},
                                       .bind = matmul_bind,
                                       .ops = {&op_mat_mul, &op_gemm}};
