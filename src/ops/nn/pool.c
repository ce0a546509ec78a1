/* MaxPool, AveragePool and LpPool, and their global forms. */
#include "ops/core/builder.h"
#include "ops/core/registry.h"
#include "ops/nn/window.h"
#include "ops/reduce/lanes.h"
#include "ops/reduce/reduce.h"

#include <math.h>

typedef struct pool_parameters {
    window_parameters window;
    int64_t storage_order, count_include_pad, p;
} pool_parameters;

#define POOL_RULES WINDOW_RULES, RULE(window_parameters, ceil_mode, INT)

static const attribute_rule max_pool_attributes[] = {
    POOL_RULES,
    RULE(pool_parameters, storage_order, INT),
    {0},
};

static const attribute_rule average_pool_attributes[] = {
    POOL_RULES,
    RULE(pool_parameters, count_include_pad, INT),
    {0},
};

static const attribute_rule lp_pool_attributes[] = {
    POOL_RULES,
    RULE(pool_parameters, p, INT, .integer = 2),
    {0},
};

static const attribute_rule global_lp_pool_attributes[] = {
    RULE(pool_parameters, p, INT, .integer = 2),
    {0},
};

/* In opset 1, `p` is a float. */
static sard_status lp_upgrade(builder *b, node *n) {
    attribute *given = node_attribute(n, "p");
    if (!given || given->kind != ATTRIBUTE_FLOAT)
        return SARD_OK;
    float p = given->real;
    if (!(p >= 1 && p <= 0x1p30F && truncf(p) == p))
        return fail(b->error, SARD_UNSUPPORTED, "p is %g, but must be a positive whole number", p);
    *given = (attribute)SET_INT("p", (int64_t)p);
    return SARD_OK;
}

static sard_status lp_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    int64_t p = ((const pool_parameters *)parameters)->p;
    if (p < 1)
        return fail(error, SARD_INVALID_MODEL, "p is %" PRId64 ", but must be positive", p);
    return n->op == &op_lp_pool ? window_setup(n, parameters, memory, error) : SARD_OK;
}

static sard_status pool_infer(const op_call *call) {
    int64_t rank = ((const window_parameters *)call->parameters)->kernel_shape.count;
    tensor x = *call->inputs[0];
    if (x.rank < 0 && (rank < 1 || rank > MAX_SPATIAL))
        return SARD_OK;
    if (x.rank < 0)
        op_unknown_shape(call, &x, (int)rank + 2);
    window w;
    TRY(window_measure(call, &x, NULL, &w));
    for (int i = 0; i < call->output_count; i++)
        window_shape(&w, x.shape[0], x.shape[1], call->outputs[i]);
    return SARD_OK;
}

typedef struct pooling {
    const op_call *call;
    window w;
    int64_t plane_size;
} pooling;

/* The input elements under one window. */
typedef struct patch {
    int64_t first; /* in the input */
    int64_t counts[MAX_SPATIAL], steps[MAX_SPATIAL];
    double size, padded_size;
} patch;

static void find_patch(const pooling *job, const int64_t *position, patch *result) {
    const tensor *x = job->call->inputs[0];
    result->first = (position[0] * x->shape[1] + position[1]) * job->plane_size;
    result->size = result->padded_size = 1;
    int64_t stride = 1;
    for (int i = job->w.rank - 1; i >= 0; i--) {
        const window_axis *axis = &job->w.axes[i];
        int64_t start = position[2 + i] * axis->stride - axis->pad_begin, first, end;
        window_overlap(axis, position[2 + i], &first, &end);
        result->counts[i] = end - first;
        result->steps[i] = end - first > 1 ? axis->dilation * stride : 0;
        result->first += end > first ? (start + first * axis->dilation) * stride : 0;
        result->size *= (double)(end - first);
        int64_t room = max_i64(0, axis->input + axis->pad_end - start);
        result->padded_size *= (double)min_i64(axis->kernel, divide_up(room, axis->dilation));
        stride *= axis->input;
    }
}

/* The sum for AveragePool, the sum of powers for LpPool, or the maximum and its place. */
static double reduce_patch(const pooling *job, const patch *under, int64_t *best) {
    const op_definition *op = job->call->node->op;
    const tensor *x = job->call->inputs[0];
    double p = (double)((const pool_parameters *)job->call->parameters)->p, result = 0;
    int last = job->w.rank - 1;
    int64_t tap[MAX_SPATIAL] = {0};
    do {
        int64_t at = under->first;
        for (int i = 0; i < last; i++)
            at += tap[i] * under->steps[i];
        for (int64_t j = 0; j < under->counts[last]; j++, at += under->steps[last]) {
            double number = x->type == SARD_FLOAT64 ? ((const double *)x->data)[at]
                                                    : element_float64(x->type, x->data, at);
            if (op != &op_max_pool) {
                result += op != &op_lp_pool ? number
                          : p == 2          ? number * number
                                            : pow(fabs(number), p);
            } else if (*best < 0 || (!(number <= result) && !isnan(result))) {
                result = number;
                *best = at;
            }
        }
    } while (index_next(last, under->counts, tap));
    return result;
}

