#include "ops/reduce/reduce.h"

#include "ops/core/builder.h"
#include "ops/reduce/lanes.h"

#include <math.h>

typedef struct reduce_parameters {
    int64_t keepdims, noop_with_empty_axes;
} reduce_parameters;

static const attribute_rule reduce_attributes[] = {
    RULE(reduce_parameters, keepdims, INT, .integer = 1),
    RULE(reduce_parameters, noop_with_empty_axes, INT),
    {0},
};

typedef struct reduction {
    void (*visit)(lane *current);
    bool is_exact;
} reduction;

static sard_status reduce_upgrade(builder *b, node *n) {
    return node_input(n, 1) ? SARD_OK : build_input_from_attribute(b, n, "axes", 1);
}

sard_status reduce_axes(const op_call *call, uint32_t *mask) {
    int rank = call->inputs[0]->rank;
    dim_list axes;
    TRY(op_dims(call, 1, &axes));
    *mask = 0;
    for (int i = 0, axis; i < axes.count; i++) {
        TRY(op_axis(call, axes.items[i], rank, &axis));
        *mask |= 1U << axis;
    }
    if (axes.count == 0 && !((const reduce_parameters *)call->parameters)->noop_with_empty_axes)
        *mask = axes_from(0, rank);
    return SARD_OK;
}

void reduce_shape(const tensor *x, uint32_t mask, bool keeps_axes, tensor *y) {
    y->rank = 0;
    for (int axis = 0; axis < x->rank; axis++)
        if (keeps_axes || !(mask >> axis & 1))
            y->shape[y->rank++] = mask >> axis & 1 ? 1 : x->shape[axis];
}

static sard_status reduce_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    bool keeps_axes = ((const reduce_parameters *)call->parameters)->keepdims;
    dim_list axes;
    TRY(op_dims(call, 1, &axes));
    if (!axes.is_constant) {
        /* Several axes may turn out to repeat, so they do not tell how many are dropped. */
        int rank = keeps_axes ? x->rank : axes.count == 1 ? x->rank - 1 : -1;
        op_unknown_shape(call, call->outputs[0], rank);
        return SARD_OK;
    }
    uint32_t mask;
    TRY(reduce_axes(call, &mask));
    reduce_shape(x, mask, keeps_axes, call->outputs[0]);
    return SARD_OK;
}

static sard_status reduce_compute(const op_call *call) {
    const reduction *how = call->node->op->detail;
    lane_job job = {.x = call->inputs[0], .visit = how->visit, .is_exact = how->is_exact};
    TRY(reduce_axes(call, &job.axes));
    return lanes_run(call, &job);
}

static bool is_unsigned(const lane *current) {
    return !type_in(current->job->x->type, TYPES_SIGNED);
}

static uint64_t wrapping_sum(const lane *current) {
    uint64_t sum = 0;
    for (int64_t i = 0; i < current->length; i++)
        sum += (uint64_t)current->integers[i];
    return sum;
}

static void store_sum(lane *current) {
    if (current->holds_integers)
        lane_store_integer(current, 0, (int64_t)wrapping_sum(current));
    else
        lane_store(current, 0, lane_sum(current));
}

static void store_mean(lane *current) {
    int64_t count = max_i64(current->length, 1);
    if (!current->holds_integers)
        lane_store(current, 0, lane_sum(current) / (double)current->length);
    else if (is_unsigned(current))
        lane_store_integer(current, 0, (int64_t)(wrapping_sum(current) / (uint64_t)count));
    else
        lane_store_integer(current, 0, (int64_t)wrapping_sum(current) / count);
}

static void store_sum_square(lane *current) {
    for (int64_t i = 0; i < current->length; i++) {
        if (current->holds_integers)
            current->integers[i] =
                (int64_t)((uint64_t)current->integers[i] * (uint64_t)current->integers[i]);
        else
            current->reals[i] *= current->reals[i];
    }
    store_sum(current);
}

