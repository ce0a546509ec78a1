/* Building and reading sequences. Items are shared, never copied. */
#include "ops/core/builder.h"
#include "ops/core/registry.h"

#define SEQUENCE_FIELDS                                                                            \
    .since = 11, .outputs = {1, 1}, .flags = OP_DYNAMIC | OP_ANY_RANK | OP_TAKES_PACKED

static sard_status allocate_items(const op_call *call, int64_t count) {
    return tensor_allocate_items(call->outputs[0], SARD_KIND_SEQUENCE, (size_t)count,
                                 call->runtime->account, call->error);
}

static void share_items(tensor *to, const tensor *from, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] = tensor_share(&from[i]);
}

/* The position in input `index`, from 0 to `last`; without that input, `last`. */
static sard_status read_position(const op_call *call, int index, int64_t last, int64_t *position) {
    const tensor *given = op_input(call, index);
    int64_t length = call->inputs[0]->shape[0];
    TRY(op_expect_scalar(call, index));
    *position = given ? element_int64(given->type, given->data, 0) : last;
    if (*position < -length || *position > last)
        return op_fail(call, "position %" PRId64 " is out of range for %" PRId64 " items",
                       *position, length);
    if (*position < 0)
        *position += length;
    return SARD_OK;
}

/* A sequence with the element type of input 0. */
static sard_status sequence_infer(const op_call *call) {
    call->outputs[0]->kind = SARD_KIND_SEQUENCE;
    call->outputs[0]->type = call->inputs[0]->type;
    return SARD_OK;
}

static sard_status sequence_construct_compute(const op_call *call) {
    TRY(allocate_items(call, call->input_count));
    for (int i = 0; i < call->input_count; i++)
        tensor_items(call->outputs[0])[i] = tensor_share(call->inputs[i]);
    return SARD_OK;
}

const op_definition op_sequence_construct = {
    .name = "SequenceConstruct",
    SEQUENCE_FIELDS,
    .inputs = {1, VARIADIC},
    .input_types = {TYPES_ALL, LIKE(0)},
    .output_types = {KIND_SEQUENCE},
    .infer = sequence_infer,
    .compute = sequence_construct_compute,
};

typedef struct sequence_empty_parameters {
    int64_t dtype;
} sequence_empty_parameters;

static const attribute_rule sequence_empty_attributes[] = {
    RULE(sequence_empty_parameters, dtype, INT, .integer = SARD_FLOAT32),
    {0},
};

static sard_status sequence_empty_infer(const op_call *call) {
    int64_t type = ((const sequence_empty_parameters *)call->parameters)->dtype;
    if (!type_is_valid(type))
        return op_fail(call, "dtype is %" PRId64 ", which is not an element type", type);
    call->outputs[0]->kind = SARD_KIND_SEQUENCE;
    call->outputs[0]->type = (sard_type)type;
    return SARD_OK;
}

const op_definition op_sequence_empty = {
    .name = "SequenceEmpty",
    SEQUENCE_FIELDS,
    .output_types = {KIND_SEQUENCE},
    .attributes = sequence_empty_attributes,
    .infer = sequence_empty_infer,
    .compute = sequence_construct_compute,
};

/* Claims the free place just after a sequence's items. Those who hold the shorter sequence never
 * look there, so a loop that appends takes linear time. */
