/* ReverseSequence, with which TensorFlow's exports run a recurrent layer backwards. */
#include "gpu/steps/rows.h"

static sard_status reverse_bind(binder *b, const step *s) {
    static const char *const subjects[] = {"a sequence's length"};
    const node *n = s->nodes[0];
    tensor layout = *binder_peek(b, n->inputs[0]);
    tensor_set_dense_strides(&layout);
    int64_t batch_axis = node_int(n, "batch_axis"), time_axis = node_int(n, "time_axis");
    reverse_arguments arguments = {.count = (int)tensor_count(&layout),
                                   .element_size = (int)type_size(layout.type),
                                   .samples = (int)layout.shape[batch_axis],
                                   .sample_stride = (int)layout.strides[batch_axis],
                                   .steps = (int)layout.shape[time_axis],
                                   .step_stride = (int)layout.strides[time_axis]};
    gpu_task work = {.kernel = KERNEL_reverse_sequence, .groups = groups_for(arguments.count)};
    work.tensors[1] = binder_read_dense(b, n->inputs[0]);
    work.tensors[2] = binder_read_dense(b, n->inputs[1]);
    work.tensors[3] = binder_range_checks(b, n, subjects, 1);
    work.tensors[0] = binder_write(b, n->outputs[0], NULL);
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool reverse_accepts(const node *n) {
    return n->op == &op_reverse_sequence && holds_type(n->inputs[0], GPU_MOVABLE);
}

const gpu_step_kind gpu_reverse_sequence = {
    .base = {.name = "reverse_sequence", .accepts = reverse_accepts, .bind = gpu_bind},
    .bind = reverse_bind,
    .ops = {&op_reverse_sequence}};
