/* The node takes (trips, condition, carried...) and gives (carried..., stacked...). Its body takes
 * (counter, condition, carried...) and gives (condition, carried..., stacked...). */
#include "ops/control/stack.h"

typedef struct loop_parameters {
    graph *body;
    int carried_count;
} loop_parameters;

static const attribute_rule loop_attributes[] = {
    RULE(loop_parameters, body, GRAPH, .is_required = true),
    {0},
};

static sard_status loop_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)memory;
    loop_parameters *loop = parameters;
    loop->carried_count = (int)max_i64(own_input_count(n) - 2, 0);
    for (int i = 2; i < own_input_count(n); i++)
        if (!n->inputs[i])
            return fail(error, SARD_INVALID_MODEL, "input %d is left out, but is required", i);
    if (n->output_count < loop->carried_count)
        return fail(error, SARD_INVALID_MODEL, "it carries %d values, but has only %d outputs",
                    loop->carried_count, n->output_count);
    return body_expect_counts(n, loop->body, 2 + loop->carried_count, 1 + n->output_count, error);
}

/* The trip count or the condition; NULL when it is left out. */
static const tensor *limit_input(const op_call *call, int index) {
    return index < own_input_count(call->node) ? call->inputs[index] : NULL;
}

/* The counter or the condition, as the body sees it. */
static tensor single_element(const graph *body, int index) {
    return (tensor){.type = index == 0 ? SARD_INT64 : SARD_BOOL,
                    .rank = body->declares_list[index],
                    .shape = {1},
                    .strides = {1}};
}

static sard_status loop_enter(const op_call *call, graph *body) {
    for (int i = 0; i < 2; i++)
        body->inputs[i]->facts = single_element(body, i);
    for (int i = 2; i < own_input_count(call->node); i++)
        body_enter(body, i, call->inputs[i]);
    return SARD_OK;
}

static sard_status loop_infer(const op_call *call) {
    const loop_parameters *loop = call->parameters;
    dim trips = dim_fresh(call->dims);
    for (int i = 0; i < call->output_count; i++)
        TRY(i < loop->carried_count
                ? infer_either(call, i, call->inputs[2 + i], body_result(loop->body, 1 + i))
                : infer_stacked(call, i, loop->body, 1 + i, 0, trips));
    for (int i = 0; i < 2; i++)
        if (limit_input(call, i))
            TRY(op_expect_scalar(call, i));
    return SARD_OK;
}

static sard_status run_trip(frame *f, int64_t trip, bool *goes_on) {
    const op_call *call = f->call;
    int carried_count = ((const loop_parameters *)call->parameters)->carried_count;
    TRY(tensor_renew(call, &f->arguments[0]));
    *(int64_t *)f->arguments[0].data = trip;
    TRY(frame_run(f));
    const tensor *condition = &f->results[0];
    if (condition->kind != SARD_KIND_TENSOR || condition->type != SARD_BOOL ||
        tensor_count(condition) != 1)
        return op_fail(call, "the body's first output must be a single bool");
    *goes_on = *(const uint8_t *)condition->data;
    for (int i = 0; i < carried_count; i++) {
        TRY(body_check_result(call, 1 + i, &f->results[1 + i], call->outputs[i]));
        TRY(body_check_result(call, 1 + i, &f->results[1 + i], &f->body->inputs[2 + i]->facts));
        tensor_move(&f->arguments[2 + i], &f->results[1 + i]);
    }
    for (int i = carried_count; i < call->output_count; i++)
        TRY(stack_push(f, i, 1 + i, 0));
    return SARD_OK;
}

static sard_status run_loop(frame *f) {
    static const uint8_t always = true;
    const op_call *call = f->call;
    int carried_count = ((const loop_parameters *)call->parameters)->carried_count;
    const tensor *trips = limit_input(call, 0), *condition = limit_input(call, 1);
    int64_t most = trips ? *(const int64_t *)trips->data : INT64_MAX;
    bool goes_on = !condition || *(const uint8_t *)condition->data;
    for (int i = 0; i < 2; i++)
        f->arguments[i] = single_element(f->body, i);
    f->arguments[1].data = (void *)&always;
    for (int i = 2; i < 2 + carried_count; i++)
        f->arguments[i] = tensor_share(call->inputs[i]);

    for (int64_t trip = 0; goes_on && trip < most; trip++)
        TRY(run_trip(f, trip, &goes_on));

    for (int i = 0; i < carried_count; i++)
        tensor_move(call->outputs[i], &f->arguments[2 + i]);
    for (int i = carried_count; i < call->output_count; i++)
        TRY(stack_finish(f, i, 1 + i, 0, false));
    return SARD_OK;
}

static sard_status loop_compute(const op_call *call) {
    return with_frame(call, ((const loop_parameters *)call->parameters)->body, run_loop);
}

const op_definition op_loop = {
    .name = "Loop",
    .inputs = {0, VARIADIC},
    .outputs = {1, VARIADIC},
    .input_types = {TYPE(INT64), TYPE(BOOL), ANY_VALUE},
    .output_types = {ANY_VALUE},
    .flags = OP_DYNAMIC | OP_ANY_RANK | OP_TAKES_PACKED,
    .attributes = loop_attributes,
    .setup = loop_setup,
    .enter = loop_enter,
    .infer = loop_infer,
    .compute = loop_compute,
};
