/* Trilu. The kernel reads the diagonal's shift, so that may change from run to run. */
#include "gpu/steps/steps.h"

#include "gpu/kernels/axis_arguments.h"

static sard_status triangle_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *x = binder_read(b, n->inputs[0]), *shift = binder_read(b, node_input(n, 1));
    gpu_task work = {.kernel = KERNEL_triangle,
                     .groups = groups_for(tensor_count(x)),
                     .tensors = {binder_write(b, n->outputs[0], NULL), x, shift}};
    triangle_arguments arguments = {.height = (int)x->shape[x->rank - 2],
                                    .width = (int)x->shape[x->rank - 1],
                                    .element_size = (int)type_size(x->type),
                                    .is_upper = node_int(n, "upper") != 0,
                                    .has_shift = shift != NULL};
    gpu_measure_in_order(2, work.tensors, &arguments.space, arguments.strides);
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool triangle_accepts(const node *n) {
    return n->op == &op_trilu && holds_type(n->inputs[0], GPU_MOVABLE);
}

const gpu_step_kind gpu_triangle = {
    .base = {.name = "triangle", .accepts = triangle_accepts, .bind = gpu_bind},
    .bind = triangle_bind,
    .ops = {&op_trilu}};
