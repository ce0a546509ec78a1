/* TopK, as a merge sort that keeps only the best k entries of each run. */
#include "gpu/steps/rows.h"
#include "ops/index/positions.h"

/* Describes what is left of a row once each `span` of its elements has become one run. */
static gpu_runs runs_of(int64_t length, int64_t span, int64_t k) {
    int64_t run_length = min_i64(span, k);
    return (gpu_runs){.count = (int)(length / span * run_length + min_i64(length % span, k)),
                      .run_length = (int)run_length};
}

void gpu_emit_sort(binder *b, const tensor *values, const tensor *places, const tensor *x, int axis,
                   bool wants_largest) {
    int64_t length = x->shape[axis], k = values->shape[axis];
    merge_arguments pass = {.result_step = (int)values->strides[axis],
                            .step = (int)x->strides[axis],
                            .type = map_type_of(x),
                            .wants_largest = wants_largest,
                            .to = runs_of(length, 1, k)};
    tensor starts = gpu_only_axes(values, ~(1U << axis));
    gpu_measure(2, (const tensor *[]){&starts, x}, &pass.rows, pass.strides);
    /* The passes take turns to write two lists of entries, and no pass writes more than it reads.
     */
    const tensor *keys[2] = {0}, *entry_places[2] = {0};
    for (int64_t span = MERGE_WAYS, turn = 0; !pass.is_last; span *= MERGE_WAYS, turn ^= 1) {
        pass.is_first = span == MERGE_WAYS;
        pass.is_last = span >= length;
        pass.from = pass.to;
        pass.to = runs_of(length, span, k);
        int64_t rows = pass.rows.count;
        if (!pass.is_last && !keys[turn]) {
            keys[turn] = binder_scratch(b, SARD_INT64, rows * pass.to.count);
            entry_places[turn] = binder_scratch(b, SARD_INT32, rows * pass.to.count);
        }
        gpu_task work = {.kernel = KERNEL_merge,
                         .groups = groups_for(rows * pass.from.count),
                         .tensors = {pass.is_last ? values : keys[turn], x,
                                     pass.is_last ? places : entry_places[turn], keys[turn ^ 1],
                                     entry_places[turn ^ 1]},
                         .flops = (double)(rows * pass.from.count) * MERGE_WAYS};
        gpu_emit(b, &work, &pass, sizeof pass);
    }
}

static sard_status top_k_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *x = binder_read(b, n->inputs[0]);
    const tensor *values = binder_write(b, n->outputs[0], NULL);
    const tensor *places = binder_write(b, n->outputs[1], NULL);
    gpu_emit_sort(b, values, places, x, axis_from_start(node_int(n, "axis"), x->rank),
                  node_int(n, "largest") != 0);
    return SARD_OK;
}

static bool top_k_accepts(const node *n) {
    return n->op == &op_top_k && holds_type(n->inputs[0], GPU_NUMBERS);
}

const gpu_step_kind gpu_top_k = {
    .base = {.name = "top_k", .accepts = top_k_accepts, .bind = gpu_bind},
    .bind = top_k_bind,
    .ops = {&op_top_k}};
