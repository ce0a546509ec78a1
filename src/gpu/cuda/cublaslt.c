/* Matmuls on cuBLASLt. Its matrices are column-major, so it computes the transpose of Y
 * from B and A, in that order. */
#include "base/os/library.h"
#include "fuse/epilogue_code.h"
#include "gpu/cuda/tactics.h"

#define VENDOR_LIST "gpu/cuda/cublaslt_api.inc"
#define VENDOR_TABLE cublaslt_functions
#define VENDOR_SYMBOLS cublaslt_symbols
#include "gpu/cuda/vendor.inc"

#define WORKSPACE_SIZE ((uint64_t)4 << 20)

static struct cublaslt_functions cublaslt;

/* A driver that is new enough for this build may be too old for a later cuBLAS. */
static const vendor_file files[] = {
    {.name = "libcublasLt.so.13", .wheel_folder = "nvidia/cu13/lib"},
    {.name = "libcublasLt.so.12", .wheel_folder = "nvidia/cublas/lib"},
    {0},
};
vendor_library cublaslt_library = {.name = "cuBLASLt",
                                   .files = files + (CUDA_TOOLKIT_MAJOR < 13),
                                   .symbols = cublaslt_symbols,
                                   .table = &cublaslt};

static sard_status check(cublasStatus_t status, const char *function, sard_error *error) {
    if (status == CUBLAS_STATUS_SUCCESS)
        return SARD_OK;
    return fail(error,
                status == CUBLAS_STATUS_NOT_SUPPORTED ? SARD_UNSUPPORTED : SARD_PROVIDER_ERROR,
                "%s failed with status %d", function, status);
}

#define CALL(function, ...) TRY(check(cublaslt.function(__VA_ARGS__), #function, error))
#define SET(function, object, name, type, value)                                                   \
    CALL(function, object, name, &(type){value}, sizeof(type))

/* A matrix as it is stored. */
typedef struct matrix {
    int rows, columns, leading;
    int batch_stride;
    int32_t operation;
} matrix;

/* `leading` is below `rows` if cuBLAS cannot read these strides. */
static matrix stored_as(int rows, int row_stride, int columns, int column_stride,
                        int batch_stride) {
    if (row_stride == 1 || rows == 1)
        return (matrix){.rows = rows,
                        .columns = columns,
                        .leading = columns == 1 ? rows : column_stride,
                        .batch_stride = batch_stride,
                        .operation = CUBLAS_OP_N};
    bool is_dense = column_stride == 1 || columns == 1;
    return (matrix){.rows = columns,
                    .columns = rows,
                    .leading = is_dense ? row_stride : 0,
                    .batch_stride = batch_stride,
                    .operation = CUBLAS_OP_T};
}

static void describe(const matmul_arguments *p, matrix matrices[3]) {
    bool is_batched = p->batches.count > 1;
    matrices[0] = stored_as(p->columns, p->b_column_stride, p->depth, p->b_depth_stride,
                            is_batched ? p->b_batch_strides[0] : 0);
    matrices[1] = stored_as(p->depth, p->a_depth_stride, p->rows, p->a_row_stride,
                            is_batched ? p->a_batch_strides[0] : 0);
    matrices[2] = stored_as(p->columns, 1, p->rows, p->columns, p->rows * p->columns);
}

static bool accepts(const gpu_device *gpu, const gpu_matmul *work, size_t *workspace) {
    (void)gpu;
    const matmul_arguments *p = &work->arguments;
    if (work->is_convolution || !has_one_type(p) || p->depth == 0 ||
        (p->batches.count > 1 && p->batches.rank > 1))
        return false;
    matrix matrices[3];
    describe(p, matrices);
    for (int i = 0; i < 2; i++)
        if (matrices[i].leading < matrices[i].rows || matrices[i].batch_stride < 0)
            return false;
    *workspace = WORKSPACE_SIZE;
    return vendor_library_open(&cublaslt_library);
}

/* The leading operations of the epilogue that cuBLASLt applies: alpha A B + bias + residual. Its
 * activations are not used, because its GELU is the tanh form and its ReLU may lose a NaN. */
typedef struct absorbed {
    int ops;
    float alpha;
    const void *bias, *residual;
} absorbed;

static absorbed absorb(const gpu_matmul *work) {
    const matmul_arguments *p = &work->arguments;
    absorbed taken = {.alpha = 1};
    for (; taken.ops < p->epilogue.count; taken.ops++) {
        const gpu_epilogue_op *op = &p->epilogue.ops[taken.ops];
        bool adds_row =
            op->column_stride == 1 &&
            (op->code == EPILOGUE_ADD || (op->code == EPILOGUE_ADD_SCALED && op->alpha == 1));
        const void *operand = adds_row ? work->pointers[FIRST_OPERAND + op->operand] : NULL;
        if (op->code == EPILOGUE_SCALE && taken.ops == 0 && op->alpha != 0)
            taken.alpha = op->alpha;
        else if (adds_row && op->row_stride == 0 && !taken.bias && p->batches.count == 1)
            taken.bias = operand;
        else if (adds_row && op->row_stride == p->columns && !taken.residual)
            taken.residual = operand;
        else
            break;
    }
    return taken;
}

