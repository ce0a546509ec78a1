/* Matmuls on cuBLASLt. Its matrices are column-major, so it computes the transpose of Y
 * from B and A, in that order. */
#include "base/checked.h"
#include "base/os/gpu_libraries.h"
#include "base/os/library.h"
#include "gpu/cuda/tactics.h"
#include "gpu/tactics/tiles.h"

#include <math.h>

#define VENDOR_LIST "gpu/cuda/cublaslt_api.inc"
#define VENDOR_TABLE cublaslt_functions
#define VENDOR_SYMBOLS cublaslt_symbols
#include "gpu/cuda/vendor.inc"

/* The first variants are the heuristic's suggestions. The others are its suggestions for a call
 * that also fuses an activation, or a bias that has to be rounded first. */
enum {
    SUGGESTIONS = 4,
    VARIANTS = 2 * SUGGESTIONS
};

static struct cublaslt_functions cublaslt;

/* A driver that is new enough for this build may be too old for a later cuBLAS. */
static const vendor_file files[] = {
    {.name = CUBLASLT_FILE(13), .wheel_folder = CUDA_13_WHEEL_FOLDER},
    {.name = CUBLASLT_FILE(12), .wheel_folder = WHEEL_FOLDER("cublas")},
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

/* The leading operations of the epilogue that cuBLASLt applies:
 * activation(alpha A B + bias + residual). Both operands have the result's type. */
typedef struct absorbed {
    int ops;
    float alpha;
    int bias, residual; /* the numbers of their pointers, or 0 */
    bool rounds_bias;   /* from float32, into the end of the workspace */
    uint32_t activation;
} absorbed;

/* Its GELU is the tanh form. The autotuner finds out whether its ReLU keeps a NaN. */
static uint32_t activation_of(const gpu_epilogue_op *op) {
    if (is_rectifier(op) && op->beta == INFINITY)
        return CUBLASLT_EPILOGUE_RELU;
    return op->code == EPILOGUE_GELU_TANH ? CUBLASLT_EPILOGUE_GELU : 0;
}

static absorbed absorb(const gpu_matmul *work) {
    const matmul_arguments *p = &work->arguments;
    bool fuses_all = work->variant >= SUGGESTIONS && p->batches.count == 1;
    absorbed taken = {.alpha = 1};
    for (; taken.ops < p->epilogue.count && !taken.activation; taken.ops++) {
        const gpu_epilogue_op *op = &p->epilogue.ops[taken.ops];
        bool adds = adds_dense_rows(work, op), has_type = op->type == p->y_type;
        if (op->code == EPILOGUE_SCALE && taken.ops == 0 && op->alpha != 0) {
            taken.alpha = op->alpha;
        } else if (adds && op->row_stride == 0 && !taken.bias && p->batches.count == 1 &&
                   (has_type || (fuses_all && op->type == GPU_FLOAT32))) {
            taken.bias = FIRST_OPERAND + op->operand;
            taken.rounds_bias = !has_type;
        } else if (adds && has_type && op->row_stride == p->columns && !taken.residual) {
            taken.residual = FIRST_OPERAND + op->operand;
        } else if (!fuses_all || !(taken.activation = activation_of(op))) {
            break;
        }
    }
    return taken;
}

/* These are the sizes that NVIDIA advises. */
static uint64_t workspace_size(const gpu_device *gpu) {
    return (uint64_t)(gpu->architecture >= 90 ? 32 : 4) << 20;
}

static bool accepts(const gpu_device *gpu, const gpu_matmul *work, size_t *workspace) {
    const matmul_arguments *p = &work->arguments;
    if (work->is_convolution || !library_takes_types(gpu, p) || !has_aligned_matrices(work) ||
        p->depth == 0 || (p->batches.count > 1 && p->batches.rank > 1))
        return false;
    matrix matrices[3];
    describe(p, matrices);
    for (int i = 0; i < 2; i++)
        if (matrices[i].leading < matrices[i].rows || matrices[i].batch_stride < 0)
            return false;
    absorbed taken = absorb(work);
    if (work->variant >= SUGGESTIONS && !taken.activation && !taken.rounds_bias)
        return false;
    *workspace = workspace_size(gpu) + (taken.rounds_bias ? sizeof(uint16_t) * p->columns : 0);
    return vendor_library_open(&cublaslt_library);
}

static cudaDataType_t data_type_of(int type) {
    return type == GPU_FLOAT16 ? CUDA_R_16F : type == GPU_BFLOAT16 ? CUDA_R_16BF : CUDA_R_32F;
}

typedef struct descriptors {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[3];
    cublasLtMatmulPreference_t preference;
} descriptors;

static sard_status create_operation(const gpu_matmul *work, const absorbed *taken,
                                    descriptors *made, sard_error *error) {
    const matmul_arguments *p = &work->arguments;
    matrix matrices[3];
    describe(p, matrices);
    CALL(cublasLtMatmulDescCreate, &made->operation,
         work->allows_tf32 && p->a_type == GPU_FLOAT32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                       : CUBLAS_COMPUTE_32F,
         CUDA_R_32F);
    for (int i = 0; i < 2; i++)
        SET(cublasLtMatmulDescSetAttribute, made->operation,
            i == 0 ? CUBLASLT_MATMUL_DESC_TRANSA : CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
            matrices[i].operation);
    if (taken->bias || taken->activation)
        SET(cublasLtMatmulDescSetAttribute, made->operation, CUBLASLT_MATMUL_DESC_EPILOGUE,
            uint32_t, taken->activation | (taken->bias ? CUBLASLT_EPILOGUE_BIAS : 0));
    for (int i = 0; i < 3; i++) {
        CALL(cublasLtMatrixLayoutCreate, &made->layouts[i],
             data_type_of(i < 2 ? p->a_type : p->y_type), (uint64_t)matrices[i].rows,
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

static sard_status create_preference(uint64_t workspace, descriptors *made, sard_error *error) {
    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES};
    CALL(cublasLtMatmulPreferenceCreate, &made->preference);
    SET(cublasLtMatmulPreferenceSetAttribute, made->preference,
        CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, workspace);
    /* The other schemes round partial sums to the result's type. */
    SET(cublasLtMatmulPreferenceSetAttribute, made->preference,
        CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
        CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    for (int i = 0; i < 4; i++)
        SET(cublasLtMatmulPreferenceSetAttribute, made->preference, alignments[i], uint32_t,
            LIBRARY_ALIGNMENT);
    return SARD_OK;
}

static sard_status set_bias(const descriptors *made, const void *bias, sard_error *error) {
    SET(cublasLtMatmulDescSetAttribute, made->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
        const void *, bias);
    return SARD_OK;
}

/* The heuristic does not follow the bias's pointer, but takes its alignment from it. */
static sard_status find_algorithm(cublasLtHandle_t handle, int suggestion, bool has_bias,
                                  const descriptors *made, cublasLtMatmulAlgo_t *result,
                                  sard_error *error) {
    if (has_bias)
        TRY(set_bias(made, (const void *)(uintptr_t)LIBRARY_ALIGNMENT, error));
    const cublasLtMatrixLayout_t *layouts = made->layouts;
    cublasLtMatmulHeuristicResult_t found[SUGGESTIONS];
    int count = 0;
    CALL(cublasLtMatmulAlgoGetHeuristic, handle, made->operation, layouts[0], layouts[1],
         layouts[2], layouts[2], made->preference, SUGGESTIONS, found, &count);
    if (suggestion >= count || found[suggestion].state != CUBLAS_STATUS_SUCCESS)
        return fail(error, SARD_UNSUPPORTED, "cuBLASLt has %d algorithms for these sizes", count);
    *result = found[suggestion].algo;
    return SARD_OK;
}

/* Adding up a single part only converts it. */
static sard_status round_bias(stream *queue, const gpu_matmul *work, void *to, void *from,
                              sard_error *error) {
    const matmul_arguments *p = &work->arguments;
    parts_arguments row = {.rows = 1, .columns = p->columns, .parts = 1, .type = p->y_type};
    return tiles_run_epilogue(queue, KERNEL_add_parts, &row, &(gpu_matmul){.pointers = {to}}, from,
                              error);
}

/* A card's streams share one handle, which is never destroyed. Recordings outlive their stream, and
 * cublasLtDestroy waits for the whole device, which would spoil a capture on any other thread. */
static sard_status find_handle(cuda_device *card, cublasLtHandle_t *result, sard_error *error) {
    mutex_lock(&card->lock);
    *result = card->cublaslt;
    cublasStatus_t status = *result ? CUBLAS_STATUS_SUCCESS : cublaslt.cublasLtCreate(result);
    if (status == CUBLAS_STATUS_SUCCESS)
        card->cublaslt = *result;
    mutex_unlock(&card->lock);
    return check(status, "cublasLtCreate", error);
}

static sard_status multiply(cuda_stream *self, const gpu_matmul *work, const absorbed *taken,
                            descriptors *made, sard_error *error) {
    cuda_device *card = cuda_device_of(&self->base);
    cublasLtHandle_t handle;
    TRY(find_handle(card, &handle, error));
    uint64_t workspace = workspace_size(&card->gpu);
    cublasLtMatmulAlgo_t algorithm;
    TRY(create_operation(work, taken, made, error));
    TRY(create_preference(workspace, made, error));
    TRY(find_algorithm(handle, work->variant % SUGGESTIONS, taken->bias, made, &algorithm, error));
    void *const *pointers = work->pointers, *rounded = (char *)work->workspace + workspace;
    if (taken->rounds_bias)
        TRY(round_bias(&self->base, work, rounded, pointers[taken->bias], error));
    if (taken->bias)
        TRY(set_bias(made, taken->rounds_bias ? rounded : pointers[taken->bias], error));
    const cublasLtMatrixLayout_t *layouts = made->layouts;
    float beta = taken->residual ? 1 : 0; /* without one, C is the result, and is not read */
    CALL(cublasLtMatmul, handle, made->operation, &taken->alpha, pointers[2], layouts[0],
         pointers[1], layouts[1], &beta, pointers[taken->residual], layouts[2], pointers[0],
         layouts[2], &algorithm, work->workspace, workspace, self->target);
    return SARD_OK;
}

static sard_status run(stream *queue, const gpu_matmul *work, sard_error *error) {
    TRY(cuda_check_alignment(work, error));
    absorbed taken = absorb(work);
    descriptors made = {0};
    libcuda_enter(cuda_device_of(queue)->context);
    sard_status status = multiply((cuda_stream *)queue, work, &taken, &made, error);
    if (made.preference)
        cublaslt.cublasLtMatmulPreferenceDestroy(made.preference);
    for (int i = 0; i < 3 && made.layouts[i]; i++)
        cublaslt.cublasLtMatrixLayoutDestroy(made.layouts[i]);
    if (made.operation)
        cublaslt.cublasLtMatmulDescDestroy(made.operation);
    libcuda_exit();
    return status == SARD_OK ? cuda_run_epilogue(queue, work, taken.ops, error) : status;
}

static uint64_t fingerprint(void) {
    return vendor_library_open(&cublaslt_library) ? library_fingerprint(&cublaslt) : 0;
}

static uint64_t version(void) {
    return cublaslt.cublasLtGetVersion();
}

const gpu_tactic cublaslt_tactic = {.variant_count = VARIANTS,
                                    .first_fused_variant = SUGGESTIONS,
                                    .accepts = accepts,
                                    .run = run,
                                    .fingerprint = fingerprint,
                                    .version = version};
