/* The Reduce operators and the global pools, over any axes of any layout. */
#include "ops/reduce/reduce.h"
#include "cpu/reduce/reduction.h"
#include "cpu/steps.h"
#include "ops/reduce/lanes.h"

typedef struct reduction {
    const op_definition *op;
    reduction_rule rule;
    bool is_pool;
} reduction;

static const reduction reductions[] = {
    {&op_reduce_sum, {.code = REDUCTION_SUM}},
    {&op_reduce_mean, {.code = REDUCTION_SUM, .averages = true}},
    {&op_reduce_l1, {.code = REDUCTION_SUM_ABS}},
    {&op_reduce_l2, {.code = REDUCTION_SUM_SQUARE, .takes_root = true}},
    {&op_reduce_sum_square, {.code = REDUCTION_SUM_SQUARE}},
    {&op_reduce_max, {.code = REDUCTION_MAX}},
    {&op_reduce_min, {.code = REDUCTION_MIN}},
    {&op_global_average_pool, {.code = REDUCTION_SUM, .averages = true}, true},
    {&op_global_max_pool, {.code = REDUCTION_MAX}, true},
};

static const reduction *reduction_of(const node *n) {
    for (size_t i = 0; i < COUNT_OF(reductions); i++)
        if (reductions[i].op == n->op)
            return &reductions[i];
    return NULL;
}

static sard_status reduce_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const reduction *how = reduction_of(n);
    op_call call = binder_call(b, n);
    if (tensor_count(call.inputs[0]) == 0)
        return binder_bind_plain(b, n);
    uint32_t axes;
    if (how->is_pool)
        axes = axes_from(2, call.inputs[0]->rank);
    else
        TRY(reduce_axes(&call, &axes));
    lane_layout lanes = read_lanes(b, n->inputs[0], axes);
    reduction_emit(b, s->provider, "reduce", how->rule, lanes, NULL,
                   write_lane_results(b, n->outputs[0], lanes.x, axes));
    return SARD_OK;
}

static bool reduce_accepts(const node *n) {
    return reduction_of(n) && is_float32(n->inputs[0]);
}

const step_kind cpu_reduce = {.name = "reduce", .accepts = reduce_accepts, .bind = reduce_bind};
