/* Compress and NonZero: the elements that a condition picks, and where they are. */
#include "base/walk.h"
#include "ops/index/positions.h"

typedef struct compress_parameters {
    int64_t axis;
} compress_parameters;

static const attribute_rule compress_attributes[] = {
    RULE(compress_parameters, axis, INT),
    {0},
};

static sard_status compress_infer(const op_call *call) {
    TRY(op_expect_rank(call, 1, 1, 1));
    return shape_of_selection(call, ((const compress_parameters *)call->parameters)->axis);
}

static sard_status compress_compute(const op_call *call) {
    const tensor *condition = call->inputs[1];
    int axis = selection_axis(call, ((const compress_parameters *)call->parameters)->axis);
    selection chosen = select_on_axis(call->inputs[0], axis, NULL, 0);
    int64_t length = min_i64(chosen.size, condition->shape[0]);
    int64_t *positions = op_scratch(call, length, sizeof(int64_t));
    if (!positions)
        return fail_memory(call->error);
    for (int64_t i = 0; i < length; i++)
        if (((const uint8_t *)condition->data)[i])
            positions[chosen.count++] = i;
    chosen.positions = positions;
    return take_selection(call, axis, chosen);
}

const op_definition op_compress = {
    .name = "Compress",
    .since = 9,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPE(BOOL)},
    .flags = OP_ANY_RANK | OP_DYNAMIC,
    .attributes = compress_attributes,
    .infer = compress_infer,
    .compute = compress_compute,
};

static sard_status non_zero_infer(const op_call *call) {
    op_unknown_shape(call, call->outputs[0], 2);
    if (call->inputs[0]->rank >= 0)
        call->outputs[0]->shape[0] = call->inputs[0]->rank;
    return SARD_OK;
}

static void mark_non_zero(const tensor *x, int64_t count, uint8_t *marks) {
    if (type_in(x->type, TYPES_REAL)) {
        elements_convert(SARD_BOOL, marks, x->type, x->data, count);
        return;
    }
    sard_type part = x->type == SARD_COMPLEX64 ? SARD_FLOAT32 : SARD_FLOAT64;
    for (int64_t i = 0; i < count; i++)
        marks[i] = x->type == SARD_STRING ? ((const sard_string *)x->data)[i].length > 0
                                          : element_float64(part, x->data, 2 * i) != 0 ||
                                                element_float64(part, x->data, 2 * i + 1) != 0;
}

static sard_status non_zero_compute(const op_call *call) {
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    int64_t count = tensor_count(x), found = 0, index[MAX_RANK] = {0};
    uint8_t *marks = op_scratch(call, count, 1);
    if (!marks)
        return fail_memory(call->error);
    mark_non_zero(x, count, marks);
    for (int64_t i = 0; i < count; i++)
        found += marks[i] != 0;
    tensor_set_shape(y, 2, (int64_t[]){x->rank, found});
    TRY(op_allocate(call, 0));
    for (int64_t i = 0, column = 0; column < found; i++, index_next(x->rank, x->shape, index)) {
        if (!marks[i])
            continue;
        for (int axis = 0; axis < x->rank; axis++)
            ((int64_t *)y->data)[axis * found + column] = index[axis];
        column++;
    }
    return SARD_OK;
}

const op_definition op_non_zero = {
    .name = "NonZero",
    .since = 9,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL},
    .output_types = {TYPE(INT64)},
    .flags = OP_ANY_RANK | OP_DYNAMIC,
    .infer = non_zero_infer,
    .compute = non_zero_compute,
};
