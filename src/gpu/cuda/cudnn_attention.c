/* cuDNN's fused flash attention. Its engines recognise one graph: a matmul, a scale, perhaps a bias
 * and a causal mask, a softmax spelt in five operations, and a second matmul. */
#include "gpu/cuda/cudnn_graph.h"

#include <math.h>

enum {
    VECTOR = 8, /* its heads and strides are multiples of this many elements */
    LARGEST_HEAD = 128,
    MASK = FIRST_SCORE_POINTER
};

static int64_t offset_of_batch(const gpu_matrices *m, int64_t batch) {
    int64_t offset = 0;
    for (int axis = m->batches.rank - 1; axis >= 0; axis--) {
        offset += batch % m->batches.shape[axis] * m->batch_strides[axis];
        batch /= m->batches.shape[axis];
    }
    return offset;
}

static int count_heads(const gpu_matmul *work) {
    for (int pointer = 0; pointer <= MASK; pointer++) {
        const gpu_space *batches = &work->attention.matrices[pointer].batches;
        if (batches->rank > 1)
            return batches->shape[batches->rank - 1];
    }
    return work->attention_batches;
}

/* Lays the matrices out as [samples, heads, rows, columns], where an axis that only repeats has the
 * size 1. Returns false if two strides cannot describe their batches, or a row is not aligned. */
static bool lay_out(const gpu_matmul *work, int pointer, cudnn_layout *result) {
    const attention_arguments *p = &work->attention;
    const gpu_matrices *m = &p->matrices[pointer];
    const int rows[] = {p->queries, p->queries, p->depth, p->keys, p->queries};
    const int columns[] = {p->value_size, p->depth, p->keys, p->value_size, p->keys};
    int heads = count_heads(work), samples = work->attention_batches / heads;
    *result = (cudnn_layout){.sizes = {samples, heads, rows[pointer], columns[pointer]},
                             .strides = {offset_of_batch(m, heads), offset_of_batch(m, 1),
                                         m->row_stride, m->column_stride}};
    for (int batch = 0; batch < work->attention_batches; batch++)
        if (offset_of_batch(m, batch) !=
            batch / heads * result->strides[0] + batch % heads * result->strides[1])
            return false;
    int dense_axis = pointer == 2 ? 2 : 3;
    int64_t extent = result->sizes[dense_axis];
    for (int axis = 3; axis >= 0; axis--) {
        int64_t *size = &result->sizes[axis], *stride = &result->strides[axis];
        if (axis == dense_axis)
            continue;
        bool may_repeat = pointer == MASK || (pointer >= 2 && axis == 1);
        if (*size == 1 || (*stride == 0 && may_repeat))
            *size = 1, *stride = extent;
        else if (*stride <= 0 || (*stride % VECTOR != 0 && pointer != MASK))
            return false;
        extent = *size * *stride > extent ? *size * *stride : extent;
    }
    return result->strides[dense_axis] == 1;
}

static cudnn_tensor operand(cudnn_builder *b, const gpu_matmul *work, int pointer) {
    cudnn_layout layout;
    lay_out(work, pointer, &layout);
    return cudnn_operand(b, pointer, work->attention.matrices[pointer].type, layout);
}

static cudnn_layout row_major(const int64_t *batches, int64_t rows, int64_t columns) {
    return (cudnn_layout){.sizes = {batches[0], batches[1], rows, columns},
                          .strides = {batches[1] * rows * columns, rows * columns, columns, 1}};
}

/* Adds an operation whose result is virtual, with the layout of its first input. */
static cudnn_tensor apply(cudnn_builder *b, cudnn_pointwise op, cudnnDataType_t type) {
    return cudnn_add_pointwise(b, op, cudnn_virtual(b, type, op.x.layout));
}

static cudnn_tensor combine(cudnn_builder *b, cudnnPointwiseMode_t mode, cudnn_tensor x,
                            cudnn_tensor other) {
    return apply(b, (cudnn_pointwise){.mode = mode, .x = x, .b = other}, CUDNN_DATA_FLOAT);
}

