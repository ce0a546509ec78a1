/* Between one tensor and a sequence of its parts. */
#include "ops/control/stack.h"

typedef struct split_parameters {
    int64_t axis, keepdims;
} split_parameters;

static const attribute_rule split_attributes[] = {
    RULE(split_parameters, axis, INT),
    RULE(split_parameters, keepdims, INT, .integer = 1),
    {0},
};

static sard_status split_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    int axis;
    call->outputs[0]->kind = SARD_KIND_SEQUENCE;
    call->outputs[0]->type = x->type;
    if (x->rank >= 0)
        TRY(op_axis(call, ((const split_parameters *)call->parameters)->axis, x->rank, &axis));
    return op_expect_rank(call, 1, 0, 1);
}

static int64_t part_size(const tensor *split, int64_t part) {
    return split ? element_int64(split->type, split->data, split->rank ? part : 0) : 1;
}

static sard_status count_parts(const op_call *call, int64_t length, int64_t *count) {
    const tensor *split = op_input(call, 1);
    if (!split || split->rank == 0) {
        int64_t size = part_size(split, 0);
        if (size < 1)
            return op_fail(call, "split is %" PRId64 ", but must be positive", size);
        *count = divide_up(length, size);
        return SARD_OK;
    }
    *count = split->shape[0];
    int64_t left = length;
    for (int64_t part = 0; part < *count && left >= 0; part++)
        left = part_size(split, part) < 0 ? -1 : left - part_size(split, part);
    if (left != 0)
        return op_fail(call, "the sizes in split must not be negative, and must add up to %" PRId64,
                       length);
    return SARD_OK;
}

static sard_status split_compute(const op_call *call) {
    const split_parameters *parameters = call->parameters;
    const tensor *x = call->inputs[0], *split = op_input(call, 1);
    int axis;
    TRY(op_axis(call, parameters->axis, x->rank, &axis));
    int64_t length = x->shape[axis], count;
    int64_t outer = tensor_span(x, 0, axis), inner = tensor_span(x, axis + 1, x->rank);
    TRY(count_parts(call, length, &count));
    TRY(tensor_allocate_items(call->outputs[0], SARD_KIND_SEQUENCE, (size_t)count,
                              call->runtime->account, call->error));
    for (int64_t part = 0, start = 0; part < count; part++) {
        int64_t size = min_i64(part_size(split, part), length - start);
        tensor *item = &tensor_items(call->outputs[0])[part];
        item->type = x->type;
        for (int i = 0; i < x->rank; i++)
            if (i != axis || split || parameters->keepdims)
                item->shape[item->rank++] = i == axis ? size : x->shape[i];
        TRY(op_poll(call));
        TRY(tensor_allocate(item, call->runtime->account, call->error));
        for (int64_t row = 0; size * inner > 0 && row < outer; row++)
            copy_elements(item, row * size * inner, x, (row * length + start) * inner,
                          size * inner);
        start += size;
    }
    return SARD_OK;
}

const op_definition op_split_to_sequence = {
    .name = "SplitToSequence",
    .since = 11,
    .inputs = {1, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL & ~TYPES_PACKED, TYPES_INDEX},
    .output_types = {KIND_SEQUENCE},
    .flags = OP_DYNAMIC | OP_ANY_RANK,
    .attributes = split_attributes,
    .infer = split_infer,
    .compute = split_compute,
};

typedef struct concat_parameters {
    int64_t axis, new_axis;
} concat_parameters;

static const attribute_rule concat_attributes[] = {
    RULE(concat_parameters, axis, INT, .is_required = true),
    RULE(concat_parameters, new_axis, INT),
    {0},
};

/* As in Concat, an item that adds nothing along the axis may have any other sizes. So the first
 * that adds something gives the result its sizes. */
static const tensor *leading_item(const tensor *items, int64_t count, int axis) {
    for (int64_t i = 0; i < count; i++)
        if (items[i].rank == items->rank && items[i].shape[axis] > 0)
            return &items[i];
    return items;
}

static sard_status set_joined_shape(const op_call *call, int *axis) {
    const concat_parameters *parameters = call->parameters;
    const tensor *items = tensor_items(call->inputs[0]), *leader = items;
    int64_t count = call->inputs[0]->shape[0];
    tensor *y = call->outputs[0];
    if (count == 0 || items->kind != SARD_KIND_TENSOR)
        return op_fail(call, "the sequence must hold at least one tensor");
    y->type = items->type;
    bool stacks = parameters->new_axis != 0;
    if (stacks) {
        TRY(stacked_shape(call, y, items, parameters->axis, count, axis));
    } else {
        TRY(op_axis(call, parameters->axis, items->rank, axis));
        leader = leading_item(items, count, *axis);
        tensor_set_shape(y, leader->rank, leader->shape);
        y->shape[*axis] = 0;
    }
    for (int64_t i = 0; i < count; i++) {
        bool fits = items[i].rank == leader->rank && items[i].type == leader->type;
        bool is_skipped = fits && !stacks && items[i].shape[*axis] == 0;
        for (int j = 0; fits && !is_skipped && j < leader->rank; j++)
            fits = items[i].shape[j] == leader->shape[j] || (j == *axis && !stacks);
        if (!fits)
            return op_fail(call, "item %" PRId64 " has shape %s, which does not go with %s", i,
                           SHAPE_OF(&items[i]), SHAPE_OF(leader));
        if (!stacks)
            y->shape[*axis] = min_i64(y->shape[*axis] + items[i].shape[*axis], MAX_ELEMENTS + 1);
    }
    return SARD_OK;
}

static sard_status concat_compute(const op_call *call) {
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    int axis;
    TRY(set_joined_shape(call, &axis));
    TRY(op_allocate(call, 0));
    int64_t total = tensor_count(y);
    for (int64_t row = 0, done = 0; done < total; row++) {
        for (int64_t i = 0; i < x->shape[0]; i++) {
            const tensor *item = &tensor_items(x)[i];
            int64_t width = tensor_span(item, axis, item->rank);
            copy_elements(y, done, item, row * width, width);
            done += width;
        }
        if (row % 1024 == 0)
            TRY(op_poll(call));
    }
    return SARD_OK;
}

const op_definition op_concat_from_sequence = {
    .name = "ConcatFromSequence",
    .since = 11,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {KIND_SEQUENCE},
    .flags = OP_DYNAMIC | OP_TAKES_PACKED,
    .attributes = concat_attributes,
    .compute = concat_compute,
};
