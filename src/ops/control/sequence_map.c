#include "ops/control/body.h"

typedef struct sequence_map_parameters {
    graph *body;
} sequence_map_parameters;

static const attribute_rule sequence_map_attributes[] = {
    RULE(sequence_map_parameters, body, GRAPH, .is_required = true),
    {0},
};

static sard_status sequence_map_setup(const node *n, void *parameters, arena *memory,
                                      sard_error *error) {
    (void)memory;
    for (int i = 0; i < own_input_count(n); i++)
        if (!n->inputs[i])
            return fail(error, SARD_INVALID_MODEL, "input %d is left out, but is required", i);
    return body_expect_counts(n, ((sequence_map_parameters *)parameters)->body, own_input_count(n),
                              n->output_count, error);
}

static sard_status sequence_map_enter(const op_call *call, graph *body) {
    for (int i = 0; i < own_input_count(call->node); i++) {
        const tensor *x = call->inputs[i];
        tensor *facts = body_enter(body, i, x);
        facts->kind = SARD_KIND_TENSOR;
        if (x->kind == SARD_KIND_TENSOR)
            tensor_set_shape(facts, x->rank, x->shape);
    }
    return SARD_OK;
}

static sard_status sequence_map_infer(const op_call *call) {
    const graph *body = ((const sequence_map_parameters *)call->parameters)->body;
    for (int i = 0; i < call->output_count; i++) {
        call->outputs[i]->kind = SARD_KIND_SEQUENCE;
        call->outputs[i]->type = body_result(body, i)->type;
    }
    return SARD_OK;
}

static sard_status map_item(frame *f, int64_t item) {
    const op_call *call = f->call;
    for (int i = 0; i < own_input_count(call->node); i++) {
        const tensor *x = call->inputs[i];
        if (x->kind == SARD_KIND_SEQUENCE)
            x = &tensor_items(x)[item];
        if (x->kind != SARD_KIND_TENSOR)
            return op_fail(call, "input %d must hold tensors", i);
        f->inputs[i] = x;
    }
    TRY(frame_run(f));
    for (int i = 0; i < call->output_count; i++) {
        tensor *y = call->outputs[i];
        if (f->results[i].kind != SARD_KIND_TENSOR)
            return op_fail(call, "output %d of the subgraph must be a tensor", i);
        TRY(body_check_result(call, i, &f->results[i], &(tensor){.type = y->type}));
        y->type = f->results[i].type;
        tensor_move(&tensor_items(y)[item], &f->results[i]);
    }
    return SARD_OK;
}

static sard_status run_map(frame *f) {
    const op_call *call = f->call;
    int64_t length = call->inputs[0]->shape[0];
    for (int i = 1; i < own_input_count(call->node); i++)
        if (call->inputs[i]->kind == SARD_KIND_SEQUENCE && call->inputs[i]->shape[0] != length)
            return op_fail(call, "input %d has %" PRId64 " items, but input 0 has %" PRId64, i,
                           call->inputs[i]->shape[0], length);
    for (int i = 0; i < call->output_count; i++)
        TRY(tensor_allocate_items(call->outputs[i], SARD_KIND_SEQUENCE, (size_t)length,
                                  call->runtime->account, call->error));
    for (int64_t item = 0; item < length; item++)
        TRY(map_item(f, item));
    return SARD_OK;
}

static sard_status sequence_map_compute(const op_call *call) {
    return with_frame(call, ((const sequence_map_parameters *)call->parameters)->body, run_map);
}

const op_definition op_sequence_map = {
    .name = "SequenceMap",
    .since = 17,
    .inputs = {1, VARIADIC},
    .outputs = {1, VARIADIC},
    .input_types = {KIND_SEQUENCE, KIND_SEQUENCE | TYPES_ALL},
    .output_types = {KIND_SEQUENCE},
    .flags = OP_DYNAMIC | OP_ANY_RANK | OP_TAKES_PACKED,
    .attributes = sequence_map_attributes,
    .setup = sequence_map_setup,
    .enter = sequence_map_enter,
    .infer = sequence_map_infer,
    .compute = sequence_map_compute,
};
