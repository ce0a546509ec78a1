/* GroupNormalization and InstanceNormalization, in any layout. Each channel's mean and spread are
 * found by themselves and merged by group. An elementwise chain then applies them, and goes on with
 * the epilogue. */
#include "cpu/elementwise/elementwise.h"
#include "cpu/reduce/reduction.h"
#include "cpu/steps.h"
#include "ops/reduce/lanes.h"
#include "ops/reduce/reduce.h"

#include <math.h>

/* The operands of the chain's first operations. Each has an element per sample and channel. */
enum {
    MEANS,
    FACTORS,
    BIASES,
    OWN_OPS
};

static const epilogue own_ops = {
    .count = OWN_OPS,
    .ops = {{.code = EPILOGUE_SUBTRACT}, {.code = EPILOGUE_MULTIPLY}, {.code = EPILOGUE_ADD}}};

typedef struct merge_task {
    const tensor *operands[OWN_OPS]; /* the factors start as the channels' variances */
    const tensor *scale, *bias;
    int64_t group_size;
    float epsilon;
} merge_task;

static void merge_group(const merge_task *task, int64_t sample, int64_t first) {
    const int64_t *strides = task->operands[MEANS]->strides;
    float *means = (float *)task->operands[MEANS]->data + sample * strides[0];
    float *factors = (float *)task->operands[FACTORS]->data + sample * strides[0];
    float *biases = (float *)task->operands[BIASES]->data + sample * strides[0];
    int64_t end = first + task->group_size, step = strides[1];
    double mean = 0, variance = 0;
    for (int64_t c = first; c < end; c++)
        mean += means[c * step];
    mean /= (double)task->group_size;
    for (int64_t c = first; c < end; c++)
        variance += factors[c * step] + (means[c * step] - mean) * (means[c * step] - mean);
    double factor = 1 / sqrt(variance / (double)task->group_size + task->epsilon);
    for (int64_t c = first; c < end; c++) {
        means[c * step] = (float)mean;
        factors[c * step] = (float)(factor * ((float *)task->scale->data)[c]);
        biases[c * step] = ((float *)task->bias->data)[c];
    }
}

static sard_status run_merge(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)runtime, (void)error;
    const merge_task *task = arguments;
    const int64_t *shape = task->operands[MEANS]->shape;
    for (int64_t sample = 0; sample < shape[0]; sample++)
        for (int64_t channel = 0; channel < shape[1]; channel += task->group_size)
            merge_group(task, sample, channel);
    return SARD_OK;
}

static sard_status group_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    if (tensor_count(binder_peek(b, step_last_node(s)->outputs[0])) == 0)
        return binder_bind_unfused(b, s, 0);
    uint32_t axes = axes_from(2, binder_peek(b, n->inputs[0])->rank);
    lane_layout lanes = read_lanes(b, n->inputs[0], axes);
    tensor each;
    reduce_shape(lanes.x, axes, true, &each);
    strides_like(&each, lanes.x, each.strides);
    merge_task task = {.scale = binder_read_dense(b, n->inputs[1]),
                       .bias = binder_read_dense(b, n->inputs[2]),
                       .group_size = 1,
                       .epsilon = node_float(n, "epsilon")};
    if (n->op == &op_group_normalization)
        task.group_size = each.shape[1] / node_int(n, "num_groups");
    for (int i = 0; i < OWN_OPS; i++)
        task.operands[i] =
            binder_view(b, binder_scratch(b, SARD_FLOAT32, tensor_count(&each)), &each, 0);
    reduction_emit(b, s->provider, "group_norm_mean",
                   (reduction_rule){.code = REDUCTION_SUM, .averages = true}, lanes, NULL,
                   task.operands[MEANS]);
    reduction_emit(b, s->provider, "group_norm_variance",
                   (reduction_rule){.code = REDUCTION_SUM_SQUARE, .averages = true}, lanes,
                   task.operands[MEANS], task.operands[FACTORS]);
    binder_emit(b, "group_norm_merge", run_merge, &task, sizeof task, 0);
    chain_emit(b, s, "group_norm", s->parameters ? s->parameters : &own_ops, task.operands,
               OWN_OPS);
    return SARD_OK;
}

static bool normalizes_groups(const node *n) {
    return n->op == &op_group_normalization || n->op == &op_instance_normalization;
}

static bool group_accepts(const node *n) {
    return normalizes_groups(n) && is_float32(n->inputs[0]);
}

static sard_status group_claim(preparer *p, node *n) {
    if (!normalizes_groups(n))
        return SARD_OK;
    if (!group_accepts(n))
        return decline_fusion(cpu_group_norm.name, n, "its input is not float32");
    step *s = preparer_add_step(p, &cpu_group_norm, n, sizeof own_ops);
    if (!s)
        return fail_memory(p->error);
    *(epilogue *)s->parameters = own_ops;
    return epilogue_extend(p, s, s->parameters);
}

const step_kind cpu_group_norm = {
    .name = "group_norm", .claim = group_claim, .accepts = group_accepts, .bind = group_bind};
