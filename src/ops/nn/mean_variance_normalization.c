#include "ops/nn/standardize.h"

#include <math.h>

typedef struct mean_variance_parameters {
    int_list axes;
} mean_variance_parameters;

static const attribute_rule mean_variance_attributes[] = {
    RULE(mean_variance_parameters, axes, INTS),
    {0},
};

sard_status mean_variance_axes(const op_call *call, uint32_t *mask) {
    static const int64_t all_but_channels[] = {0, 2, 3};
    int_list axes = ((const mean_variance_parameters *)call->parameters)->axes;
    int rank = call->inputs[0]->rank;
    if (!axes.items)
        axes = (int_list){all_but_channels, COUNT_OF(all_but_channels)};
    *mask = axes.count ? 0 : axes_from(0, rank);
    for (int64_t i = 0; i < axes.count; i++) {
        int axis;
        TRY(op_axis(call, axes.items[i], rank, &axis));
        *mask |= 1U << axis;
    }
    return SARD_OK;
}

static sard_status mean_variance_infer(const op_call *call) {
    uint32_t mask;
    TRY(mean_variance_axes(call, &mask));
    return op_infer_same(call);
}

/* The epsilon and its place are those of the operator's function body. */
static void normalize(lane *current) {
    lane_center(current);
    lane_rescale(current, 1 / (sqrt(lane_mean_square(current)) + 1e-9));
}

static sard_status mean_variance_compute(const op_call *call) {
    lane_job job = {.x = call->inputs[0], .visit = normalize, .y = call->outputs[0]};
    TRY(mean_variance_axes(call, &job.axes));
    return lanes_run(call, &job);
}

const op_definition op_mean_variance_normalization = {
    .name = "MeanVarianceNormalization",
    .since = 9,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT},
    .attributes = mean_variance_attributes,
    .infer = mean_variance_infer,
    .compute = mean_variance_compute,
};