static int64_t column_major_index(const pooling *job, int64_t index) {
    int64_t within = index % job->plane_size, rest = within, flipped = 0;
    for (int i = job->w.rank - 1; i >= 0; i--) {
        flipped = flipped * job->w.axes[i].input + rest % job->w.axes[i].input;
        rest /= job->w.axes[i].input;
    }
    return index - within + flipped;
}

static void pool_one(const pooling *job, const int64_t *position, int64_t index) {
    const op_call *call = job->call;
    const pool_parameters *parameters = call->parameters;
    const tensor *y = call->outputs[0];
    patch under;
    find_patch(job, position, &under);
    int64_t best = -1;
    double result = under.size > 0 ? reduce_patch(job, &under, &best) : 0;
    if (call->node->op == &op_lp_pool)
        result = parameters->p == 2 ? sqrt(result) : pow(result, 1 / (double)parameters->p);
    else if (call->node->op == &op_average_pool && under.size > 0)
        result /= parameters->count_include_pad ? under.padded_size : under.size;
    else if (call->node->op == &op_max_pool && best < 0)
        result = y->type == SARD_UINT8 ? 0 : y->type == SARD_INT8 ? INT8_MIN : -INFINITY;
    elements_write_float64(y->type, y->data, index, 1, &result);
    if (call->output_count > 1)
        ((int64_t *)call->outputs[1]->data)[index] =
            parameters->storage_order && best >= 0 ? column_major_index(job, best) : best;
}

static void pool_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const pooling *job = arguments;
    const tensor *y = job->call->outputs[0];
    int64_t position[MAX_RANK];
    index_split(y->rank, y->shape, begin, position);
    for (int64_t index = begin; index < end; index++, index_next(y->rank, y->shape, position))
        pool_one(job, position, index);
}

static double pool_work(const op_call *call) {
    int_list kernel = ((const window_parameters *)call->parameters)->kernel_shape;
    double work = (double)tensor_count(call->outputs[0]);
    for (int i = 0; i < kernel.count; i++)
        work *= (double)min_i64(kernel.items[i], call->inputs[0]->shape[2 + i]);
    return work;
}

static sard_status pool_compute(const op_call *call) {
    const tensor *x = call->inputs[0];
    pooling job = {.call = call, .plane_size = tensor_span(x, 2, x->rank)};
    TRY(window_measure(call, x, NULL, &job.w));
    int64_t grain = 16384;
    for (int i = 0; i < job.w.rank; i++)
        grain /= job.w.axes[i].kernel;
    parallel_ranges(call->runtime->pool, tensor_count(call->outputs[0]), grain, pool_range, &job);
    return SARD_OK;
}

static sard_status global_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    TRY(op_expect_rank(call, 0, 2, MAX_RANK));
    reduce_shape(x, axes_from(2, x->rank), true, call->outputs[0]);
    return SARD_OK;
}

static void pool_plane(lane *plane) {
    const op_call *call = plane->call;
    double result = -INFINITY;
    if (call->node->op == &op_global_average_pool)
        result = lane_sum(plane) / (double)plane->length;
    else if (call->node->op == &op_global_lp_pool)
        result = lane_norm(plane, (double)((const pool_parameters *)call->parameters)->p);
    else if (plane->length > 0)
        result = plane->reals[lane_extreme(plane, true, false)];
    lane_store(plane, 0, result);
}

static sard_status global_compute(const op_call *call) {
    const tensor *x = call->inputs[0];
    return lanes_run(call, &(lane_job){.x = x, .axes = axes_from(2, x->rank), .visit = pool_plane});
}

#define POOL                                                                                       \
    .inputs = {1, 1}, .flags = OP_ANY_RANK | OP_IN_FLOAT64, .infer = pool_infer,                   \
    .work = pool_work, .compute = pool_compute

const op_definition op_max_pool = {
    .name = "MaxPool",
    .rows = ROWS_MAX_POOL,
    POOL,
    .outputs = {1, 2},
    .input_types = {TYPES_FLOAT | TYPE(INT8) | TYPE(UINT8)},
    .output_types = {LIKE(0), TYPE(INT64)},
    .attributes = max_pool_attributes,
    .setup = window_setup,
};

const op_definition op_average_pool = {
    .name = "AveragePool",
    .rows = ROWS_SAMPLES,
    POOL,
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT},
    .attributes = average_pool_attributes,
    .setup = window_setup,
};

const op_definition op_lp_pool = {
    .name = "LpPool",
    .rows = ROWS_SAMPLES,
    POOL,
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT},
    .attributes = lp_pool_attributes,
    .upgrade = lp_upgrade,
    .setup = lp_setup,
};

#define GLOBAL_POOL                                                                                \
    .inputs = {1, 1}, .outputs = {1, 1}, .input_types = {TYPES_FLOAT}, .rows = ROWS_SAMPLES,       \
    .infer = global_infer, .compute = global_compute

const op_definition op_global_max_pool = {.name = "GlobalMaxPool", GLOBAL_POOL};
const op_definition op_global_average_pool = {.name = "GlobalAveragePool", GLOBAL_POOL};

const op_definition op_global_lp_pool = {
    .name = "GlobalLpPool",
    GLOBAL_POOL,
    .attributes = global_lp_pool_attributes,
    .upgrade = lp_upgrade,
    .setup = lp_setup,
};
