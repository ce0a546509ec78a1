/* What Sard uses of cublasLt.h. See vendor.inc. */
VENDOR_TYPE(cublasStatus_t, int)
VENDOR_TYPE(cublasComputeType_t, int)
VENDOR_TYPE(cudaDataType_t, int)
VENDOR_TYPE(cublasLtMatmulDescAttributes_t, int)
VENDOR_TYPE(cublasLtMatrixLayoutAttribute_t, int)
VENDOR_TYPE(cublasLtMatmulPreferenceAttributes_t, int)
VENDOR_TYPE(cublasLtHandle_t, struct cublasLtContext *)
VENDOR_TYPE(cublasLtMatmulDesc_t, void *)
VENDOR_TYPE(cublasLtMatrixLayout_t, void *)
VENDOR_TYPE(cublasLtMatmulPreference_t, void *)
VENDOR_TYPE(
    cublasLtMatmulAlgo_t, struct { uint64_t data[8]; })
VENDOR_TYPE(
    cublasLtMatmulHeuristicResult_t, struct {
        cublasLtMatmulAlgo_t algo;
        size_t workspaceSize;
        cublasStatus_t state;
        float wavesCount;
        int reserved[4];
    })
VENDOR_FIELD(cublasLtMatmulHeuristicResult_t, algo)
VENDOR_FIELD(cublasLtMatmulHeuristicResult_t, state)

VENDOR_CONSTANT(CUBLAS_STATUS_SUCCESS, 0)
VENDOR_CONSTANT(CUBLAS_STATUS_NOT_SUPPORTED, 15)
VENDOR_CONSTANT(CUBLAS_OP_N, 0)
VENDOR_CONSTANT(CUBLAS_OP_T, 1)
VENDOR_CONSTANT(CUBLAS_COMPUTE_32F, 68)
VENDOR_CONSTANT(CUBLAS_COMPUTE_32F_FAST_TF32, 77)
VENDOR_CONSTANT(CUDA_R_32F, 0)
VENDOR_CONSTANT(CUDA_R_16F, 2)
VENDOR_CONSTANT(CUDA_R_16BF, 14)
VENDOR_CONSTANT(CUBLASLT_MATMUL_DESC_TRANSA, 3)
VENDOR_CONSTANT(CUBLASLT_MATMUL_DESC_TRANSB, 4)
VENDOR_CONSTANT(CUBLASLT_MATMUL_DESC_EPILOGUE, 7)
VENDOR_CONSTANT(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)
VENDOR_CONSTANT(CUBLASLT_EPILOGUE_RELU, 2)
VENDOR_CONSTANT(CUBLASLT_EPILOGUE_BIAS, 4)
VENDOR_CONSTANT(CUBLASLT_EPILOGUE_GELU, 32)
VENDOR_CONSTANT(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)
VENDOR_CONSTANT(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6)
VENDOR_CONSTANT(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)
VENDOR_CONSTANT(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)
VENDOR_CONSTANT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)
VENDOR_CONSTANT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)
VENDOR_CONSTANT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)
VENDOR_CONSTANT(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)
VENDOR_CONSTANT(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)

VENDOR_FUNCTION(size_t, cublasLtGetVersion, void)
VENDOR_FUNCTION(cublasStatus_t, cublasLtCreate, cublasLtHandle_t *)
VENDOR_FUNCTION(cublasStatus_t, cublasLtMatmulDescCreate, cublasLtMatmulDesc_t *,
                cublasComputeType_t, cudaDataType_t)
VENDOR_FUNCTION(cublasStatus_t, cublasLtMatmulDescDestroy, cublasLtMatmulDesc_t)
VENDOR_FUNCTION(cublasStatus_t, cublasLtMatmulDescSetAttribute, cublasLtMatmulDesc_t,
                cublasLtMatmulDescAttributes_t, const void *, size_t)
VENDOR_FUNCTION(cublasStatus_t, cublasLtMatrixLayoutCreate, cublasLtMatrixLayout_t *,
                cudaDataType_t, uint64_t, uint64_t, int64_t)
VENDOR_FUNCTION(cublasStatus_t, cublasLtMatrixLayoutDestroy, cublasLtMatrixLayout_t)
VENDOR_FUNCTION(cublasStatus_t, cublasLtMatrixLayoutSetAttribute, cublasLtMatrixLayout_t,
                cublasLtMatrixLayoutAttribute_t, const void *, size_t)
VENDOR_FUNCTION(cublasStatus_t, cublasLtMatmulPreferenceCreate, cublasLtMatmulPreference_t *)
VENDOR_FUNCTION(cublasStatus_t, cublasLtMatmulPreferenceDestroy, cublasLtMatmulPreference_t)
VENDOR_FUNCTION(cublasStatus_t, cublasLtMatmulPreferenceSetAttribute, cublasLtMatmulPreference_t,
                cublasLtMatmulPreferenceAttributes_t, const void *, size_t)
VENDOR_FUNCTION(cublasStatus_t, cublasLtMatmulAlgoGetHeuristic, cublasLtHandle_t,
                cublasLtMatmulDesc_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatmulPreference_t, int,
                cublasLtMatmulHeuristicResult_t *, int *)
VENDOR_FUNCTION(cublasStatus_t, cublasLtMatmul, cublasLtHandle_t, cublasLtMatmulDesc_t,
                const void *, const void *, cublasLtMatrixLayout_t, const void *,
                cublasLtMatrixLayout_t, const void *, const void *, cublasLtMatrixLayout_t, void *,
                cublasLtMatrixLayout_t, const cublasLtMatmulAlgo_t *, void *, size_t, CUstream)