static bool claim_next_place(const tensor *sequence) {
    buffer *items = sequence->buffer;
    size_t length = (size_t)sequence->shape[0];
    return items && items->data == sequence->data && items->capacity / sizeof(tensor) > length &&
           __atomic_compare_exchange_n(&items->item_count, &length, length + 1, false,
                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

static sard_status sequence_insert_compute(const op_call *call) {
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    int64_t length = x->shape[0], position;
    TRY(read_position(call, 2, length, &position));
    if (length > 0 && tensor_items(x)->kind != SARD_KIND_TENSOR)
        return op_fail(call, "the sequence must hold tensors");
    if (position == length && claim_next_place(x)) {
        *y = tensor_share(x);
    } else {
        TRY(allocate_items(call, position == length ? 2 * length + 1 : length + 1));
        y->buffer->item_count = (size_t)length + 1;
        share_items(tensor_items(y), tensor_items(x), position);
        share_items(tensor_items(y) + position + 1, tensor_items(x) + position, length - position);
    }
    y->type = call->inputs[1]->type;
    y->shape[0] = length + 1;
    tensor_items(y)[position] = tensor_share(call->inputs[1]);
    return SARD_OK;
}

const op_definition op_sequence_insert = {
    .name = "SequenceInsert",
    SEQUENCE_FIELDS,
    .inputs = {2, 3},
    .input_types = {KIND_SEQUENCE, LIKE(0), TYPES_INDEX},
    .output_types = {KIND_SEQUENCE},
    .infer = sequence_infer,
    .compute = sequence_insert_compute,
};

static sard_status sequence_erase_compute(const op_call *call) {
    const tensor *items = tensor_items(call->inputs[0]);
    int64_t last = call->inputs[0]->shape[0] - 1, position;
    TRY(read_position(call, 1, last, &position));
    TRY(allocate_items(call, last));
    share_items(tensor_items(call->outputs[0]), items, position);
    share_items(tensor_items(call->outputs[0]) + position, items + position + 1, last - position);
    return SARD_OK;
}

const op_definition op_sequence_erase = {
    .name = "SequenceErase",
    SEQUENCE_FIELDS,
    .inputs = {1, 2},
    .input_types = {KIND_SEQUENCE, TYPES_INDEX},
    .output_types = {KIND_SEQUENCE},
    .infer = sequence_infer,
    .compute = sequence_erase_compute,
};

/* A known position in a sequence that was just constructed is one of that node's inputs. */
static sard_status sequence_at_expand(builder *b, node *n) {
    const node *source = n->inputs[0]->producer;
    const tensor *given = &n->inputs[1]->facts;
    if (!source || source->op != &op_sequence_construct || !given->data || given->is_symbolic ||
        given->rank != 0 || !type_in(given->type, TYPES_INDEX))
        return SARD_OK;
    int64_t position = element_int64(given->type, given->data, 0), length = source->input_count;
    if (position < -length || position >= length)
        return SARD_OK;
    return build_replace(b, n, source->inputs[position < 0 ? position + length : position]);
}

/* A sequence's facts say nothing of its items' shapes, but a split's input does. */
static sard_status sequence_at_infer(const op_call *call) {
    const node *source = call->dims ? call->node->inputs[0]->producer : NULL;
    if (!source || source->op != &op_split_to_sequence)
        return SARD_OK;
    const tensor *whole = &source->inputs[0]->facts;
    int64_t axis = node_int(source, "axis");
    if (whole->rank < 0 || axis < -whole->rank || axis >= whole->rank)
        return SARD_OK;
    tensor *y = call->outputs[0];
    y->rank = 0;
    for (int i = 0; i < whole->rank; i++) {
        if (i != axis && i != axis + whole->rank)
            y->shape[y->rank++] = whole->shape[i];
        else if (node_input(source, 1))
            y->shape[y->rank++] = dim_fresh(call->dims);
        else if (node_int(source, "keepdims"))
            y->shape[y->rank++] = 1;
    }
    return SARD_OK;
}

static sard_status sequence_at_compute(const op_call *call) {
    int64_t position;
    TRY(read_position(call, 1, call->inputs[0]->shape[0] - 1, &position));
    const tensor *item = &tensor_items(call->inputs[0])[position];
    if (item->kind != SARD_KIND_TENSOR)
        return op_fail(call, "the sequence must hold tensors");
    *call->outputs[0] = tensor_share(item);
    return SARD_OK;
}

const op_definition op_sequence_at = {
    .name = "SequenceAt",
    SEQUENCE_FIELDS,
    .inputs = {2, 2},
    .input_types = {KIND_SEQUENCE, TYPES_INDEX},
    .expand = sequence_at_expand,
    .infer = sequence_at_infer,
    .compute = sequence_at_compute,
};

static sard_status sequence_length_compute(const op_call *call) {
    TRY(op_allocate(call, 0));
    *(int64_t *)call->outputs[0]->data = call->inputs[0]->shape[0];
    return SARD_OK;
}

const op_definition op_sequence_length = {
    .name = "SequenceLength",
    SEQUENCE_FIELDS,
    .inputs = {1, 1},
    .input_types = {KIND_SEQUENCE},
    .output_types = {TYPE(INT64)},
    .infer = op_infer_scalar,
    .compute = sequence_length_compute,
};
