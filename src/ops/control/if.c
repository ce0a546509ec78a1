#include "ops/control/body.h"

typedef struct if_parameters {
    graph *then_branch, *else_branch;
} if_parameters;

static const attribute_rule if_attributes[] = {
    RULE(if_parameters, then_branch, GRAPH, .is_required = true),
    RULE(if_parameters, else_branch, GRAPH, .is_required = true),
    {0},
};

static sard_status if_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)memory;
    const if_parameters *branches = parameters;
    TRY(body_expect_counts(n, branches->then_branch, 0, n->output_count, error));
    return body_expect_counts(n, branches->else_branch, 0, n->output_count, error);
}

static sard_status if_infer(const op_call *call) {
    const if_parameters *branches = call->parameters;
    for (int i = 0; i < call->output_count; i++)
        TRY(infer_either(call, i, body_result(branches->then_branch, i),
                         body_result(branches->else_branch, i)));
    return op_expect_scalar(call, 0);
}

static sard_status run_branch(frame *f) {
    TRY(frame_run(f));
    for (int i = 0; i < f->call->output_count; i++) {
        TRY(body_check_result(f->call, i, &f->results[i], f->call->outputs[i]));
        tensor_move(f->call->outputs[i], &f->results[i]);
    }
    return SARD_OK;
}

static sard_status if_compute(const op_call *call) {
    const if_parameters *branches = call->parameters;
    bool holds = *(const uint8_t *)call->inputs[0]->data;
    return with_frame(call, holds ? branches->then_branch : branches->else_branch, run_branch);
}

const op_definition op_if = {
    .name = "If",
    .inputs = {1, 1},
    .outputs = {1, VARIADIC},
    .input_types = {TYPE(BOOL)},
    .output_types = {ANY_VALUE},
    .flags = OP_DYNAMIC | OP_ANY_RANK | OP_TAKES_PACKED,
    .attributes = if_attributes,
    .setup = if_setup,
    .infer = if_infer,
    .compute = if_compute,
};
