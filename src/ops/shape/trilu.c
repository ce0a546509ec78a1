#include "ops/core/compose.h"
#include "ops/shape/extend.h"

#include <string.h>

typedef struct trilu_parameters {
    int64_t upper;
} trilu_parameters;

static const attribute_rule trilu_attributes[] = {
    RULE(trilu_parameters, upper, INT, .integer = 1),
    {0},
};

static sard_status trilu_infer(const op_call *call) {
    TRY(op_expect_rank(call, 0, 2, MAX_RANK));
    TRY(op_expect_scalar(call, 1));
    return op_infer_same(call);
}

static void trilu_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const op_call *call = arguments;
    const tensor *x = call->inputs[0], *shift = op_input(call, 1);
    bool upper = ((const trilu_parameters *)call->parameters)->upper != 0;
    int64_t height = x->shape[x->rank - 2], width = x->shape[x->rank - 1];
    int64_t diagonal = shift ? clamp_i64(*(const int64_t *)shift->data, -height, width) : 0;
    int64_t size = (int64_t)type_size(x->type);
    for (int64_t row = begin; row < end; row++) {
        int64_t border = clamp_i64(row % height + diagonal + !upper, 0, width);
        char *to = (char *)call->outputs[0]->data + row * width * size;
        memcpy(to, (const char *)x->data + row * width * size, (size_t)(width * size));
        fill_with_zero(x->type, upper ? to : to + border * size, upper ? border : width - border);
    }
}

static sard_status trilu_compute(const op_call *call) {
    const tensor *x = call->inputs[0];
    parallel_ranges(call->runtime->pool, tensor_span(x, 0, x->rank - 1),
                    divide_up(32768, x->shape[x->rank - 1]), trilu_rows, call);
    return SARD_OK;
}

const op_definition op_trilu = {
    .name = "Trilu",
    .since = 14,
    .inputs = {1, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPE(INT64)},
    .flags = OP_ANY_RANK,
    .rows = ROWS_MATRICES,
    .attributes = trilu_attributes,
    .infer = trilu_infer,
    .compute = trilu_compute,
};

const op_definition op_microsoft_trilu = {MICROSOFT_ALIAS("Trilu", op_trilu, 1, 2)};