typedef struct descriptors {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[3];
    cublasLtMatmulPreference_t preference;
} descriptors;

static sard_status create_operation(const gpu_matmul *work, const void *bias, descriptors *made,
                                    sard_error *error) {
    const matmul_arguments *p = &work->arguments;
    matrix matrices[3];
    describe(p, matrices);
    CALL(cublasLtMatmulDescCreate, &made->operation,
         work->allows_tf32 && p->y_type == GPU_FLOAT32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                       : CUBLAS_COMPUTE_32F,
         CUDA_R_32F);
    for (int i = 0; i < 2; i++)
        SET(cublasLtMatmulDescSetAttribute, made->operation,
            i == 0 ? CUBLASLT_MATMUL_DESC_TRANSA : CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
            matrices[i].operation);
    if (bias) {
        SET(cublasLtMatmulDescSetAttribute, made->operation, CUBLASLT_MATMUL_DESC_EPILOGUE,
            uint32_t, CUBLASLT_EPILOGUE_BIAS);
        SET(cublasLtMatmulDescSetAttribute, made->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
            const void *, bias);
    }
    for (int i = 0; i < 3; i++) {
        CALL(cublasLtMatrixLayoutCreate, &made->layouts[i],
             p->y_type == GPU_FLOAT16 ? CUDA_R_16F : CUDA_R_32F, (uint64_t)matrices[i].rows,
             (uint64_t)matrices[i].columns, matrices[i].leading);
        if (p->batches.count == 1)
            continue;
        SET(cublasLtMatrixLayoutSetAttribute, made->layouts[i], CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
            int32_t, p->batches.count);
        SET(cublasLtMatrixLayoutSetAttribute, made->layouts[i],
            CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, matrices[i].batch_stride);
    }
    return SARD_OK;
}

static sard_status create_preference(const void *const operands[4], descriptors *made,
                                     sard_error *error) {
    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    CALL(cublasLtMatmulPreferenceCreate, &made->preference);
    SET(cublasLtMatmulPreferenceSetAttribute, made->preference,
        CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, WORKSPACE_SIZE);
    /* The other schemes round partial sums to the result's type. */
    SET(cublasLtMatmulPreferenceSetAttribute, made->preference,
        CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
        CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    for (int i = 0; i < 4; i++)
        SET(cublasLtMatmulPreferenceSetAttribute, made->preference, alignments[i], uint32_t,
            alignment_of(operands[i], 256));
    return SARD_OK;
}

static sard_status multiply(cuda_stream *self, const gpu_matmul *work, const absorbed *taken,
                            descriptors *made, sard_error *error) {
    if (!self->cublaslt) {
        cublasLtHandle_t handle;
        CALL(cublasLtCreate, &handle);
        self->cublaslt = handle;
    }
    void *result = work->pointers[0];
    const void *operands[] = {work->pointers[2], work->pointers[1],
                              taken->residual ? taken->residual : result, result};
    TRY(create_operation(work, taken->bias, made, error));
    TRY(create_preference(operands, made, error));
    const cublasLtMatrixLayout_t *layouts = made->layouts;
    cublasLtMatmulHeuristicResult_t best;
    int found = 0;
    CALL(cublasLtMatmulAlgoGetHeuristic, self->cublaslt, made->operation, layouts[0], layouts[1],
         layouts[2], layouts[2], made->preference, 1, &best, &found);
    if (found == 0 || best.state != CUBLAS_STATUS_SUCCESS)
        return fail(error, SARD_UNSUPPORTED, "cuBLASLt has no algorithm for these sizes");
    float beta = taken->residual ? 1 : 0;
    CALL(cublasLtMatmul, self->cublaslt, made->operation, &taken->alpha, operands[0], layouts[0],
         operands[1], layouts[1], &beta, operands[2], layouts[2], result, layouts[2], &best.algo,
         work->workspace, WORKSPACE_SIZE, self->target);
    return SARD_OK;
}

static sard_status run(stream *queue, const gpu_matmul *work, sard_error *error) {
    absorbed taken = absorb(work);
    descriptors made = {0};
    libcuda.cuCtxPushCurrent_v2(cuda_device_of(queue)->context);
    sard_status status = multiply((cuda_stream *)queue, work, &taken, &made, error);
    if (made.preference)
        cublaslt.cublasLtMatmulPreferenceDestroy(made.preference);
    for (int i = 0; i < 3 && made.layouts[i]; i++)
        cublaslt.cublasLtMatrixLayoutDestroy(made.layouts[i]);
    if (made.operation)
        cublaslt.cublasLtMatmulDescDestroy(made.operation);
    libcuda.cuCtxPopCurrent_v2(&(CUcontext){0});
    return status == SARD_OK ? cuda_run_epilogue(queue, work, taken.ops, error) : status;
}

void cublaslt_leave_stream(cuda_stream *self) {
    if (self->cublaslt)
        cublaslt.cublasLtDestroy(self->cublaslt);
}

static uint64_t fingerprint(void) {
    return vendor_library_open(&cublaslt_library) ? library_fingerprint(&cublaslt) : 0;
}

const gpu_tactic cublaslt_tactic = {.accepts = accepts, .run = run, .fingerprint = fingerprint};
