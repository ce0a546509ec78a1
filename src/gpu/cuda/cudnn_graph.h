/* Operation graphs of cuDNN's backend API, and the plans that run them. Every tensor has four axes.
 * A builder remembers its first failure, and later calls then do nothing. */
#ifndef GPU_CUDA_CUDNN_GRAPH_H
#define GPU_CUDA_CUDNN_GRAPH_H

#include "gpu/cuda/tactics.h"

#define VENDOR_LIST "gpu/cuda/cudnn_api.inc"
#define VENDOR_TABLE cudnn_functions
#define VENDOR_SYMBOLS cudnn_symbols
#include "gpu/cuda/vendor.inc"

typedef struct cudnn_builder cudnn_builder;

typedef struct cudnn_layout {
    int64_t sizes[4], strides[4];
} cudnn_layout;

typedef struct cudnn_tensor {
    cudnnBackendDescriptor_t handle;
    cudnn_layout layout;
} cudnn_tensor;

/* The tensor at one of the work's pointers. `type` is a gpu_type. */
cudnn_tensor cudnn_operand(cudnn_builder *b, int pointer, int type, cudnn_layout layout);

/* A tensor that passes between operations, and is never stored. */
cudnn_tensor cudnn_virtual(cudnn_builder *b, cudnnDataType_t type, cudnn_layout layout);

/* A float that is passed by value. A graph has at most two. */
cudnn_tensor cudnn_scalar(cudnn_builder *b, float number);

cudnnDataType_t cudnn_data_type(int type);

typedef struct cudnn_pointwise {
    cudnnPointwiseMode_t mode;
    cudnnDataType_t precision;  /* float32 unless it is set */
    cudnn_tensor x, b, chooser; /* the last two may have no handle */
    float upper_clip;           /* for a ReLU */
    int64_t axis;               /* for an index */
} cudnn_pointwise;

/* Each adds an operation that writes `y`, and returns `y`. Sums are in float32. */
cudnn_tensor cudnn_add_pointwise(cudnn_builder *b, cudnn_pointwise op, cudnn_tensor y);
cudnn_tensor cudnn_add_matmul(cudnn_builder *b, cudnn_tensor left, cudnn_tensor right,
                              cudnn_tensor y);
cudnn_tensor cudnn_add_reduction(cudnn_builder *b, cudnnReduceTensorOp_t op, cudnn_tensor x,
                                 cudnn_tensor y);
cudnn_tensor cudnn_add_convolution(cudnn_builder *b, const gpu_window *window, cudnn_tensor x,
                                   cudnn_tensor weights, cudnn_tensor y);

typedef void cudnn_describer(cudnn_builder *b, const gpu_matmul *work);

/* Runs the graph that `describe` gives for the work. Of the engines that cuDNN's heuristics suggest
 * and whose rounding suits, it passes over the first `skipped`, and takes the next that builds. The
 * card keeps the plan under the problem and its variant. */
sard_status cudnn_run(stream *queue, const gpu_matmul *work, cudnn_describer *describe, int skipped,
                      sard_error *error);

size_t cudnn_workspace_size(const gpu_device *gpu);

/* For a gpu_tactic. */
uint64_t cudnn_fingerprint(void);
uint64_t cudnn_version(void);

#endif