static void store_l1(lane *current) {
    for (int64_t i = 0; i < current->length; i++) {
        if (!current->holds_integers)
            current->reals[i] = fabs(current->reals[i]);
        else if (current->integers[i] < 0 && !is_unsigned(current))
            current->integers[i] = (int64_t)(0 - (uint64_t)current->integers[i]);
    }
    store_sum(current);
}

static void store_product(lane *current) {
    if (current->holds_integers) {
        uint64_t product = 1;
        for (int64_t i = 0; i < current->length; i++)
            product *= (uint64_t)current->integers[i];
        lane_store_integer(current, 0, (int64_t)product);
        return;
    }
    double product = 1;
    for (int64_t i = 0; i < current->length; i++)
        product *= current->reals[i];
    lane_store(current, 0, product);
}

/* The number that every other of its type beats: the result for an empty lane. */
static int64_t integer_identity(const lane *current, bool largest) {
    if (is_unsigned(current))
        return largest ? 0 : -1;
    int64_t highest = INT64_MAX >> (64 - 8 * type_size(current->job->x->type));
    return largest ? -highest - 1 : highest;
}

static void store_extreme(const lane *current, bool largest) {
    int64_t best = current->length ? lane_extreme(current, largest, false) : -1;
    if (current->holds_integers)
        lane_store_integer(current, 0,
                           best < 0 ? integer_identity(current, largest) : current->integers[best]);
    else
        lane_store(current, 0, best >= 0 ? current->reals[best] : largest ? -INFINITY : INFINITY);
}

static void store_max(lane *current) {
    store_extreme(current, true);
}

static void store_min(lane *current) {
    store_extreme(current, false);
}

static void store_l2(lane *current) {
    lane_store(current, 0, lane_norm(current, 2));
}

static void store_log_sum(lane *current) {
    lane_store(current, 0, log(lane_sum(current)));
}

static void store_log_sum_exp(lane *current) {
    lane_store(current, 0, lane_log_sum_exp(current));
}

#define REDUCE(onnx_name, types, ...)                                                              \
    {                                                                                              \
        .name = (onnx_name), .inputs = {1, 2}, .outputs = {1, 1},                                  \
        .input_types = {(types), TYPE(INT64)}, .host_inputs = INPUT(1),                            \
        .attributes = reduce_attributes, .detail = &(const reduction){__VA_ARGS__},                \
        .upgrade = reduce_upgrade, .rows = ROWS_ALONG_LISTED_AXES, .infer = reduce_infer,          \
        .compute = reduce_compute,                                                                 \
    }

const op_definition op_reduce_l1 = REDUCE("ReduceL1", TYPES_NUMERIC, store_l1, true);
const op_definition op_reduce_l2 = REDUCE("ReduceL2", TYPES_NUMERIC, store_l2, false);
const op_definition op_reduce_log_sum = REDUCE("ReduceLogSum", TYPES_NUMERIC, store_log_sum, false);
const op_definition op_reduce_log_sum_exp =
    REDUCE("ReduceLogSumExp", TYPES_NUMERIC, store_log_sum_exp, false);
const op_definition op_reduce_max =
    REDUCE("ReduceMax", TYPES_NUMERIC | TYPE(BOOL), store_max, true);
const op_definition op_reduce_mean = REDUCE("ReduceMean", TYPES_NUMERIC, store_mean, true);
const op_definition op_reduce_min =
    REDUCE("ReduceMin", TYPES_NUMERIC | TYPE(BOOL), store_min, true);
const op_definition op_reduce_prod = REDUCE("ReduceProd", TYPES_NUMERIC, store_product, true);
const op_definition op_reduce_sum = REDUCE("ReduceSum", TYPES_NUMERIC, store_sum, true);
const op_definition op_reduce_sum_square =
    REDUCE("ReduceSumSquare", TYPES_NUMERIC, store_sum_square, true);
