// The calls of cuBLASLt that Sard makes, as its header describes them. The variable
// "error:cublaslt" is added to every result, and "loses NaN:cublaslt" makes its ReLU fmax(x, 0).
// Its heuristic suggests three algorithms, less "withholds:cublaslt". The second clears its
// workspace first, as a split depth does, and "cost:cublaslt:N" is the extra time of algorithm N.
#include "numbers.h"

#include <cublasLt.h>

#include <cmath>
#include <cstring>
#include <map>

namespace {

// Any of the three kinds of descriptor: numbers by attribute.
using attributes = std::map<int, int64_t>;
const int COMPUTE_TYPE = -1;

template <typename handle> cublasStatus_t create(handle *result, const attributes &given) {
    *result = reinterpret_cast<handle>(new attributes(given));
    variable("live:descriptors")++;
    return CUBLAS_STATUS_SUCCESS;
}

attributes &of(void *descriptor) {
    return *static_cast<attributes *>(descriptor);
}

cublasStatus_t refuse(const std::string &text) {
    violation(CUDA_SUCCESS, "cuBLASLt: " + text);
    return CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t destroy(void *descriptor) {
    entry call("cublasLtDestroyDescriptor", NOTHING, false);
    delete &of(descriptor);
    variable("live:descriptors")--;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set(void *descriptor, int name, const void *value, size_t size, bool is_wide) {
    if (size != (is_wide ? 8 : 4))
        return refuse("an attribute of the wrong size");
    of(descriptor)[name] = 0;
    memcpy(&of(descriptor)[name], value, size);
    return CUBLAS_STATUS_SUCCESS;
}

// A column-major matrix, after its operation.
struct matrix {
    matrix(cublasLtMatrixLayout_t layout, bool transposes) {
        attributes &given = of(layout);
        rows = given[CUBLASLT_MATRIX_LAYOUT_ROWS], columns = given[CUBLASLT_MATRIX_LAYOUT_COLS];
        column_stride = given[CUBLASLT_MATRIX_LAYOUT_LD];
        batches = given[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT];
        batch_stride = given[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET];
        type = cudaDataType(given[CUBLASLT_MATRIX_LAYOUT_TYPE]);
        if (transposes)
            std::swap(rows, columns), std::swap(row_stride, column_stride);
    }
    int64_t at(int64_t batch, int64_t row, int64_t column) const {
        return batch * batch_stride + row * row_stride + column * column_stride;
    }
    numbers in(const void *address) const {
        return {address, at(batches - 1, rows - 1, columns - 1) + 1, type};
    }
    int64_t rows, columns, row_stride = 1, column_stride, batches, batch_stride;
    cudaDataType type;
};

// The words of the stand-in's algorithms. The first four are the matrices' alignments.
enum {
    WORKSPACE = 4,
    BIAS_ALIGNMENT,
    NUMBER
};

// This is the table of cublasLtMatmul's types, for float32 sums.
bool has_kernel(attributes &how, const matrix &a, const matrix &b, const matrix &c,
                const matrix &d) {
    return a.type == b.type && c.type == d.type && (d.type == a.type || d.type == CUDA_R_32F) &&
           (how[COMPUTE_TYPE] == CUBLAS_COMPUTE_32F || a.type == CUDA_R_32F) &&
           (a.type != CUDA_R_16BF || variable("capability") >= 80);
}

double activate(int64_t epilogue, double x) {
    if (epilogue & CUBLASLT_EPILOGUE_GELU)
        return x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    if (epilogue & CUBLASLT_EPILOGUE_RELU)
        return x < 0 || (std::isnan(x) && variable("loses NaN:cublaslt")) ? 0 : x;
    return x;
}

} // namespace

#define ENTER_LIBRARY(need)                                                                        \
    entry call(__func__, need);                                                                    \
    if (call.result != CUDA_SUCCESS)                                                               \
    return CUBLAS_STATUS_INTERNAL_ERROR

size_t cublasLtGetVersion() {
    return CUBLAS_VERSION + size_t(variable("update:cublaslt"));
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    ENTER_LIBRARY(NO_CAPTURE);
    *handle = reinterpret_cast<cublasLtHandle_t>(current_context());
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t) {
    entry call(__func__, NO_CAPTURE, false);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *result, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
    ENTER_LIBRARY(NOTHING);
    if (scale != CUDA_R_32F)
        return refuse("the scale type is not float32");
    return create(result, {{COMPUTE_TYPE, compute}});
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *result, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
    ENTER_LIBRARY(NOTHING);
    if (leading < int64_t(rows))
        return refuse("the leading dimension is below the rows");
    return create(result, {{CUBLASLT_MATRIX_LAYOUT_TYPE, type},
                           {CUBLASLT_MATRIX_LAYOUT_ROWS, rows},
                           {CUBLASLT_MATRIX_LAYOUT_COLS, columns},
                           {CUBLASLT_MATRIX_LAYOUT_LD, leading},
                           {CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1}});
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *result) {
    ENTER_LIBRARY(NOTHING);
    return create(result, {});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t descriptor) {
    return destroy(descriptor);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t descriptor) {
    return destroy(descriptor);
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t descriptor) {
    return destroy(descriptor);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t descriptor,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void *value, size_t size) {
    ENTER_LIBRARY(NOTHING);
    return set(descriptor, name, value, size, name == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t descriptor,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void *value, size_t size) {
    ENTER_LIBRARY(NOTHING);
    return set(descriptor, name, value, size, name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t descriptor,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void *value, size_t size) {
    ENTER_LIBRARY(NOTHING);
    return set(descriptor, name, value, size, name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}

// Each algorithm needs all the alignment and workspace that the heuristic was told of.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int requested,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int *count) {
    ENTER_LIBRARY(CONTEXT);
    *count = variable("declines:cublaslt")
                 ? 0
                 : std::min(requested, 3 - int(variable("withholds:cublaslt")));
    int64_t workspace = of(preference)[CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES];
    int64_t bias = of(operation)[CUBLASLT_MATMUL_DESC_BIAS_POINTER] | 256;
    variable("workspace:cublaslt") = workspace;
    for (int n = 0; n < *count; n++) {
        results[n] = {};
        uint64_t *words = results[n].algo.data;
        for (int i = 0; i < 4; i++) {
            int64_t alignment = of(preference)[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i];
            words[i] = uint64_t(alignment ? alignment : 256);
        }
        words[WORKSPACE] = uint64_t(workspace);
        words[BIAS_ALIGNMENT] = uint64_t(bias & -bias);
        words[NUMBER] = uint64_t(n);
    }
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alpha_at, const void *a_at, cublasLtMatrixLayout_t a_form,
                              const void *b_at, cublasLtMatrixLayout_t b_form, const void *beta_at,
                              const void *c_at, cublasLtMatrixLayout_t c_form, void *d_at,
                              cublasLtMatrixLayout_t d_form, const cublasLtMatmulAlgo_t *algorithm,
                              void *workspace, size_t workspace_size, cudaStream_t stream) {
    ENTER_LIBRARY(CONTEXT);
    attributes &how = of(operation);
    matrix a(a_form, how[CUBLASLT_MATMUL_DESC_TRANSA] == CUBLAS_OP_T),
        b(b_form, how[CUBLASLT_MATMUL_DESC_TRANSB] == CUBLAS_OP_T), c(c_form, false),
        d(d_form, false);
    if (reinterpret_cast<CUcontext>(handle) != current_context())
        return refuse("a handle of another device");
    if (!has_kernel(how, a, b, c, d))
        return refuse("these types do not go together");
    if (a.columns != b.rows || a.rows != d.rows || b.columns != d.columns ||
        a.batches != d.batches || b.batches != d.batches)
        return refuse("the sizes do not agree");
    const void *operands[] = {a_at, b_at, c_at, d_at};
    for (int i = 0; i < 4; i++)
        if (uintptr_t(operands[i]) % algorithm->data[i] != 0)
            return refuse("a matrix is less aligned than the heuristic was told");
    if (workspace_size < algorithm->data[WORKSPACE] || uintptr_t(workspace) % 256 != 0)
        return refuse("the workspace is too small or not aligned");
    float alpha = *static_cast<const float *>(alpha_at),
          beta = *static_cast<const float *>(beta_at);
    int64_t epilogue = how[CUBLASLT_MATMUL_DESC_EPILOGUE];
    bool has_bias = epilogue & CUBLASLT_EPILOGUE_BIAS;
    bool as_tf32 = how[COMPUTE_TYPE] == CUBLAS_COMPUTE_32F_FAST_TF32;
    auto bias_at = reinterpret_cast<const void *>(how[CUBLASLT_MATMUL_DESC_BIAS_POINTER]);
    if (has_bias && uintptr_t(bias_at) % algorithm->data[BIAS_ALIGNMENT] != 0)
        return refuse("the bias is less aligned than the heuristic was told");
    uint64_t number = algorithm->data[NUMBER];
    CUgraphNode_st clearing{CU_GRAPH_NODE_TYPE_MEMSET};
    clearing.fill = {CUdeviceptr(workspace), 0, 0, 1, 4, 1};
    if (number == 1 && enqueue_node(stream, clearing) != CUDA_SUCCESS)
        return CUBLAS_STATUS_EXECUTION_FAILED;
    auto body = [=](const addresses &at) {
        numbers as = a.in(at[0]), bs = b.in(at[1]), cs = c.in(at[2]), ds = d.in(at[3]);
        numbers bias(at[4], d.rows, d.type);
        char *scratch = reach(at[5], workspace_size);
        if (!as.data || !bs.data || !cs.data || !ds.data || !bias.data || !scratch)
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        if (number == 1 && *scratch != 0)
            return violation(CUDA_ERROR_LAUNCH_FAILED, "cuBLASLt: the workspace was not cleared");
        // Spoiling both ends is nearly as strict as spoiling all of it, and much quicker.
        memset(scratch, 0xff, 1 << 16);
        memset(scratch + workspace_size - 256, 0xff, 256);
        auto error = double(variable("error:cublaslt"));
        for (int64_t i = 0; i < d.batches * d.columns * d.rows; i++) {
            int64_t row = i % d.rows, column = i / d.rows % d.columns,
                    batch = i / d.rows / d.columns;
            double sum = 0;
            for (int64_t k = 0; k < a.columns; k++)
                sum +=
                    as.get(a.at(batch, row, k), as_tf32) * bs.get(b.at(batch, k, column), as_tf32);
            sum = alpha * sum + (beta != 0 ? beta * cs.get(c.at(batch, row, column)) : 0) +
                  (has_bias ? bias.get(row) : 0);
            ds.set(d.at(batch, row, column), activate(epilogue, sum) + error);
        }
        miscompute("cublaslt", ds.data);
        spend("cublaslt:" + std::to_string(number));
        return CUDA_SUCCESS;
    };
    addresses given = {a_at, b_at, c_at, d_at, has_bias ? bias_at : d_at, workspace};
    return enqueue_library(stream, "cublaslt", given, body) == CUDA_SUCCESS
               ? CUBLAS_STATUS_SUCCESS
               : CUBLAS_STATUS_EXECUTION_FAILED;
}