static cudnn_tensor hide_later_keys(cudnn_builder *b, cudnn_tensor scores) {
    cudnn_tensor indices[2];
    for (int i = 0; i < 2; i++)
        indices[i] = apply(b,
                           (cudnn_pointwise){.mode = CUDNN_POINTWISE_GEN_INDEX,
                                             .precision = CUDNN_DATA_INT32,
                                             .x = scores,
                                             .axis = 2 + i},
                           CUDNN_DATA_INT32);
    cudnn_tensor is_seen = apply(b,
                                 (cudnn_pointwise){.mode = CUDNN_POINTWISE_CMP_GE,
                                                   .precision = CUDNN_DATA_BOOLEAN,
                                                   .x = indices[0],
                                                   .b = indices[1]},
                                 CUDNN_DATA_BOOLEAN);
    cudnn_tensor hidden = cudnn_scalar(b, -INFINITY);
    return apply(
        b,
        (cudnn_pointwise){
            .mode = CUDNN_POINTWISE_BINARY_SELECT, .x = scores, .b = hidden, .chooser = is_seen},
        CUDNN_DATA_FLOAT);
}

static cudnn_tensor reduce_rows(cudnn_builder *b, cudnnReduceTensorOp_t op, cudnn_tensor x) {
    cudnn_layout column = row_major(x.layout.sizes, x.layout.sizes[2], 1);
    return cudnn_add_reduction(b, op, x, cudnn_virtual(b, CUDNN_DATA_FLOAT, column));
}

static void describe(cudnn_builder *b, const gpu_matmul *work) {
    const attention_arguments *p = &work->attention;
    cudnn_tensor query = operand(b, work, 1), key = operand(b, work, 2);
    cudnn_layout square = row_major(query.layout.sizes, p->queries, p->keys);
    cudnn_tensor x = cudnn_add_matmul(b, query, key, cudnn_virtual(b, CUDNN_DATA_FLOAT, square));
    x = combine(b, CUDNN_POINTWISE_MUL, x, cudnn_scalar(b, p->scale));
    if (p->score_op_count > 0)
        x = combine(b, CUDNN_POINTWISE_ADD, x, operand(b, work, MASK));
    if (p->is_causal)
        x = hide_later_keys(b, x);
    x = combine(b, CUDNN_POINTWISE_SUB, x, reduce_rows(b, CUDNN_REDUCE_TENSOR_MAX, x));
    x = combine(b, CUDNN_POINTWISE_EXP, x, (cudnn_tensor){0});
    cudnn_tensor sums = reduce_rows(b, CUDNN_REDUCE_TENSOR_ADD, x);
    x = apply(b, (cudnn_pointwise){.mode = CUDNN_POINTWISE_DIV, .x = x, .b = sums},
              cudnn_data_type(p->matrices[1].type));
    cudnn_tensor values = operand(b, work, 3);
    cudnn_add_matmul(b, x, values, operand(b, work, 0));
}

static bool has_only_a_bias(const attention_arguments *p) {
    const gpu_score_op *first = &p->score_ops[0];
    return p->score_op_count == 0 ||
           (p->score_op_count == 1 && first->condition < 0 && first->op.code == EPILOGUE_ADD &&
            first->op.operand == MASK && p->matrices[MASK].type <= GPU_BFLOAT16);
}

static bool accepts(const gpu_device *gpu, const gpu_matmul *work, size_t *workspace) {
    const attention_arguments *p = &work->attention;
    int type = p->matrices[0].type;
    if (gpu->architecture < 80 || (type != GPU_FLOAT16 && type != GPU_BFLOAT16) || p->has_spans ||
        work->misaligned || !has_only_a_bias(p) || (p->is_causal && p->past_keys != 0) ||
        p->depth % VECTOR != 0 || p->value_size % VECTOR != 0 || p->depth > LARGEST_HEAD ||
        p->value_size > LARGEST_HEAD || p->keys == 1)
        return false;
    for (int pointer = 0; pointer < MASK + p->score_op_count; pointer++)
        if ((pointer < MASK && p->matrices[pointer].type != type) ||
            !lay_out(work, pointer, &(cudnn_layout){0}))
            return false;
    *workspace = cudnn_workspace_size(gpu);
    return vendor_library_open(&cudnn_library);
}

static sard_status run(stream *queue, const gpu_matmul *work, sard_error *error) {
    return cudnn_run(queue, work, describe, work->variant, error);
}

const gpu_tactic cudnn_attention_tactic = {.variant_count = 2,
                                           .accepts = accepts,
                                           .run = run,
                                           .fingerprint = cudnn_fingerprint,
                                           .version = cudnn_version};
