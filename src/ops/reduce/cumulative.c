/* CumSum and CumProd. */
#include "ops/core/registry.h"
#include "ops/reduce/lanes.h"

typedef struct cumulative_parameters {
    int64_t exclusive, reverse;
} cumulative_parameters;

static const attribute_rule cumulative_attributes[] = {
    RULE(cumulative_parameters, exclusive, INT),
    RULE(cumulative_parameters, reverse, INT),
    {0},
};

static sard_status cumulative_infer(const op_call *call) {
    TRY(op_expect_rank(call, 0, 1, MAX_RANK));
    TRY(op_expect_scalar(call, 1));
    return op_infer_same(call);
}

static void accumulate(lane *current) {
    const cumulative_parameters *parameters = current->call->parameters;
    bool multiplies = current->call->node->op == &op_cum_prod;
    uint64_t integer = multiplies;
    double real = multiplies;
    for (int64_t step = 0; step < current->length; step++) {
        int64_t i = parameters->reverse ? current->length - 1 - step : step;
        if (current->holds_integers) {
            uint64_t before = integer, next = (uint64_t)current->integers[i];
            integer = multiplies ? integer * next : integer + next;
            current->integers[i] = (int64_t)(parameters->exclusive ? before : integer);
        } else {
            double before = real;
            real = multiplies ? real * current->reals[i] : real + current->reals[i];
            current->reals[i] = parameters->exclusive ? before : real;
        }
    }
}

static sard_status cumulative_compute(const op_call *call) {
    const tensor *x = call->inputs[0], *given = call->inputs[1];
    int axis;
    TRY(op_axis(call, element_int64(given->type, given->data, 0), x->rank, &axis));
    return lanes_run(call, &(lane_job){.x = x,
                                       .axes = 1U << axis,
                                       .visit = accumulate,
                                       .y = call->outputs[0],
                                       .is_exact = true});
}

#define CUMULATIVE(onnx_name, first_opset)                                                         \
    {                                                                                              \
        .name = (onnx_name), .since = (first_opset), .inputs = {2, 2}, .outputs = {1, 1},          \
        .input_types = {TYPES_NUMERIC, TYPES_INDEX}, .attributes = cumulative_attributes,          \
        .rows = ROWS_ALONG_LISTED_AXES, .infer = cumulative_infer, .compute = cumulative_compute,  \
    }

const op_definition op_cum_prod = CUMULATIVE("CumProd", 26);
const op_definition op_cum_sum = CUMULATIVE("CumSum", 11);
