/* Convolutions on cuDNN. The first variants are its suggestions for the convolution alone. The
 * others are those for a graph that also holds the bias, the residual and the activation. What is
 * left of the epilogue is a second pass. */
#include "gpu/cuda/cudnn_graph.h"

#include <string.h>

enum {
    PLAIN_VARIANTS = 3,
    FUSED_VARIANTS = 2 /* each may take a second to compile */
};

/* The leading operations of the epilogue that the graph holds. Each may be NULL. */
typedef struct absorbed {
    int ops;
    const gpu_epilogue_op *bias, *residual, *activation;
} absorbed;

static absorbed absorb(const gpu_matmul *work) {
    const matmul_arguments *p = &work->arguments;
    absorbed taken = {0};
    if (work->variant < PLAIN_VARIANTS)
        return taken;
    for (; taken.ops < p->epilogue.count && !taken.activation; taken.ops++) {
        const gpu_epilogue_op *op = &p->epilogue.ops[taken.ops];
        bool adds = adds_dense_rows(work, op) && op->type <= GPU_BFLOAT16;
        if (adds && op->row_stride == 0 && !taken.bias)
            taken.bias = op;
        else if (adds && op->row_stride == p->batches.count * p->columns && !taken.residual)
            taken.residual = op;
        else if (is_library_activation(op))
            taken.activation = op;
        else
            break;
    }
    return taken;
}

/* cuDNN lists the axes with the channels second, whatever their strides. */
static cudnn_layout channels_last(int64_t count, int64_t channels, int64_t height, int64_t width) {
    return (cudnn_layout){.sizes = {count, channels, height, width},
                          .strides = {height * width * channels, 1, width * channels, channels}};
}

static cudnnPointwiseMode_t mode_of(const gpu_epilogue_op *activation) {
    switch (activation->code) {
    case EPILOGUE_GELU:
        return CUDNN_POINTWISE_GELU_FWD;
    case EPILOGUE_GELU_TANH:
        return CUDNN_POINTWISE_GELU_APPROX_TANH_FWD;
    case EPILOGUE_SIGMOID:
        return CUDNN_POINTWISE_SIGMOID_FWD;
    case EPILOGUE_TANH:
        return CUDNN_POINTWISE_TANH_FWD;
    case EPILOGUE_SWISH:
        return CUDNN_POINTWISE_SWISH_FWD;
    default:
        return CUDNN_POINTWISE_RELU_FWD;
    }
}

/* The last operation writes the result. */
static cudnn_tensor next_output(cudnn_builder *b, const matmul_arguments *p, cudnn_layout layout,
                                int ops_left) {
    return ops_left > 0 ? cudnn_virtual(b, CUDNN_DATA_FLOAT, layout)
                        : cudnn_operand(b, 0, p->y_type, layout);
}

/* The residual is added before the bias, which is the order of cuDNN's precompiled fusion. */
static void describe(cudnn_builder *b, const gpu_matmul *work) {
    const matmul_arguments *p = &work->arguments;
    const gpu_window *w = &p->window;
    int images = p->rows / (w->height.output * w->width.output);
    int channels = p->batches.count * p->columns;
    cudnn_layout result = channels_last(images, channels, w->height.output, w->width.output);
    absorbed taken = absorb(work);
    cudnn_tensor image = cudnn_operand(
        b, 1, p->a_type, channels_last(images, w->channels, w->height.input, w->width.input));
    cudnn_tensor weights = cudnn_operand(
        b, 2, p->b_type,
        channels_last(channels, w->channels / p->batches.count, w->height.taps, w->width.taps));
    cudnn_tensor x =
        cudnn_add_convolution(b, w, image, weights, next_output(b, p, result, taken.ops));
    const gpu_epilogue_op *added[] = {taken.residual, taken.bias};
    for (size_t i = 0; i < COUNT_OF(added); i++) {
        if (!added[i])
            continue;
        cudnn_tensor term =
            cudnn_operand(b, FIRST_OPERAND + added[i]->operand, added[i]->type,
                          added[i] == taken.bias ? channels_last(1, channels, 1, 1) : result);
        x = cudnn_add_pointwise(b,
                                (cudnn_pointwise){.mode = CUDNN_POINTWISE_ADD, .x = x, .b = term},
                                next_output(b, p, result, --taken.ops));
    }
    if (taken.activation)
        cudnn_add_pointwise(b,
                            (cudnn_pointwise){.mode = mode_of(taken.activation),
                                              .x = x,
                                              .upper_clip = taken.activation->beta},
                            next_output(b, p, result, 0));
}

static sard_status run(stream *queue, const gpu_matmul *work, sard_error *error) {
    int ops = absorb(work).ops;
    /* Layers that differ only in the second pass share a plan. */
    gpu_matmul fused = *work;
    gpu_epilogue *epilogue = &fused.arguments.epilogue;
    memset(epilogue->ops + ops, 0, (size_t)(epilogue->count - ops) * sizeof *epilogue->ops);
    epilogue->count = ops;
    int skipped = work->variant - (work->variant < PLAIN_VARIANTS ? 0 : PLAIN_VARIANTS);
    TRY(cudnn_run(queue, &fused, describe, skipped, error));
    return cuda_run_epilogue(queue, work, ops, error);
}

static bool accepts(const gpu_device *gpu, const gpu_matmul *work, size_t *workspace) {
    const matmul_arguments *p = &work->arguments;
    const gpu_window_axis *deep = &p->window.depth;
    bool is_flat = deep->input == 1 && deep->output == 1 && deep->taps == 1 && deep->pad == 0;
    *workspace = cudnn_workspace_size(gpu);
    return work->is_convolution && library_takes_types(gpu, p) && has_aligned_matrices(work) &&
           is_flat && p->depth > 0 && p->b_column_stride == p->depth &&
           p->window.height.input > 0 && p->window.width.input > 0 &&
           (work->variant < PLAIN_VARIANTS || absorb(work).ops > 0) &&
           vendor_library_open(&cudnn_library);
}

const gpu_tactic cudnn_tactic = {.variant_count = PLAIN_VARIANTS + FUSED_VARIANTS,
                                 .first_fused_variant = PLAIN_VARIANTS,
                                 .accepts = accepts,
                                 .run = run,
                                 .fingerprint = cudnn_fingerprint,
                                 .version = cudnn_version};
