/* The Reduce operators, global pooling, ArgMax and ArgMin. */
#include "ops/reduce/reduce.h"
#include "gpu/steps/rows.h"
#include "ops/index/positions.h"
#include "ops/reduce/lanes.h"

typedef struct reduce_rule {
    const op_definition *op;
    reduce_code code;
    type_set types;
} reduce_rule;

static const reduce_rule rules[] = {
    {&op_reduce_sum, REDUCE_SUM, GPU_NUMBERS},
    {&op_reduce_mean, REDUCE_MEAN, GPU_NUMBERS},
    {&op_global_average_pool, REDUCE_MEAN, GPU_FLOATS},
    {&op_reduce_l1, REDUCE_L1, GPU_NUMBERS},
    {&op_reduce_l2, REDUCE_L2, GPU_FLOATS},
    {&op_reduce_sum_square, REDUCE_SUM_SQUARE, GPU_NUMBERS},
    {&op_reduce_prod, REDUCE_PRODUCT, GPU_NUMBERS},
    {&op_reduce_log_sum, REDUCE_LOG_SUM, GPU_FLOATS},
    {&op_reduce_log_sum_exp, REDUCE_LOG_SUM_EXP, GPU_FLOATS},
    {&op_reduce_max, REDUCE_MAX, GPU_NUMBERS | TYPE(BOOL)},
    {&op_global_max_pool, REDUCE_MAX, GPU_FLOATS},
    {&op_arg_max, REDUCE_MAX, GPU_NUMBERS},
    {&op_reduce_min, REDUCE_MIN, GPU_NUMBERS | TYPE(BOOL)},
    {&op_arg_min, REDUCE_MIN, GPU_NUMBERS},
};

static const reduce_rule *rule_for(const op_definition *op) {
    for (const reduce_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        if (rule->op == op)
            return rule;
    return NULL;
}

static bool gives_place(const node *n) {
    return n->op == &op_arg_max || n->op == &op_arg_min;
}

/* Reads the input with evenly spaced rows, and writes the result in the layout of the input. */
static void bind_reduced(binder *b, const node *n, uint32_t mask, gpu_rows *rows, gpu_task *work) {
    const tensor *x = binder_peek(b, n->inputs[0]);
    int64_t strides[MAX_RANK];
    gpu_strides_for_rows(x, mask, strides);
    x = work->tensors[1] = gpu_measure_row(x, mask, rows)
                               ? binder_read(b, n->inputs[0])
                               : binder_read_as(b, n->inputs[0], strides);
    gpu_measure_row(x, mask, rows);

    /* This is the result with its reduced axes at size 1. */
    tensor reduced = gpu_only_axes(x, ~mask);
    strides_like(&reduced, x, reduced.strides);
    bool keeps_axes = binder_peek(b, n->outputs[0])->rank == x->rank;
    for (int axis = 0, count = 0; axis < x->rank; axis++)
        if (keeps_axes || !(mask >> axis & 1))
            strides[count++] = reduced.strides[axis];
    gpu_write_rows(b, n->outputs[0], strides, work);
    gpu_share_rows(&reduced, x, mask, rows, work);
}

static sard_status reduce_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    op_call call = binder_call(b, n);
    const tensor *x = call.inputs[0];
    uint32_t mask;
    if (gives_place(n))
        mask = 1U << axis_from_start(node_int(n, "axis"), x->rank);
    else if (n->op == &op_global_average_pool || n->op == &op_global_max_pool)
        mask = axes_from(2, x->rank);
    else
        TRY(reduce_axes(&call, &mask));
    int code = (int)rule_for(n->op)->code;
    if (type_is_float(x->type) && !gives_place(n)) {
        reduce_arguments arguments = {.code = code};
        gpu_task work = {.kernel = KERNEL_reduce};
        bind_reduced(b, n, mask, &arguments.rows, &work);
        gpu_emit(b, &work, &arguments, sizeof arguments);
        return SARD_OK;
    }
    if (tensor_count(x) == 0)
        return gpu_bind_elsewhere(b, s, "its input is empty");
    reduce_wide_arguments arguments = {.code = code,
                                       .gives_place = gives_place(n),
                                       .takes_last = node_int(n, "select_last_index") != 0};
    gpu_task work = {.kernel = KERNEL_reduce_wide};
    bind_reduced(b, n, mask, &arguments.rows, &work);
    arguments.type = map_type_of(work.tensors[1]);
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool reduce_knows(const op_definition *op) {
    return rule_for(op) != NULL;
}

static bool reduce_accepts(const node *n) {
    return reduce_knows(n->op) && holds_type(n->inputs[0], rule_for(n->op)->types);
}

const gpu_step_kind gpu_reduce = {
    .base = {.name = "reduce", .accepts = reduce_accepts, .bind = gpu_bind, .reads_narrow = true},
    .bind = reduce_bind,
    .knows = reduce_knows};
