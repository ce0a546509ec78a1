/* CumSum and CumProd. */
#include "gpu/steps/rows.h"
#include "ops/index/positions.h"

static sard_status scan_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *x = binder_peek(b, n->inputs[0]), *given = binder_peek(b, n->inputs[1]);
    int64_t named = element_int64(given->type, given->data, 0), strides[MAX_RANK];
    if (named < -x->rank || named >= x->rank)
        return gpu_bind_elsewhere(b, s, "its axis is out of range");
    int axis = axis_from_start(named, x->rank);
    x = binder_read(b, n->inputs[0]);
    strides_like(x, x, strides);
    const tensor *y = binder_write(b, n->outputs[0], strides);
    scan_arguments arguments = {.result_step = (int)y->strides[axis],
                                .type = map_type_of(x),
                                .is_exclusive = node_int(n, "exclusive") != 0,
                                .is_reversed = node_int(n, "reverse") != 0,
                                .multiplies = n->op == &op_cum_prod};
    gpu_task work = {.kernel = KERNEL_scan, .tensors = {y, x}};
    gpu_measure_row(x, 1U << axis, &arguments.rows);
    gpu_share_rows(y, x, 1U << axis, &arguments.rows, &work);
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool scan_accepts(const node *n) {
    return gpu_knows(&gpu_scan, n->op) && holds_type(n->inputs[0], GPU_NUMBERS) &&
           n->inputs[1]->is_constant;
}

const gpu_step_kind gpu_scan = {.base = {.name = "scan", .accepts = scan_accepts, .bind = gpu_bind},
                                .bind = scan_bind,
                                .ops = {&op_cum_sum, &op_cum_prod}};
