/* BatchNormalization that was not folded into a layer, and LRN. Both keep the input's layout. */
#include "gpu/steps/steps.h"

#include "gpu/kernels/axis_arguments.h"

/* A kernel cannot be stopped halfway, and under a very wide window it could take hours. */
#define WIDEST_WINDOW 256

static sard_status channels_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *x = binder_peek(b, n->inputs[0]);
    int64_t strides[MAX_RANK];
    strides_like(x, x, strides);
    gpu_task work = {.kernel = KERNEL_normalize_channels, .groups = groups_for(tensor_count(x))};
    work.tensors[1] = binder_read_as(b, n->inputs[0], strides);
    for (int i = 1; i < n->input_count; i++)
        work.tensors[1 + i] = binder_read_dense(b, n->inputs[i]);
    work.tensors[0] = binder_write(b, n->outputs[0], strides);
    channels_arguments arguments = {.count = (int)tensor_count(x),
                                    .channels = x->rank > 1 ? (int)x->shape[1] : 1,
                                    .channel_stride = x->rank > 1 ? (int)strides[1] : 1,
                                    .epsilon = node_float(n, "epsilon"),
                                    .is_lrn = n->op == &op_lrn};
    for (int i = 0; i <= n->input_count; i++)
        arguments.types[i] = gpu_type_of(work.tensors[i]);
    if (arguments.is_lrn) {
        int size = (int)node_int(n, "size");
        arguments.before = (size - 1) / 2;
        arguments.after = size / 2;
        arguments.epsilon = node_float(n, "bias");
        arguments.scale = node_float(n, "alpha") / (float)size;
        arguments.power = node_float(n, "beta");
    }
    work.flops = (double)arguments.count * (arguments.before + 1 + arguments.after);
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool channels_accepts(const node *n) {
    if (!gpu_knows(&gpu_channels, n->op))
        return false;
    for (int i = 0; i < n->input_count; i++)
        if (!holds_type(n->inputs[i], GPU_FLOATS))
            return false;
    return n->op == &op_lrn ? node_int(n, "size") <= WIDEST_WINDOW : !node_int(n, "training_mode");
}

const gpu_step_kind gpu_channels = {
    .base = {.name = "normalize_channels", .accepts = channels_accepts, .bind = gpu_bind},
    .bind = channels_bind,
    .ops = {&op_batch_normalization, &op_lrn}};
